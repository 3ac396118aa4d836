"""Average fewer channels, by doing the 1 x 1 convolution after a pool before it, as in Inception.

    conv(average(x[768]), w[192, 768])  ->  average(conv(x, w)[192])

Sound because both are linear, one over pixels and the other over channels, and the padding is
zeros. A pool without strides has as many pixels before it as after, so the product is no larger.
"""

from perfgate_engine.ir.graph import Node
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.window import Conv, Pool
from perfgate_engine.passes.rewrite import Rewriter


def pool_after_narrowing(b: Rewriter, node: Node) -> Node | None:
    if not isinstance(node.op, Conv) or not node.op.is_matrix_product:
        return None
    pooled, weights = node.inputs
    if not isinstance(pooled.op, Pool) or pooled.op.combine is not pw.ADD:
        return None
    (x,) = pooled.inputs
    if x.type != pooled.type or x.dtype != node.dtype or 2 * node.size > x.size:
        return None
    if not b.is_private(pooled):
        return None
    b.absorb(pooled)
    return b.apply(pooled.op, b.apply(node.op, x, weights))
