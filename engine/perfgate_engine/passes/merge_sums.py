"""Make one 1 x 1 convolution of two whose results are added, as at the start of a ResNet's stage.

    (conv(x, v) + s) + (conv(y, w) + t)  ->  conv([x y], [v w]) + (s + t)

Sound because each is a sum over its channels. One of the results is then never stored and read
again. The operands are mostly computed in place, side by side. A strided one is copied, which still
moves fewer bytes as long as the result has more channels than they do.
"""

from dataclasses import replace

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT32
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.window import Conv
from perfgate_engine.passes.match import with_constant
from perfgate_engine.passes.rewrite import Rewriter
from perfgate_engine.plan.views import VECTOR_HALVES

MIN_STRIDED_SIZE = 1 << 21
"""Of the result. Below this the copy costs more than it saves: 1% of ResNet-50 at batch 1."""


def merge_sums(b: Rewriter, node: Node) -> Node | None:
    if node.op is not pw.ADD or node.inputs[0] is node.inputs[1]:
        return None
    convs = [found[0] if (found := with_constant(x, pw.ADD)) else x for x in node.inputs]
    parts = [*convs, *node.inputs]
    if not all(map(_is_pointwise, convs)) or convs[0] is convs[1]:
        return None
    if not all(x.type == node.type and b.is_private(x) for x in parts):
        return None
    if sum(conv.inputs[0].shape[1] for conv in convs) > node.shape[1]:
        return None
    b.absorb(*parts)
    op = convs[0].op
    assert isinstance(op, Conv)
    plain = replace(op, window=replace(op.window, strides=(1,) * op.window.rank))
    x = b.concat([_pixels_read(b, conv) for conv in convs], 1)
    y = b.apply(plain, x, b.concat([conv.inputs[1] for conv in convs], 1))
    shifts = [found[1] for x in node.inputs if (found := with_constant(x, pw.ADD))]
    return b.add(y, b.constant(sum(x.astype(FLOAT32) for x in shifts), y.dtype)) if shifts else y


def _is_pointwise(conv: Node) -> bool:
    if not isinstance(conv.op, Conv) or conv.op.groups > 1:
        return False
    window, (x, weights) = conv.op.window, conv.inputs
    is_plain = set(window.size) == {1} and not window.is_padded
    in_vectors = x.shape[1] % VECTOR_HALVES == 0 and x.dtype == conv.dtype
    pays = max(window.strides) == 1 or conv.size >= MIN_STRIDED_SIZE
    return is_plain and in_vectors and pays and weights.value is not None


def _pixels_read(b: Rewriter, conv: Node) -> Node:
    assert isinstance(conv.op, Conv)
    x = conv.inputs[0]
    for axis, stride in enumerate(conv.op.window.strides, 2):
        x = b.slice(x, axis, 0, None, stride)
    return x
