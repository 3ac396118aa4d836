"""Pad products to the shapes that the libraries' fast kernels take.

    conv(x[3], w[10, 3])       ->  conv(pad(x)[4], pad(w)[16, 4])[:10]
    a @ w[768, 50257]          ->  (a @ pad(w)[768, 50264])[:, :50257]
    conv(x), padded unevenly   ->  conv(pad(x))
    attention(q, k, v[30])     ->  attention(pad(q), pad(k), pad(v))[..., :30]

Sound because zero weights add nothing, and the added columns are cut off again. Small matrix
products are left alone, unless they are of 8 bits, which have no other kernels.
"""

from dataclasses import replace

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import distinct_matrices
from perfgate_engine.ops.linalg import Attention, MatMul
from perfgate_engine.ops.movement import Slice
from perfgate_engine.ops.window import Conv
from perfgate_engine.passes.rewrite import Rewriter
from perfgate_engine.plan.placement import is_narrow_product
from perfgate_engine.plan.views import VECTOR_BYTES, VECTOR_HALVES

MIN_MULTIPLY_ADDS = 1 << 24
"""Below this, a slower kernel costs less than the launch that padding may add."""


def align_products(b: Rewriter, node: Node) -> Node | None:
    if isinstance(node.op, Conv):
        return _align_conv(b, node, node.op)
    if isinstance(node.op, Attention):
        heads = (_pad(b, x, -1, VECTOR_HALVES) for x in node.inputs[:3])
        return b.slice(b.apply(node.op, *heads, *node.inputs[3:]), -1, 0, node.shape[-1])
    if isinstance(node.op, MatMul):
        x, w = node.inputs
        large = w.value is not None and node.size * x.shape[-1] >= MIN_MULTIPLY_ADDS
        if is_narrow_product(node) or large:
            unit = VECTOR_BYTES if is_narrow_product(node) else VECTOR_HALVES
            x, w = _pad_matrices(b, x, 1, unit), _pad_matrices(b, w, unit, VECTOR_HALVES)
            return b.slice(b.apply(node.op, x, w), -1, 0, node.shape[-1])
    return None


def _align_conv(b: Rewriter, node: Node, conv: Conv) -> Node:
    x, w = node.inputs
    if conv.window.before != conv.window.after:
        x = b.apply(conv.window.padding(0), x)
        conv = replace(conv, window=conv.window.unpadded)
    if conv.groups == 1 and (w.value is not None or is_narrow_product(node)):
        unit = VECTOR_HALVES if x.shape[1] > VECTOR_HALVES // 2 else VECTOR_HALVES // 2
        unit = VECTOR_BYTES if is_narrow_product(node) else unit
        x, w = _pad(b, x, 1, unit), _pad(b, _pad(b, w, 1, unit), 0, VECTOR_HALVES)
    return b.slice(b.apply(conv, x, w), 1, 0, node.shape[1])


def _pad_matrices(b: Rewriter, x: Node, row_unit: int, column_unit: int) -> Node:
    """Weights that the whole batch shares are padded once."""
    held = x.shape if x.value is None else distinct_matrices(x.value).shape
    once = b.apply(Slice(tuple(map(range, held))), x)
    padded = _pad(b, _pad(b, once, -2, row_unit), -1, column_unit)
    return b.broadcast(padded, x.shape[:-2] + padded.shape[-2:])


def _pad(b: Rewriter, x: Node, axis: int, unit: int) -> Node:
    after = [0] * x.rank
    after[axis] = -x.shape[axis] % unit
    return b.pad(x, [0] * x.rank, after)
