"""Where a series of rates steps to a new level (docs/history.md).

The search is changeforest's seeded binary segmentation for a change in mean, which also finds a
short-lived drop in years of commits.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from changeforest import Control, changeforest
from scipy.ndimage import median_filter

from perfgate.judge.distances import Floats
from perfgate.judge.sequential import BIAS_ALLOWANCE

# One or two odd commits are a disturbed runner more often than a change and its revert.
SHORTEST_LEVEL = 3
# A split must lower the squared error by this many variances times the log of the length. Schwarz's
# criterion has 2; timings have heavier tails than it assumes.
_PENALTY = 8
# On recorded noise, 3 also smoothed away ordinary readings, and so made up levels and moved steps.
_OUTLIER_DEVIATIONS = 4
# The mean of the smaller 80% of a normal variable's absolute values, in its deviations. Unlike a
# median, it stays above zero where a coarse timer repeats most readings.
_TRIMMED, _TRIMMED_MEAN = 0.2, 0.5586
# Identical readings have no spread to scale by. No runner is steadier than this.
_LEAST_NOISE = 1e-4
# How far off a pin may be. With 3, fewer flat series look slower, but fewer true losses do too.
_DOUBT_DEVIATIONS = 2
# A place for a step is ruled out when the best one is a hundred times as likely.
_RULED_OUT = 2 * math.log(100)


@dataclass(frozen=True)
class ChangePoint:
    """`position` is most likely the first commit at the new level.

    It may be any after `previous`, the last that is surely at the old level, up to `latest`.
    """

    previous: int
    position: int
    latest: int
    rate_before: float
    rate_after: float

    @property
    def change(self) -> float:
        return self.rate_after / self.rate_before - 1


@dataclass(frozen=True)
class Level:
    """A single commit's rate, such as a pin's, may differ from `rate` by the factor `doubt`."""

    rate: float
    doubt: float


def find_change_points(rates: Floats, threshold: float) -> list[ChangePoint]:
    """Steps of at least a third of `threshold`, the oldest first. NaN is a commit with no rate."""
    known = np.flatnonzero(np.isfinite(rates))
    if len(known) < 2 * SHORTEST_LEVEL:
        return []
    values = np.log(rates[known])
    noise = _noise(values)
    least = max(threshold * BIAS_ALLOWANCE, noise)
    splits = _without_small_steps(values, _splits(_without_outliers(values, noise) / noise), least)
    # The search keeps levels three commits long, so it puts a newer step too early.
    splits = [best for _, best, _ in _places(values, splits, noise)]
    splits = _without_small_steps(values, splits, least)
    levels = pairwise(map(math.exp, _levels(values, splits)))
    return [
        ChangePoint(int(known[first - 1]), int(known[best]), int(known[last]), *step)
        for (first, best, last), step in zip(_places(values, splits, noise), levels, strict=True)
    ]


def present_level(rates: Floats, steps: Sequence[ChangePoint], threshold: float) -> Level | None:
    """The median of as many commits since the last step as it takes to see past the noise.

    On a quiet runner that is the newest alone, and so it is where that one is far from the others.
    """
    known = np.flatnonzero(np.isfinite(rates))
    if len(known) < 2 * SHORTEST_LEVEL:
        return Level(float(rates[known[-1]]), 1) if len(known) else None
    noise = _noise(np.log(rates[known]))
    since = known[known >= (steps[-1].position if steps else 0)]
    count = math.ceil((noise / (threshold * BIAS_ALLOWANCE)) ** 2)
    rate, newest = float(np.median(rates[since[-count:]])), float(rates[known[-1]])
    stands_out = abs(math.log(newest / rate)) > _OUTLIER_DEVIATIONS * noise
    return Level(newest if stands_out else rate, math.exp(_DOUBT_DEVIATIONS * noise))


def main_drop(
    rates: Floats, steps: Sequence[ChangePoint], reference: float, threshold: float
) -> ChangePoint | None:
    """Of `steps`, the one that accounts for most of today's loss against `reference`.

    What a later rise gave back does not count. The newest commit is too new for a change point, and
    counts as one if it is past the threshold and the noise by itself.
    """
    known = np.flatnonzero(np.isfinite(rates))
    drops = list(steps)
    if len(known) > 1:
        previous, newest = map(int, known[-2:])
        last = ChangePoint(previous, newest, newest, float(rates[previous]), float(rates[newest]))
        noise = _noise(np.log(rates[known])) if len(known) >= 2 * SHORTEST_LEVEL else 0
        least = max(threshold, 1 - math.exp(-_OUTLIER_DEVIATIONS * noise))
        if last.change < -least and all(step.latest < newest for step in steps):
            drops.append(last)

    def lasting_loss(index: int) -> float:
        best_since = max(step.rate_after for step in drops[index:])
        return min(drops[index].rate_before, reference) / best_since

    main = max(range(len(drops)), key=lasting_loss, default=None)
    return drops[main] if main is not None and lasting_loss(main) > 1 else None


def _places(values: Floats, splits: list[int], noise: float) -> Iterator[tuple[int, int, int]]:
    """The first, the likeliest and the last place of each split, given the levels on its sides.

    A value that is far from both levels speaks for neither.
    """
    start = 0
    ends = [*splits, len(values)][1:]
    for end, levels in zip(ends, pairwise(_levels(values, splits)), strict=True):
        between = np.clip(values[start:end], min(levels), max(levels))
        old, new = (np.minimum(abs(between - each) / noise, _OUTLIER_DEVIATIONS) for each in levels)
        costs = np.cumsum(old**2 - new**2)[:-1]
        likely = start + 1 + np.flatnonzero(costs <= costs.min() + _RULED_OUT)
        start += 1 + int(costs.argmin())
        yield int(likely[0]), start, int(likely[-1])


def _noise(values: Floats) -> float:
    """The deviation of one value, from the differences of neighbours: a step moves only one."""
    steps = np.sort(np.abs(np.diff(values)))
    kept = steps[: math.floor(len(steps) * (1 - _TRIMMED))]
    return max(float(kept.mean()) / _TRIMMED_MEAN / math.sqrt(2), _LEAST_NOISE)


def _without_outliers(values: Floats, noise: float) -> Floats:
    """A running median keeps the edge of a step, and passes over what is shorter than a level."""
    around = median_filter(values, size=2 * SHORTEST_LEVEL - 1, mode="mirror")
    return np.where(np.abs(values - around) > _OUTLIER_DEVIATIONS * noise, around, values)


def _splits(scores: Floats) -> list[int]:
    control = Control(
        # It rounds this share up, and wants one value more than that after a split.
        minimal_relative_segment_length=(SHORTEST_LEVEL - 1.5) / len(scores),
        minimal_gain_to_split=_PENALTY * math.log(len(scores)),
    )
    centred = (scores - scores.mean())[:, np.newaxis]
    return sorted(changeforest(centred, "change_in_mean", "sbs", control).split_points())


def _without_small_steps(values: Floats, splits: list[int], least: float) -> list[int]:
    """Join the two nearest levels until every step matters. A runner's own drift goes this way."""
    kept, levels = list(splits), _levels(values, splits)
    while kept:
        steps = np.abs(np.diff(levels))
        smallest = int(steps.argmin())
        if steps[smallest] >= least:
            break
        del kept[smallest]
        start, end = [0, *kept, len(values)][smallest : smallest + 2]
        levels[smallest : smallest + 2] = _levels(values[start:end], [])
    return kept


def _levels(values: Floats, splits: list[int]) -> list[float]:
    return [float(np.median(level)) for level in np.split(values, splits)]
