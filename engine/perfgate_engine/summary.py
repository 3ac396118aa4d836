"""What the engine tells its callers about a compiled model."""

from dataclasses import dataclass
from enum import StrEnum


class Arithmetic(StrEnum):
    """What a step multiplies in. All but the first run on tensor cores."""

    FP32 = "fp32"
    TF32 = "tf32"
    BITS_16 = "16 bits"
    BITS_8 = "8 bits"


@dataclass(frozen=True)
class StepSummary:
    """One launch or library call."""

    kind: str
    description: str
    nodes: tuple[str, ...]
    """Names of the ONNX nodes whose work it does."""
    on_host: bool
    flops: int
    bytes_moved: int
    arithmetic: Arithmetic = Arithmetic.FP32
    rows: int | None = None
    """Of a reduction or a top-k. On a GPU, no row has more than one block."""


@dataclass(frozen=True)
class WideValues:
    """Values that stay float32 although the precision asks for 16 bits."""

    reason: str
    nodes: tuple[str, ...]
    """Names of the ONNX nodes that compute them, or that read them if they are constants."""


@dataclass(frozen=True)
class PlanSummary:
    steps: tuple[StepSummary, ...]
    arena_bytes: int
    """The block of memory that holds all intermediate values."""
    peak_live_bytes: int
    """The most bytes of intermediate values needed at once: the least that an arena could be."""
    weight_bytes: int
    kept_wide: tuple[WideValues, ...] = ()

    @property
    def host_steps(self) -> int:
        return sum(step.on_host for step in self.steps)


@dataclass(frozen=True)
class StepTime:
    step: StepSummary
    ms: float
    kernel: str = ""
    """The implementation that was chosen, where there is a choice."""


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    """A hash of the plan, its weights, and the kernels that were chosen for it."""
    covers: tuple[str, ...]
    """Globs over the engine's files. What they did while compiling is all in `digest`."""
