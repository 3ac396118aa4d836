"""To and from numbers on a grid. The inputs are the values, a scale and a zero point.

All three have one rank, and broadcast. A tensor that has a scale for each block is reshaped so that
a block is an axis.
"""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from perfgate_engine.ir.types import FLOAT32, Array, DType, TensorType, is_float
from perfgate_engine.ops.pointwise import Elementwise


@dataclass(frozen=True)
class Quantise(Elementwise):
    """`round(x / scale) + zero`, held to the type's range. Ties go to the even number."""

    dtype: DType

    def infer(self, *inputs: TensorType) -> TensorType:
        return _on_grid(self.dtype, *inputs)

    def evaluate(self, *inputs: Array) -> Array:
        x, scale, zero = inputs
        steps = x / scale
        if is_float(self.dtype):
            largest = float(ml_dtypes.finfo(self.dtype).max)
            return np.asarray(np.clip(steps + zero, -largest, largest)).astype(self.dtype)
        limits = np.iinfo(self.dtype)
        # Unlike `clip`, `fmax` gives NaN a value.
        steps = np.fmin(np.fmax(np.rint(steps) + zero, limits.min), limits.max)
        return np.asarray(steps).astype(self.dtype)

    def __repr__(self) -> str:
        return "quantise"


@dataclass(frozen=True)
class Dequantise(Elementwise):
    """`(x - zero) * scale`. The builder does not fold it, so that weights can stay narrow."""

    dtype: DType

    def infer(self, *inputs: TensorType) -> TensorType:
        return _on_grid(self.dtype, *inputs)

    def evaluate(self, *inputs: Array) -> Array:
        x, scale, zero = inputs
        real = x.astype(FLOAT32)
        real -= zero.astype(FLOAT32)
        real *= scale
        return real

    def __repr__(self) -> str:
        return "dequantise"


def _on_grid(dtype: DType, x: TensorType, *grid: TensorType) -> TensorType:
    for part in grid:
        if any(n not in (1, extent) for n, extent in zip(part.shape, x.shape, strict=True)):
            raise ValueError(f"{part} is no scale or zero point for {x}")
    return TensorType(dtype, x.shape)
