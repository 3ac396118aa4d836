"""Holds the reports against the plan: each runner must have run its own zoos, suite and target."""

from collections.abc import Sequence

from perfgate.github.plan import Plan
from perfgate.records import Run, RunKind
from perfgate.records.fields import record


@record
class Expectation:
    """A suite of None is the zoo's default one."""

    runner: str
    target: str
    zoo: str
    suite: str | None = None

    def __str__(self) -> str:
        suite = f"suite {self.suite}" if self.suite else "the default suite"
        return f"{suite} of {self.zoo} on target {self.target}"


def expectations_of(plan: Plan, kind: RunKind) -> tuple[Expectation, ...]:
    return tuple(
        Expectation(
            runner=runner.name,
            target=runner.target,
            zoo=zoo,
            suite=(runner.sweep_suite if kind is RunKind.SWEEP else None) or runner.suite,
        )
        for runner in plan.runners
        for zoo in runner.zoo
    )


def unmet(expected: Sequence[Expectation], runs: Sequence[Run]) -> tuple[str, ...]:
    """A sentence for each that a runner's reports leave out. The judge misses absent runners."""
    met = {
        Expectation(runner=run.runner, target=run.target, zoo=run.zoo, suite=run.suite)
        for run in runs
        if not run.patterns
    }
    reported = {run.runner for run in runs}
    return tuple(
        f"Runner {each.runner} did not run all of {each}; "
        "make the measuring job follow the runners that the base branch lists."
        for each in expected
        if each not in met and each.runner in reported
    )
