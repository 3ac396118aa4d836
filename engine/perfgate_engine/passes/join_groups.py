"""Join the narrow groups of a convolution until each fills a tensor core's tile.

    conv(x[128], w[128, 4], 32 groups)  ->  conv(x[128], w[128, 16], 8 groups)

The joined weights are block-diagonal, so each filter still sees only its own channels. The zeros
cost nothing where memory is the limit, as it is for groups this narrow.
"""

from dataclasses import replace

import numpy as np

from perfgate_engine.ir.graph import Node
from perfgate_engine.ops.window import Conv
from perfgate_engine.passes.rewrite import Rewriter

TILE = 16


def join_groups(b: Rewriter, node: Node) -> Node | None:
    conv = node.op
    if not isinstance(conv, Conv) or (weights := node.inputs[1].value) is None:
        return None
    filters, channels, *size = weights.shape
    count = TILE // channels
    if count < 2 or TILE % channels or conv.groups % count:
        return None
    blocks = weights.reshape(
        conv.groups // count, count, filters // conv.groups, 1, channels, *size
    )
    own = np.eye(count, dtype=bool).reshape(1, count, 1, count, 1, *[1] * len(size))
    joined = np.where(own, blocks, weights.dtype.type(0)).reshape(filters, TILE, *size)
    return b.apply(replace(conv, groups=conv.groups // count), node.inputs[0], b.constant(joined))
