"""Write pooling, and products that no library does well, as reductions for generated kernels.

    pool(x)               ->  reduce(unfold(pad(x)))
    depthwise conv(x, w)  ->  sum(unfold(pad(x)) * w)
    a @ b                 ->  sum(a[..., None] * b[..., None, :, :])      for integers and doubles
    8-bit conv(x, w)      ->  unfold(pad(x)) @ w                          in 3-D or narrow groups

These are the definitions. The unfolded tensor is never stored: it is index arithmetic in the
reduction's loads, and what follows the reduction joins the same kernel.
"""

import math

from perfgate_engine.ir.graph import Node
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.reduce import identity
from perfgate_engine.ops.window import Conv, Pool
from perfgate_engine.passes.rewrite import Rewriter
from perfgate_engine.plan.anchors import packed_weights
from perfgate_engine.plan.placement import DEVICE_DTYPES, has_device_code, is_narrow_product


def expand_pool(b: Rewriter, node: Node) -> Node | None:
    if not isinstance(node.op, Pool):
        return None
    combine, window = node.op.combine, node.op.window
    windows = b.unfold(node.inputs[0], window, identity(combine, node.dtype))
    pooled = b.reshape(b.reduce(combine, windows, range(node.rank, windows.rank)), node.shape)
    return pooled if node.op.scale == 1 else b.mul(pooled, node.op.scale)


def expand_pool_unless_cudnn(b: Rewriter, node: Node) -> Node | None:
    return None if has_device_code(node) else expand_pool(b, node)


def expand_product(b: Rewriter, node: Node) -> Node | None:
    if node.dtype not in DEVICE_DTYPES:
        return None
    if isinstance(node.op, Conv):
        conv, (x, w) = node.op, node.inputs
        if w.shape[:2] == (conv.groups, 1) and conv.groups > 1:
            windows = b.cast(b.unfold(x, conv.window, 0), node.dtype)
            taps = b.reshape(w, (1, w.shape[0], *(1,) * conv.window.rank, *w.shape[2:]))
            terms = b.mul(windows, b.cast(taps, node.dtype))
            return b.reshape(b.reduce(pw.ADD, terms, range(node.rank, windows.rank)), node.shape)
        unusual = conv.window.rank > 2 or (conv.groups > 1 and not has_device_code(node))
        return _as_matrices(b, node, conv) if is_narrow_product(node) and unusual else None
    if isinstance(node.op, MatMul) and not has_device_code(node) and not is_narrow_product(node):
        return _as_sum(b, node)
    return None


def expand_packed_product(b: Rewriter, node: Node) -> Node | None:
    """For 32-bit storage, where no kernel on tensor cores reads packed weights."""
    return _as_sum(b, node) if packed_weights(node) else None


def _as_sum(b: Rewriter, product: Node) -> Node:
    left, right = product.inputs
    rows = b.reshape(left, (*left.shape, 1))
    columns = b.reshape(right, (*right.shape[:-2], 1, *right.shape[-2:]))
    return b.reshape(b.reduce(pw.ADD, b.mul(rows, columns), [-2]), product.shape)


def _as_matrices(b: Rewriter, node: Node, conv: Conv) -> Node:
    """A matrix product for each group, with one row for each window."""
    x, w = node.inputs
    batch, places = node.shape[0], math.prod(node.shape[2:])
    windows = b.reshape(b.unfold(x, conv.window, 0), (batch, conv.groups, w.shape[1], places, -1))
    rows = b.reshape(b.transpose(windows, (1, 0, 3, 2, 4)), (conv.groups, batch * places, -1))
    filters = b.swap_last_axes(b.reshape(w, (conv.groups, -1, rows.shape[2])))
    sums = b.reshape(b.matmul(rows, filters), (conv.groups, batch, places, -1))
    return b.reshape(b.transpose(sums, (1, 0, 3, 2)), node.shape)
