"""Quantise as early as possible, and dequantise as late as possible.

    move(dequantise(q))        ->  dequantise(move(q))        for reshapes, transposes and slices
    max_pool(dequantise(q))    ->  dequantise(max_pool(q))    for a positive scale
    quantise(move(x))          ->  move(quantise(x))
    quantise(dequantise(q))    ->  q                          on the same grid

Sound because neither operation looks at an element's neighbours, and the grid is moved as well.
What lies between two products is then narrow, and each product meets its own `Dequantise`.
"""

import math

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT32, INT8, UINT8
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.movement import Broadcast, Reshape, Slice, Transpose
from perfgate_engine.ops.quantise import Dequantise, Quantise
from perfgate_engine.ops.window import Pool
from perfgate_engine.passes.rewrite import Rewriter


def move_quantisation(b: Rewriter, node: Node) -> Node | None:
    x = node.inputs[0]
    if isinstance(node.op, Quantise):
        return _quantised_early(b, node.op, *node.inputs)
    if not isinstance(x.op, Dequantise) or x.inputs[0].dtype.itemsize > 1:
        return None
    values, *grid = x.inputs
    moved = [_moved_grid(b, node, part) for part in grid]
    if isinstance(node.op, Pool):
        keeps_order = (grid[0].scalar or 0) > 0 and values.dtype in (INT8, UINT8)
        moved = [*grid] if node.op.combine is pw.MAX and keeps_order and grid[1].size == 1 else []
    if not moved or None in moved:
        return None
    return b.apply(x.op, b.apply(node.op, values), *filter(None, moved), absorbs=[x])


def _moved_grid(b: Rewriter, move: Node, part: Node) -> Node | None:
    """A scale or a zero point, for the values after the move."""
    (x, *_), op = move.inputs, move.op
    if isinstance(op, Reshape | Slice | Broadcast) and part.size == 1:
        return b.reshape(part, (1,) * move.rank)
    if isinstance(op, Transpose):
        return b.apply(op, part)
    if isinstance(op, Reshape) and x.shape[-1:] == move.shape[-1:]:
        if part.size == part.shape[-1]:
            return b.with_rank(b.reshape(part, [-1]), move.rank)
        if part.shape == (*x.shape[:-1], 1):
            return b.reshape(part, (*move.shape[:-1], 1))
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
