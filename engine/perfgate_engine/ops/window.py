"""Primitives that slide a window over the spatial axes of a [batch, channels, ...] tensor."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from perfgate_engine.ir.graph import Op
from perfgate_engine.ir.index import Position
from perfgate_engine.ir.types import INT8, INT32, Array, Shape, TensorType
from perfgate_engine.ops.linalg import multiply, sum_dtype
from perfgate_engine.ops.movement import Pad, Reindex
from perfgate_engine.ops.pointwise import Pointwise
from perfgate_engine.ops.reduce import identity


@dataclass(frozen=True)
class Window:
    """Each field has one entry for each spatial axis. Windows never reach past the padding."""

    size: Shape
    strides: Shape
    dilations: Shape
    before: Shape
    after: Shape

    @property
    def rank(self) -> int:
        return len(self.size)

    @property
    def spans(self) -> Shape:
        return tuple((n - 1) * d + 1 for n, d in zip(self.size, self.dilations, strict=True))

    @property
    def is_padded(self) -> bool:
        return any(self.before + self.after)

    @property
    def unpadded(self) -> "Window":
        return replace(self, before=(0,) * self.rank, after=(0,) * self.rank)

    def padding(self, fill: float) -> Pad:
        return Pad((0, 0, *self.before), (0, 0, *self.after), fill)

    def places(self, shape: Shape) -> Shape:
        """How many places it takes along each spatial axis of a tensor."""
        axes = zip(shape[2:], self.before, self.after, self.spans, self.strides, strict=True)
        counts = tuple((n + lo + hi - span) // stride + 1 for n, lo, hi, span, stride in axes)
        if min(counts) < 0:
            raise ValueError(f"a window of {list(self.spans)} does not fit {list(shape)}")
        return counts

    def taps(self, windows: Array) -> list[Array]:
        """One array for each cell of the window, from one whose last axes are the window's."""
        cells: Iterator[tuple[Any, ...]] = itertools.product([...], *map(range, self.size))
        return [windows[cell] for cell in cells]

    def slide(self, x: Array, fill: float = 0) -> Array:
        """A view of shape [batch, channels, *places, *size]."""
        if self.is_padded:
            x = self.padding(fill).evaluate(x)
        shape = x.shape[:2] + self.unpadded.places(x.shape) + self.size
        steps = zip(self.strides + self.dilations, x.strides[2:] * 2, strict=True)
        strides = x.strides[:2] + tuple(step * stride for step, stride in steps)
        return as_strided(x, shape, strides, writeable=False)


@dataclass(frozen=True)
class Unfold(Reindex):
    """[batch, channels, ...] to [batch, channels, *places, *size], for an unpadded window."""

    window: Window

    def infer(self, *inputs: TensorType) -> TensorType:
        (x,) = inputs
        if self.window.is_padded:
            raise ValueError("Unfold does not pad")
        return TensorType(x.dtype, x.shape[:2] + self.window.places(x.shape) + self.window.size)

    def evaluate(self, *inputs: Array) -> Array:
        return self.window.slide(inputs[0])

    def source(self, position: Position, input_shape: Shape) -> Position:
        window = self.window
        places, taps = position[2 : -window.rank], position[-window.rank :]
        axes = zip(places, window.strides, taps, window.dilations, strict=True)
        return (*position[:2], *(place * s + tap * d for place, s, tap, d in axes))


@dataclass(frozen=True)
class Pool(Op):
    """Reduce each window. Padding counts as the reduction's identity."""

    combine: Pointwise
    """MAX or ADD."""
    window: Window
    scale: float = 1
    """What a sum is multiplied by."""

    def infer(self, *inputs: TensorType) -> TensorType:
        (x,) = inputs
        return TensorType(x.dtype, x.shape[:2] + self.window.places(x.shape))

    def evaluate(self, *inputs: Array) -> Array:
        (x,) = inputs
        windows = self.window.slide(x, identity(self.combine, x.dtype))
        first, *others = self.window.taps(windows)
        result = first.copy("K")
        for tap in others:
            self.combine.numpy(result, tap, out=result)
        return result if self.scale == 1 else result * self.scale


@dataclass(frozen=True)
class Conv(Op):
    """Cross-correlate [batch, channels, ...] with [filters, channels / groups, *size]."""

    window: Window
    groups: int = 1

    @property
    def is_matrix_product(self) -> bool:
        """Whether each pixel is simply a row that the weights multiply."""
        window = self.window
        return (
            self.groups == 1 and set(window.size + window.strides) == {1} and not window.is_padded
        )

    def infer(self, *inputs: TensorType) -> TensorType:
        x, w = inputs
        fits = x.shape[1] == w.shape[1] * self.groups and w.shape[0] % self.groups == 0
        dtype = sum_dtype(x.dtype, w.dtype)
        if not fits or w.shape[2:] != self.window.size or dtype is None:
            raise ValueError(f"cannot convolve {x} with {w} in {self.groups} groups")
        return TensorType(dtype, (x.shape[0], w.shape[0], *self.window.places(x.shape)))

    def evaluate(self, *inputs: Array) -> Array:
        x, w = inputs
        windows = self.window.slide(x)
        if w.shape[:2] == (self.groups, 1) and self.groups > 1:
            return self._depthwise(windows, w.astype(INT32) if w.dtype == INT8 else w)
        return self._as_matrices(windows, w)

    @property
    def allocates(self) -> bool:
        return True

    def _as_matrices(self, windows: Array, w: Array) -> Array:
        """One row for each window, channels last, so that gathering copies long runs."""
        batch, places = windows.shape[0], windows.shape[2 : 2 + self.window.rank]
        depth = math.prod(w.shape[1:])
        grouped = windows.reshape(batch, self.groups, -1, *windows.shape[2:])
        rows = np.moveaxis(grouped, (1, 2), (0, -1)).reshape(self.groups, -1, depth)
        filters = np.moveaxis(w, 1, -1).reshape(self.groups, -1, depth)
        product = multiply(rows, filters.swapaxes(1, 2)).swapaxes(0, 1)
        return np.moveaxis(product.reshape(batch, *places, w.shape[0]), -1, 1)

    def _depthwise(self, windows: Array, w: Array) -> Array:
        per_channel = (-1, *(1,) * self.window.rank)
        filters = (np.ascontiguousarray(tap).reshape(per_channel) for tap in self.window.taps(w))
        first, *others = zip(self.window.taps(windows), filters, strict=True)
        product: Array = first[0] * first[1]
        for values, weights in others:
            product += values * weights
        return product
