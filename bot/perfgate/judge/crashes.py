"""Sides that crashed in one attempt and worked in another. The second does not undo the first."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from perfgate.records import CaseRun, Crashes, Failure, SideRun


def judge_crashes(case: CaseRun) -> tuple[Crashes, ...]:
    """A side that failed in the end is left out: its row is an error, or has no baseline."""
    sides: dict[Literal["base", "head"], SideRun | None] = {"head": case.head, "base": case.base}
    return tuple(
        Crashes(side=name, count=len(side.crashes), attempts=side.attempts, last=side.crashes[-1])
        for name, side in sides.items()
        if side and side.crashes and not side.failure
    )


def explain_crashes(crashes: Crashes) -> str:
    tally = f"crashed in {crashes.count} of {crashes.attempts} attempts"
    return f"{'head' if crashes.side == 'head' else 'the base'} {tally}: {crashes.last.cause}"


def with_earlier_crashes(side: SideRun, earlier: Sequence[SideRun]) -> SideRun:
    """Add earlier runs' attempts. One that could not fetch or build the model was none."""
    tried = [old for old in earlier if old.prepared]
    return replace(
        side,
        crashes=(*(crash for old in tried for crash in _crashes_of(old)), *side.crashes),
        attempts=sum(1 if old.failure else old.attempts for old in tried) + side.attempts,
    )


def _crashes_of(side: SideRun) -> tuple[Failure, ...]:
    """A run that ended in a failure is one attempt, however often it tried."""
    return (side.failure,) if side.failure else side.crashes
