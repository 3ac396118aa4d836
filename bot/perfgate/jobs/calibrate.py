"""Measures the working tree against itself, as a check would, and watches what disturbs it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from perfgate.jobs.job import Job, Request
from perfgate.jobs.one_commit import open_commit
from perfgate.measure.approach import Approach
from perfgate.measure.recorder import Recorder
from perfgate.records import CaseRun, Environment, Role, Run, RunKind
from perfgate.store import Store
from perfgate.system.cpu_load import Load, load_between, read_counters
from perfgate.system.progress import Progress
from perfgate.text import format_names

# An idle machine's own daemons stay well below these numbers of cores.
_BUSY_CORES = 0.25
_NAMED_CORES = 0.05
_WITHHELD_CORES = 0.02
# Boost clocks move in steps of 15 MHz, about 1%, with no load worth naming.
_CLOCK_SPREAD = 0.02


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
        job = Job(heading, recorders, commit.workspace, commit.monitor, overlaps=True)
        before = read_counters()
        run = job.conduct(lambda: job.measure(_FixedPairs(request.pairs)), lambda _: None)
    after = read_counters()
    return run, load_between(before, after) if before and after else None


def find_disturbances(machine: Environment, load: Load | None) -> list[str]:
    """A sentence for each."""
    return [*_card_disturbances(machine), *(_cpu_disturbances(load) if load else ())]


def _card_disturbances(machine: Environment) -> Iterator[str]:
    if machine.throttling:
        yield f"The GPU was throttling: {', '.join(machine.throttling)}."
    if machine.clocks_mhz:
        low, high = machine.clocks_mhz
        if low < (1 - _CLOCK_SPREAD) * high:
            yield f"The GPU's clock moved between {low} and {high} MHz."
    if machine.other_processes:
        yield f"Another process used the GPU: {format_names(machine.other_processes)}."


def _cpu_disturbances(load: Load) -> Iterator[str]:
    if load.others >= _BUSY_CORES:
        busiest = sorted(load.processes.items(), key=lambda item: -item[1])
        names = [f"{name} {cores:.0%}" for name, cores in busiest if cores >= _NAMED_CORES]
        among = f", among them {format_names(names)}" if names else ""
        yield f"CPU load: other processes kept {load.others:.1f} cores busy{among}."
    if load.stolen >= _WITHHELD_CORES:
        yield f"CPU steal: the host gave {load.stolen:.0%} of a core to other virtual machines."
    if load.throttled >= _WITHHELD_CORES:
        yield f"CPU throttling: the container's quota withheld {load.throttled:.0%} of a core."
