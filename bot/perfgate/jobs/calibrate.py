"""Measures the working tree against itself, as a check would, and watches what disturbs it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from perfgate.jobs.job import Request
from perfgate.jobs.one_commit import open_commit
from perfgate.measure.approach import Approach
from perfgate.measure.schedule import Schedule
from perfgate.measure.trial import Trial
from perfgate.records import CaseRun, Run, RunKind
from perfgate.sides.sides import Role
from perfgate.store import Store
from perfgate.system.cpu_load import Load, load_between, read_counters
from perfgate.system.workspace import Progress
from perfgate.zoo import Case


@dataclass(frozen=True, kw_only=True)
class CalibrateRequest(Request):
    pairs: int
    budget_s: float | None = None


def run_calibration(
    request: CalibrateRequest, store: Store, environ: Mapping[str, str], progress: Progress
) -> tuple[Run, Load | None]:
    """See `Job.conduct`. The load is None where it cannot be read."""

    def next_sides(case: CaseRun, total_cases: int) -> list[Role]:
        works = all(side and not side.failure for side in (case.base, case.head))
        return [Role.BASE, Role.HEAD] if works and len(case.pairs) < request.pairs else []

    with open_commit(RunKind.CHECK, request, store, environ, progress) as commit:
        job, sides = commit.job, (replace(commit.head, role=Role.BASE), commit.head)
        job.heading = replace(
            job.heading, base=commit.head.revision, same_code=True, budget_s=request.budget_s
        )
        job.notes.append("This run is a calibration: it compares the working tree with itself.")
        approach, total = Approach(next_sides=next_sides), job.heading.total_cases
        job.trials = [
            Trial(dict.fromkeys(sides, _timed_only(case)), job.workspace, total, approach)
            for case in commit.cases
        ]
        schedule = Schedule(
            job.trials, job.workspace, job.monitor, budget_s=request.budget_s, fingerprints=False
        )
        before = read_counters()
        run = job.conduct(schedule.run, lambda _: None)
    after = read_counters()
    return run, load_between(before, after) if before and after else None


def _timed_only(case: Case) -> Case:
    return replace(case, entry=case.entry.model_copy(update={"accuracy": False}))
