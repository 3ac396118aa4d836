"""Do pointwise work before the movement that follows a convolution, so that it joins that kernel.

    gelu(transpose(conv(x)))    ->  transpose(gelu(conv(x)))
    conv(x)[:, :3] + bias       ->  (conv(x) + padded bias)[:, :3]

Sound because pointwise work does not care where an element lies. Constants move the opposite way.
The movement is then often a view, or joins whatever reads it.
"""

import numpy as np

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import Array
from perfgate_engine.ops.movement import Reshape, Slice, Transpose
from perfgate_engine.ops.pointwise import Pointwise
from perfgate_engine.ops.window import Conv
from perfgate_engine.passes.rewrite import Rewriter
from perfgate_engine.plan.views import VECTOR_HALVES

MAX_DISTANCE = 12
"""From the convolution, in nodes."""
MAX_REPEATS = 64
"""Of a constant: once for each phase of a transposed convolution."""


def hoist_pointwise(b: Rewriter, node: Node) -> Node | None:
    if not isinstance(node.op, Pointwise):
        return None
    moved = [x for x in node.inputs if x.value is None]
    if not moved or not all(_follows_conv(b, x) and x.shape == node.shape for x in moved):
        return None
    move, shape = moved[0].op, moved[0].inputs[0].shape
    if not _is_move(moved[0]) or any(x.op != move or x.inputs[0].shape != shape for x in moved):
        return None
    operands = []
    for x in node.inputs:
        if x.value is None:
            operands.append(x.inputs[0])
        elif (before := _moved_back(x.value, moved[0])) is not None:
            operands.append(b.constant(before))
        else:
            return None
    b.absorb(*moved)
    hoisted = b.apply(node.op, *operands)
    return b.apply(move, hoist_pointwise(b, hoisted) or hoisted)


def _is_move(node: Node) -> bool:
    """Whether it keeps every element, but for a narrow margin, such as added filters."""
    if not isinstance(node.op, Slice):
        return isinstance(node.op, Reshape | Transpose)
    ranges, (x,) = node.op.ranges, node.inputs
    pairs = zip(ranges, x.shape, strict=True)
    is_margin = all(kept.step == 1 and extent - len(kept) < VECTOR_HALVES for kept, extent in pairs)
    return is_margin and (x.size <= 2 * node.size or x.shape[2:] == node.shape[2:])


def _follows_conv(b: Rewriter, x: Node) -> bool:
    for _ in range(MAX_DISTANCE):
        sources = [source for source in x.inputs if source.value is None and source.size >= x.size]
        if not sources or not (_is_move(x) or isinstance(x.op, Pointwise)):
            return False
        if _is_move(x) and not b.is_private(sources[0]):
            return False
        if isinstance((x := sources[0]).op, Conv):
            return True
    return False


def _moved_back(constant: Array, move: Node) -> Array | None:
    """The constant as it meets the move's input. None if it would have to grow much."""
    (x,) = move.inputs
    if constant.size == 1:
        return constant.reshape((1,) * x.rank)
    if isinstance(move.op, Transpose):
        return constant.transpose(np.argsort(move.op.axes))
    if isinstance(move.op, Slice):
        # The margin repeats the constants next to it, which are as harmless as any.
        axes = zip(move.op.ranges, x.shape, constant.shape, strict=True)
        margins = [(kept.start, n - kept.stop) if own > 1 else (0, 0) for kept, n, own in axes]
        return np.pad(constant, margins, "edge")
    if constant.size != max(constant.shape):
        return None
    # Along one axis, the constant repeats after `period` elements and changes after `stride`.
    stride = int(np.prod(move.shape[int(np.argmax(constant.shape)) + 1 :]))
    period, strides = stride * constant.size, np.cumprod((1, *x.shape[:0:-1]))[::-1]
    spanned = (strides < period) & (strides * x.shape > stride)
    shape, unit = np.where(spanned, x.shape, 1), int(strides[spanned].min())
    if stride % unit or shape.prod() * unit % period or shape.prod() > constant.size * MAX_REPEATS:
        return None
    return np.resize(constant.repeat(stride // unit), shape)
