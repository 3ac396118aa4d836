"""Looks for the cause of each red row and of a slower suite, once the verdict is reached."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from perfgate.judge.profiles import Profile
from perfgate.judge.slowdown import explain_slowdown
from perfgate.measure.causes.fault_search import find_fault
from perfgate.measure.causes.profiling import command_profile, profile_models
from perfgate.measure.trial import Trial
from perfgate.records import (
    AccuracyStatus,
    CaseResult,
    FaultSearch,
    Role,
    Slowdown,
    SpeedStatus,
)
from perfgate.system.failure import failure_of

# One cause usually hits many rows, and the worst few of them tell it.
TOTAL_S = 300.0
CASE_S = 120.0
_LEAST_S = 5.0
# The fewest of which most can agree on a cause.
_MODELS_FOR_A_SUITE = 3
_MAX_CHANGED_CODE = 12
_OUT_OF_TIME = f"the {TOTAL_S:g} seconds for finding causes went to other cases"


def rows_to_explain(rows: Sequence[CaseResult], *, suite_is_slower: bool) -> list[CaseResult]:
    """The red rows in their order. For a slower suite, also the worst row of a few more models."""
    red = [row for row in rows if _is_wrong(row) or row.speed.status is SpeedStatus.SLOWER]
    models = {row.model for row in red if row.speed.status is SpeedStatus.SLOWER}
    others = []
    for row in sorted(filter(_lost_speed, rows), key=lambda row: row.speed.change or 0):
        is_wanted = suite_is_slower and len(models) < _MODELS_FOR_A_SUITE
        if is_wanted and row.rules.gate and row.model not in models and row not in red:
            models.add(row.model)
            others.append(row)
    return [*red, *others]


def _is_wrong(row: CaseResult) -> bool:
    return row.accuracy.status is AccuracyStatus.FAIL


def _lost_speed(row: CaseResult) -> bool:
    is_measured = row.speed.pairs > 0 and not row.speed.identical
    return is_measured and (row.speed.change or 0) < -row.rules.suite_threshold


def diagnose(rows: Sequence[CaseResult], trials: Sequence[Trial], out: Path) -> None:
    """Add the causes to the trials' records, in the rows' order. Reproducers go under `out`."""
    by_id = {trial.record.id: trial for trial in trials}
    deadline = time.monotonic() + TOTAL_S
    for row in rows:
        trial = by_id[row.id]
        if _is_wrong(row):
            trial.recorder.explain_fault(_why_wrong(row, trial, out, _limit_s(deadline)))
        if row.speed.pairs and (row.speed.status is SpeedStatus.SLOWER or not _is_wrong(row)):
            slowdown = _why_slower(row, trial, _limit_s(deadline))
            changed = trial.checker.identity.changed_code[:_MAX_CHANGED_CODE]
            trial.recorder.explain_slowdown(slowdown and replace(slowdown, changed_code=changed))


def _limit_s(deadline: float) -> float:
    return min(CASE_S, deadline - time.monotonic())


def _why_wrong(row: CaseResult, trial: Trial, out: Path, limit_s: float) -> FaultSearch | None:
    head, base = trial.checker.wrong_subject(), trial.crew.subjects.get(Role.BASE)
    if head is None:
        return None
    if limit_s < _LEAST_S:
        return FaultSearch(obstacle=_OUT_OF_TIME)
    trial.crew.workspace.progress.note(f"Finding why {row.id} is wrong")
    control = base if base and base.backend.runs_any_model and _is_control(trial) else None
    try:
        return find_fault(head, control, row.rules, trial.crew.workspace, out=out, limit_s=limit_s)
    except Exception as error:  # whatever goes wrong here, the verdict stands
        return FaultSearch(obstacle=failure_of(error).cause)


def _is_control(trial: Trial) -> bool:
    """Whether the base was checked on the same model, which it then ran better than head."""
    old, new = trial.record.base, trial.record.head
    return bool(old and new and old.accuracy and old.model_sha256 == new.model_sha256)


def _why_slower(row: CaseResult, trial: Trial, limit_s: float) -> Slowdown | None:
    old, new = trial.record.base, trial.record.head
    assert old and new and row.speed.rate_base and row.speed.rate_head
    if limit_s < _LEAST_S and not trial.timer.readings:
        return Slowdown(obstacle=_OUT_OF_TIME)
    try:
        base, head = _profiles(trial, limit_s)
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
        return Slowdown(obstacle=failure_of(error).cause)


def _profiles(trial: Trial, limit_s: float) -> list[Profile]:
    """The base's, then head's."""
    if trial.timer.readings:
        return [command_profile(trial.timer.readings[role]) for role in Role]
    trial.crew.workspace.progress.note(f"Finding why {trial.record.id} is slower")
    subjects = [trial.crew.subjects[role] for role in Role]
    together = all(pair.interleaved for pair in trial.record.pairs)
    return profile_models(subjects, trial.crew.workspace, together=together, limit_s=limit_s)
