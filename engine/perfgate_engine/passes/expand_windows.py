"""Write pooling, and products that no library does well, as reductions for generated kernels.

    pool(x)               ->  reduce(unfold(pad(x)))
    depthwise conv(x, w)  ->  sum(unfold(pad(x)) * w)
    a @ b                 ->  sum(a[..., None] * b[..., None, :, :])      for integers and doubles

These are the definitions. The unfolded tensor is never stored: it is index arithmetic in the
reduction's loads, and what follows the reduction joins the same kernel.
"""

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import INT8
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.reduce import identity
from perfgate_engine.ops.window import Conv, Pool
from perfgate_engine.passes.rewrite import Rewriter
from perfgate_engine.plan.placement import DEVICE_DTYPES, has_device_code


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
        x, w = node.inputs
        if w.shape[:2] != (node.op.groups, 1) or node.op.groups == 1:
            return None
        windows = b.unfold(x, node.op.window, 0)
        taps = b.reshape(w, (1, w.shape[0], *(1,) * node.op.window.rank, *w.shape[2:]))
        total = b.reduce(pw.ADD, b.mul(windows, taps), range(node.rank, windows.rank))
        return b.reshape(total, node.shape)
    if isinstance(node.op, MatMul) and not has_device_code(node) and node.inputs[0].dtype != INT8:
        left, right = node.inputs
        rows = b.reshape(left, (*left.shape, 1))
        columns = b.reshape(right, (*right.shape[:-2], 1, *right.shape[-2:]))
        return b.reshape(b.reduce(pw.ADD, b.mul(rows, columns), [-2]), node.shape)
    return None
