"""What measuring asks of anything that runs a model. `start.py` makes one for a subject."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from perfgate.backends.engine_code import Footprint
from perfgate.backends.parsers import Reading
from perfgate.backends.plans import CompiledPlan, TimedStep
from perfgate.logs import printable
from perfgate.records import Role
from perfgate.sides.subjects import Inputs, Subject
from perfgate.system.arrays import Arrays

_NAME_LIMIT = 100


@dataclass(frozen=True)
class About:
    """`runtime` is a name and a version. `device` is set if it is not the target's."""

    runtime: str | None = None
    device: str | None = None

    @classmethod
    def said(cls, runtime: str | None, device: str | None = None) -> "About":
        """From a backend's own words, which may be anything."""
        runtime, device = (
            " ".join(printable(x or "").split())[:_NAME_LIMIT] for x in (runtime, device)
        )
        return cls(runtime or None, device or None)


@dataclass(frozen=True, kw_only=True)
class Loaded:
    """`idle_s` is the part of `load_s` in which the worker only waited."""

    load_s: float
    idle_s: float
    plan: CompiledPlan | None


@dataclass(frozen=True, kw_only=True)
class Code:
    """All the code that a side ran. It `is_whole` unless something else may set its rate too.

    `files` has hashes by a name that users know, and `rest` one of everything else. A traced engine
    gives its `source` instead, for the footprints of both sides to cut.
    """

    is_whole: bool
    rest: str = ""
    files: Mapping[str, str] = field(default_factory=dict)
    source: Mapping[str, bytes] = field(default_factory=dict)
    footprint: Footprint | None = None


@dataclass(frozen=True)
class Called:
    """`overwritten` names the caller's inputs that the call changed."""

    outputs: Arrays
    overwritten: tuple[str, ...]


class Backend(Protocol):
    """Runs one side of one case. Every method raises SideError, for that side, if it breaks."""

    @property
    def subject(self) -> Subject: ...

    @property
    def role(self) -> Role: ...

    @property
    def about(self) -> About:
        """What it has said of itself so far."""

    @property
    def resident(self) -> "Resident | None":
        """Itself, if it keeps the model loaded. It must then be loaded before it runs."""

    def outputs(self, inputs: Inputs | None = None) -> Arrays:
        """Run once, on the subject's inputs unless others are given.

        Only one whose spec `takes_stacks` is given a stack of batches.
        """

    def time_once(self, *, weigh: bool = False) -> Reading:
        """One timed run, with its peak memory if `weigh`."""

    def timed_outputs(self) -> Arrays | None:
        """Those of the run that was timed last, if that wrote any."""

    def run_other(self, model: Path, inputs: Inputs) -> tuple[Arrays, CompiledPlan | None]:
        """Another model's outputs and plan, under the subject's settings. It needs no load."""

    def code(self) -> Code:
        """Ask once, after the first run."""

    def close(self) -> None: ...


class Resident(Backend, Protocol):
    """Holds one instance of the model at a time, which runs as often as it is asked to.

    An instance `is_fresh` until it is timed. `run_s` is roughly one run, once there has been one.
    `compile_s` is set for a process's first instance, if that tuned nothing.
    """

    instances: int
    is_fresh: bool
    run_s: float
    compile_s: float | None

    def start_planning(self) -> None:
        """Do ahead what needs no card. Gives the memory that it will need there, if it can tell."""

    def start_device(self) -> None:
        """Do ahead what only a process's first load needs of the card."""

    def start_preparing(self, threads: int) -> None:
        """Write kernels, and compile those to be tuned on any `threads`. Counts untuned steps."""

    def finish(self) -> int:
        """Wait for one of those three, which return at once, and take the number that it gives."""

    def start_loading(self) -> None:
        """Replace the instance with a fresh one. It returns at once, so two can load together."""

    def pauses(self) -> bool:
        """Wait until it has loaded, or else needs the card alone to tune, and tell which."""

    def finish_loading(self) -> Loaded: ...

    def burst(self, runs: int) -> float:
        """Milliseconds for one of `runs` runs in a row."""

    def single_runs(self, runs: int) -> list[float]:
        """Milliseconds for each of `runs` runs, one at a time."""

    def vary_calls(self, other: Inputs) -> None:
        """From now on each call gets new inputs: the subject's, with a few of `other`'s values."""

    def calls(self, count: int, *, watched: bool = False) -> float:
        """Milliseconds for one of `count` whole calls in a row, with their copies in and out."""

    def farthest_outputs(self) -> Arrays:
        """Of all `watched` calls on the subject's inputs, those that were least like the first."""

    def call_outputs(self, inputs: Inputs, next_inputs: Inputs) -> Called:
        """Those of a whole call, as they are after one more call."""

    def profile(self, *, floors: bool = False) -> list[TimedStep]:
        """Empty if the runtime has no profiler. Only the engine knows `floors`."""

    def peak_bytes(self) -> int | None: ...

    def held_bytes(self) -> int: ...

    def has_opened_changes(self) -> bool:
        """Whether a process that runs for both sides has read a file in which they differ."""

    def restart_timeout(self) -> None: ...
