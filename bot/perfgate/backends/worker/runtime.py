"""What a worker needs from anything that runs a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from perfgate.system.arrays import Arrays

Message = dict[str, Any]
OnProgress = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class Job:
    """A model and how to run it. It crosses the pipe as JSON, so paths are strings.

    With `starts_device`, the device starts when the job is opened. With `traced`, the engine's
    functions that run are noted, until the footprint is taken.
    """

    backend: str
    model: str
    target: str = "cpu"
    precision: str = "fp32"
    threads: int = 1
    starts_device: bool = False
    traced: bool = False
    options: Mapping[str, Any]


class Instance(Protocol):
    """A loaded model with its inputs in place. `launch` may return before the work ends."""

    def write(self, feeds: Arrays) -> None: ...

    def launch(self) -> None: ...

    def synchronize(self) -> None: ...

    def outputs(self) -> Mapping[str, Any]: ...

    def close(self) -> None: ...


class Runtime(Protocol):
    """Loads instances of one job's model. `origin` is the folder its code was imported from."""

    origin: str

    def load(self, feeds: Arrays) -> Instance: ...

    def call(self, instance: Any, feeds: Arrays) -> Mapping[str, Any]:
        """What a user calls: from arrays on the host to arrays on the host."""

    def describe(self, instance: Instance) -> Message | None:
        """The compiled plan, where the runtime has one."""

    def profile(self, instance: Any) -> list[Message]:
        """The time of each step."""
