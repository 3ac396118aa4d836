"""One case's row: its speed, its accuracy, and the verdict that they add up to."""

from collections.abc import Sequence
from dataclasses import replace

from perfgate.judge import budgets
from perfgate.judge.accuracy import judge_accuracy
from perfgate.judge.costs import judge_costs
from perfgate.judge.crashes import explain_crashes, judge_crashes
from perfgate.judge.drift import judge_drift, judge_refresh
from perfgate.judge.metrics import judge_metrics
from perfgate.judge.rules import widened
from perfgate.judge.soaks import judge_soaks
from perfgate.judge.speed import judge_speed
from perfgate.judge.unpaired import judge_unpaired
from perfgate.records import (
    Accuracy,
    AccuracyStatus,
    BaselineMode,
    BudgetStatus,
    CaseResult,
    CaseRun,
    CostStatus,
    LastSweep,
    MetricResult,
    Rules,
    Run,
    RunKind,
    Speed,
    SpeedStatus,
    Verdict,
)

_SPEED_VERDICTS = {
    SpeedStatus.SLOWER: Verdict.FAIL,
    SpeedStatus.ERROR: Verdict.FAIL,
    SpeedStatus.INCONCLUSIVE: Verdict.REVIEW,
    SpeedStatus.REMOVED: Verdict.REVIEW,
    SpeedStatus.NO_BASELINE: Verdict.REVIEW,
}
_ACCURACY_VERDICTS = {
    AccuracyStatus.FAIL: Verdict.FAIL,
    AccuracyStatus.CHANGED: Verdict.REVIEW,
    AccuracyStatus.UNCHECKED: Verdict.REVIEW,
}
_COST_VERDICTS = {CostStatus.EXCEEDED: Verdict.FAIL, CostStatus.UNDECIDED: Verdict.REVIEW}
_BY_SEVERITY = (Verdict.PASS, Verdict.REVIEW, Verdict.FAIL)


def severity(verdict: Verdict) -> int:
    return _BY_SEVERITY.index(verdict)


def judge_row(
    case: CaseRun, rules: Rules, run: Run, *, runner: str, total_cases: int
) -> CaseResult:
    """`run` is the newest that has the case, and says what kind of job this was."""
    speed, speed_verdict = _speed(case, rules, run, total_cases)
    metrics = judge_metrics(case, rules, run.kind)
    accuracy, accuracy_verdict = _accuracy(case, rules, run, metrics)
    costs = judge_costs(case, rules) if run.kind is RunKind.CHECK else ()
    costs += judge_soaks(case, rules)
    cost_verdicts = [_COST_VERDICTS.get(change.status, Verdict.PASS) for change in costs]
    is_check = run.kind is RunKind.CHECK and not run.compared
    budgeted = budgets.judge_budgets(case, rules, speed) if is_check else ()
    cost_verdicts += [budgets.VERDICTS[result.status] for result in budgeted]
    crashes = judge_crashes(case)
    crash_verdict = Verdict.REVIEW if crashes else Verdict.PASS
    breaks = any(change.breaks_callers for change in case.interface)
    verdicts = (speed_verdict, accuracy_verdict, crash_verdict, *cost_verdicts)
    side = case.head or case.base
    assert side is not None
    return CaseResult(
        id=case.id,
        model=case.model,
        batch=case.batch,
        precision=case.precision,
        computes_in=side.computes_in,
        runner=runner,
        backend=side.backend,
        verdict=Verdict.FAIL if breaks else max(verdicts, key=severity),
        speed=speed,
        accuracy=accuracy,
        costs=costs,
        budgets=budgeted,
        bytes_base=case.base.model_bytes if case.base else None,
        bytes_head=case.head.model_bytes if case.head else None,
        crashes=crashes,
        interface=case.interface,
        metrics=metrics,
        rules=widened(rules, side.accuracy),
    )


def has_run(row: CaseResult) -> bool:
    """Whether head's code was executed for this row, and gave a result."""
    if row.speed.status in (SpeedStatus.ERROR, SpeedStatus.REMOVED):
        return False
    return row.speed.rate_head is not None or row.accuracy.status is not AccuracyStatus.SKIPPED


def explain_row(row: CaseResult) -> str:
    """The statuses that matter in a row, with their reasons."""
    parts = []
    if row.speed.status in _SPEED_VERDICTS:
        parts.append(f"{row.speed.status}: {row.speed.reason}")
    if row.accuracy.status not in (AccuracyStatus.PASS, AccuracyStatus.SKIPPED):
        parts.append(f"accuracy {row.accuracy.status}: {row.accuracy.reason}")
    parts += [
        f"{change.cost} {change.status}: from {change.base:.4g} to {change.head:.4g}"
        for change in row.costs
        if change.status in _COST_VERDICTS
    ]
    parts += [
        f"{result.name} budget: {result.status}"
        for result in row.budgets
        if result.status is not BudgetStatus.WITHIN
    ]
    parts += [f"breaks callers: {change.description}" for change in row.breaks]
    return "; ".join([*parts, *map(explain_crashes, row.crashes)])


def _speed(case: CaseRun, rules: Rules, run: Run, total_cases: int) -> tuple[Speed, Verdict]:
    if run.kind is RunKind.BASELINE:
        speed = judge_refresh(case, rules)
        return speed, Verdict.PASS if speed.status is SpeedStatus.NEW else Verdict.FAIL
    if run.kind is RunKind.SWEEP:
        speed = judge_drift(case, rules, total_cases)
    else:
        screened = run.baseline is BaselineMode.STORED
        speed = (
            judge_unpaired(case, rules)
            if run.compared
            else judge_speed(case, rules, total_cases, screened=screened)
        )
        if case.ignored_pin and speed.status not in _SPEED_VERDICTS:
            reason = (
                f"{case.ignored_pin} pins another runtime, which was not measured; have the "
                "zoo's `setup` install it, and set `python`, as perfgate init does"
            )
            speed = replace(speed, status=SpeedStatus.NO_BASELINE, reason=reason, identical=False)
        is_foreign = speed.failure is not None and speed.failure.foreign_code
        if speed.status is SpeedStatus.ERROR and case.base and case.base.failure and not is_foreign:
            return speed, Verdict.REVIEW
    return speed, _SPEED_VERDICTS.get(speed.status, Verdict.PASS)


def _accuracy(
    case: CaseRun, rules: Rules, run: Run, metrics: Sequence[MetricResult]
) -> tuple[Accuracy, Verdict]:
    accuracy = judge_accuracy(case, rules, metrics)
    if accuracy.status is AccuracyStatus.KNOWN_FAILURE and _is_news(case, run.last_sweep):
        reason = f"{accuracy.reason}; the last sweep did not have this failure"
        return replace(accuracy, reason=reason), Verdict.REVIEW
    return accuracy, _ACCURACY_VERDICTS.get(accuracy.status, Verdict.PASS)


def _is_news(case: CaseRun, last_sweep: LastSweep | None) -> bool:
    return last_sweep is not None and case.id not in last_sweep.failing
