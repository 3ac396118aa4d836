"""Acceptances: they cover the regressions that a report showed, and no worse one."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from perfgate.errors import UsageError
from perfgate.grouping import grouped
from perfgate.judge import budgets
from perfgate.judge.limits import is_no_worse, is_violation
from perfgate.judge.metrics import is_no_lower
from perfgate.judge.sequential import BIAS_ALLOWANCE
from perfgate.records import (
    Acceptance,
    AccuracyStatus,
    BudgetResult,
    BudgetStatus,
    CaseResult,
    Cost,
    CostChange,
    CostStatus,
    MetricResult,
    MetricStatus,
    Overall,
    Regression,
    Report,
    SpeedStatus,
)


def regressions(report: Report) -> tuple[Regression, ...]:
    """What can be accepted: gated rows that are slower, wrong or costlier, and a slower suite.

    A crash cannot.
    """
    suites = (
        Regression(id=each.id, runner=each.runner, change=each.interval[0], rest=each.lowest_rest)
        for each in report.overalls
        if each.status is SpeedStatus.SLOWER and each.interval
    )
    rows = (
        shown
        for row in report.cases
        if row.rules.gate and row.speed.status is not SpeedStatus.ERROR
        if (shown := _regression(row)) != Regression(id=row.id, runner=row.runner)
    )
    return (*rows, *suites)


def accept(
    report: Report,
    *,
    pull_request: int,
    commit: str,
    author: str,
    reason: str,
    at: datetime,
    reviewed: tuple[tuple[str, str], ...] = (),
) -> Acceptance:
    shown = regressions(report)
    if not (shown or reviewed):
        raise UsageError("there is nothing to accept: no case is slower or wrong")
    return Acceptance(
        pull_request=pull_request,
        commit=commit,
        author=author,
        reason=reason,
        accepted_at=at,
        regressions=shown,
        reviewed=reviewed,
    )


def covered_rows(
    rows: Iterable[CaseResult], acceptances: Iterable[Acceptance]
) -> set[tuple[str, str]]:
    """The runner and id of each row that was accepted, and shows nothing worse than it did then."""
    shown = (regression for acceptance in acceptances for regression in acceptance.regressions)
    accepted = grouped(shown, lambda regression: (regression.runner, regression.id))
    return {
        (row.runner, row.id)
        for row in rows
        if (own := accepted.get((row.runner, row.id))) and _is_covered(row, own)
    }


def is_overall_covered(overall: Overall, acceptances: Iterable[Acceptance]) -> bool:
    """Whether the suite's drop was accepted, and is no worse now, with or without its slow rows.

    The margin is that of a row.
    """
    margin = BIAS_ALLOWANCE * overall.threshold
    return any(
        (each.runner, each.id) == (overall.runner, overall.id)
        and each.change is not None
        and overall.change + margin >= each.change
        and (each.rest is None or (overall.rest or 0) + margin >= each.rest)
        for acceptance in acceptances
        for each in acceptance.regressions
    )


def _regression(row: CaseResult) -> Regression:
    """All that is red in the row."""
    is_wrong = row.accuracy.status is AccuracyStatus.FAIL
    return Regression(
        id=row.id,
        runner=row.runner,
        change=_lowest_change(row),
        errors=tuple(e for e in row.accuracy.errors if is_wrong and is_violation(e, row.rules)),
        costs=tuple(each for each in row.costs if each.status is CostStatus.EXCEEDED),
        budgets=tuple(each for each in row.budgets if each.status is BudgetStatus.OVER),
        breaks=row.breaks,
        metrics=_missed(row),
    )


def _is_covered(row: CaseResult, accepted: Sequence[Regression]) -> bool:
    now = _regression(row)
    for_each_finding = (
        *(any(is_no_worse(e, old.errors, row.rules) for old in accepted) for e in now.errors),
        *(any(is_no_lower(each, old.metrics) for old in accepted) for each in now.metrics),
        *(any(each in old.breaks for old in accepted) for each in now.breaks),
        *(any(_is_no_costlier(each, old.costs) for old in accepted) for each in now.costs),
        *(any(_is_no_higher(each, old.budgets) for old in accepted) for each in now.budgets),
    )
    if row.speed.status is SpeedStatus.ERROR or not all(for_each_finding):
        return False
    if row.speed.status is not SpeedStatus.SLOWER or row.speed.change is None:
        return True
    # The merge queue measures the same code again, and must not turn red on noise alone.
    change = row.speed.change + BIAS_ALLOWANCE * row.rules.threshold
    return any(each.change is not None and change >= each.change for each in accepted)


def _lowest_change(row: CaseResult) -> float | None:
    if row.speed.status is not SpeedStatus.SLOWER:
        return None
    return row.speed.interval[0] if row.speed.interval else row.speed.change


def _missed(row: CaseResult) -> tuple[MetricResult, ...]:
    """One without a value is never covered, as a crash is not."""
    is_red = row.accuracy.status is AccuracyStatus.FAIL
    return tuple(
        result
        for result in row.metrics
        if result.status is MetricStatus.FAIL
        or (is_red and result.head is None and result.base is not None)
    )


def _is_no_higher(result: BudgetResult, accepted: Iterable[BudgetResult]) -> bool:
    return any(budgets.is_no_worse(result, old.head) for old in accepted if old.name is result.name)


def _is_no_costlier(change: CostChange, accepted: Iterable[CostChange]) -> bool:
    olds = (old for old in accepted if old.cost is change.cost)
    if change.cost in (Cost.SOAK_MEMORY, Cost.SOAK_TIME):
        # A soak's `base` is its own start, which is another in each process.
        growth = change.head - change.base
        return any(growth <= (1 + BIAS_ALLOWANCE) * (old.head - old.base) for old in olds)
    allowance = 1 + BIAS_ALLOWANCE * (change.limit or 0)
    return any(change.head <= allowance * old.head for old in olds)
