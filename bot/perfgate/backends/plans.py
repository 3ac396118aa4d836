"""The engine's plan and profile, as a worker reports them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, NonNegativeInt, TypeAdapter, ValidationError

from perfgate.records import HostStep, Plan
from perfgate.records.fields import Amount, Count
from perfgate.system.failure import SideError


@dataclass(frozen=True, kw_only=True)
class Step:
    """One launch or library call, and the ONNX nodes that it computes."""

    kind: str
    description: str
    nodes: tuple[str, ...]
    on_host: bool
    flops: NonNegativeInt
    bytes_moved: NonNegativeInt
    rows: NonNegativeInt | None = None

    @property
    def label(self) -> str:
        named = self.description.startswith(self.kind)
        text = self.description if named else f"{self.kind}: {self.description}"
        return f"{text} (on the host)" if self.on_host else text


@dataclass(frozen=True)
class TimedStep:
    step: Step
    ms: Annotated[Amount, Field(allow_inf_nan=False)]
    kernel: str = ""
    floor_ms: Annotated[Amount, Field(allow_inf_nan=False)] | None = None


@dataclass(frozen=True)
class WideValues:
    """The ONNX nodes whose values stay float32 in a 16-bit case, for one reason."""

    reason: str
    nodes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class CompiledPlan:
    steps: tuple[Step, ...]
    arena_bytes: Count
    peak_live_bytes: Count
    weight_bytes: Count
    kept_wide: tuple[WideValues, ...] = ()

    @property
    def host_steps(self) -> int:
        return sum(step.on_host for step in self.steps)

    def summary(self, profile: Sequence[TimedStep] = ()) -> Plan:
        """The host steps get their times from `profile`, if that is of these same steps."""
        fits = tuple(timed.step for timed in profile) == self.steps
        times = [timed.ms for timed in profile] if fits else [None] * len(self.steps)
        return Plan(
            steps=len(self.steps),
            host_steps=tuple(
                HostStep(description=step.description, nodes=step.nodes, ms=ms)
                for step, ms in zip(self.steps, times, strict=True)
                if step.on_host
            ),
            arena_bytes=self.arena_bytes,
        )


def read_plan(message: object) -> CompiledPlan:
    """Raises SideError for one that cannot be right, as `read_profile` does."""
    with _refusing("plan"):
        return TypeAdapter(CompiledPlan).validate_python(message)


def read_profile(message: object) -> list[TimedStep]:
    with _refusing("profile"):
        return TypeAdapter(list[TimedStep]).validate_python(message)


@contextmanager
def _refusing(noun: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise SideError(f"the backend's {noun} cannot be right: {place}: {first['msg']}") from error
