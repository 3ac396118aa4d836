"""The stretches of a series in which a case was wrong, did not run, or grew as it ran.

A fault stands until a run shows that it is gone. One that did not look, because it crashed, skipped
accuracy or used other inputs, shows nothing.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from perfgate.judge.series import Series


class FaultKind(StrEnum):
    """What hides another comes before it."""

    BROKEN = "broken"
    WRONG = "wrong"
    GROWING = "growing"


@dataclass(frozen=True, kw_only=True)
class FaultSpan:
    """Positions: the last known to be free of it, the first with it, and the first without again.

    `is_usual` says that the inputs of an ordinary check show it.
    """

    kind: FaultKind
    reason: str
    previous: int | None
    position: int
    end: int | None = None
    is_usual: bool = True

    def holds(self, position: int) -> bool:
        return self.position <= position and (self.end is None or position < self.end)


def find_faults(series: Series) -> list[FaultSpan]:
    """The oldest first. The kinds may overlap."""
    ran = {position: series.crashes.get(position) for position in series.line}
    soaked = {position: series.soaks[position] for position in ran if position in series.soaks}
    spans = [*_wrong(series), *_spans(FaultKind.BROKEN, ran), *_spans(FaultKind.GROWING, soaked)]
    return sorted(spans, key=lambda span: span.position)


def _spans(kind: FaultKind, found: Mapping[int, str | None]) -> Iterator[FaultSpan]:
    """`found` has the positions that looked for the fault, each with its reason or None."""
    span, previous = None, None
    for position, reason in found.items():
        if reason is not None:
            span = span or FaultSpan(kind=kind, reason=reason, previous=previous, position=position)
            continue
        if span:
            yield replace(span, end=position)
        span, previous = None, position
    if span:
        yield span


def _wrong(series: Series) -> Iterator[FaultSpan]:
    checks, span = series.checks, None
    failing: set[str] = set()
    last_right: dict[str, int] = {}
    for position in series.line if checks.wrong else ():
        wrong = checks.wrong.get(position, {})
        right = {inputs for inputs, passed in checks.right.items() if position in passed}
        failing = set(wrong) | (set() if position in checks.cleared else failing - right)
        if wrong and span is None:
            inputs, reason = next(iter(wrong.items()))
            is_usual = inputs in checks.usual
            span = FaultSpan(
                kind=FaultKind.WRONG,
                reason=reason if is_usual else f"{reason} on {inputs}",
                previous=last_right.get(inputs),
                position=position,
                is_usual=is_usual,
            )
        elif span and not failing:
            yield replace(span, end=position)
            span = None
        last_right |= dict.fromkeys(right - failing, position)
    if span:
        yield span
