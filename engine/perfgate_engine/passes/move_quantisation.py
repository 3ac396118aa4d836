"""Quantise as early as possible, and dequantise as late as possible.

    move(dequantise(q))        ->  dequantise(move(q))        for reshapes, transposes and slices
    pad(dequantise(q), 0)      ->  dequantise(pad(q, zero))   for one zero point
    max_pool(dequantise(q))    ->  dequantise(max_pool(q))    for a positive scale
    cast(dequantise(q))        ->  dequantise(q)              straight to 16 bits
    concat(dequantise(w), ..)  ->  dequantise(concat(w, ..))  for weights with grids along that axis
    quantise(move(x))          ->  move(quantise(x))
    quantise(dequantise(q))    ->  q                          on the same grid

Sound because neither operation looks at an element's neighbours, and the grid is moved as well.
What lies between two products is then narrow, and each product meets its own `Dequantise`.
"""

import math
from dataclasses import replace

from perfgate_engine.builder import holds_quantised_weights
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT32, HALVES, INT8, UINT8, DType
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.movement import (
    Broadcast,
    Concat,
    Pad,
    Reshape,
    Slice,
    Transpose,
    with_extent,
)
from perfgate_engine.ops.quantise import Dequantise, Quantise
from perfgate_engine.ops.window import Pool
from perfgate_engine.passes.rewrite import Rewriter


def move_quantisation(b: Rewriter, node: Node) -> Node | None:
    x = node.inputs[0]
    if isinstance(node.op, Quantise):
        return _quantised_early(b, node.op, *node.inputs)
    if isinstance(node.op, pw.Cast) and node.dtype in HALVES:
        return _dequantised_as(b, x, node.dtype)
    if isinstance(node.op, Concat):
        return _joined_weights(b, node, node.op.axis)
    if not isinstance(x.op, Dequantise) or x.inputs[0].dtype.itemsize > 1:
        return None
    values, *grid = x.inputs
    moved = [_moved_grid(b, node, part) for part in grid]
    if isinstance(node.op, Pool):
        keeps_order = (grid[0].scalar or 0) > 0 and values.dtype in (INT8, UINT8)
        moved = [*grid] if node.op.combine is pw.MAX and keeps_order and grid[1].size == 1 else []
    if not moved or None in moved:
        return None
    move = node.op
    if isinstance(move, Pad):
        if move.fill != 0 or grid[1].scalar is None:
            return None
        move = replace(move, fill=grid[1].scalar)
    return b.apply(x.op, b.apply(move, values), *filter(None, moved), absorbs=[x])


def widen_weights(b: Rewriter, node: Node) -> Node | None:
    """Dequantise weights straight to float32. That skips a rounding, which 16 bits will redo."""
    if node.op != pw.Cast(FLOAT32):
        return None
    (x,) = node.inputs
    source = x
    while isinstance(source.op, Reshape | Slice | Transpose):
        (source,) = source.inputs
    return _dequantised_as(b, x, FLOAT32) if holds_quantised_weights(source) else None


def _joined_weights(b: Rewriter, concat: Node, axis: int) -> Node | None:
    if not all(map(holds_quantised_weights, concat.inputs)):
        return None
    values, *grids = zip(*(x.inputs for x in concat.inputs), strict=True)
    if any(x.dtype != parts[0].dtype for parts in (values, *grids) for x in parts):
        return None
    if any(x.size != x.shape[axis] for parts in grids for x in parts):
        return None

    def joined(parts: tuple[Node, ...]) -> Node:
        if len(set(parts)) == parts[0].size == 1:
            return parts[0]
        pairs = zip(parts, values, strict=True)
        lines = [b.broadcast(x, with_extent(x.shape, axis, w.shape[axis])) for x, w in pairs]
        return b.concat(lines, axis)

    grid = map(joined, grids)
    return b.apply(concat.inputs[0].op, b.concat(values, axis), *grid, absorbs=concat.inputs)


def _dequantised_as(b: Rewriter, x: Node, dtype: DType) -> Node | None:
    """`Dequantise` computes in float32 whatever its result, so either form rounds once."""
    if isinstance(x.op, Dequantise) and FLOAT32 in (x.dtype, dtype):
        return b.apply(Dequantise(dtype), *x.inputs, absorbs=[x])
    if isinstance(x.op, Reshape | Slice | Transpose):
        source = _dequantised_as(b, x.inputs[0], dtype)
        return source and b.apply(x.op, source, absorbs=[x])
    return None


def _moved_grid(b: Rewriter, move: Node, part: Node) -> Node | None:
    """A scale or a zero point, for the values after the move."""
    (x, *_), op = move.inputs, move.op
    if isinstance(op, Reshape | Slice | Broadcast) and part.size == 1:
        return b.reshape(part, (1,) * move.rank)
    if isinstance(op, Transpose):
        return b.apply(op, part)
    varying = [axis for axis, n in enumerate(part.shape) if n > 1]
    if isinstance(op, Slice):
        kept = (each if axis in varying else range(1) for axis, each in enumerate(op.ranges))
        return b.apply(Slice(tuple(kept)), part)
    if isinstance(op, Pad | Broadcast):
        return part if all(move.shape[axis] == x.shape[axis] for axis in varying) else None
    if not isinstance(op, Reshape):
        return None
    if x.shape[-1:] == move.shape[-1:] and part.shape == (*x.shape[:-1], 1):
        return b.reshape(part, (*move.shape[:-1], 1))
    return _reshaped_vector(b, move, part, varying[0]) if len(varying) == 1 else None


def _reshaped_vector(b: Rewriter, move: Node, part: Node, axis: int) -> Node | None:
    """It repeats where its axis is joined with others. None if its axis is divided."""
    shape = move.inputs[0].shape
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    for target in range(move.rank):
        before, after = math.prod(move.shape[:target]), math.prod(move.shape[target + 1 :])
        if outer % before == inner % after == 0:
            repeats = outer // before, part.size, inner // after
            repeated = b.broadcast(b.reshape(part, (1, -1, 1)), repeats)
            return b.reshape(repeated, with_extent((1,) * move.rank, target, repeated.size))
    return None


def _quantised_early(b: Rewriter, op: Quantise, x: Node, scale: Node, zero: Node) -> Node:
    if isinstance(x.op, Dequantise) and x.inputs[1:] == (scale, zero) and x.dtype == FLOAT32:
        is_plain = math.isfinite(scale.scalar or math.inf)
        if is_plain and x.inputs[0].dtype == op.dtype:
            return x.inputs[0]
    if isinstance(x.op, Reshape | Transpose) and b.is_private(x) and scale.size == zero.size == 1:
        (source,) = x.inputs
        grid = (b.reshape(part, (1,) * source.rank) for part in (scale, zero))
        return b.apply(x.op, _quantised_early(b, op, source, *grid), absorbs=[x])
    return b.apply(op, x, scale, zero)


def drop_sign(b: Rewriter, node: Node) -> Node | None:
    """Hold int8 values whose zero point is -128 as uint8, where zero padding means zero."""
    if not isinstance(node.op, Dequantise):
        return None
    values, scale, zero = node.inputs
    if values.op != Quantise(INT8) or not zero.scalar == values.inputs[2].scalar == -128:
        return None
    zero = b.full(zero.shape, 0, UINT8)
    b.origins = values.origins
    unsigned = b.apply(Quantise(UINT8), *values.inputs[:2], zero)
    b.origins = node.origins
    return b.apply(node.op, unsigned, scale, zero)
