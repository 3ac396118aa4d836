"""The sequential test that decides whether the rates of many cases changed as a whole.

All statistics are on log ratios, so a mean is a geometric mean. Two things would make the plain
standard error of all pairs too small (docs/verdict.md):

- A row stops at the first look that happens to decide it, which biases its mean and its scatter.
  So the test takes the same number of pairs from each case of a run: the first ones.
- Cases of one model share their tuning, and cases may share a process or a disturbance. So the
  error is the largest of those that independent cases, models and whole runs would give.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from scipy.special import stdtrit

from perfgate.judge.sequential import BIAS_ALLOWANCE, CONFIDENCE, LOOKS, SUITE_RISK, estimate
from perfgate.records import SpeedStatus

# Each look costs every case more pairs, so the suite gives up sooner than a row does.
SUITE_LOOKS = LOOKS[:5]
# The luck that stays with a model through all its pairs, as a standard deviation. It shows as
# scatter between the models, but so does a change that hits only some, hence the upper limit. The
# lower one is about what processes of the same code differ by on a GPU.
_LEAST_LUCK = 0.002
_MOST_LUCK = 0.01
# More pairs are spent only if they could prove a drop of this many thresholds, or the one seen.
_WORTH_PROVING = 2


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One case: the value that its row shows, and that of each pair in order.

    `run` names the run that measured it. With too few pairs for a look, it counts as no change.
    """

    shown: float
    values: Sequence[float]
    model: str
    run: str = ""


@dataclass(frozen=True)
class _Variance:
    """That of a mean, and its degrees of freedom."""

    value: float
    freedom: float = math.inf


_BY_CASE: Callable[[Sample], Hashable] = id


def _by_model(sample: Sample) -> Hashable:
    return sample.model


def _by_run(sample: Sample) -> Hashable:
    return sample.run


class Geomean:
    """`share` is the part of the suite that the samples are, where the rest is taken to be alike.

    `most_pairs` goes back to an earlier look.
    """

    def __init__(
        self, samples: Sequence[Sample], *, share: float = 1, most_pairs: int | None = None
    ) -> None:
        self._count, self._share = len(samples), share
        self._samples = _balanced(samples, most_pairs)
        self._unbiased = sum(fmean(each.values) for each in self._samples) / self._count
        self.mean = self._unbiased if most_pairs else fmean(each.shown for each in samples)
        self._low, self._high = sorted((self.mean, self._unbiased))

    @property
    def pairs(self) -> int:
        """The most that any case brings to the test."""
        return max((len(each.values) for each in self._samples), default=0)

    def interval(self) -> tuple[float, float] | None:
        """The two-sided interval of the change. It holds the rows' mean and the unbiased one."""
        if not self._samples:
            return None
        margin = self._margin((1 - CONFIDENCE) / 2)
        return math.expm1(self._low - margin), math.expm1(self._high + margin)

    def look(self, threshold: float) -> SpeedStatus:
        """The rule is that of a row, but for a gain that is not proved: it needs no more pairs."""
        drop, gain = math.log1p(-threshold), math.log1p(threshold)
        if not self._samples:
            return SpeedStatus.UNCHANGED if self.mean >= drop else SpeedStatus.INCONCLUSIVE
        margin = self._margin(SUITE_RISK / len(SUITE_LOOKS))
        if self._high < drop and self._high + margin < math.log1p(-threshold * BIAS_ALLOWANCE):
            return SpeedStatus.SLOWER
        if self._low > gain and self._low - margin > math.log1p(threshold * BIAS_ALLOWANCE):
            return SpeedStatus.FASTER
        drop_excluded = self._low - self._margin(1 - CONFIDENCE) > drop
        return SpeedStatus.UNCHANGED if drop_excluded else SpeedStatus.INCONCLUSIVE

    def next_look(self, threshold: float) -> int | None:
        """The pairs that each case should have, if a drop is in doubt and more could settle it."""
        last, allowance = SUITE_LOOKS[-1], threshold * BIAS_ALLOWANCE
        if not 0 < self.pairs < last or self.look(threshold) is not SpeedStatus.INCONCLUSIVE:
            return None
        could_move = self._margin(1 - CONFIDENCE, luck=False)
        if self._low > -allowance or self._low - could_move > math.log1p(-threshold):
            return None
        at_last = self._margin(SUITE_RISK / len(SUITE_LOOKS), more=last / self.pairs)
        if at_last + allowance > max(-self._low, _WORTH_PROVING * threshold):
            return None
        return next(count for count in SUITE_LOOKS if count > self.pairs)

    def _margin(self, risk: float, *, more: float = 1, luck: bool = True) -> float:
        """The distance to a one-sided t bound. `more` foresees that many times the pairs."""
        noise = _Variance(self._noise.value / more, self._noise.freedom * more)
        whole = _sum([noise, _Variance(self._luck if luck else 0)])
        return -float(stdtrit(whole.freedom, risk)) * math.sqrt(whole.value * self._share)

    @cached_property
    def _noise(self) -> _Variance:
        """What more pairs would average out."""
        choices = (
            _sum([_noise_of(group, self._count) for group in _grouped(self._samples, key)])
            for key in (_BY_CASE, _by_model, _by_run)
        )
        return max(choices, key=lambda each: each.value)

    @cached_property
    def _luck(self) -> float:
        """The variance that they would not."""
        return max(
            _luck_of(groups) * sum((len(group) / self._count) ** 2 for group in groups)
            for groups in (_grouped(self._samples, key) for key in (_BY_CASE, _by_model))
        )


def _balanced(samples: Sequence[Sample], most_pairs: int | None) -> list[Sample]:
    """Those that reached the first look, with as many pairs each as all of their run have."""
    balanced = []
    for run in _grouped([each for each in samples if len(each.values) >= LOOKS[0]], _by_run):
        count = min(len(each.values[:most_pairs]) for each in run)
        balanced += [replace(each, values=each.values[:count]) for each in run]
    return balanced


def _noise_of(group: Sequence[Sample], count: int) -> _Variance:
    """Of the group's sum over `count`. Adding pairs of one index keeps what they have in common."""
    parts = []
    for run in _grouped(group, _by_run):
        found = estimate([sum(each) for each in zip(*(one.values for one in run), strict=True)])
        parts.append(_Variance(((found.error or 0) / count) ** 2, found.count - 1))
    return _sum(parts)


def _luck_of(groups: Sequence[Sequence[Sample]]) -> float:
    """The variance between the groups' means that their pairs do not explain."""
    found = estimate([fmean(fmean(each.values) for each in group) for group in groups])
    explained = fmean(_noise_of(group, len(group)).value for group in groups)
    scatter = (found.error or 0) ** 2 * found.count - explained
    return min(max(scatter, _LEAST_LUCK**2), _MOST_LUCK**2)


def _sum(parts: Sequence[_Variance]) -> _Variance:
    """Of independent parts, with Satterthwaite's degrees of freedom."""
    value = sum(each.value for each in parts)
    doubt = sum(each.value**2 / each.freedom for each in parts)
    return _Variance(value, value**2 / doubt if doubt else math.inf)


def _grouped(samples: Sequence[Sample], key: Callable[[Sample], Hashable]) -> list[list[Sample]]:
    groups: dict[Hashable, list[Sample]] = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return list(groups.values())
