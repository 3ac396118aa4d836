"""Whether an instance's memory or time grows as it gets older (docs/costs.md)."""

from collections.abc import Sequence
from itertools import pairwise

from perfgate.judge.rules import allowed_growth, governing_rules
from perfgate.records import CaseRun, Cost, CostChange, CostStatus, Rules, Soak

# Growth must show in this many processes in a row. One without it settles the case.
_TO_GATE = 3
_LEAST_LEAK_BYTES = 1 << 20
# An allocator may take a few more pages long after it has warmed up. The least steady leak adds
# more than this in each stretch.
_STRAY_BYTES = _LEAST_LEAK_BYTES // 4
_OVER_THE_BASES = 2


def judge_soaks(case: CaseRun, rules: Rules) -> tuple[CostChange, ...]:
    """Where the base was soaked too, head's growth counts only if it is well beyond the base's."""
    own = soak_changes(case.head.soaks if case.head and not case.head.failure else (), rules)
    old = _spans(case.base.soaks if case.base else ())
    return tuple(
        each
        for each in own
        if all(
            each.head - each.base > _OVER_THE_BASES * (late - early)
            for early, late in old[each.cost]
        )
    )


def soak_changes(soaks: Sequence[Soak], rules: Rules) -> tuple[CostChange, ...]:
    spans = _spans(soaks)
    changes = (
        _judge(Cost.SOAK_MEMORY, spans[Cost.SOAK_MEMORY], rules, _LEAST_LEAK_BYTES),
        _judge(Cost.SOAK_TIME, spans[Cost.SOAK_TIME], rules, 0),
    )
    return tuple(filter(None, changes))


def describe_excess(changes: Sequence[CostChange]) -> str | None:
    grown = [str(each.cost) for each in changes if each.status is CostStatus.EXCEEDED]
    return f"past its limit on {' and '.join(grown)}" if grown else None


def wants_another_soak(case: CaseRun) -> bool:
    if case.head is None or case.head.failure:
        return False
    changes = judge_soaks(case, governing_rules(case))
    return not case.head.soaks or any(each.status is CostStatus.UNDECIDED for each in changes)


def wants_base_soaked(case: CaseRun, head_went_wrong: bool) -> bool:
    """Whatever head's soak showed, the base may do the same at that age."""
    is_due = head_went_wrong or judge_soaks(case, governing_rules(case))
    return bool(case.base and not case.base.soaks and is_due)


def keeps_rising(held_bytes: Sequence[int]) -> bool:
    """The first stretch is for warming up, and a single step up after it is no trend."""
    return sum(is_rise(earlier, later) for earlier, later in pairwise(held_bytes[1:])) > 1


def is_rise(earlier_bytes: int, later_bytes: int) -> bool:
    return later_bytes - earlier_bytes > _STRAY_BYTES


def _spans(soaks: Sequence[Soak]) -> dict[Cost, list[tuple[float, float]]]:
    """Each soak's early and late value."""
    return {
        Cost.SOAK_MEMORY: [_memory(soak) for soak in soaks],
        Cost.SOAK_TIME: [(soak.fresh_ms, soak.aged_ms) for soak in soaks],
    }


def _judge(
    cost: Cost, spans: Sequence[tuple[float, float]], rules: Rules, floor: float
) -> CostChange | None:
    limit = allowed_growth(rules, cost)
    if not (spans and all(late - early > max(limit * early, floor) for early, late in spans)):
        return None
    status = CostStatus.EXCEEDED if len(spans) >= _TO_GATE else CostStatus.UNDECIDED
    early, late = min(spans, key=lambda span: span[1] - span[0])
    return CostChange(cost=cost, status=status, base=early, head=late, limit=limit)


def _memory(soak: Soak) -> tuple[float, float]:
    held = soak.held_bytes
    return (held[1], held[-1]) if keeps_rising(held) else (0, 0)
