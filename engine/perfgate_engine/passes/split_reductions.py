"""Reduce a large tensor to one number in two steps, so that the first fills the device.

    max(x[64, 128, 768])  ->  max(max(x, last axis))

Sound for any reduction, up to the order of its sums.
"""

import math

from perfgate_engine.ir.graph import Node
from perfgate_engine.ops.reduce import Reduce
from perfgate_engine.passes.rewrite import Rewriter

MIN_SIZE = 1 << 17
"""One block reads this many elements in about the time of another launch."""

ROW_LENGTHS = range(64, 1 << 14)


def split_reductions(b: Rewriter, node: Node) -> Node | None:
    if not isinstance(node.op, Reduce) or node.size > 1:
        return None
    x, combine = node.inputs[0], node.op.combine
    while x.size >= MIN_SIZE:
        first = next(
            (a for a in reversed(range(x.rank)) if math.prod(x.shape[a:]) in ROW_LENGTHS), None
        )
        if first is None:
            length = next((n for n in ROW_LENGTHS[1024:] if x.size % n == 0), None)
            if length is None:
                break
            x, first = b.reshape(x, (-1, length)), 1
        x = b.reduce(combine, x, range(first, x.rank))
    return b.reshape(b.reduce(combine, x, range(x.rank)), node.shape)
