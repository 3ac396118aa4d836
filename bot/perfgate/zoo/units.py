"""The units in which a benchmark prints its result, and each one's way to the time of a run."""

import re
import unicodedata
from collections.abc import Callable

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
