"""Hold attention's mask in 16 bits, though exports fill it with numbers as large as -3.4e38.

    attention(q, k, v, constant)  ->  attention(q, k, v, constant with -inf for its fills)
    attention(q, k, v, mask)      ->  attention(q, k, v, bfloat16(mask))

A key far below the best of its row has no weight, so any lower number serves. In a row of fills
alone, float32 loses the scores in the sum and attends evenly. That needs only the fills' order and
size, and bfloat16 keeps both.
"""

import numpy as np

from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import BFLOAT16, FLOAT32, is_float
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import Attention
from perfgate_engine.ops.movement import Reindex
from perfgate_engine.passes.fuse_attention import ABSORBING, MASKING
from perfgate_engine.passes.rewrite import Rewriter, rewrite
from perfgate_engine.plan.widths.ranges import floats_read, held

BELOW_INFINITY = 1 - 2.0**-8
"""float32's largest number would round to infinity in bfloat16. This much of it does not."""

MAX_MASK_STEPS = 12

_KEEPING_WHOLE = (pw.ADD, pw.SUB, pw.MUL, pw.NEG, pw.WHERE)


def compact_mask(graph: Graph) -> Graph:
    # Layers share their mask, and must go on sharing it.
    compacted: dict[Node, Node] = {}

    def rule(b: Rewriter, node: Node) -> Node | None:
        if not isinstance(node.op, Attention) or len(node.inputs) < 4:
            return None
        *operands, bias = node.inputs
        if bias not in compacted:
            b.origins = bias.origins
            compacted[bias] = _compacted(b, bias) if bias.dtype == FLOAT32 else bias
            b.origins = node.origins
        return b.apply(node.op, *operands, compacted[bias])

    has_attention = any(isinstance(node.op, Attention) for node in graph.nodes)
    return rewrite(graph, rule) if has_attention else graph


def _compacted(b: Rewriter, bias: Node) -> Node:
    if bias.value is None:
        is_mask = _is_mask(bias, MAX_MASK_STEPS)
        return b.cast(b.mul(bias, BELOW_INFINITY), BFLOAT16) if is_mask else bias
    values = held(bias)
    with np.errstate(all="ignore"):
        dead = np.isfinite(values) & (values - values.max(-1, keepdims=True) <= MASKING)
    if not dead.any():
        return bias
    return b.constant(np.broadcast_to(np.where(dead, -np.inf, values), bias.shape), FLOAT32)


def _is_mask(node: Node, steps: int) -> bool:
    """Whether each element is zero, or so large that a score vanishes beside it."""
    if node.value is not None:
        values = held(node)
        return bool(((values == 0) | (np.abs(values) >= -ABSORBING)).all())
    if not steps:
        return False
    if node.op is pw.MUL:
        pairs = (node.inputs, node.inputs[::-1])
        return any(_is_mask(x, steps - 1) and _is_whole(y, steps - 1) for x, y in pairs)
    combines = node.op in (pw.ADD, pw.MIN, pw.MAX, pw.WHERE) or isinstance(node.op, Reindex)
    return combines and all(_is_mask(source, steps - 1) for source in floats_read(node))


def _is_whole(node: Node, steps: int) -> bool:
    if node.value is not None:
        return bool((held(node) == np.rint(held(node))).all())
    if isinstance(node.op, pw.Cast) and not is_float(node.inputs[0].dtype):
        return True
    combines = steps > 0 and (node.op in _KEEPING_WHOLE or isinstance(node.op, Reindex))
    return combines and all(_is_whole(source, steps - 1) for source in floats_read(node))
