"""Which runs the store keeps, and which of their cases become the baseline."""

from collections.abc import Sequence
from dataclasses import replace

from perfgate.judge import condense, covered_rows, head_observations
from perfgate.judge.acceptance import is_overall_covered
from perfgate.records import (
    Acceptance,
    CaseRun,
    Overall,
    Pin,
    Report,
    Run,
    RunKind,
    RunState,
    SpeedStatus,
)
from perfgate.records.row_ids import row_ids


def is_worth_keeping(run: Run) -> bool:
    # A sweep's failures are worth keeping by themselves: later checks ask what it found.
    has_result = run.kind is RunKind.SWEEP or any(map(_tells_of_head, run.cases))
    is_of_a_commit = not (run.head.dirty or run.compared)
    return run.state is RunState.COMPLETE and is_of_a_commit and bool(run.cases) and has_result


def as_kept(run: Run) -> Run:
    """Condensed, and without the trends, which only repeat what the store has."""
    cases = tuple(replace(case, recent_rates=()) for case in run.cases)
    return condense(replace(run, cases=cases))


def has_rate(case: CaseRun) -> bool:
    return case.head is not None and case.head.failure is None and bool(head_observations(case))


def pins_of(report: Report, runs: Sequence[Run], acceptances: Sequence[Acceptance]) -> list[Pin]:
    names = {run_id: runner.name for runner in report.runners for run_id in runner.run_ids}
    covered = covered_rows(report.cases, acceptances) & {
        (regression.runner, regression.id)
        for acceptance in acceptances
        for regression in acceptance.regressions
        if regression.change is not None
    }
    slowed = {(each.runner, each.zoo) for each in report.overalls if _is_own(each, acceptances)}
    moved = {
        (row.runner, row.id)
        for row in report.cases
        if row.speed.status is SpeedStatus.UNCHANGED and not row.speed.identical
    }
    sound = {(row.runner, row.id) for row in report.cases if row.speed.status is SpeedStatus.NEW}

    def rows_of(run: Run, case: CaseRun) -> set[tuple[str | None, str]]:
        return {(names.get(run.id), name) for name in row_ids(run, case)}

    pins = []
    for run in runs:
        if run.kind is RunKind.BASELINE:
            cases = [case for case in run.cases if sound & rows_of(run, case)]
            pins.append(Pin(run=_only(run, cases)))
        elif run.kind is RunKind.CHECK:
            is_slowed = any((names.get(run.id), zoo) in slowed for zoo in (None, run.zoo))
            pinned = covered | moved if is_slowed else covered
            cases = [case for case in run.cases if pinned & rows_of(run, case)]
            pins.append(Pin(run=_only(run, cases), acceptances=tuple(acceptances)))
    return [pin for pin in pins if pin.run.cases]


def _is_own(overall: Overall, acceptances: Sequence[Acceptance]) -> bool:
    """Whether the suite's drop was accepted as such, and is not just that of accepted rows."""
    has_dropped = overall.status is SpeedStatus.SLOWER and (overall.rest or 0) < -overall.threshold
    return has_dropped and is_overall_covered(overall, acceptances)


def _tells_of_head(case: CaseRun) -> bool:
    """A crash beside a base that works is the commit's own, and not the runner's."""
    base_works = case.base is not None and case.base.failure is None
    return has_rate(case) or bool(base_works and case.head and case.head.failure)


def _only(run: Run, cases: Sequence[CaseRun]) -> Run:
    return replace(run, cases=tuple(filter(has_rate, cases)))
