"""What must be measured for a change. The planner makes jobs of it, and the publisher expects it.

Both read it from the base, so that a change cannot choose its own runners or excuse itself.
"""

from dataclasses import dataclass

from perfgate.github.clone import Clone
from perfgate.github.ignored import is_ignored, named_paths
from perfgate.workflow_settings import Runner, WorkflowSettings, find_settings


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What a workflow's step says itself, which goes before the settings file.

    `zoos` are those of runners that name none. Without `planned`, the file is not read.
    """

    zoos: tuple[str, ...]
    planned: bool = True
    runners: tuple[Runner, ...] = ()
    ignore_paths: tuple[str, ...] = ()
    strict: bool = False


@dataclass(frozen=True, kw_only=True)
class Plan:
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
        paths = clone.changed_paths(base, merged)
        return is_ignored(paths, self.ignore_paths) and is_ignored(
            paths, self.ignore_paths, named_paths(clone, base, self.zoos)
        )


def read_plan(inputs: Inputs, clone: Clone | None, commit: str | None, default_branch: str) -> Plan:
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
    return Plan(runners=runners, zoos=zoos, ignore_paths=ignore_paths, strict=strict)


def read_settings(clone: Clone, commit: str | None) -> WorkflowSettings | None:
    return find_settings(lambda path: clone.read(commit, path)) if commit else None
