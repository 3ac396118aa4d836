"""Primitives that order, accumulate or overwrite elements along one axis."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from perfgate_engine.ir.graph import Op
from perfgate_engine.ir.types import INT32, INT64, Array, Shape, TensorType
from perfgate_engine.ops.movement import with_extent
from perfgate_engine.ops.pointwise import Pointwise

MANY_UPDATES, MANY_SHARED_UPDATES = 256, 1024
"""Of one line of a scatter. So many, one by one, take longer than three launches."""

LONG_CACHE = 1 << 21
"""Copying fewer elements, in a kernel that has other work too, is quicker than a launch."""


@dataclass(frozen=True)
class TopIndices(Op):
    """Where the `count` largest or smallest elements are, in order. Ties go to the lower index.

    NaN is larger than any number.
    """

    axis: int
    count: int
    largest: bool

    def infer(self, *inputs: TensorType) -> TensorType:
        (x,) = inputs
        if not 0 <= self.count <= x.shape[self.axis]:
            raise ValueError(f"axis {self.axis} of {x} has no {self.count} elements")
        return TensorType(INT64, with_extent(x.shape, self.axis, self.count))

    def evaluate(self, *inputs: Array) -> Array:
        x = np.moveaxis(inputs[0], self.axis, -1)
        if self.largest:
            # Negating would not do for unsigned integers or NaN.
            order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]
        else:
            order = np.argsort(x, kind="stable")
        return np.asarray(np.moveaxis(order[..., : self.count], -1, self.axis))


@dataclass(frozen=True)
class Accumulate(Op):
    """Each element combined with all that come before it."""

    combine: Pointwise
    """ADD or MUL."""
    axis: int

    def infer(self, *inputs: TensorType) -> TensorType:
        return inputs[0]

    def evaluate(self, *inputs: Array) -> Array:
        assert isinstance(self.combine.numpy, np.ufunc)
        return np.asarray(self.combine.numpy.accumulate(inputs[0], self.axis, inputs[0].dtype))


@dataclass(frozen=True)
class LastWriters(Op):
    """For each of `extent` places, the number of the last index that names it, or -1."""

    extent: int

    def infer(self, *inputs: TensorType) -> TensorType:
        return TensorType(INT32, (self.extent,))

    def evaluate(self, *inputs: Array) -> Array:
        writers = np.full(self.extent, -1, INT32)
        writers[inputs[0]] = np.arange(inputs[0].size)
        return writers


@dataclass(frozen=True)
class Scatter(Op):
    """A copy of the data with updates at the indices: the inverse of `GatherElements`.

    On the other axes the updates match the data, and the indices broadcast. Negative indices count
    from the end.
    """

    combine: Pointwise | None
    """ADD, MUL, MAX or MIN. Without one, the last update of an element replaces it."""
    axis: int

    def is_shared(self, indices: Shape) -> bool:
        """Whether lines that lie side by side have the same indices."""
        return math.prod(indices[self.axis + 1 :]) == 1

    def has_many(self, indices: Shape) -> bool:
        least = MANY_SHARED_UPDATES if self.is_shared(indices) else MANY_UPDATES
        return indices[self.axis] >= least

    def infer(self, *inputs: TensorType) -> TensorType:
        data, indices, updates = inputs
        shape = with_extent(data.shape, self.axis, indices.shape[self.axis])
        if updates != TensorType(data.dtype, np.broadcast_shapes(shape, indices.shape)):
            raise ValueError(f"cannot put {updates} into {data} at {indices}")
        return data

    def evaluate(self, *inputs: Array) -> Array:
        data, indices, updates = inputs
        result = data.copy()
        places: list[Array] = list(np.indices(updates.shape, sparse=True))
        places[self.axis] = indices
        if self.combine is None:
            result[tuple(places)] = updates
        else:
            assert isinstance(self.combine.numpy, np.ufunc)
            self.combine.numpy.at(result, tuple(places), updates)
        return result


def is_worth_appending(past: TensorType) -> bool:
    """Whether a cache is long, and has rows that `Append`'s kernel can take as vectors."""
    is_long = math.prod(past.shape) >= LONG_CACHE
    return is_long and len(past.shape) == 4 and past.shape[3] * past.dtype.itemsize % 16 == 0


@dataclass(frozen=True)
class Append(Op):
    """A cache of `capacity` rows: the past up to the first new row, the new rows, and zeros.

    Both are [batch, heads, rows, width], and the places of the first new rows are [batch or 1].
    Doing it twice changes nothing, so the result may lie where the past does.
    """

    capacity: int
    clears: bool = True
    """If not, the past goes on after the new rows."""
    axis: ClassVar[int] = 2

    def infer(self, *inputs: TensorType) -> TensorType:
        past, new, firsts = inputs
        if new != TensorType(past.dtype, with_extent(past.shape, 2, new.shape[2])):
            raise ValueError(f"cannot append {new} to {past}")
        if firsts.dtype != INT64 or firsts.shape not in ((1,), past.shape[:1]):
            raise ValueError(f"{firsts} are not places in {past}")
        return TensorType(past.dtype, with_extent(past.shape, 2, self.capacity))

    def evaluate(self, *inputs: Array) -> Array:
        past, new, firsts = inputs
        result = np.zeros(with_extent(past.shape, 2, self.capacity), past.dtype)
        for row, first in enumerate(np.broadcast_to(firsts, len(past)).tolist()):
            start, end = (min(max(n, 0), self.capacity) for n in (first, first + new.shape[2]))
            kept = min(start, past.shape[2]) if self.clears else past.shape[2]
            result[row, :, :kept] = past[row, :, :kept]
            result[row, :, start:end] = new[row, :, start - first :][:, : end - start]
        return result
