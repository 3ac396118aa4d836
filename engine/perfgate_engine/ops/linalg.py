"""Matrix products and attention."""

from dataclasses import dataclass

import numpy as np

from perfgate_engine.ir.graph import Op
from perfgate_engine.ir.types import FLOAT8, FLOAT32, INT8, INT32, UINT8, Array, DType, TensorType

NARROW_SUMS = {(INT8, INT8): INT32, (UINT8, INT8): INT32, (FLOAT8, FLOAT8): FLOAT32}
"""The pairs of 8-bit operands that tensor cores take, and what they add them up in."""

EXACT_DEPTH = 512
"""float32 holds a sum of this many products of bytes exactly."""

SPAN_BITS = 21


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
class Band:
    """Query i sees the keys from i + start up to, and without, i + end."""

    start: int
    end: int

    def allowed(self, queries: int, keys: int) -> Array:
        query, key = np.ogrid[:queries, :keys]
        return np.asarray((query + self.start <= key) & (key < query + self.end))

    def pairs(self, queries: int, keys: int) -> int:
        """How many of a query and a key it allows."""
        first, end = (np.clip(np.arange(queries) + n, 0, keys) for n in (self.start, self.end))
        return int((end - first).sum())


@dataclass(frozen=True)
class Attention(Op):
    """`softmax(scale * q @ k.T + bias) @ v` on [batch, heads, sequence, width] tensors.

    Neighbouring heads of queries may share one of keys and values. The bias is optional. It
    broadcasts, and repeats along the batch. Keys outside the band are at minus infinity, and a
    query with only such gives zeros.

    After the bias may come its spans, which spare a kernel work and change no result. An int64
    for each row of the bias holds three numbers of `SPAN_BITS`, from the lowest up: the first key
    that has any weight, the end of those that have, and how many of them have a bias of zero.
    """

    scale: float
    band: Band | None = None
    cap: float = 0.0
    """With one, the scaled products become `cap * tanh(product / cap)` before the bias."""

    def infer(self, *inputs: TensorType) -> TensorType:
        q, k, v = inputs[:3]
        fits = (q.shape[0], q.shape[3]) == (k.shape[0], k.shape[3]) and k.shape[:3] == v.shape[:3]
        if not fits or q.shape[1] % k.shape[1]:
            raise ValueError(f"attention of {q}, {k} and {v}")
        return TensorType(q.dtype, (*q.shape[:3], v.shape[3]))

    def evaluate(self, *inputs: Array) -> Array:
        q, k, v, *mask = inputs
        grouped = (*k.shape[:2], -1)
        scores = (q.reshape(*grouped, q.shape[3]) @ k.swapaxes(2, 3)).reshape(*q.shape[:3], -1)
        scores *= self.scale
        if self.cap:
            scores = self.cap * np.tanh(scores / self.cap)
        if mask:
            periods = scores.reshape(-1, len(mask[0]), *scores.shape[1:])
            periods += mask[0]
        if self.band:
            np.copyto(scores, -np.inf, where=~self.band.allowed(*scores.shape[2:]))
        scores -= np.maximum(scores.max(3, keepdims=True), np.finfo(scores.dtype).min)
        weights = np.exp(scores, out=scores)
        sums = (weights.reshape(*grouped, k.shape[2]) @ v).reshape(*q.shape[:3], -1)
        return np.asarray(sums / np.maximum(weights.sum(3, keepdims=True), 1))
