"""Operators that give the same elements another shape, so that the padding may have to move."""

import math
from collections.abc import Sequence

from perfgate_engine.frontend.context import Context, Ints, NotKnownYet, Tensor
from perfgate_engine.frontend.padding import (
    capacity_of,
    checked,
    conformed,
    counted,
    cycle,
    data_of,
    extents_of,
    resized,
)
from perfgate_engine.frontend.registry import Plain, counts
from perfgate_engine.frontend.sizes import Size, Sum, high, low
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.index import row_major
from perfgate_engine.ir.types import INT32, INT64
from perfgate_engine.ops import pointwise as pw


@counts("Reshape")
def reshape(plain: Plain, b: Context, x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    old, wanted, sizes = extents_of(x), b.sizes_of(shape), b.sizes
    if any(isinstance(size, Sum) and low(size) < 0 for size in wanted):
        raise NotKnownYet
    for axis, size in enumerate(wanted[: 0 if allowzero else len(old)]):
        # A zero stands for the old extent, also where it is a count.
        if not _are_zero_together(old[axis], size):
            wanted[axis] = sizes.choice(sizes.equal(size, 0), old[axis], size)
    if -1 in wanted:
        # Like ONNX Runtime, infer the extent from the axes that are not empty.
        own, others = _without_common(old, [size for size in wanted if size != -1])
        divisor = sizes.maximum(sizes.product(others), 1)
        wanted[wanted.index(-1)] = sizes.divided(sizes.product(own), divisor)
    return reshaped(b, x, wanted)


def _are_zero_together(x: Size, y: Size) -> bool:
    """Whether they are multiples of each other."""
    if not (isinstance(x, Sum) and isinstance(y, Sum)):
        return False
    first, factor = next(iter(x.terms.items()))
    return x * y.terms.get(first, 0) == y * factor


def _without_common(old: Sequence[Size], new: Sequence[Size]) -> tuple[list[Size], list[Size]]:
    own, others = list(old), []
    for size in new:
        if size in own:
            own.remove(size)
        else:
            others.append(size)
    return own, others


def reshaped(b: Context, x: Tensor, extents: Sequence[Size]) -> Tensor:
    old, shape = extents_of(x), capacity_of(extents)
    data = checked(
        b, data_of(x), b.sizes.equal(*map(b.sizes.product, _without_common(old, extents)))
    )
    if _runs(old) != _runs(extents):
        flat = b.reshape(data, (data.size,))
        if len(_runs(old)) > 1:
            flat = b.take(flat, _offsets_of_elements(b, old), 0)
        if len(_runs(extents)) > 1:
            data = b.take(flat, _numbers_of_elements(b, extents, flat.size), 0)
        else:
            data = resized(b, flat, (math.prod(shape),))
    return counted(b, b.reshape(data, shape), extents)


def _runs(extents: Sequence[Size]) -> list[Size]:
    """The lengths of the stretches of axes that hold no padding but at their end."""
    runs: list[Size] = []
    for extent in extents:
        if isinstance(extent, Sum) or (not runs and extent != 1):
            runs.append(extent)
        elif extent != 1:
            runs[-1] *= extent
    return runs


def _offsets_of_elements(b: Context, extents: Sequence[Size]) -> Node:
    """Where element 0, 1, ... lies among the padding."""
    shape = capacity_of(_runs(extents))
    rest, offsets = b.numbers(math.prod(shape)), b.constant(0, INT32)
    for run, stride in zip(reversed(_runs(extents)), reversed(row_major(shape)), strict=True):
        length = b.cast(b.sizes.node(b.sizes.maximum(run, 1)), INT32)
        rest, offsets = (
            b.div(rest, length),
            b.add(offsets, b.mul(b.map(pw.FMOD, rest, length), stride)),
        )
    return offsets


def _numbers_of_elements(b: Context, extents: Sequence[Size], limit: int) -> Node:
    """Which element lies at each place, padding included."""
    runs, numbers = _runs(extents), b.constant(0, INT32)
    for axis, run in enumerate(runs):
        own = b.along(cycle(b, run, int(high(run))), axis, len(runs))
        numbers = b.add(b.mul(numbers, b.cast(b.sizes.node(run), INT32)), own)
    return b.map(pw.MIN, numbers, limit - 1)


@counts("Flatten")
def flatten(plain: Plain, b: Context, x: Tensor, *, axis: int = 1) -> Tensor:
    plain(data_of(x))
    halves = extents_of(x)[:axis], extents_of(x)[axis:]
    return reshaped(b, x, [b.sizes.product(half) for half in halves])


@counts("Squeeze")
def squeeze(plain: Plain, b: Context, x: Tensor, axes: Ints = ()) -> Tensor:
    """Without axes, the rank would depend on whether a count is 1."""
    if not (dropped := b.axes(data_of(x), axes)):
        raise NotKnownYet
    extents = [1 if axis in dropped else extent for axis, extent in enumerate(extents_of(x))]
    kept = (extent for axis, extent in enumerate(extents) if axis not in dropped)
    return counted(b, b.squeeze(conformed(b, x, extents), dropped), kept)


@counts("Unsqueeze")
def unsqueeze(plain: Plain, b: Context, x: Tensor, axes: Ints) -> Tensor:
    y = plain.one(data_of(x), b.constant(b.ints(axes), INT64))
    added, old = b.axes(y, axes), iter(extents_of(x))
    return counted(b, y, (1 if axis in added else next(old) for axis in range(y.rank)))
