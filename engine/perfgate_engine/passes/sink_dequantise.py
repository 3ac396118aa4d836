"""Multiply quantised operands as they are, and dequantise the sums.

    dequantise(x, s) @ dequantise(w, t)  ->  dequantise(x @ w, s * t)     likewise for convolutions

Sound where neither scale changes along the sum. Zero points are dealt with in `integer_products`.
What they take from each column, if it is a constant, is moved behind the scale, to join the bias.
Convolutions in groups stay with floats, where their kernels are.
"""

from perfgate_engine.integer_products import integer_conv, integer_product, is_zero
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT8, FLOAT32, INT8, UINT8
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.quantise import Dequantise
from perfgate_engine.ops.window import Conv
from perfgate_engine.passes.match import with_constant
from perfgate_engine.passes.rewrite import Rewriter


def sink_dequantise(b: Rewriter, node: Node) -> Node | None:
    op = node.op
    if not isinstance(op, Conv | MatMul) or not _has_one_grid_along_the_sum(node):
        return None
    (x, x_scale, x_zero), (w, w_scale, w_zero) = (operand.inputs for operand in node.inputs)
    b.absorb(*node.inputs)
    if x.dtype == w.dtype == FLOAT8 and is_zero(x_zero) and is_zero(w_zero):
        sums = b.apply(op, x, w)
    elif not {x.dtype, w.dtype} <= {INT8, UINT8} or (x.dtype, w.dtype) != (
        x_zero.dtype,
        w_zero.dtype,
    ):
        return None
    elif isinstance(op, Conv):
        sums = integer_conv(b, op, x, w, x_zero, w_zero)
    else:
        sums = integer_product(b, x, w, x_zero, w_zero)
    if isinstance(op, Conv):
        w_scale = b.reshape(w_scale, (1, -1, *w_scale.shape[2:]))
    scale = b.mul(b.cast(x_scale, FLOAT32), b.cast(w_scale, FLOAT32))
    zero = b.constant(0, sums.dtype)
    if node.dtype == FLOAT32 and scale.value is not None and (found := with_constant(sums, pw.SUB)):
        real = b.on_grid(Dequantise(FLOAT32), found[0], scale, zero)
        return b.sub(real, b.constant(found[1] * scale.value, FLOAT32))
    return b.on_grid(Dequantise(node.dtype), sums, scale, zero)


def _has_one_grid_along_the_sum(product: Node) -> bool:
    if not all(isinstance(operand.op, Dequantise) for operand in product.inputs):
        return False
    x_grid, w_grid = (operand.inputs[1:] for operand in product.inputs)
    if isinstance(product.op, Conv):
        by_filter = all(part.size == part.shape[0] for part in w_grid)
        plain = product.op.groups == 1 and product.op.window.rank <= 2
        return plain and by_filter and all(part.size == 1 for part in x_grid)
    return all(x.shape[-1] == 1 for x in x_grid) and all(w.shape[-2] == 1 for w in w_grid)
