"""What a worker needs from anything that runs a model."""

import importlib
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from perfgate.backends.worker.processes import mapped_code
from perfgate.system.arrays import Arrays

Message = dict[str, Any]


class Host(Protocol):
    """perfgate, as a runtime sees it. `paused_s` adds up the waits for the device."""

    paused_s: float

    def tell(self, line: str) -> None:
        """A line of tuning progress."""

    def wait_for_device(self) -> None:
        """Until the current request is answered, no other worker then uses it."""


class BackendError(Exception):
    """Its message is the whole cause. `status` is that of the runtime's process, if it ended."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, kw_only=True)
class Task:
    """A model and how to run it. It crosses the pipe as JSON, so paths are strings.

    `runtime` names a module of this package, whose `open_runtime` takes the task.
    `program` is a module's name or the arguments to serve with; those two get arrays by position,
    and need the names of the graph's `inputs` and `outputs`.
    With `starts_device`, the device's libraries are imported when the task is opened. With
    `traced`, the engine's functions that run are noted, until the footprint is taken.
    """

    runtime: str
    model: str
    target: str = "cpu"
    precision: str = "fp32"
    threads: int = 1
    starts_device: bool = False
    traced: bool = False
    options: Mapping[str, Any]
    program: Sequence[str] = ()
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()


class Instance(Protocol):
    """A loaded model with its inputs in place. `launch` may return before the work ends."""

    def write(self, feeds: Arrays) -> None: ...

    def launch(self) -> None: ...

    def synchronize(self) -> None: ...

    def outputs(self) -> Mapping[str, Any]: ...

    def close(self) -> None: ...


class Runtime(ABC):
    """Loads instances of one task's model.

    `version` starts with its name, and `origin` is the folder that its code was imported from.
    `device` is set if it does not run on the task's target.
    """

    version: str | None = None
    origin: str = ""
    device: str | None = None

    def plan(self, shapes: Mapping[str, tuple[int, ...]]) -> int | None:
        """What loading can do off the card. Gives the bytes that it needs there, if known."""
        return None

    def start_device(self) -> None:  # noqa: B027 (most runtimes do this as they load)
        """What only a process's first load needs. It can be repeated."""

    def prepare(self, threads: int) -> int:
        """More of loading that leaves the card alone. Gives the number of steps still to be tuned.

        With any `threads`, it also compiles what tuning will try.
        """
        return 0

    @abstractmethod
    def load(self, feeds: Arrays) -> Instance: ...

    @abstractmethod
    def call(self, instance: Any, feeds: Arrays) -> Mapping[str, Any]:
        """What a user calls: from arrays on the host to arrays on the host."""

    @abstractmethod
    def profile(self, instance: Any) -> list[Message]:
        """The time of each step."""

    def run(self, instance: Instance) -> None:
        """One run that is not timed."""
        instance.launch()
        instance.synchronize()

    def describe(self, instance: Any) -> Message | None:
        """The compiled plan, where the runtime has one."""
        return None

    def processes(self) -> list[int]:
        """Those that hold the model."""
        return [os.getpid()]

    def code_files(self) -> set[str]:
        """Those that it has loaded so far."""
        return mapped_code(self.processes())

    def for_task(self, task: Task, host: Host) -> "Runtime":
        """A runtime for another model."""
        return open_runtime(task, host)


def open_runtime(task: Task, host: Host) -> Runtime:
    """A runtime's module is imported only when it is asked for."""
    module = importlib.import_module(f"perfgate.backends.worker.{task.runtime}")
    runtime: Runtime = module.open_runtime(task, host)
    return runtime


def timed_step(node: object, ms: Any, operator: object = None, kernel: object = "") -> Message:
    """A step of a profile that knows only its node."""
    kind = str(operator or node)
    step = {"kind": kind, "description": kind, "nodes": [str(node)], "on_host": False}
    return {"step": step | {"flops": 0, "bytes_moved": 0}, "ms": float(ms), "kernel": str(kernel)}
