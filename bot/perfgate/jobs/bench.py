"""A model's rate, timed as `check` times a head that has no base."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import quantiles

from perfgate.backends.plans import TimedStep
from perfgate.backends.start import loading
from perfgate.errors import UsageError
from perfgate.jobs.single import WorkingTree, require_working
from perfgate.judge import latency_ms
from perfgate.measure.schedule import Schedule
from perfgate.records import Role, SideRun
from perfgate.zoo import Case


@dataclass(frozen=True)
class Timing:
    case: Case
    side: SideRun

    @property
    def typical_ms(self) -> float:
        return latency_ms(self.side.observations)

    @property
    def rate(self) -> float:
        return 1000 * self.case.batch / self.typical_ms

    @property
    def instance_rates(self) -> list[float]:
        return [1000 * self.case.batch / latency_ms([each]) for each in self.side.observations]

    @property
    def usual_span_ms(self) -> tuple[float, float]:
        """What 80% of the bursts lie in."""
        bursts = [ms for each in self.side.observations for ms in each.latencies_ms]
        low_ms, *_, high_ms = quantiles(bursts, n=10, method="inclusive")
        return low_ms, high_ms


def time_cases(tree: WorkingTree, cases: Sequence[Case]) -> list[Timing]:
    """The cases take turns, an instance at a time."""
    trials = [tree.trial(tree.prepare(case.with_keys(accuracy=False))) for case in cases]
    Schedule(len(trials), tree.workspace.progress, tree.monitor).run([trials])
    for trial in trials:
        require_working(trial)
    return [Timing(trial.recorder.case, trial.recorder.side(Role.HEAD)) for trial in trials]


def profile_case(tree: WorkingTree, case: Case) -> list[TimedStep]:
    steps = []
    if case.entry.backend.stays_loaded:
        with loading(tree.prepare(case), tree.workspace, profiles=True) as instance:
            instance.burst(1)
            steps = instance.profile(floors=True)
    if not steps:
        cause = f"--profile needs the engine or another backend that times its steps: {case.id}"
        raise UsageError(f"{cause}; name the model by its path to profile it on the engine")
    return steps
