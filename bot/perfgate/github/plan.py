"""What must be measured for a change. The planner makes jobs of it, and the publisher expects it.

Both read it from the base, so that a change cannot choose its own runners or excuse itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from perfgate.github.checkout import Clone
from perfgate.github.ignored import is_ignored, named_paths
from perfgate.records import Run, RunKind
from perfgate.records.fields import record
from perfgate.workflow_settings import Runner, WorkflowSettings, find_settings


@dataclass(frozen=True, kw_only=True)
class StepInputs:
    """What a workflow's step says itself, which goes before the settings file.

    `zoos` are those of runners that name none. Without `planned`, the file is not read.
    """

    zoos: tuple[str, ...]
    planned: bool = True
    runners: tuple[Runner, ...] = ()
    ignore_paths: tuple[str, ...] = ()
    strict: bool = False


@dataclass(frozen=True, kw_only=True)
class RunnerPlan:
    """Each of `runners` names its zoos. `zoos` has all of them."""

    runners: tuple[Runner, ...]
    zoos: tuple[str, ...]
    ignore_paths: tuple[str, ...]
    strict: bool

    def jobs(self) -> list[dict[str, object]]:
        """One for each shard of each zoo on each kind of runner."""
        return [
            runner.model_dump(mode="json", exclude_none=True)
            | {"zoo": zoo, "shard": f"{index}/{runner.shards}"}
            for runner in self.runners
            for zoo in runner.zoo
            for index in range(1, runner.shards + 1)
        ]

    def skips(self, clone: Clone, base: str, merged: str) -> bool:
        """Whether `merged`, the commit or tree that `base` would become, needs no measuring."""
        paths = clone.changed_files(base, merged)
        return is_ignored(paths, self.ignore_paths) and is_ignored(
            paths, self.ignore_paths, named_paths(clone, base, self.zoos)
        )


def read_plan(
    inputs: StepInputs, clone: Clone | None, commit: str | None, default_branch: str
) -> RunnerPlan:
    """The plan of `commit`. A branch that has no settings file takes the default branch's."""
    runners, ignore_paths, strict = inputs.runners, inputs.ignore_paths, inputs.strict
    if inputs.planned:
        found = clone and (
            read_settings(clone, commit) or read_settings(clone, clone.tip(default_branch))
        )
        settings = found or WorkflowSettings()
        runners = runners or settings.runners
        ignore_paths = ignore_paths or settings.ignore_paths
        strict = strict or settings.strict
    runners = tuple(each.model_copy(update={"zoo": each.zoo or inputs.zoos}) for each in runners)
    zoos = tuple(dict.fromkeys(zoo for runner in runners for zoo in runner.zoo)) or inputs.zoos
    return RunnerPlan(runners=runners, zoos=zoos, ignore_paths=ignore_paths, strict=strict)


def read_settings(clone: Clone, commit: str | None) -> WorkflowSettings | None:
    return find_settings(lambda path: clone.read_file(commit, path)) if commit else None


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


def expectations_of(plan: RunnerPlan, kind: RunKind) -> tuple[Expectation, ...]:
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
