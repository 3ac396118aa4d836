"""Reads the time of one run from what a benchmark program printed."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from perfgate.logs import printable
from perfgate.records import MAX_LATENCY_MS, MIN_LATENCY_MS
from perfgate.units import parse_unit
from perfgate.zoo import Parser, RegexParser

_QUOTE_LIMIT = 80
_JSON_EXAMPLE = 'its last line should look like {"latency_ms": 1.25}'
_FAILED = re.compile(r"^[ \t]*(?:&&&& )?FAILED\b.*", re.MULTILINE)
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+\.\d+")

# Loose on purpose: `nan` or `-1` in the right place is an error, and no reason to look elsewhere.
_TIME = r"(?P<value>[^\s,]+?) ?(?P<unit>[num]?s(?:ec)?)\b"
# For each tool, its labels in the order of preference. Each is anchored, since labels such as
# "GPU Compute Time" also end other labels.
_TOOLS = {
    Parser.MIGRAPHX: (
        rf"^ *Total time: *{_TIME}",
        r"^ *Rate: *(?P<value>[^\s/]+) ?(?P<unit>(?:inferences)?/sec)",
    ),
    # The compute time leaves out the copies to and from the card, as perfgate's own rates do.
    # TensorRT 7 prints each figure on a line of its own, under a heading.
    Parser.TRTEXEC: (
        rf"(?:^|\] ) *GPU Compute Time: .*?\bmedian = {_TIME}",
        rf"(?:^|\] ) *GPU Compute Time: .*?\bmean = {_TIME}",
        rf"(?:^|\] ) *GPU Compute *\n(?:.*\n){{3}}.*\bmedian: {_TIME}",
    ),
    Parser.ORT_PERF_TEST: (rf"^ *Average (?:inference )?time cost(?: total)?: *{_TIME}",),
}
_VERSIONS = {
    "TensorRT": r"\[TensorRT (v\d+)\]",
    "MIGraphX": r"MIGraphX Version: *([\w.+-]+)",
    "OpenVINO": r"OpenVINO:\s+\[ INFO \] Build \.+ *([\d.]+)",
}
_WANTED_LINES = {
    Parser.MIGRAPHX: '"Total time:" line, which `migraphx-driver perf` ends with',
    Parser.TRTEXEC: '"GPU Compute Time:" line, as in trtexec\'s performance summary',
    Parser.ORT_PERF_TEST: '"Average inference time cost" line, as from onnxruntime_perf_test',
}


@dataclass(frozen=True)
class Reading:
    """`steps` has the milliseconds of a run's parts, where the program printed them."""

    latency_ms: float
    steps: Mapping[str, float] = field(default_factory=dict)
    peak_bytes: int | None = None
    version: str | None = None


def find_failed_line(lines: str) -> str | None:
    """The line, in quotes, by which a program says that it failed."""
    failed = _FAILED.search(printable(lines)) if "FAILED" in lines else None
    return _quoted(failed[0]) if failed else None


def parse_output(parser: Parser | RegexParser, stdout: str, stderr: str, batch: int) -> Reading:
    """Raises ValueError with the cause."""
    streams = [printable(re.sub(r"\r\n?", "\n", stream)) for stream in (stdout, stderr)]
    if parser is Parser.JSON:
        return _parse_json(streams[0])
    if isinstance(parser, RegexParser):
        rules, wanted = [parser], f"match for {_quoted(parser.regex)}"
    else:
        rules, wanted = [RegexParser(regex=each) for each in _TOOLS[parser]], _WANTED_LINES[parser]
    for rule in rules:
        for stream in streams:
            if matches := list(re.finditer(rule.regex, stream, re.MULTILINE)):
                return Reading(_latency_ms(rule, matches[-1], batch), version=_version(streams))
    raise ValueError(f"the command printed no timing: its output has no {wanted}")


def _latency_ms(rule: RegexParser, match: re.Match[str], batch: int) -> float:
    value_group, unit_group = rule.groups
    printed = f"the command printed {_quoted(match[0])}"
    number = (match[value_group] or "").strip()
    unit = (match[unit_group] if unit_group else None) or rule.unit or ""
    try:
        to_latency = parse_unit(unit)
    except ValueError as error:
        raise ValueError(f"{printed}, whose unit is unknown; {error}") from None
    try:
        latency_ms = to_latency(
            float(number.replace(",", "") if _THOUSANDS.fullmatch(number) else number), batch
        )
    except (ValueError, ZeroDivisionError):
        latency_ms = math.nan
    if not MIN_LATENCY_MS <= latency_ms <= MAX_LATENCY_MS:
        raise ValueError(f"{printed}; it must be a number above 0, such as 1234.5")
    return latency_ms


def _parse_json(stdout: str) -> Reading:
    lines = stdout.strip().splitlines()
    if not lines:
        raise ValueError(f"the command printed nothing; {_JSON_EXAMPLE}")
    try:
        document = json.loads(lines[-1])
        latency = document["latency_ms"]
    except (KeyError, RecursionError, TypeError, ValueError):
        raise ValueError(f"the command printed {_quoted(lines[-1])}; {_JSON_EXAMPLE}") from None
    if not _is_time(latency, MIN_LATENCY_MS):
        printed = json.dumps(latency)[:_QUOTE_LIMIT]
        raise ValueError(f"the command's latency_ms is {printed}; it must be a number above 0")
    steps = document.get("steps")
    listed = steps.items() if isinstance(steps, dict) else ()
    times = {name: float(ms) for name, ms in listed if _is_time(ms, 0)}
    version = document.get("version")
    return Reading(float(latency), times, version=version if isinstance(version, str) else None)


def _version(streams: Sequence[str]) -> str | None:
    found = ((name, re.search(line, text)) for name, line in _VERSIONS.items() for text in streams)
    return next((f"{name} {match[1]}" for name, match in found if match), None)


def _is_time(value: object, least_ms: float) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return least_ms <= value <= MAX_LATENCY_MS


def _quoted(text: str) -> str:
    return f"'{text.strip()[:_QUOTE_LIMIT]}'"
