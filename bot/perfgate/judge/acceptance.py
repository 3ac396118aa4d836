"""Acceptances: they cover the regressions that a report showed, and no worse one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from perfgate.errors import UsageError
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
    OutputError,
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
        Regression(id=each.id, runner=each.runner, change=each.interval[0])
        for each in report.overalls
        if each.status is SpeedStatus.SLOWER and each.interval
    )
    rows = (
        Regression(
            id=row.id,
            runner=row.runner,
            change=_lowest_change(row),
            errors=_wrong(row),
            costs=_exceeded(row),
            budgets=_over_budget(row),
            breaks=row.breaks,
            metrics=_missed(row),
        )
        for row in report.cases
        if row.rules.gate
        and row.speed.status is not SpeedStatus.ERROR
        and (
            row.speed.status is SpeedStatus.SLOWER
            or _wrong(row)
            or _is_costlier(row)
            or row.breaks
            or _missed(row)
        )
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
    accepted: dict[tuple[str, str], list[Regression]] = defaultdict(list)
    for acceptance in acceptances:
        for regression in acceptance.regressions:
            accepted[regression.runner, regression.id].append(regression)
    return {
        (row.runner, row.id)
        for row in rows
        if (own := accepted.get((row.runner, row.id))) and _is_covered(row, own)
    }


def is_overall_covered(overall: Overall, acceptances: Iterable[Acceptance]) -> bool:
    """Whether the suite's drop was accepted, and is no worse now. The margin is that of a row."""
    change = overall.change + BIAS_ALLOWANCE * overall.threshold
    return any(
        (each.runner, each.id) == (overall.runner, overall.id)
        and each.change is not None
        and change >= each.change
        for acceptance in acceptances
        for each in acceptance.regressions
    )


def _is_covered(row: CaseResult, accepted: Sequence[Regression]) -> bool:
    if row.speed.status is SpeedStatus.ERROR:
        return False
    known = [error for regression in accepted for error in regression.errors]
    if not all(is_no_worse(error, known, row.rules) for error in _wrong(row)):
        return False
    metrics = [result for regression in accepted for result in regression.metrics]
    if not all(is_no_lower(result, metrics) for result in _missed(row)):
        return False
    if not set(row.breaks) <= {change for each in accepted for change in each.breaks}:
        return False
    costs = [change for regression in accepted for change in regression.costs]
    if not all(_is_no_costlier(change, costs) for change in _exceeded(row)):
        return False
    spent = [result for regression in accepted for result in regression.budgets]
    for result in _over_budget(row):
        if not any(
            old.name is result.name and budgets.is_no_worse(result, old.head) for old in spent
        ):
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


def _exceeded(row: CaseResult) -> tuple[CostChange, ...]:
    return tuple(change for change in row.costs if change.status is CostStatus.EXCEEDED)


def _over_budget(row: CaseResult) -> tuple[BudgetResult, ...]:
    return tuple(result for result in row.budgets if result.status is BudgetStatus.OVER)


def _is_costlier(row: CaseResult) -> bool:
    return bool(_exceeded(row) or _over_budget(row))


def _is_no_costlier(change: CostChange, accepted: Iterable[CostChange]) -> bool:
    olds = (old for old in accepted if old.cost is change.cost)
    if change.cost in (Cost.SOAK_MEMORY, Cost.SOAK_TIME):
        # A soak's `base` is its own start, which is another in each process.
        growth = change.head - change.base
        return any(growth <= (1 + BIAS_ALLOWANCE) * (old.head - old.base) for old in olds)
    allowance = 1 + BIAS_ALLOWANCE * (change.limit or 0)
    return any(change.head <= allowance * old.head for old in olds)


def _wrong(row: CaseResult) -> tuple[OutputError, ...]:
    if row.accuracy.status is not AccuracyStatus.FAIL:
        return ()
    return tuple(error for error in row.accuracy.errors if is_violation(error, row.rules))
