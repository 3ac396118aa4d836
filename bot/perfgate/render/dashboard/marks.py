"""The events of a series, each with the commits that can have caused it."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise

from perfgate.judge.change_points import ChangePoint
from perfgate.judge.faults import FaultKind, FaultSpan
from perfgate.judge.series import Series
from perfgate.records import Run
from perfgate.render import figures

_ENDINGS = {
    FaultKind.WRONG: "no longer wrong",
    FaultKind.BROKEN: "runs again",
    FaultKind.GROWING: "no longer grows",
}


class MarkKind(StrEnum):
    DROP = "drop"
    RISE = "rise"
    WRONG = "wrong"
    BROKEN = "broken"
    GROWING = "growing"
    FIXED = "fixed"
    BASELINE = "baseline"
    ENVIRONMENT = "environment"


@dataclass(frozen=True)
class Mark:
    """An event at one position of a series. `command` helps to look into it.

    `span` has the positions after and up to which it happened, where that is over one commit.
    """

    position: int
    kind: MarkKind
    text: str
    command: str | None = None
    span: tuple[int, int] | None = None


def marks_of(
    series: Series, steps: Sequence[ChangePoint], faults: Sequence[FaultSpan]
) -> list[Mark]:
    marks = [
        *(_step_mark(series, step) for step in steps),
        *(_pin_mark(series, position) for position in series.pins),
        *(mark for fault in faults for mark in _fault_marks(series, fault, faults)),
        *_environment_marks(series),
    ]
    return sorted(marks, key=lambda mark: mark.position)


def suspects(series: Series, previous: int | None, latest: int) -> str:
    """The commit at `latest`, or a range in git's notation if others follow `previous` too."""
    last = figures.short_commit(series.point(latest).commit)
    if previous is None or _commits_between(series, previous, latest) <= 1:
        return last
    return f"{figures.short_commit(series.point(previous).commit)}..{last}"


def other_suspects(series: Series, previous: int | None, latest: int) -> str:
    """A clause for what changed on the runner along with those commits, or nothing."""
    changes = [] if previous is None else _environment_changes(series, previous, latest)
    return f", when {' and '.join(changes)}" if changes else ""


def _commits_between(series: Series, previous: int, latest: int) -> int:
    good, bad = series.point(previous).number, series.point(latest).number
    return latest - previous if good is None or bad is None else bad - good


def _mark_with_range(series: Series, mark: Mark, previous: int | None, latest: int) -> Mark:
    if previous is None or (count := _commits_between(series, previous, latest)) <= 1:
        return mark
    text = f"{mark.text}; one of the {count:,} commits in {suspects(series, previous, latest)}"
    return Mark(mark.position, mark.kind, text, mark.command, (previous, latest))


def _step_mark(series: Series, step: ChangePoint) -> Mark:
    before, after = figures.rate(step.rate_before), figures.rate(step.rate_after)
    text = f"{figures.percent(step.change)}, from {before} to {after} a second"
    can_bisect = step.change < -series.rules.threshold
    command = _bisect(series, step.previous, step.latest) if can_bisect else None
    mark = Mark(step.position, MarkKind.RISE if step.change > 0 else MarkKind.DROP, text, command)
    return _mark_with_range(series, mark, step.previous, step.latest)


def _fault_marks(series: Series, fault: FaultSpan, faults: Sequence[FaultSpan]) -> Iterator[Mark]:
    is_wrong = fault.kind is FaultKind.WRONG
    command = None
    if is_wrong and fault.is_usual and fault.previous is not None:
        command = _bisect(series, fault.previous, fault.position)
    mark = Mark(fault.position, MarkKind(fault.kind), fault.reason, command)
    yield _mark_with_range(series, mark, fault.previous, fault.position)
    if fault.end is not None and not any(other.holds(fault.end) for other in faults):
        yield Mark(fault.end, MarkKind.FIXED, _ENDINGS[fault.kind])


def _bisect(series: Series, before: int, after: int) -> str | None:
    good, bad = series.point(before).commit, series.point(after).commit
    if not good or not bad or good == bad:
        return None
    words = ["--good", good[:12], "--bad", bad[:12], "--model", series.case_id]
    words += [] if series.zoo == Run.zoo else ["--zoo", series.zoo]
    return shlex.join(["perfgate", "bisect", *words, "--target", series.timeline.target])


def _pin_mark(series: Series, position: int) -> Mark:
    text = f"baseline set at {figures.rate(float(series.rates[position]))} a second"
    aside = series.point(position).aside
    return Mark(position, MarkKind.BASELINE, f"{text}; {aside}, so not used" if aside else text)


def _environment_marks(series: Series) -> Iterator[Mark]:
    """A change that came while this case was not run is marked where it next ran."""
    for last, position in pairwise(series.line):
        if changes := _environment_changes(series, last, position):
            yield Mark(position, MarkKind.ENVIRONMENT, "; ".join(changes))


def _environment_changes(series: Series, previous: int, latest: int) -> list[str]:
    since = series.timeline.points[series.places[previous] + 1 : series.places[latest] + 1]
    return list(dict.fromkeys(change for point in since for change in point.environment_changes))
