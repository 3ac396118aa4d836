"""Reduce long rows in two steps, where one block for each row would leave the device idle.

    sum(x[8, 1048576])   ->  sum(sum(x[8, 512, 2048], last axis))
    sum((x - c) ** 2)    ->  sum(sum((x - m) ** 2, last axis) + 2048 * (m - c) ** 2)
    sum(exp(x - c))      ->  sum(sum(exp(x - m), last axis) * exp(m - c))
    argmax(x)            ->  the place of the largest element in the chunk with the largest maximum

The first is sound up to the order of its sums. In the second, m is each chunk's own mean (Chan,
Golub and LeVeque, 1979). So the kernel that sums a norm's chunks finds their squares too, and no
large numbers cancel. In the third, m is each chunk's maximum, which does the same for a softmax.

Chunks are cut in the order in which the tensor will lie in memory. A group norm of a channels-last
image therefore sums over pixels first, with whole vectors of channels in each load.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.index import row_major
from perfgate_engine.ir.types import BOOL, Shape, compute_dtype, is_float
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.movement import GatherElements, with_extent
from perfgate_engine.ops.reduce import ArgReduce, Reduce, identity, reduced_shape
from perfgate_engine.passes.chunks import chunk_length, in_chunks
from perfgate_engine.passes.rewrite import Rewriter, rewrite
from perfgate_engine.plan.layout import before_flattening, natural_orders
from perfgate_engine.plan.views import Order

# One block reads a row of the first length in about the time of another launch. The second number
# of rows fills the device.
LONG_ROW, BUSY_ROWS = 1 << 17, 128
LONG_COLUMN, BUSY_COLUMNS = 1 << 11, 1 << 13
"""The same for rows that lie side by side, of which a block takes 32."""

MIN_SIZE = 1 << 16
MIN_FLATTENED_SIZE = 1 << 11
"""In one kernel, a group norm of only 12,800 elements took 41 us on an H200."""
SHORT_PIECE = 64
"""A row that lies in shorter pieces wastes its loads."""

PARTIAL_ROWS, PARTIAL_COLUMNS = 1 << 11, 1 << 15
"""How many results the first step aims for."""
MAX_CHUNKS = 1 << 10
CACHED_COLUMN = 256
"""A norm sweeps each chunk twice. Longer ones have left the cache by then."""
ROW_LENGTHS = range(64, 1 << 14)


@dataclass(frozen=True)
class _Rows:
    """A reduction's input as it lies in memory: `x.reshape(shape).transpose(order)` is packed."""

    shape: Shape
    order: Order
    axes: Shape
    """Those of `shape` that are reduced."""

    @property
    def runs(self) -> list[tuple[int, bool]]:
        """In memory's order, each run of reduced or of kept axes: its extent, and which it is."""
        groups = groupby(self.order, self.axes.__contains__)
        return [(math.prod(self.shape[a] for a in run), reduced) for reduced, run in groups]

    @property
    def kept(self) -> Order:
        return tuple(axis for axis in self.order if axis not in self.axes)

    @property
    def axis(self) -> int:
        """The run that is cut into chunks."""
        return max((n, a) for a, (n, is_reduced) in enumerate(self.runs) if is_reduced)[1]

    @property
    def length(self) -> int:
        """Of a chunk."""
        extent, along = self.runs[self.axis][0], self.axis == len(self.runs) - 1
        others = math.prod(self.shape) // extent
        count = min(max((PARTIAL_ROWS if along else PARTIAL_COLUMNS) // others, 1), MAX_CHUNKS)
        if along:
            return chunk_length(extent, max(extent // count, 1024))
        cached = max(extent // MAX_CHUNKS, CACHED_COLUMN)
        return chunk_length(extent, min(max(extent // count, 64), cached), unit=1)

    @property
    def partial_axes(self) -> Shape:
        """The axes of the chunks' results that are still to reduce."""
        runs = (axis for axis, (_, is_reduced) in enumerate(self.runs) if is_reduced)
        return tuple(axis + (axis > self.axis) for axis in runs)

    def chunks(self, b: Rewriter, x: Node, fill: float) -> Node:
        packed = b.transpose(b.reshape(x, self.shape), self.order)
        return in_chunks(
            b, b.reshape(packed, (n for n, _ in self.runs)), self.axis, self.length, fill
        )

    def finish(self, b: Rewriter, combine: pw.Pointwise, partial: Node, shape: Shape) -> Node:
        total = b.reduce(combine, partial, self.partial_axes)
        total = b.reshape(total, (self.shape[axis] for axis in self.kept))
        return b.reshape(b.transpose(total, np.argsort(self.kept)), shape)

    def beside(self, b: Rewriter, by_row: Node, partial: Node) -> Node:
        """One number for each row, ready to broadcast against the chunks' results."""
        axes = sorted(self.kept)
        by_row = b.reshape(by_row, (self.shape[axis] for axis in axes))
        by_row = b.transpose(by_row, map(axes.index, self.kept))
        return b.reshape(by_row, reduced_shape(partial.shape, self.partial_axes))


def split_reductions(graph: Graph) -> Graph:
    if not any(isinstance(x.op, Reduce | ArgReduce) for x in graph.nodes):
        return graph
    orders = natural_orders(graph)
    # One kernel would hold a sum of 16-bit numbers in float32 while it makes a mean of it.
    unrounded: dict[Node, Node] = {}

    def rounded(b: Rewriter, wide: Node, like: Node) -> Node:
        narrow = b.cast(wide, like.dtype)
        if narrow is not wide:
            unrounded[narrow] = wide
        return narrow

    def rule(b: Rewriter, node: Node) -> Node | None:
        sums = [x for x in node.inputs if x in unrounded]
        if sums and isinstance(node.op, pw.Pointwise | pw.Cast) and is_float(node.dtype):
            wide = (unrounded.get(x) or b.cast(x, compute_dtype(x.dtype)) for x in node.inputs)
            y = b.apply(node.op, *wide)
            return rounded(b, y, node) if node.size == sums[0].size else b.cast(y, node.dtype)
        if isinstance(node.op, ArgReduce):
            return _split_search(b, node, node.op)
        if not isinstance(node.op, Reduce) or node.inputs[0].size < MIN_FLATTENED_SIZE:
            return None
        if by_lines := _extreme_of_lines(b, node, node.op):
            return by_lines
        rows = _slow_rows(b.original.inputs[0], node.op.axes, orders)
        return rounded(b, _split(b, node, node.op, rows), node) if rows else None

    return rewrite(graph, rule)


def _extreme_of_lines(b: Rewriter, node: Node, op: Reduce) -> Node | None:
    """A range for quantising keeps the tensor's own rows, so that it joins the kernel before it."""
    (x,) = node.inputs
    if node.size > 1 or op.combine not in (pw.MAX, pw.MIN) or x.size < LONG_ROW:
        return None
    for first in reversed(range(x.rank)):
        length = math.prod(x.shape[first:])
        if length in ROW_LENGTHS and x.size // length < LONG_ROW:
            lines = b.reduce(op.combine, x, range(first, x.rank))
            return b.reduce(op.combine, lines, range(first))
    return None


def _slow_rows(x: Node, axes: Shape, orders: Mapping[Node, Order]) -> _Rows | None:
    source = before_flattening(x, orders)
    rows = source and _rows_of(x.shape, axes, source.shape, orders[source])
    if rows and len(rows.axes) > 1 and rows.order[-1] != rows.axes[-1]:
        return rows  # One kernel would sweep a flattened row against the grain of memory.
    rows = rows or _rows_of(x.shape, axes, x.shape, orders[x])
    assert rows
    length, (piece, along) = math.prod(x.shape[axis] for axis in axes), rows.runs[-1]
    if along and piece < SHORT_PIECE:
        is_slow = length >= piece * SHORT_PIECE
    elif along:
        is_slow = length >= LONG_ROW and x.size // length < BUSY_ROWS
    else:
        is_slow = length >= LONG_COLUMN and x.size // length < BUSY_COLUMNS
    return rows if is_slow and x.size >= MIN_SIZE else None


def _rows_of(shape: Shape, axes: Shape, stored: Shape, order: Order) -> _Rows | None:
    """Cut the axes of both shapes until each is part of one axis in either. None if that fails."""
    strides = sorted({math.prod(shape), *row_major(shape), *row_major(stored)}, reverse=True)
    if any(outer % inner for outer, inner in pairwise(strides)):
        return None

    def owners(whole: Shape) -> list[int]:
        return [sum(own > stride for own in row_major(whole)) for stride in strides[1:]]

    places = [order.index(axis) for axis in owners(stored)]
    return _Rows(
        shape=tuple(outer // inner for outer, inner in pairwise(strides)),
        order=tuple(sorted(range(len(places)), key=places.__getitem__)),
        axes=tuple(part for part, axis in enumerate(owners(shape)) if axis in axes),
    )


def _split(b: Rewriter, node: Node, op: Reduce, rows: _Rows) -> Node:
    """In its compute type."""
    x = b.cast(node.inputs[0], compute_dtype(node.dtype))
    is_square = x.op is pw.MUL and len(set(x.inputs)) == 1
    if op.combine is pw.ADD and (is_square or x.op is pw.EXP) and _is_centred(x.inputs[0], op.axes):
        values, centre = x.inputs[0].inputs
        of_chunks = _squares_of_chunks if is_square else _exponentials_of_chunks
        partial = of_chunks(b, values, b.broadcast(centre, node.shape), rows)
    else:
        chunks = rows.chunks(b, x, identity(op.combine, x.dtype))
        partial = b.reduce(op.combine, chunks, [rows.axis + 1])
    return rows.finish(b, op.combine, partial, node.shape)


def _is_centred(x: Node, axes: Shape) -> bool:
    """Whether it is `values - centre`, with one centre for each row."""
    if x.op is not pw.SUB or not is_float(x.dtype):
        return False
    values, centre = x.inputs
    return values.shape == x.shape and all(centre.shape[axis] == 1 for axis in axes)


def _exponentials_of_chunks(b: Rewriter, values: Node, centre: Node, rows: _Rows) -> Node:
    chunks, largest = rows.chunks(b, values, -math.inf), float(np.finfo(values.dtype).max)
    peaks = b.reduce(pw.MAX, chunks, [rows.axis + 1])
    # A chunk that is masked all through must give 0, and not NaN.
    finite = b.map(pw.MIN, b.map(pw.MAX, peaks, -largest), largest)
    sums = b.reduce(pw.ADD, b.map(pw.EXP, b.sub(chunks, finite)), [rows.axis + 1])
    return b.mul(sums, b.map(pw.EXP, b.sub(peaks, rows.beside(b, centre, peaks))))


def _squares_of_chunks(b: Rewriter, values: Node, centre: Node, rows: _Rows) -> Node:
    chunks, axis, extent = rows.chunks(b, values, 0), rows.axis, rows.runs[rows.axis][0]
    sums, ones = b.reduce(pw.ADD, chunks, [axis + 1]), (1,) * (chunks.rank - 1)
    count: Node | float = rows.length
    if extent % rows.length:
        real = in_chunks(b, b.full(with_extent(ones, axis, extent), 1, BOOL), axis, rows.length, 0)
        count = b.reduce(pw.ADD, b.cast(real, sums.dtype), [axis + 1])
    own = b.sub(chunks, b.div(sums, count))
    if extent % rows.length:
        own = b.where(real, own, 0)
    apart = b.sub(sums, b.mul(rows.beside(b, centre, sums), count))
    return b.add(b.reduce(pw.ADD, b.mul(own, own), [axis + 1]), b.div(b.mul(apart, apart), count))


def _split_search(b: Rewriter, node: Node, op: ArgReduce) -> Node | None:
    (x,), axis = node.inputs, op.axis
    extent = x.shape[axis]
    if extent < LONG_ROW or node.size >= BUSY_ROWS:
        return None
    length = chunk_length(extent, max(extent * node.size // PARTIAL_ROWS, 1024))
    if op.last and extent % length:
        # The padding would win ties, so the search runs over the reversed row.
        backwards = b.slice(x, axis, None, None, -1)
        first = ArgReduce(op.combine, axis, last=False)
        return b.sub(extent - 1, _search_chunks(b, backwards, first, length))
    return _search_chunks(b, x, op, length)


def _search_chunks(b: Rewriter, x: Node, op: ArgReduce, length: int) -> Node:
    chunks = in_chunks(b, x, op.axis, length, identity(op.combine, x.dtype))
    places = b.apply(ArgReduce(op.combine, op.axis + 1, op.last), chunks)
    best = b.apply(op, b.reduce(op.combine, chunks, [op.axis + 1]))
    place = b.add(b.mul(best, length), b.apply(GatherElements(op.axis), places, best))
    return b.reshape(place, with_extent(x.shape, op.axis, 1))
