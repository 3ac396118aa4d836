"""Measures head against its base, and returns everything that the verdict depends on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from perfgate.errors import PerfgateError
from perfgate.jobs.job import Job, Request
from perfgate.jobs.past import Past
from perfgate.jobs.trends import recall_trends
from perfgate.judge import governing_rules, judge_accuracy
from perfgate.measure.approach import Approach, in_pairs, screen_first
from perfgate.measure.schedule import Schedule
from perfgate.measure.trial import Trial
from perfgate.records import AccuracyStatus, BaselineMode, Run, RunKind, Shard
from perfgate.sides.revisions import Refs
from perfgate.sides.selection import Selection, select, shard_ids
from perfgate.sides.sides import Role, Sides, open_sides
from perfgate.store import Store, last_sweep
from perfgate.system.workspace import Progress, Workspace, open_workspace


@dataclass(frozen=True, kw_only=True)
class CheckRequest(Request):
    """`fingerprints` lets sides that run the same code stop after one pair."""

    refs: Refs
    baseline: BaselineMode = BaselineMode.PAIRED
    budget_s: float | None = None
    fingerprints: bool = True


def run_check(
    request: CheckRequest,
    store: Store,
    environ: Mapping[str, str],
    progress: Progress,
    on_start: Callable[[Run], None],
) -> Run:
    """See `Job.conduct`. The store is only read."""
    with open_workspace(request.target, environ, progress) as workspace:
        sides = open_sides(request.zoo, request.refs, environ, workspace.scratch)
        selection = select(sides, request.zoo, request.suite, request.patterns)
        job = Job(RunKind.CHECK, request, workspace, sides.head.revision, sides.zoo)
        job.heading = replace(
            job.heading,
            base=sides.base.revision,
            same_code=sides.same_code,
            baseline=request.baseline,
            budget_s=request.budget_s,
            total_cases=len(selection.cases),
        )
        job.notes += selection.notes
        past = Past(job, store, sides.base, environ)
        approach = Approach(next_sides=in_pairs, weighs_costs=True)
        if request.baseline is BaselineMode.STORED:
            approach = replace(approach, next_sides=screen_first, find_stored=past.newest_latency)
        job.trials = _trials(selection, request.shard, sides, workspace, approach)

        def work() -> None:
            Schedule(
                job.trials,
                workspace,
                job.monitor,
                budget_s=request.budget_s,
                fingerprints=request.fingerprints,
                same_code=sides.same_code,
            ).run()
            if any(map(_has_known_failure, job.trials)):
                _recall_last_sweep(job, store.of_zoo(job.heading.zoo), past)
            recall_trends(job, past)
            job.notes += store.skipped

        return job.conduct(work, on_start)


def _trials(
    selection: Selection, shard: Shard, sides: Sides, workspace: Workspace, approach: Approach
) -> list[Trial]:
    trials = []
    for case_id in shard_ids(list(selection.cases), shard):
        by_role = selection.cases[case_id]
        cases = {s: by_role[s.role] for s in (sides.base, sides.head) if s.role in by_role}
        trial = Trial(cases, workspace, len(selection.cases), approach)
        if selection.base_failure:
            trial.fail(Role.BASE, selection.base_failure)
        trials.append(trial)
    return trials


def _has_known_failure(trial: Trial) -> bool:
    accuracy = judge_accuracy(trial.record, governing_rules(trial.record))
    return accuracy.status is AccuracyStatus.KNOWN_FAILURE


def _recall_last_sweep(job: Job, store: Store, past: Past) -> None:
    """A store that is out of reach must not cost the measurements that were just made."""
    try:
        job.heading = replace(job.heading, last_sweep=last_sweep(store, job.runner, past.lineage))
    except PerfgateError as error:
        job.notes.append(f"Known failures were not looked up in the last sweep: {error.message}.")
