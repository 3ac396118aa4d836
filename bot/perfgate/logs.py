"""Logs made readable: no colour codes, no repeats, and the line that names the cause."""

import re
from collections import Counter

_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[@-_])")
# Control characters, line separators, surrogates, and marks that reverse the direction of text.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_VARYING = re.compile(r"0x[0-9a-fA-F]+|\d+(?:[.,] ?\d+)*|'[^'\s]*'")
_TROUBLE = re.compile(r"error|exception|fatal|fail|abort|panic|fault\b|killed", re.IGNORECASE)
# Two similar lines far apart are often frames of one traceback; more are a flood.
_FLOOD = 3


def printable(content: str) -> str:
    """The text without terminal codes and invisible characters. Line feeds and tabs stay."""
    return _UNPRINTABLE.sub("", _TERMINAL_CODE.sub("", content))


def clean_log(log: str) -> str:
    """Lines that differ at most in numbers and quoted names collapse to the first, with a count."""
    lines = _lines(log)
    patterns = [_VARYING.sub("0", line) for line in lines]
    totals = Counter(patterns)
    groups: dict[str | int, list[str]] = {}
    start = 0
    for index, (line, pattern) in enumerate(zip(lines, patterns, strict=True)):
        if line != lines[start]:
            start = index
        groups.setdefault(pattern if totals[pattern] >= _FLOOD else start, []).append(line)
    return "\n".join(
        first + (f"  [{len(rest) + 1} times]" if rest else "") for first, *rest in groups.values()
    )


def find_cause(log: str) -> str:
    """The line most likely to say what went wrong: the last that speaks of trouble, or the last."""
    lines = [line.strip() for line in _lines(log)]
    troubled = [line for line in lines if _TROUBLE.search(line)]
    return (troubled or lines or [""])[-1]


def _lines(log: str) -> list[str]:
    # A progress bar redraws its line after each carriage return; only the last state was seen.
    seen = (line.rstrip("\r").rpartition("\r")[2] for line in log.split("\n"))
    return [line for line in (printable(each).rstrip() for each in seen) if line]
