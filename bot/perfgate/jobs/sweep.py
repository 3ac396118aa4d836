"""Checks this commit's accuracy on many inputs, soaks it, and times it against its pin."""

from collections.abc import Callable, Mapping

from perfgate.jobs.job import Request
from perfgate.jobs.one_commit import open_commit
from perfgate.jobs.trends import recall_trends
from perfgate.measure.approach import Approach, against_pin
from perfgate.measure.bursts import WATCH
from perfgate.measure.schedule import Schedule
from perfgate.records import Run, RunKind
from perfgate.store import Store
from perfgate.system.workspace import Progress

# A sweep that has time to soak has time for rarer stalls too: one more watch for this many seconds.
_SOAK_S_PER_WATCH = 4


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
        job = commit.job
        approach = Approach(
            next_sides=against_pin,
            find_stored=commit.past.pinned_latency,
            thorough=True,
            checks_base=False,
            watch=WATCH.times(max(soak_s // _SOAK_S_PER_WATCH, 1)),
            soak_s=soak_s,
        )

        def work() -> None:
            job.trials = [commit.trial(case, approach, with_pinned=True) for case in commit.cases]
            Schedule(job.trials, job.workspace, job.monitor).run()
            commit.past.report_lost_pins()
            recall_trends(job, commit.past)
            job.notes += store.skipped

        return job.conduct(work, on_start)
