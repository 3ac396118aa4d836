"""Measures head against its base, and returns everything that the verdict depends on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from perfgate.errors import PerfgateError
from perfgate.jobs.job import Job, Request
from perfgate.jobs.past import Past
from perfgate.jobs.placement import common_machine
from perfgate.jobs.trends import recall_trends
from perfgate.judge import judge_accuracy
from perfgate.judge.overall import pairs_for_suite
from perfgate.judge.speed import obstacle
from perfgate.measure.approach import Approach, HeadAlone, in_pairs
from perfgate.measure.recorder import Recorder
from perfgate.records import (
    AccuracyStatus,
    BaselineMode,
    CaseRun,
    Role,
    Run,
    RunKind,
    Shard,
    StoredLatency,
)
from perfgate.sides.revisions import Refs
from perfgate.sides.selection import Selection, select, shard_ids
from perfgate.sides.sides import Sides, open_sides
from perfgate.store import Store
from perfgate.system.environment import Monitor
from perfgate.system.progress import Progress
from perfgate.system.workspace import open_workspace


@dataclass(frozen=True, kw_only=True)
class CheckRequest(Request):
    """`fingerprints` lets sides that run the same code stop after one pair."""

    refs: Refs
    baseline: BaselineMode = BaselineMode.PAIRED
    budget_s: float | None = None
    fingerprints: bool = True


@dataclass(frozen=True)
class _InPairs(Approach):
    """Pairs until each row is settled, and then until the suite as a whole is."""

    total_cases: int
    fingerprints: bool
    _for_suite: dict[str, int] = field(default_factory=dict, init=False)

    def next_sides(self, case: CaseRun) -> list[Role]:
        if len(case.pairs) < self._for_suite.get(case.id, 0) and not obstacle(case):
            return [Role.BASE, Role.HEAD]
        return in_pairs(case, self.total_cases)

    def asks_for_more(self, cases: Sequence[CaseRun]) -> bool:
        wanted = pairs_for_suite(cases, self.total_cases).items()
        more = {name: count for name, count in wanted if count > self._for_suite.get(name, 0)}
        self._for_suite.update(more)
        return bool(more)

    def trusts_fingerprints(self) -> bool:
        return self.fingerprints

    def weighs_costs(self) -> bool:
        return True


@dataclass(frozen=True)
class _ScreenFirst(_InPairs):
    """Head alone, and pairs only if that is far from a comparable stored run."""

    past: Past

    def next_sides(self, case: CaseRun) -> list[Role]:
        alone = HeadAlone().next_sides(case)
        if alone or case.stored is None or case.stored.environment_changes:
            return alone
        return super().next_sides(case)

    def find_stored(self, case: CaseRun) -> StoredLatency | None:
        return self.past.newest_latency(case)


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
        recorders, total = _recorders(selection, request.shard, sides), len(selection.cases)
        machine = common_machine(each.case for each in recorders if each.record.head)
        monitor = Monitor(workspace.target, machine, request.runner)
        heading = replace(
            request.heading(RunKind.CHECK, sides.head.revision, sides.zoo, total, monitor),
            base=sides.base.revision,
            same_code=sides.same_code,
            baseline=request.baseline,
            budget_s=request.budget_s,
            notes=tuple(selection.notes),
        )
        is_paired = request.baseline is BaselineMode.PAIRED
        job = Job(heading, recorders, workspace, monitor, request.causes_out, overlaps=is_paired)
        past = Past(store, sides.base, sides.zoo, monitor, workspace)

        def work() -> None:
            if request.baseline is BaselineMode.STORED:
                job.measure(_ScreenFirst(total, request.fingerprints, past))
            else:
                job.measure(_InPairs(total, request.fingerprints))
            if any(map(_has_known_failure, recorders)):
                _recall_last_sweep(job, past)
            recall_trends(job, past)
            job.note(*past.notes, *store.skipped)

        return job.conduct(work, on_start)


def _recorders(selection: Selection, shard: Shard, sides: Sides) -> list[Recorder]:
    recorders = []
    for case_id in shard_ids(list(selection.cases), shard):
        by_role = selection.cases[case_id]
        cases = {s: by_role[s.role] for s in (sides.base, sides.head) if s.role in by_role}
        recorders.append(Recorder(cases, selection.base_failure))
    return recorders


def _has_known_failure(recorder: Recorder) -> bool:
    return judge_accuracy(recorder.record, recorder.rules).status is AccuracyStatus.KNOWN_FAILURE


def _recall_last_sweep(job: Job, past: Past) -> None:
    """A store that is out of reach must not cost the measurements that were just made."""
    try:
        job.recall_sweep(past.last_sweep())
    except PerfgateError as error:
        job.note(f"Known failures were not looked up in the last sweep: {error.message}.")
