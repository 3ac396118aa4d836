"""Checks this commit's results, and measures it until its rates are steady enough to be pinned."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from perfgate.errors import UsageError
from perfgate.jobs.job import Request
from perfgate.jobs.one_commit import OneCommit, open_commit
from perfgate.measure.approach import Approach, until_steady
from perfgate.measure.schedule import Schedule
from perfgate.measure.trial import Trial
from perfgate.records import Run, RunKind
from perfgate.store import Store
from perfgate.system.workspace import Progress
from perfgate.zoo import Case


def run_refresh(
    request: Request,
    store: Store,
    environ: Mapping[str, str],
    progress: Progress,
    on_start: Callable[[Run], None],
) -> Run:
    """See `Job.conduct`. The store is only read."""
    with open_commit(RunKind.BASELINE, request, store, environ, progress) as commit:
        job = commit.job
        if commit.head.revision.dirty:
            raise UsageError(
                "a baseline stands for a commit, and the working tree has uncommitted changes; "
                "commit or stash them"
            )

        job.heading = replace(job.heading, branch=commit.past.lineage.branch)

        def work() -> None:
            job.trials = [_trial(commit, case) for case in commit.cases]
            Schedule(job.trials, job.workspace, job.monitor, fingerprints=False).run()
            job.notes += store.skipped

        return job.conduct(work, on_start)


def _trial(commit: OneCommit, case: Case) -> Trial:
    """After a change of driver or library the old pinned commit runs too, to show what it cost."""
    pin = commit.past.pins.get(case.id)
    has_moved = bool(pin and pin.latency(commit.job.monitor.environment).environment_changes)
    approach = Approach(
        next_sides=until_steady,
        find_stored=commit.past.pinned_latency,
        thorough=True,
        checks_base=False,
        pins_rate=True,
    )
    return commit.trial(case, approach, with_pinned=has_moved)
