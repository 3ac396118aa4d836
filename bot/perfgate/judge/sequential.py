"""The sequential test that decides, from pairs, whether a rate changed (docs/verdict.md).

All statistics are on the log of head's rate over the base's, one value for each pair. Bursts of one
instance share its luck with memory and clocks, so they never count as separate evidence.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from scipy.special import stdtrit

from perfgate.judge.stalls import time_ratio
from perfgate.records import Observation, Pair, SpeedStatus

# Each look has about half as many pairs again as the one before.
LOOKS = (3, 5, 8, 12, 18, 27, 40)
# The share of clean pull requests that may turn red, split over all looks and all cases.
FALSE_ALARMS = 0.01
# The part of it that goes to the suite as a whole. The rows have the rest.
SUITE_RISK = FALSE_ALARMS / 5
CONFIDENCE = 0.95
# A change must be shown to exceed this part of the threshold, which absorbs a small steady bias.
BIAS_ALLOWANCE = 1 / 3
# Times that flip between two levels repeat one ratio by chance, at most one time in four. Eight
# such pairs in a row are rarer than a look's share of the false alarms at 40 cases.
PAIRS_TO_EXCLUDE_FLIPS = 8
# A coarse timer's levels can be any distance apart, but repeat exactly. Instances of a launch-bound
# model scatter a little around theirs, which were 6% apart for an LSTM on an H200.
_NO_SPREAD = 1e-12
_WIDEST_FLIP = 0.1


@dataclass(frozen=True)
class Estimate:
    """The mean of `count` log ratios, and its standard error (None for a single value)."""

    mean: float
    error: float | None
    count: int

    @property
    def change(self) -> float:
        return math.expm1(self.mean)

    def margin(self, risk: float) -> float:
        """The distance to a one-sided t bound that is wrong with probability `risk`."""
        if self.error is None:
            return math.inf
        return -float(stdtrit(self.count - 1, risk)) * self.error

    def interval(self) -> tuple[float, float] | None:
        """The two-sided interval of `change`."""
        if self.error is None:
            return None
        margin = self.margin((1 - CONFIDENCE) / 2)
        return math.expm1(self.mean - margin), math.expm1(self.mean + margin)


def estimate(values: Sequence[float]) -> Estimate:
    count, mean = len(values), fmean(values)
    if count == 1:
        return Estimate(mean, None, count)
    variance = math.fsum((value - mean) ** 2 for value in values) / (count - 1)
    return Estimate(mean, math.sqrt(variance / count), count)


def latency_ms(observations: Sequence[Observation]) -> float:
    """The time of one run, with the stalls that recur: the median over instances."""
    return median(time_ratio(each.latencies_ms, count_all=each.cut_short) for each in observations)


def log_ratio(pair: Pair) -> float:
    """The pair's value. Ratios of adjacent bursts cancel whatever slows the whole machine."""
    base, head = pair.base, pair.head
    if not pair.interleaved:
        return math.log(latency_ms([base]) / latency_ms([head]))
    return -math.log(time_ratio(head.latencies_ms, base.latencies_ms, count_all=head.cut_short))


def look(
    found: Estimate, threshold: float, total_cases: int, *, identical: bool, can_wait: bool = True
) -> SpeedStatus:
    """What one look shows. `identical` says that the sides have the same fingerprint.

    Without `can_wait`, no further pair can be had, so flips of the times stay unexcluded.
    """
    inside = abs(found.change) <= threshold
    if inside and identical:
        return SpeedStatus.UNCHANGED
    if found.error is None or found.count < LOOKS[0]:
        return SpeedStatus.INCONCLUSIVE
    if inside:
        lowest = found.mean - found.margin(1 - CONFIDENCE)
        drop_excluded = lowest > math.log1p(-threshold)
        return SpeedStatus.UNCHANGED if drop_excluded else SpeedStatus.INCONCLUSIVE
    may_be_flips = found.error < _NO_SPREAD or abs(found.change) < _WIDEST_FLIP
    if can_wait and may_be_flips and found.count < PAIRS_TO_EXCLUDE_FLIPS:
        return SpeedStatus.INCONCLUSIVE
    margin = found.margin((FALSE_ALARMS - SUITE_RISK) / (len(LOOKS) * max(total_cases, 1)))
    if found.mean + margin < math.log1p(-threshold * BIAS_ALLOWANCE):
        return SpeedStatus.SLOWER
    if found.mean - margin > math.log1p(threshold * BIAS_ALLOWANCE):
        return SpeedStatus.FASTER
    return SpeedStatus.INCONCLUSIVE


def is_settled(
    values: Sequence[float], threshold: float, total_cases: int, *, identical: bool
) -> bool:
    """Whether measuring stops after these pairs."""
    if not values:
        return False
    if len(values) >= LOOKS[-1]:
        return True
    status = look(estimate(values), threshold, total_cases, identical=identical)
    if identical and status is SpeedStatus.UNCHANGED:
        return True
    return len(values) in LOOKS and status is not SpeedStatus.INCONCLUSIVE


def decide(
    values: Sequence[float],
    threshold: float,
    total_cases: int,
    *,
    identical: bool,
    can_wait: bool = True,
) -> SpeedStatus:
    """The status after all pairs, those of pooled re-runs included.

    A stop between looks takes the place of the look that never came, so it adds no risk. A drop
    that an earlier look proved stands until the pairs together prove something else: a lucky
    re-run that only adds doubt does not clear it.
    """
    status = look(estimate(values), threshold, total_cases, identical=identical, can_wait=can_wait)
    if status is not SpeedStatus.INCONCLUSIVE:
        return status
    earlier = (
        look(estimate(values[:count]), threshold, total_cases, identical=identical)
        for count in LOOKS
        if count < len(values)
    )
    return SpeedStatus.SLOWER if SpeedStatus.SLOWER in earlier else status
