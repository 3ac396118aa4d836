"""Matrix products and attention."""

from dataclasses import dataclass

import numpy as np

from perfgate_engine.ir.graph import Op
from perfgate_engine.ir.types import FLOAT8, FLOAT32, INT8, INT32, UINT8, Array, DType, TensorType

NARROW_SUMS = {(INT8, INT8): INT32, (UINT8, INT8): INT32, (FLOAT8, FLOAT8): FLOAT32}
"""The pairs of 8-bit operands that tensor cores take, and what they add them up in."""

EXACT_DEPTH = 512
"""float32 holds a sum of this many products of bytes exactly."""


def sum_dtype(a: DType, b: DType) -> DType | None:
    """The type of a product's result. None where there is no such product."""
    return NARROW_SUMS.get((a, b), a if a == b else None)


def multiply(a: Array, b: Array) -> Array:
    """`a @ b`. BLAS has no integers, so it gets bytes as floats, in pieces that it adds exactly."""
    if b.dtype != INT8:
        return np.asarray(a @ b)
    pieces = (slice(k, k + EXACT_DEPTH) for k in range(0, a.shape[-1] or 1, EXACT_DEPTH))
    sums = (a[..., k].astype(FLOAT32) @ b[..., k, :].astype(FLOAT32) for k in pieces)
    total: Array = next(sums).astype(INT32)
    for more in sums:
        total += more.astype(INT32)
    return total


@dataclass(frozen=True)
class MatMul(Op):
    """[..., M, K] times [..., K, N], with equal leading axes."""

    def infer(self, *inputs: TensorType) -> TensorType:
        a, b = inputs
        dtype = sum_dtype(a.dtype, b.dtype)
        if dtype is None or a.shape[:-2] != b.shape[:-2] or a.shape[-1] != b.shape[-2]:
            raise ValueError(f"cannot multiply {a} by {b}")
        return TensorType(dtype, (*a.shape[:-1], b.shape[-1]))

    def evaluate(self, *inputs: Array) -> Array:
        return multiply(*inputs)

    @property
    def allocates(self) -> bool:
        return True


@dataclass(frozen=True)
class Attention(Op):
    """`softmax(scale * q @ k.T + bias) @ v` on [batch, heads, sequence, width] tensors.

    The bias is optional and broadcasts. A query whose keys are all at minus infinity gives zeros.
    """

    scale: float

    def infer(self, *inputs: TensorType) -> TensorType:
        q, k, v = inputs[:3]
        if q.shape[:2] != k.shape[:2] or q.shape[3] != k.shape[3] or k.shape[:3] != v.shape[:3]:
            raise ValueError(f"attention of {q}, {k} and {v}")
        return TensorType(q.dtype, (*q.shape[:3], v.shape[3]))

    def evaluate(self, *inputs: Array) -> Array:
        q, k, v, *bias = inputs
        scores = q @ k.swapaxes(2, 3)
        scores *= self.scale
        if bias:
            scores += bias[0]
        scores -= np.maximum(scores.max(3, keepdims=True), np.finfo(scores.dtype).min)
        weights = np.exp(scores, out=scores)
        return np.asarray(weights @ v / np.maximum(weights.sum(3, keepdims=True), 1))
