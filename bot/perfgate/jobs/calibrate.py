"""Measures the working tree against itself, as a check would, and watches what disturbs it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from perfgate.jobs.job import Job, Request
from perfgate.jobs.one_commit import open_commit
from perfgate.measure.approach import Approach
from perfgate.measure.recorder import Recorder
from perfgate.records import CaseRun, Role, Run, RunKind
from perfgate.store import Store
from perfgate.system.cpu_load import Load, load_between, read_counters
from perfgate.system.progress import Progress


@dataclass(frozen=True, kw_only=True)
class CalibrateRequest(Request):
    pairs: int
    budget_s: float | None = None


@dataclass(frozen=True)
class _FixedPairs(Approach):
    pairs: int

    def next_sides(self, case: CaseRun) -> list[Role]:
        works = all(side and not side.failure for side in (case.base, case.head))
        return [Role.BASE, Role.HEAD] if works and len(case.pairs) < self.pairs else []


def run_calibration(
    request: CalibrateRequest, store: Store, environ: Mapping[str, str], progress: Progress
) -> tuple[Run, Load | None]:
    """See `Job.conduct`. The load is None where it cannot be read."""
    with open_commit(RunKind.CHECK, request, store, environ, progress) as commit:
        sides = (replace(commit.head, role=Role.BASE), commit.head)
        recorders = [
            Recorder(dict.fromkeys(sides, c.with_keys(accuracy=False))) for c in commit.cases
        ]
        heading = replace(
            commit.heading,
            base=commit.head.revision,
            same_code=True,
            budget_s=request.budget_s,
            notes=("This run is a calibration: it compares the working tree with itself.",),
        )
        job = Job(heading, recorders, commit.workspace, commit.monitor)
        before = read_counters()
        run = job.conduct(lambda: job.measure(_FixedPairs(request.pairs)), lambda _: None)
    after = read_counters()
    return run, load_between(before, after) if before and after else None
