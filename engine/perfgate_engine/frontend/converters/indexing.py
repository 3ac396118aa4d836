"""Operators that read or write at indices, sort, or accumulate."""

import math

import numpy as np

from perfgate_engine.builder import axis_of
from perfgate_engine.frontend.context import Context, Int
from perfgate_engine.frontend.model import INTERNAL
from perfgate_engine.frontend.registry import choose, converts, require
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.index import row_major
from perfgate_engine.ir.types import BOOL, HALVES, INT64, Shape, is_float
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.indexing import Accumulate, Append, Scatter, TopIndices, is_worth_appending
from perfgate_engine.ops.movement import GatherElements
from perfgate_engine.ops.reduce import identity

WILD = 1 << 40
"""An index beyond any tensor."""

SCATTER_REDUCTIONS = {
    "none": None,
    "add": pw.ADD,
    "mul": pw.MUL,
    "max": pw.MAX,
    "min": pw.MIN,
    "mean": pw.ADD,
}


@converts("Gather")
def gather(b: Context, x: Node, indices: Node, *, axis: int = 0) -> Node:
    return b.take(x, indices, axis)


@converts("GatherElements")
def gather_elements(b: Context, x: Node, indices: Node, *, axis: int = 0) -> Node:
    axis = axis_of(x, axis)
    for other, extent in enumerate(indices.shape):
        if other != axis:
            x = b.slice(x, other, 0, extent)
    return b.apply(GatherElements(axis), x, indices)


@converts("GatherND")
def gather_nd(b: Context, x: Node, indices: Node, *, batch_dims: int = 0) -> Node:
    end = batch_dims + indices.shape[-1]
    batch, indexed, rest = x.shape[:batch_dims], x.shape[batch_dims:end], x.shape[end:]
    rows = _flat_indices(b, indices, indexed)
    if batch:
        firsts = np.arange(math.prod(batch)) * math.prod(indexed)
        rows = b.add(rows, b.constant(firsts.reshape(batch + (1,) * (rows.rank - batch_dims))))
    return b.take(b.reshape(x, (math.prod(batch + indexed), *rest)), rows, 0)


@converts("ScatterElements", "Scatter")
def scatter_elements(
    b: Context, x: Node, indices: Node, updates: Node, *, axis: int = 0, reduction: str = "none"
) -> Node:
    axis = axis_of(x, axis)
    if not updates.size:
        return x
    for other, extent in enumerate(indices.shape):
        if other != axis and extent < x.shape[other]:
            reached, rest = b.split(x, other, [extent, x.shape[other] - extent])
            reached = scatter_elements(b, reached, indices, updates, axis=axis, reduction=reduction)
            return b.concat([reached, rest], other)
    return _scatter(b, x, indices, updates, axis, reduction)


@converts("ScatterND")
def scatter_nd(
    b: Context, x: Node, indices: Node, updates: Node, *, reduction: str = "none"
) -> Node:
    if not updates.size:
        return x
    indexed = x.shape[: indices.shape[-1]]
    rows = b.reshape(_flat_indices(b, indices, indexed), (-1, 1))
    table = b.reshape(x, (math.prod(indexed), -1))
    updates = b.reshape(updates, (rows.size, -1))
    return b.reshape(_scatter(b, table, rows, updates, 0, reduction), x.shape)


@converts("FillWhere", domain=INTERNAL)
def fill_where(b: Context, x: Node, mask: Node, number: Node) -> Node:
    """The mask's axes are the first of `x`, and need not reach their ends."""
    mask = b.with_rank(b.cast(mask, BOOL), max(mask.rank, 1))
    for axis in range(mask.rank):
        mask = b.slice(mask, axis, 0, x.shape[axis])
    missing = (x.shape[axis] - extent for axis, extent in enumerate(mask.shape))
    mask = b.pad(mask, [0] * mask.rank, missing, False)
    mask = b.reshape(mask, mask.shape + (1,) * (x.rank - mask.rank))
    return b.where(mask, b.reshape(number, ()), x)


def _scatter(b: Context, x: Node, indices: Node, updates: Node, axis: int, reduction: str) -> Node:
    combine = choose("reduction", reduction, **SCATTER_REDUCTIONS)
    if combine in (pw.ADD, pw.MUL) and x.dtype in HALVES:
        # A kernel stores each place after each term, and in bfloat16 would count only to 256.
        return b.cast(_scatter(b, b.widen(x), indices, b.widen(updates), axis, reduction), x.dtype)
    y = b.apply(Scatter(combine, axis), x, indices, updates)
    if reduction != "mean":
        return y
    own, added = (b.full(like.shape, 1, x.dtype) for like in (x, updates))
    counts = b.apply(Scatter(pw.ADD, axis), own, indices, added)
    return b.div(y if is_float(x.dtype) else b.sub(y, b.map(pw.MOD, y, counts)), counts)


def _flat_indices(b: Context, indices: Node, extents: Shape) -> Node:
    """Tuples of indices, along the last axis, as positions in row-major order."""
    ends, strides = b.constant(extents, INT64), b.constant(row_major(extents), INT64)
    wrapped = b.from_front(indices, ends)
    # One that is too large for its own axis would otherwise reach the next row.
    offsets = b.where(b.is_outside(wrapped, ends), WILD, b.mul(wrapped, strides))
    return b.squeeze(b.reduce(pw.ADD, offsets, [-1]), [-1])


@converts("TensorScatter")
def tensor_scatter(
    b: Context,
    cache: Node,
    update: Node,
    write_indices: Node | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Node:
    require("mode", mode, "linear", "circular")
    axis = axis_of(cache, axis)
    source = b.positions(cache.shape[axis], axis, cache.rank)
    if write_indices and mode == "linear":
        write_indices = b.below(write_indices, cache.shape[axis] - update.shape[axis] + 1)
        if axis == Append.axis and is_worth_appending(cache.type):
            return b.apply(Append(cache.shape[axis], clears=False), cache, update, write_indices)
    if write_indices:
        source = b.sub(source, b.along(write_indices, 0, cache.rank))
    if mode == "circular":
        source = b.map(pw.MOD, source, cache.shape[axis])
    inside = b.clip(source, 0, update.shape[axis] - 1)
    written = b.apply(GatherElements(axis), update, inside)
    return b.where(b.map(pw.EQUAL, source, inside), written, cache)


@converts("OneHot")
def one_hot(b: Context, indices: Node, depth: Node, values: Node, *, axis: int = -1) -> Node:
    count = b.integer(depth)
    wanted = b.from_front(b.unsqueeze(indices, axis), count)
    is_hot = b.map(pw.EQUAL, wanted, b.positions(count, axis, wanted.rank))
    return b.where(is_hot, b.pick(values, 0, 1), b.pick(values, 0, 0))


@converts("ReverseSequence")
def reverse_sequence(
    b: Context, x: Node, lengths: Node, *, batch_axis: int = 1, time_axis: int = 0
) -> Node:
    times = b.positions(x.shape[time_axis], time_axis, x.rank)
    mirrored = b.sub(b.sub(b.along(lengths, batch_axis, x.rank), 1), times)
    return b.apply(GatherElements(time_axis), x, b.where(b.less(mirrored, 0), times, mirrored))


@converts("TopK")
def top_k(
    b: Context, x: Node, k: Int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Node]:
    axis = axis_of(x, axis)
    indices = b.apply(TopIndices(axis, b.integer(k), bool(largest)), x)
    return [b.apply(GatherElements(axis), x, indices), indices]


@converts("CumSum")
def cumulative_sum(
    b: Context, x: Node, axis: Node, *, exclusive: int = 0, reverse: int = 0
) -> Node:
    return _accumulate(b, pw.ADD, x, axis_of(x, b.integer(axis)), exclusive, reverse)


@converts("CumProd")
def cumulative_product(
    b: Context, x: Node, axis: Node, *, exclusive: int = 0, reverse: int = 0
) -> Node:
    return _accumulate(b, pw.MUL, x, axis_of(x, b.integer(axis)), exclusive, reverse)


def _accumulate(
    b: Context, combine: pw.Pointwise, x: Node, axis: int, exclusive: int, reverse: int
) -> Node:
    step = -1 if reverse else 1
    x = b.slice(x, axis, None, None, step)
    if exclusive and x.size:
        before = [int(other == axis) for other in range(x.rank)]
        x = b.slice(b.pad(x, before, [0] * x.rank, identity(combine, x.dtype)), axis, 0, -1)
    return b.slice(b.apply(Accumulate(combine, axis), x), axis, None, None, step)
