"""What a caller can choose about a compilation."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from perfgate_engine.ir.types import BFLOAT16, FLOAT16, FLOAT32, DType
from perfgate_engine.reasons import Reason

Choice = TypeVar("Choice", bound=StrEnum)


class Target(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"


class Precision(StrEnum):
    FP32 = "fp32"
    TF32 = "tf32"
    FP16 = "fp16"
    BF16 = "bf16"

    @property
    def storage(self) -> DType:
        """The type in which the model's float32 values are kept between steps."""
        return {Precision.FP16: FLOAT16, Precision.BF16: BFLOAT16}.get(self, FLOAT32)


class Tuning(StrEnum):
    OFF = "off"
    QUICK = "quick"
    EXHAUSTIVE = "exhaustive"


@dataclass(frozen=True)
class Options:
    target: Target = Target.CPU
    precision: Precision = Precision.FP32
    tuning: Tuning = Tuning.QUICK
    fast_math: bool = True
    """Allow approximations whose error is below the rounding of 16-bit storage."""
    fp32_nodes: tuple[str, ...] = ()
    """Globs over ONNX node names. These nodes ignore `precision`."""
    cudnn_pooling: bool = False
    cache_dir: Path | None = None
    on_tuning: Callable[[str], None] | None = None
    before_timing: Callable[[], None] = lambda: None
    """Loading waits for it before it times anything, so that a shared device can be cleared."""
    found_wide: Mapping[str, Reason] = field(default_factory=dict, hash=False)
    """The ONNX nodes that the engine itself has added to `fp32_nodes`."""

    def keeps_fp32(self, origins: Iterable[str]) -> Reason | None:
        """Why the work of these ONNX nodes ignores `precision`, if it does."""
        for name in origins:
            if name in self.found_wide:
                return self.found_wide[name]
            if any(name == glob or fnmatchcase(name, glob) for glob in self.fp32_nodes):
                return Reason.NAMED
        return None

    def storage(self, dtype: DType, origins: Iterable[str]) -> DType:
        """The type in which a value of the model, from these ONNX nodes, is kept."""
        narrows = dtype == FLOAT32 and not self.keeps_fp32(origins)
        return self.precision.storage if narrows else dtype


def read_options(
    target: str,
    precision: str,
    tuning: str = "quick",
    fast_math: bool = True,
    fp32_nodes: Iterable[str] = (),
    cudnn_pooling: bool = False,
    cache_dir: str | os.PathLike[str] | None = None,
    on_tuning: Callable[[str], None] | None = None,
    before_timing: Callable[[], None] = Options.before_timing,
    **unknown: object,
) -> Options:
    """From what a caller, or a zoo, wrote."""
    for name in unknown:
        known = "tuning, fast_math, fp32_nodes, cudnn_pooling, cache_dir"
        raise TypeError(f"the engine has no option {name!r}; it has {known}")
    for name, switch in {"fast_math": fast_math, "cudnn_pooling": cudnn_pooling}.items():
        if not isinstance(switch, bool):
            raise ValueError(f"{name} must be true or false, not {switch!r}")
    is_list = isinstance(fp32_nodes, Iterable) and not isinstance(fp32_nodes, str)
    globs = tuple(fp32_nodes) if is_list else (fp32_nodes,)
    if not all(isinstance(glob, str) for glob in globs):
        raise ValueError(f"fp32_nodes must be a list of node names, not {fp32_nodes!r}")
    return Options(
        target=read_choice(Target, target),
        precision=read_choice(Precision, precision),
        tuning=read_choice(Tuning, tuning),
        fast_math=fast_math,
        fp32_nodes=tuple(map(str, globs)),
        cudnn_pooling=cudnn_pooling,
        cache_dir=None if cache_dir is None else Path(cache_dir),
        on_tuning=on_tuning,
        before_timing=before_timing,
    )


def read_choice(kind: type[Choice], value: str) -> Choice:
    if value not in list(kind):
        raise ValueError(f"{kind.__name__.lower()} must be one of {', '.join(kind)}, not {value!r}")
    return kind(value)
