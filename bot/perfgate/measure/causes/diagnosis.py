"""Looks for the cause of each red row, once the verdict's measurements are complete."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from perfgate.judge import judge_runs
from perfgate.judge.profiles import Profile
from perfgate.judge.slowdown import explain_slowdown
from perfgate.measure.causes.fault_search import find_fault
from perfgate.measure.causes.profiling import command_profile, profile_models
from perfgate.measure.trial import Trial
from perfgate.records import AccuracyStatus, CaseResult, FaultSearch, Run, Slowdown, SpeedStatus
from perfgate.render.wording import worst_first
from perfgate.sides.sides import Role
from perfgate.sides.subjects import ModelSubject
from perfgate.system.failure import SideError, failure_of
from perfgate.system.workspace import Workspace

# One cause usually hits many rows, and the worst few of them tell it.
TOTAL_S = 300.0
CASE_S = 120.0
_LEAST_S = 5.0
_MAX_CHANGED_CODE = 12
_OUT_OF_TIME = f"the {TOTAL_S:g} seconds for finding causes went to other cases"


def diagnose(
    run: Run,
    trials: Sequence[Trial],
    workspace: Workspace,
    out: Path,
    keep: Callable[[Run], None],
) -> None:
    """Add the causes to the trials' records. Reproducers are written under `out`.

    If there is any to find, `keep` gets the run first, in case perfgate is killed meanwhile.
    """
    rows = worst_first(filter(_is_red, judge_runs([run], partial=True).cases))
    if rows:
        keep(run)
    by_id = {trial.record.id: trial for trial in trials}
    deadline = time.monotonic() + TOTAL_S
    for row in rows:
        trial = by_id[row.id]
        if row.accuracy.status is AccuracyStatus.FAIL:
            search = _why_wrong(row, trial, workspace, out, _limit_s(deadline))
            trial.record = replace(trial.record, fault_search=search)
        if row.speed.status is SpeedStatus.SLOWER and row.speed.pairs:
            slowdown = _why_slower(row, trial, workspace, _limit_s(deadline))
            changed_code = trial.changed_code[:_MAX_CHANGED_CODE]
            slowdown = slowdown and replace(slowdown, changed_code=changed_code)
            trial.record = replace(trial.record, slowdown=slowdown)


def _is_red(row: CaseResult) -> bool:
    return row.accuracy.status is AccuracyStatus.FAIL or row.speed.status is SpeedStatus.SLOWER


def _limit_s(deadline: float) -> float:
    return min(CASE_S, deadline - time.monotonic())


def _why_wrong(
    row: CaseResult, trial: Trial, workspace: Workspace, out: Path, limit_s: float
) -> FaultSearch | None:
    head, base = trial.wrong_subject(), trial.subjects.get(Role.BASE)
    if head is None:
        return None
    if limit_s < _LEAST_S:
        return FaultSearch(obstacle=_OUT_OF_TIME)
    workspace.progress.note(f"Finding why {row.id} is wrong")
    control = base if isinstance(base, ModelSubject) and _is_control(trial) else None
    try:
        return find_fault(head, control, row.rules, workspace, out=out, limit_s=limit_s)
    except Exception as error:  # whatever goes wrong here, the verdict stands
        return FaultSearch(obstacle=_cause(error))


def _is_control(trial: Trial) -> bool:
    """Whether the base was checked on the same model, which it then ran better than head."""
    old, new = trial.record.base, trial.record.head
    return bool(old and new and old.accuracy and old.model_sha256 == new.model_sha256)


def _why_slower(
    row: CaseResult, trial: Trial, workspace: Workspace, limit_s: float
) -> Slowdown | None:
    old, new = trial.record.base, trial.record.head
    assert old and new and row.speed.rate_base and row.speed.rate_head
    if limit_s < _LEAST_S and not trial.readings:
        return Slowdown(obstacle=_OUT_OF_TIME)
    try:
        base, head = _profiles(trial, workspace, limit_s)
        if not (base.steps and head.steps):
            return None
        return explain_slowdown(
            base,
            head,
            base_ms=1000 * row.batch / row.speed.rate_base,
            head_ms=1000 * row.batch / row.speed.rate_head,
            same_model=old.model_sha256 == new.model_sha256,
        )
    except Exception as error:  # whatever goes wrong here, the verdict stands
        return Slowdown(obstacle=_cause(error))


def _profiles(trial: Trial, workspace: Workspace, limit_s: float) -> list[Profile]:
    """The base's, then head's."""
    if trial.readings:
        return [command_profile(trial.readings[role]) for role in Role]
    workspace.progress.note(f"Finding why {trial.record.id} is slower")
    sides = (trial.subjects[role] for role in Role)
    subjects = [subject for subject in sides if isinstance(subject, ModelSubject)]
    together = all(pair.interleaved for pair in trial.record.pairs)
    return profile_models(subjects, workspace, together=together, limit_s=limit_s)


def _cause(error: Exception) -> str:
    return (error.failure if isinstance(error, SideError) else failure_of(error)).cause
