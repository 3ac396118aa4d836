"""Checks this commit's results, and measures it until its rates are steady enough to be pinned."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from perfgate.errors import UsageError
from perfgate.jobs.job import Request
from perfgate.jobs.one_commit import OneCommit, open_commit
from perfgate.jobs.past import Past
from perfgate.judge import wants_steadier_rate
from perfgate.measure.approach import OneCommitApproach
from perfgate.measure.recorder import Recorder
from perfgate.records import CaseRun, Role, Run, RunKind, StoredLatency
from perfgate.store import Store
from perfgate.system.progress import Progress
from perfgate.zoo import Case


@dataclass(frozen=True)
class _UntilSteady(OneCommitApproach):
    """Head alone until its rate can be pinned; likewise the old pinned commit, if it is there."""

    past: Past

    def next_sides(self, case: CaseRun) -> list[Role]:
        sides = {Role.HEAD: case.head, Role.BASE: case.base if case.stored else None}
        waiting = {
            role: len(side.observations)
            for role, side in sides.items()
            if side and wants_steadier_rate(side)
        }
        return sorted(waiting, key=waiting.__getitem__)[:1]

    def find_stored(self, case: CaseRun) -> StoredLatency | None:
        return self.past.pinned_latency(case)

    def shares_processes(self) -> bool:
        """A pinned rate must hold for other processes."""
        return False


def run_refresh(
    request: Request,
    store: Store,
    environ: Mapping[str, str],
    progress: Progress,
    on_start: Callable[[Run], None],
) -> Run:
    """See `Job.conduct`. The store is only read."""
    with open_commit(RunKind.BASELINE, request, store, environ, progress) as commit:
        if commit.head.revision.dirty:
            raise UsageError(
                "a baseline stands for a commit, and the working tree has uncommitted changes; "
                "commit or stash them"
            )
        past = commit.past
        job = commit.job(replace(commit.heading, branch=past.lineage.branch), request.causes_out)

        def work() -> None:
            job.measure(_UntilSteady(past), [_recorder(commit, case) for case in commit.cases])
            job.note(*past.notes, *store.skipped)

        return job.conduct(work, on_start)


def _recorder(commit: OneCommit, case: Case) -> Recorder:
    """After a change of driver or library the old pinned commit runs too, to show what it cost."""
    pin = commit.past.pins.get(case.id)
    has_moved = bool(pin and pin.latency(commit.monitor.environment).environment_changes)
    return commit.recorder(case, with_pinned=has_moved)
