"""The reasons behind flagged rows, with one cause told once however many rows it hit."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from perfgate.judge.crashes import explain_crashes
from perfgate.logs import clean_log, printable
from perfgate.records import AccuracyStatus, CaseResult, Failure, SpeedStatus
from perfgate.render.escape import shorten

_LOG_LINES = 30
_LOG_LINE_LENGTH = 240
_REASON_LENGTH = 700
# Addresses, times of day and paths differ between two occurrences of one fault.
_INCIDENTAL = re.compile(r"0x[0-9a-fA-F]+|\d+:\d\d:\d\d[.\d]*|(?<![^\s'\"(])/[^\s'\"]+")
_PLAIN_SPEEDS = (SpeedStatus.UNCHANGED, SpeedStatus.FASTER, SpeedStatus.NEW)


@dataclass(frozen=True)
class Cause:
    """`reason` and `log` are those of the first of `rows`."""

    reason: str
    log: str
    rows: tuple[CaseResult, ...]


def group_causes(rows: Iterable[CaseResult]) -> list[Cause]:
    groups: dict[str, tuple[str, Failure | None, list[CaseResult]]] = {}
    for row in rows:
        for reason, failure in _reasons(row):
            key = _without_incidentals(reason, row) if failure else reason
            groups.setdefault(key, (reason, failure, []))[2].append(row)
    return [
        Cause(shorten(reason, _REASON_LENGTH), log_excerpt(failure), tuple(hit))
        for reason, failure, hit in groups.values()
    ]


def log_excerpt(failure: Failure | None) -> str:
    """The end of the cleaned log, without the lines that its cause already gives."""
    if failure is None:
        return ""
    cause = " ".join(printable(failure.cause).split())
    lines = [
        shorten(line, _LOG_LINE_LENGTH)
        for line in clean_log(failure.log).splitlines()
        if not _repeats(" ".join(line.split()), cause)
    ]
    if len(lines) > _LOG_LINES:
        lines = [f"[{len(lines) - _LOG_LINES} earlier lines]", *lines[-_LOG_LINES:]]
    return "\n".join(lines)


def _repeats(line: str, cause: str) -> bool:
    return bool(cause) and (line.endswith(cause) or cause.endswith(f" {line}"))


def _reasons(row: CaseResult) -> Iterator[tuple[str, Failure | None]]:
    if row.speed.reason and row.speed.status not in _PLAIN_SPEEDS:
        yield row.speed.reason, row.speed.failure
    if row.accuracy.reason and row.accuracy.status is not AccuracyStatus.SKIPPED:
        yield row.accuracy.reason, row.accuracy.failure
    for crashes in row.crashes:
        yield explain_crashes(crashes), crashes.last


def _without_incidentals(reason: str, row: CaseResult) -> str:
    words = _INCIDENTAL.sub("", reason).replace(row.id, "").split()
    return " ".join(word for word in words if word.strip("'\":,").split(".")[0] != row.model)
