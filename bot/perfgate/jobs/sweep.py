"""Checks this commit's accuracy on many inputs, soaks it, and times it against its pin."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from perfgate.jobs.job import Request
from perfgate.jobs.lineages import checkout_lineage
from perfgate.jobs.one_commit import open_commit
from perfgate.jobs.past import Past
from perfgate.jobs.trends import recall_trends
from perfgate.judge import (
    SweepChanges,
    judge_runs,
    sweep_changes,
    wants_another_pair,
    wants_drift_observation,
)
from perfgate.measure.approach import OneCommitApproach
from perfgate.measure.bursts import WATCH, Span
from perfgate.records import CaseRun, Report, Role, Run, RunKind, StoredLatency
from perfgate.store import Store, previous_sweep
from perfgate.system.progress import Progress

# A sweep that has time to soak has time for rarer stalls too: one more watch for this many seconds.
_SOAK_S_PER_WATCH = 4


@dataclass(frozen=True)
class _AgainstPin(OneCommitApproach):
    """Pairs with the pinned commit, then head alone if the pinned rate is in doubt."""

    past: Past
    total_cases: int
    soak_seconds: int

    def next_sides(self, case: CaseRun) -> list[Role]:
        if case.stored and wants_another_pair(case, self.total_cases):
            return [Role.BASE, Role.HEAD]
        return [Role.HEAD] if wants_drift_observation(case) else []

    def find_stored(self, case: CaseRun) -> StoredLatency | None:
        return self.past.pinned_latency(case)

    def trusts_fingerprints(self) -> bool:
        return True

    def watch(self) -> Span:
        return WATCH.times(max(self.soak_seconds // _SOAK_S_PER_WATCH, 1))

    def soak_s(self) -> float:
        return self.soak_seconds


def run_sweep(
    request: Request,
    store: Store,
    environ: Mapping[str, str],
    progress: Progress,
    on_start: Callable[[Run], None],
    *,
    soak_s: int,
) -> Run:
    """See `Job.conduct`. The store is only read."""
    with open_commit(RunKind.SWEEP, request, store, environ, progress) as commit:
        job, past = commit.job(commit.heading, request.causes_out), commit.past

        def work() -> None:
            recorders = [commit.recorder(case, with_pinned=True) for case in commit.cases]
            job.measure(_AgainstPin(past, commit.heading.total_cases, soak_s), recorders)
            past.report_lost_pins(recorders)
            recall_trends(job, past)
            job.note(*past.notes, *store.skipped)

        return job.conduct(work, on_start)


def changes_since_last_sweep(
    report: Report, store: Store, folder: Path, environ: Mapping[str, str]
) -> SweepChanges | None:
    """None if the store has no earlier sweep of the same cases. `folder` is in the checkout."""
    previous = previous_sweep(store, report.runs[0], checkout_lineage(folder, environ))
    if previous is None:
        return None
    return sweep_changes(sweep_changes(None, judge_runs([previous], partial=True)).state, report)
