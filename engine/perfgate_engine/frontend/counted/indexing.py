"""Gathers and scatters. An index is held to the count, and one in the padding does nothing."""

import math
from collections.abc import Sequence
from typing import Any

from perfgate_engine.builder import axis_of
from perfgate_engine.frontend.context import Context, Counted, NotKnownYet, Tensor
from perfgate_engine.frontend.converters.indexing import WILD, gather_elements
from perfgate_engine.frontend.padding import (
    capacity_of,
    checked,
    conformed,
    counted,
    data_of,
    extents_of,
    has_elements,
    live,
    repeated,
    resized,
    zero_unless,
)
from perfgate_engine.frontend.registry import Plain, counts
from perfgate_engine.frontend.sizes import Size, Sum
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.index import row_major
from perfgate_engine.ir.types import INT64, is_float
from perfgate_engine.ops import pointwise as pw

MAX_SERIAL_UPDATES = 1 << 14
"""A scatter that combines its updates takes them one by one, and so would take all the padding."""


@counts("Gather")
def gather(plain: Plain, b: Context, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return rows_at(b, x, indices, axis_of(data_of(x), axis))


def rows_at(b: Context, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    extents = extents_of(x)
    shape = (*extents[:axis], *extents_of(indices), *extents[axis + 1 :])
    y = b.take(data_of(x), _to_read(b, indices, extents[axis]), axis)
    return _picked(b, y, indices, shape)


@counts("GatherElements")
def elements(plain: Plain, b: Context, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return elements_at(b, x, indices, axis_of(data_of(x), axis))


def elements_at(b: Context, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    places = _to_read(b, indices, extents_of(x)[axis])
    shape = [*places.shape[:axis], data_of(x).shape[axis], *places.shape[axis + 1 :]]
    places = checked(b, places, _reaches_no_further(b, indices, x, axis))
    y = gather_elements(b, resized(b, data_of(x), shape), places, axis=axis)
    return _picked(b, y, indices, extents_of(indices))


@counts("GatherND")
def gather_nd(
    plain: Plain, b: Context, x: Tensor, indices: Tensor, *, batch_dims: int = 0
) -> Tensor:
    *listed, depth = extents_of(indices)
    if isinstance(depth, Sum):
        raise NotKnownYet
    indexed, rest = extents_of(x)[batch_dims:][:depth], extents_of(x)[batch_dims + depth :]
    data = conformed(b, x, (*listed[:batch_dims], *indexed, *rest))
    y = plain.one(data, _to_read(b, indices, *indexed))
    return _picked(b, y, indices, (*listed, *rest))


@counts("ScatterElements", "Scatter")
def scatter_elements(
    plain: Plain, b: Context, x: Tensor, indices: Tensor, updates: Tensor, **given: Any
) -> Tensor:
    """Padding goes to one more row, which is then cut off."""
    data, places = data_of(x), data_of(indices)
    axis = axis_of(data, given.get("axis", 0))
    if isinstance(indices, Counted) and places.shape[axis] > MAX_SERIAL_UPDATES:
        raise NotKnownYet
    room = [max(pair) for pair in zip(data.shape, places.shape, strict=True)]
    room[axis] = data.shape[axis] + 1
    places = b.where(live(b, indices), _held(b, places, [extents_of(x)[axis]]), data.shape[axis])
    places = checked(b, places, _reaches_no_further(b, indices, x, axis))
    y = plain.one(resized(b, data, room), places, conformed(b, updates, extents_of(indices)))
    return counted(b, y, extents_of(x))


@counts("ScatterND")
def scatter_nd(
    plain: Plain, b: Context, x: Tensor, indices: Tensor, updates: Tensor, **given: Any
) -> Tensor:
    data, (*listed, depth) = data_of(x), extents_of(indices)
    if isinstance(depth, Sum):
        raise NotKnownYet
    combines = given.get("reduction", "none") != "none"
    if combines and math.prod(capacity_of(listed)) > MAX_SERIAL_UPDATES:
        raise NotKnownYet
    spare, rest = math.prod(data.shape[:depth]), data.shape[depth:]
    places = _held(b, data_of(indices), extents_of(x)[:depth])
    offsets = b.mul(places, b.constant(row_major(data.shape[:depth]), INT64))
    rows = b.where(
        b.less(b.reduce(pw.MAX, places, [-1]), WILD), b.reduce(pw.ADD, offsets, [-1]), WILD
    )
    table = resized(b, b.reshape(data, (spare, *rest)), (spare + 1, *rest))
    new = conformed(b, updates, (*listed, *extents_of(x)[depth:]))
    y = plain.one(table, b.where(live(b, indices), rows, spare), new)
    return counted(b, b.reshape(b.slice(y, 0, 0, spare), data.shape), extents_of(x))


def _to_read(b: Context, indices: Tensor, *extents: Size) -> Node:
    """Indices for the data at its capacity. None comes from the padding."""
    if isinstance(indices, Counted) and 0 in extents:
        # The padding would have no row to name.
        raise NotKnownYet
    places = repeated(b, indices) if isinstance(indices, Counted) else indices
    if not any(isinstance(extent, Sum) for extent in extents):
        return places
    return zero_unless(b, has_elements(b, indices), _held(b, places, extents))


def _held(b: Context, places: Node, extents: Sequence[Size]) -> Node:
    """Counted from the front, or wild if outside. Several extents go with the last axis."""
    if places.dtype.kind not in "iu":
        raise ValueError(f"indices must be integers, not {places.type}")
    ends = b.sizes.node(extents[0]) if len(extents) == 1 else b.sizes.vector(extents)
    places = b.from_front(places, ends)
    return b.where(b.map(pw.AND, b.less(-1, places), b.less(places, ends)), places, WILD)


def _reaches_no_further(b: Context, indices: Tensor, x: Tensor, axis: int) -> Size:
    pairs = enumerate(zip(extents_of(x), extents_of(indices), strict=True))
    return b.sizes.product(1 - b.sizes.less(*pair) for other, pair in pairs if other != axis)


def _picked(b: Context, y: Node, indices: Tensor, extents: Sequence[Size]) -> Tensor:
    """Where nothing was picked, the row that stood in for it must not reach the survey."""
    if is_float(y.dtype) and isinstance(indices, Counted):
        y = zero_unless(b, has_elements(b, indices), y)
    return counted(b, y, extents)
