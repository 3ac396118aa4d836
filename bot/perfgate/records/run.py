"""One command's measurements on one runner: everything that a verdict is a function of."""

from enum import StrEnum
from typing import Annotated

from pydantic import AwareDatetime, Field

from perfgate.records.case import CaseRun
from perfgate.records.failure import Failure
from perfgate.records.fields import Amount, CommitHash, Count, Ordinal, record

FORMAT_VERSION = 1


class RunKind(StrEnum):
    CHECK = "check"  # head against its base
    BASELINE = "baseline"  # a refresh: head alone, to be pinned
    SWEEP = "sweep"  # head on several inputs, and against the pinned baseline


class RunState(StrEnum):
    COMPLETE = "complete"  # also when the budget ran out
    INTERRUPTED = "interrupted"
    RUNNER_BROKEN = "runner_broken"  # the device or the disk failed; `Run.failure` says how


class BaselineMode(StrEnum):
    PAIRED = "paired"
    STORED = "stored"


@record
class Revision:
    """The code of one side. `commit` is None outside git; `dirty` means uncommitted changes."""

    commit: CommitHash | None = None
    dirty: bool = False


@record
class Shard:
    """Part `index` of `count`, counted from 1."""

    index: Ordinal = 1
    count: Annotated[int, Field(ge=1, le=4096)] = 1

    def __post_init__(self) -> None:
        if self.index > self.count:
            raise ValueError(f"there is no shard {self.index} of {self.count}")


@record
class Library:
    name: str
    version: str


@record
class Environment:
    """The machine during a run.

    `device` is the card or processor model. Stored rates are comparable only if `device`, `driver`
    and `libraries` agree, so `libraries` lists what can change a rate and not perfgate itself.
    The rest is shown and never compared. `clocks_mhz` is the lowest and highest clock seen,
    `throttling` the reasons seen, and `other_processes` has a line for each one on the device.
    """

    device: str = ""
    driver: str | None = None
    libraries: tuple[Library, ...] = ()
    system: str | None = None
    python: str | None = None
    host: str | None = None
    cpu_count: Count | None = None
    memory_bytes: Count | None = None
    clocks_mhz: tuple[Count, Count] | None = None
    throttling: tuple[str, ...] = ()
    other_processes: tuple[str, ...] = ()


@record
class LastSweep:
    """The newest stored sweep of a runner, and the ids of the cases that failed accuracy in it."""

    commit: CommitHash | None
    started_at: AwareDatetime
    failing: tuple[str, ...] = ()


@record
class Run:
    """The measurements of one shard on one runner.

    `id` is unique (`uuid4().hex`), so that a run met twice counts once.
    `runner` is the kind of machine, and `target` is "cpu" or "cuda", never "auto".
    `branch` is the one that a refresh ran on.
    `same_code` says that nothing differs between the sides.
    `compared` names the old and the new file, if the run was joined from two and measured nothing.
    `zoo` is the zoo's path from the repository's root, with forward slashes; it, `suite` and
    `patterns` are the selection as the user gave it (None and empty where they gave none).
    `total_cases` counts the selected cases of all shards and both sides.
    `notes` are sentences for the reader that leave the verdict alone.
    """

    version: int = FORMAT_VERSION
    id: Annotated[str, Field(pattern=r"^[0-9A-Za-z_-]{1,64}$")]
    kind: RunKind = RunKind.CHECK
    started_at: AwareDatetime
    duration_s: Amount | None = None
    state: RunState = RunState.COMPLETE
    failure: Failure | None = None
    head: Revision
    base: Revision | None = None
    branch: str | None = None
    same_code: bool = False
    compared: tuple[str, str] | None = None
    runner: str
    target: str
    environment: Environment
    zoo: str = "models.yaml"
    suite: str | None = None
    patterns: tuple[str, ...] = ()
    baseline: BaselineMode = BaselineMode.PAIRED
    budget_s: Amount | None = None
    shard: Shard = Shard()
    total_cases: Count
    last_sweep: LastSweep | None = None
    notes: tuple[str, ...] = ()
    cases: tuple[CaseRun, ...] = ()

    def __post_init__(self) -> None:
        if len({case.id for case in self.cases}) < len(self.cases):
            raise ValueError("two cases have the same id")
