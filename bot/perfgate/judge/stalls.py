"""Tells a program's own stalls, which count against its rate, from the machine's, which do not.

The machine stops whichever side happens to be running. A program's stalls hit the same side again
and again. Each function takes one side's bursts and the `other` side's adjacent ones; a side that
ran alone has none, and is held against its own median.
"""

import math
from collections.abc import Sequence
from statistics import fmean, median

Bursts = Sequence[float]

# The `_lean` of seven equal stalls on one side and none on the other. Chance gives that to a side
# one time in 128, and a verdict takes three pairs or more.
_RECURRING = 2.6
# A little under the lean of a single stall.
_ONE_SIDED = 0.9
# A burst has stalled when it lies this many deviations from the others.
_STALL_DEVIATIONS = 5
_DEVIATION_OVER_MAD = 1.4826
# Bursts that repeat exactly still differ by rounding.
_LEAST_DEVIATION = 1e-3
_NEAREST = 20


def time_ratio(own: Bursts, other: Bursts | None = None, *, count_all: bool = False) -> float:
    """The time of a run, over the other side's: by all work if stalls recur, or else by medians."""
    if count_all or len(own) == 1 or recur(own, other):
        return fmean(own) / fmean(other or [1])
    return median(own) if other is None else _typical_ratio(own, other)


def recur(own: Bursts, other: Bursts | None = None) -> bool:
    """Whether one side lost time too often for chance."""
    return abs(_lean(_excess(own, other))) >= _RECURRING


def matter(own: Bursts, other: Bursts | None, threshold: float) -> bool:
    """Whether recurring stalls move the time of a run by more than the share `threshold`."""
    return abs(time_ratio(own, other) / _typical_ratio(own, other) - 1) > threshold


def struck(own: Bursts, other: Bursts | None, threshold: float) -> bool:
    """Whether stalls, whatever their cause, cost this side more than the share `threshold`."""
    return sum(max(ms, 0) for ms in _stalls(own, other)) > threshold * median(own) * len(own)


def ends_in_stall(own: Bursts, threshold: float) -> bool:
    """Whether the last burst was a stall that would matter if it came again as soon."""
    # The machine's own speed wanders, so only the nearest bursts say what to expect.
    lost_ms = _stalls(own[-_NEAREST:], None)[-1]
    return lost_ms > threshold * median(own) * len(own)


def may_recur(own: Bursts, other: Bursts | None, threshold: float) -> bool:
    """Whether stalls that would matter have hit one side lately, but not yet often enough to count.

    One stall is forgotten once the bursts have gone on three times as long as they had before it.
    Several of one side are remembered for longer, since they may come at uneven times.
    """
    lost_ms = _stalls(own, other)
    recent = lost_ms[int(len(own) / (1 + 2 * max(_lean(lost_ms) ** 2, 1))) :]
    would_matter = abs(sum(recent)) > threshold * median(own) * len(recent)
    return would_matter and abs(_lean(recent)) >= _ONE_SIDED and not recur(own, other)


def _stalls(own: Bursts, other: Bursts | None) -> list[float]:
    """For each burst, the time that a stall cost: 0 without one, negative for the other side's."""
    logs = [math.log(mine / theirs) for mine, theirs in _rounds(own, other)]
    centre = median(logs)
    deviation = _DEVIATION_OVER_MAD * median(abs(each - centre) for each in logs)
    limit = _STALL_DEVIATIONS * max(deviation, _LEAST_DEVIATION)
    excess = zip(_excess(own, other), logs, strict=True)
    return [ms if abs(each - centre) > limit else 0 for ms, each in excess]


def _lean(excess: Sequence[float]) -> float:
    """The sum, in standard deviations of what it would be if chance chose each sign."""
    return math.fsum(excess) / (math.hypot(*excess) or 1)


def _excess(own: Bursts, other: Bursts | None) -> list[float]:
    """What each burst took beyond the time that the other side's led one to expect."""
    ratio = _typical_ratio(own, other)
    return [mine - ratio * theirs for mine, theirs in _rounds(own, other)]


def _typical_ratio(own: Bursts, other: Bursts | None) -> float:
    return math.exp(median(math.log(mine / theirs) for mine, theirs in _rounds(own, other)))


def _rounds(own: Bursts, other: Bursts | None) -> list[tuple[float, float]]:
    return list(zip(own, other or [1.0] * len(own), strict=False))
