"""Units: of a benchmark's result, with each one's way to the time of a run, and of sizes."""

import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal

# Takes the printed number and the batch, and gives milliseconds.
ToLatency = Callable[[float, int], float]

_TIMES_MS = {
    r"ns(ecs?)?|nanoseconds?": 1e-6,
    r"[uμ]s(ecs?)?|microseconds?": 1e-3,
    r"ms(ecs?)?|milliseconds?": 1.0,
    r"s(ecs?)?|seconds?": 1e3,
}
_PER_SECOND = r"(/|per)(s|sec|second)"
# A query, as in trtexec, is one run of a whole batch.
_RUN_RATE = rf"qps|(runs|queries|batches|it|iterations){_PER_SECOND}"
_INFERENCE_RATE = rf"fps|ips|(1|inferences|infer|items|images|img|samples|frames)?{_PER_SECOND}"
_QUANTITY = re.compile(r"(?P<number>(\d{1,15}([.,]\d+)?|\.\d+)(e[-+]?\d{1,2})?)(?P<unit>\D*)")
_BYTES = re.compile(r"(?:(?P<prefix>[kmgt])(?P<binary>i)?)?(b|bytes?)?")


def is_time(unit: str) -> bool:
    return any(re.fullmatch(spellings, _plain(unit)) for spellings in _TIMES_MS)


def parse_unit(text: str) -> ToLatency:
    """Raises ValueError with the fix."""
    unit = _plain(text)
    for spellings, scale in _TIMES_MS.items():
        if re.fullmatch(spellings, unit):
            return lambda time, batch: time * scale
    if re.fullmatch(_RUN_RATE, unit):
        return lambda rate, batch: 1e3 / rate
    if re.fullmatch(_INFERENCE_RATE, unit):
        return lambda rate, batch: 1e3 * batch / rate
    raise ValueError("use ns, us, ms or s for a time, and inferences/s or runs/s for a rate")


def _plain(unit: str) -> str:
    return "".join(unicodedata.normalize("NFKC", unit).lower().split())


def parse_duration_ms(value: object) -> float:
    """Read a time with its unit, such as 20 ms. Raises ValueError with the fix."""
    number, unit = _quantity(value)
    for spellings, scale in _TIMES_MS.items():
        if number and re.fullmatch(spellings, unit):
            return float(number * Decimal(repr(scale)))
    raise ValueError("write a time above 0 with its unit, such as 20 ms")


def parse_bytes(value: object) -> int:
    """Read a size with its unit, such as 25 MB or 500 MiB. Raises ValueError with the fix."""
    number, unit = _quantity(value)
    found = _BYTES.fullmatch(unit)
    if not (number and unit and found):
        raise ValueError("write a size above 0 with its unit, such as 25 MB")
    power: int = "_kmgt".index(found["prefix"] or "_")
    return math.ceil(number * Decimal(1024 if found["binary"] else 1000) ** power)


def _quantity(value: object) -> tuple[Decimal | None, str]:
    found = _QUANTITY.fullmatch(_plain(str(value)))
    if found is None:
        return None, ""
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3}|\.000)", found["number"]):
        raise ValueError("that may or may not be thousands; write it without separators")
    return Decimal(found["number"].replace(",", ".")), found["unit"]


def format_size(size_bytes: float) -> str:
    """In decimal units, with four significant digits at most."""
    units = ("B", "kB", "MB", "GB", "TB")
    power = min(int(math.log10(max(size_bytes, 1))) // 3, len(units) - 1)
    return f"{size_bytes / 1000**power:.4g} {units[power]}"
