"""Whether head keeps to the zoo's budgets (docs/costs.md)."""

from statistics import median

from perfgate.judge.rules import governing_rules
from perfgate.judge.speed import is_identical
from perfgate.records import (
    Budget,
    Budgeted,
    BudgetResult,
    BudgetStatus,
    CaseRun,
    Rules,
    SideRun,
    Speed,
    SpeedStatus,
    Verdict,
)

VERDICTS = {
    BudgetStatus.WITHIN: Verdict.PASS,
    BudgetStatus.OVER: Verdict.FAIL,
    BudgetStatus.ALREADY_OVER: Verdict.REVIEW,
    BudgetStatus.UNMEASURED: Verdict.REVIEW,
}
# How much higher a figure must be to be worse and not noise: as for costs, and a rate's threshold.
_NOISE = {Budgeted.P50: 0.03, Budgeted.P99: 0.25, Budgeted.SIZE: 0.0, Budgeted.PEAK_MEMORY: 0.05}
_NEED_USAGES = (Budgeted.P99, Budgeted.PEAK_MEMORY)
# One disturbed instance can put a p99 over its budget, but not the median of five.
_INSTANCES_TO_FAIL = 5


def judge_budgets(case: CaseRun, rules: Rules, speed: Speed) -> tuple[BudgetResult, ...]:
    if case.head is None or case.head.failure:
        return ()
    return tuple(_judge(case, budget, speed) for budget in rules.budgets)


def is_no_worse(result: BudgetResult, than: float | None) -> bool:
    return than is not None and (result.head or 0) <= than * (1 + _NOISE[result.name])


def needs_usages(rules: Rules) -> bool:
    return any(rules.budget(name) is not None for name in _NEED_USAGES)


def wants_usage_for_budget(case: CaseRun) -> bool:
    """Whether one more instance of head should load, to weigh it."""
    rules, head = governing_rules(case), case.head
    if head is None or head.failure or not needs_usages(rules):
        return False
    limit = rules.budget(Budgeted.P99)
    is_over = limit is not None and (_of_side(head, Budgeted.P99) or 0) > limit
    return len(head.usages) < (_INSTANCES_TO_FAIL if is_over else 1)


def _judge(case: CaseRun, budget: Budget, speed: Speed) -> BudgetResult:
    name, limit = budget.name, budget.limit
    base, head = _p50(case, speed) if name is Budgeted.P50 else _of_sides(case, name)

    def result(status: BudgetStatus) -> BudgetResult:
        return BudgetResult(name=name, status=status, limit=limit, base=base, head=head)

    if head is None or head <= limit:
        return result(BudgetStatus.UNMEASURED if head is None else BudgetStatus.WITHIN)
    over = result(BudgetStatus.OVER)
    if name is Budgeted.P50:
        is_worse = speed.status is SpeedStatus.SLOWER
    else:
        is_worse = not is_no_worse(over, base)
    is_old = is_identical(case) or (base is not None and base > limit and not is_worse)
    return result(BudgetStatus.ALREADY_OVER) if is_old else over


def _p50(case: CaseRun, speed: Speed) -> tuple[float | None, float | None]:
    rates = (speed.rate_base, speed.rate_head)
    base, head = (1000 * case.batch / rate if rate else None for rate in rates)
    return base, head


def _of_sides(case: CaseRun, name: Budgeted) -> tuple[float | None, float | None]:
    return _of_side(case.base, name), _of_side(case.head, name)


def _of_side(side: SideRun | None, name: Budgeted) -> float | None:
    if side is None:
        return None
    if name is Budgeted.SIZE:
        return side.model_bytes
    values = [each.p99_ms if name is Budgeted.P99 else each.peak_bytes for each in side.usages]
    known = [value for value in values if value is not None]
    return median(known) if known else None
