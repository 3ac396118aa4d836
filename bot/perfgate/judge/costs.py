"""Which costs moved, and which grew past their limits (docs/costs.md)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from perfgate.judge.rules import DEFAULT_GROWTH, governing_rules
from perfgate.judge.sequential import log_ratio
from perfgate.judge.speed import incomparability
from perfgate.records import CaseRun, Cost, CostChange, CostStatus, Rules, SideRun

# A noisy cost counts as moved when every instance of one side is beyond every one of the other.
# Equal sides do that by chance 1 time in 20 with three instances, before any margin is asked for.
_TO_INFORM = 3
# With eight, of which the lower side's worst is forgiven, it is 1 time in 1,430.
_TO_GATE = 8
# With twelve it is 1 time in 208,000, and head is the higher in every pair 1 time in 4,096. With a
# doubling on top, that suits limits that every case has unasked.
_TO_GATE_BY_DEFAULT = 12
# An instance may show no cost at all, so the asking must end: this many beyond the pairs.
_MAX_INSTANCES = 16


@dataclass(frozen=True)
class _Scale:
    """A change is worth showing from `notable` as a share, and never below `floor` in its unit.

    The default limit leaves alone any growth below `felt`, in the same unit.
    """

    notable: float
    floor: float
    felt: float
    is_noisy: bool


_SCALES = {
    Cost.COMPILE_TIME: _Scale(notable=0.25, floor=0.2, felt=0.25, is_noisy=True),
    Cost.PEAK_MEMORY: _Scale(notable=0.05, floor=8 << 20, felt=32 << 20, is_noisy=False),
    Cost.STEPS: _Scale(notable=0, floor=0, felt=0, is_noisy=False),
    Cost.P99: _Scale(notable=0.25, floor=0, felt=1.0, is_noisy=True),
    Cost.WHOLE_CALL: _Scale(notable=0.5, floor=0, felt=0.1, is_noisy=True),
}
_HOLD_A_RUN = (Cost.P99, Cost.WHOLE_CALL)
# A rate that leaps may have left its work to a cache, or to the reading of outputs. The whole call
# is then the only measure of that work, and gets a limit just clear of its noise.
_LEAP_IN_RATE = 2
_CALL_GROWTH_AFTER_A_LEAP = 0.25


@dataclass(frozen=True)
class _Bar:
    """Growth past both the share `growth` and `floor`, shown on `instances` of each side.

    One that `counts_pairs` may also be shown by head being the higher in each pair.
    """

    growth: float
    floor: float
    instances: int
    counts_pairs: bool = False

    def is_past(self, lower: float, higher: float) -> bool:
        return higher - lower > max(self.growth * lower, self.floor)

    def is_proved(self, lower: Sequence[float], higher: Sequence[float]) -> bool:
        if self.instances == 1:
            return self.is_past(min(lower), min(higher))
        worst = sorted(lower)[-1 - len(lower) // _TO_GATE]
        if min(len(lower), len(higher)) < self.instances:
            return False
        return self.is_past(worst, min(higher)) or self.holds_in_pairs(lower, higher, but=0)

    def holds_in_pairs(self, old: Sequence[float], new: Sequence[float], but: int) -> bool:
        """Whether the least is past this bar, and `new` is higher in all pairs `but` some.

        A busy machine spreads both sides, but it spreads the two that load together alike.
        """
        lower = sum(after <= before for before, after in zip(old, new, strict=False))
        is_past = self.is_past(min(old), min(new))
        return self.counts_pairs and is_past and lower <= but

    def is_unproved(self, old: Sequence[float], new: Sequence[float]) -> bool:
        """It looks grown, on too few instances. Disturbances only add, so the least counts."""
        return min(len(old), len(new)) < self.instances and self.is_past(min(old), min(new))


def judge_costs(case: CaseRun, rules: Rules) -> tuple[CostChange, ...]:
    changes = (_judge(case, rules, cost) for cost in _SCALES)
    return tuple(filter(None, changes))


def wants_another_usage(case: CaseRun) -> bool:
    """Whether one more instance of each side should load, to weigh it."""
    if not (case.head and _is_comparable(case)):
        return False
    if len(case.head.usages) >= len(case.pairs) + _MAX_INSTANCES:
        return False
    # A screen makes no pair, and so has weighed nothing yet.
    return not case.head.usages or any(_is_in_doubt(case, cost) for cost in _SCALES)


def wants_sample(case: CaseRun, cost: Cost) -> bool:
    """For a cost that takes time to measure: whether it is still unknown, or looks grown."""
    return not all(_samples(case, cost)) or looks_grown(case, cost)


def looks_grown(case: CaseRun, cost: Cost) -> bool:
    old, new = _samples(case, cost)
    bars = (_notable(cost), _limit(case, governing_rules(case), cost))
    return any(bar.is_past(min(old), min(new)) for bar in bars if bar and old and new)


def looks_shrunk(case: CaseRun, cost: Cost) -> bool:
    """Whether it may be worth showing as a gain, given more instances."""
    old, new = _samples(case, cost)
    return bool(old and new) and _notable(cost).is_unproved(new, old)


def _judge(case: CaseRun, rules: Rules, cost: Cost) -> CostChange | None:
    old, new = _samples(case, cost)
    if not (old and new):
        return None
    limit, notable = _limit(case, rules, cost), _notable(cost)
    if limit and limit.is_proved(old, new):
        status = CostStatus.EXCEEDED
    elif limit and (limit.is_unproved(old, new) or limit.holds_in_pairs(old, new, but=1)):
        status = CostStatus.UNDECIDED
    elif notable.is_proved(old, new) or notable.is_proved(new, old):
        status = CostStatus.MOVED
    else:
        return None
    growth = limit.growth if limit else None
    return CostChange(cost=cost, status=status, base=min(old), head=min(new), limit=growth)


def _is_in_doubt(case: CaseRun, cost: Cost) -> bool:
    rules, (old, new) = governing_rules(case), _samples(case, cost)
    if not (old and new):
        # A load that tuned kernels says nothing about compile time, but the next one will.
        return cost is Cost.COMPILE_TIME and rules.limit(cost) is not None
    bars = (_notable(cost), _limit(case, rules, cost))
    return any(bar.is_unproved(old, new) for bar in bars if bar)


def _notable(cost: Cost) -> _Bar:
    scale = _SCALES[cost]
    return _Bar(scale.notable, scale.floor, _TO_INFORM if scale.is_noisy else 1)


def _limit(case: CaseRun, rules: Rules, cost: Cost) -> _Bar | None:
    scale = _SCALES[cost]
    if (growth := rules.limit(cost)) is not None:
        return _Bar(growth, scale.floor, _TO_GATE if scale.is_noisy else 1)
    if cost not in DEFAULT_GROWTH:
        return None
    instances = _TO_GATE_BY_DEFAULT if scale.is_noisy else 1
    bar = _Bar(DEFAULT_GROWTH[cost], scale.felt, instances, counts_pairs=scale.is_noisy)
    if cost in _HOLD_A_RUN and case.pairs:
        gain = math.exp(fmean(map(log_ratio, case.pairs)))
        if cost is Cost.WHOLE_CALL and gain > _LEAP_IN_RATE:
            return replace(bar, growth=_CALL_GROWTH_AFTER_A_LEAP)
        # What the run itself lost is judged once, as the rate.
        slowdown = max(round(1 / gain, 1), 1)
        return replace(bar, growth=slowdown * (1 + bar.growth) - 1)
    return bar


def _is_comparable(case: CaseRun) -> bool:
    base, head = case.base, case.head
    return bool(base and head and not (base.failure or head.failure or incomparability(base, head)))


def _samples(case: CaseRun, cost: Cost) -> tuple[list[float], list[float]]:
    if not (case.base and case.head and _is_comparable(case)):
        return [], []
    return _values(case.base, cost), _values(case.head, cost)


def _values(side: SideRun, cost: Cost) -> list[float]:
    values: dict[Cost, list[float | None]] = {
        Cost.COMPILE_TIME: [usage.compile_s for usage in side.usages],
        Cost.PEAK_MEMORY: [usage.peak_bytes for usage in side.usages],
        Cost.STEPS: [side.plan.steps if side.plan else None],
        Cost.P99: [usage.p99_ms for usage in side.usages],
        Cost.WHOLE_CALL: [usage.call_ms for usage in side.usages],
    }
    return [value for value in values[cost] if value is not None]
