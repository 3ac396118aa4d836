"""Products of 8-bit integers with zero points, in the form that tensor cores take.

sum((x - p) * (y - q))  =  x @ y  -  p * sum(y - q)  -  q * sum(x)

The left operand may have a sign or not. The right one is given a sign.
"""

import math

from perfgate_engine.builder import Builder
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import INT8, INT32, UINT8, DType
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.window import Conv


def integer_product(b: Builder, x: Node, y: Node, x_zero: Node | None, y_zero: Node | None) -> Node:
    """`(x - x_zero) @ (y - y_zero)` in int32. Zero points broadcast, but not along the sum."""
    (x, p), (y, q) = _as(b, x.dtype, x, x_zero), _as(b, INT8, y, y_zero)
    product = b.matmul(x, y)
    if not is_zero(q):
        product = b.sub(product, b.mul(q, b.reduce(pw.ADD, b.cast(x, INT32), [-1])))
    if not is_zero(p):
        column_sums = b.sub(b.reduce(pw.ADD, b.cast(y, INT32), [-2]), b.mul(q, y.shape[-2]))
        product = b.sub(product, b.mul(p, column_sums))
    return product


def integer_conv(
    b: Builder, conv: Conv, x: Node, w: Node, x_zero: Node | None, w_zero: Node | None
) -> Node:
    """In int32. `w_zero` is for all filters or for each."""
    window, by_channel = conv.window, (1, -1, *[1] * conv.window.rank)
    # Kernels pad with zeros, and after a ReLU the zero point is the type's lowest number.
    lowest = window.is_padded and x_zero is not None and x_zero.scalar == -128
    (x, p), (w, q) = _as(b, UINT8 if lowest else x.dtype, x, x_zero), _as(b, INT8, w, w_zero)
    p, q = b.reshape(p, ()), b.reshape(q, by_channel)
    if window.is_padded and not is_zero(p):
        x, conv = _padded(b, x, p, conv), Conv(window.unpadded, conv.groups)
    product = b.apply(conv, x, w)
    if not is_zero(q):
        totals = b.apply(conv, x, b.full((conv.groups, *w.shape[1:]), 1, INT8))
        each = (x.shape[0], conv.groups, w.shape[0] // conv.groups, *product.shape[2:])
        totals = b.broadcast(b.reshape(totals, (*each[:2], 1, *each[3:])), each)
        product = b.sub(product, b.mul(q, b.reshape(totals, product.shape)))
    if not is_zero(p):
        sums = b.reshape(b.reduce(pw.ADD, b.cast(w, INT32), range(1, w.rank)), by_channel)
        product = b.sub(product, b.mul(p, b.sub(sums, b.mul(q, math.prod(w.shape[1:])))))
    return product


def _padded(b: Builder, x: Node, zero: Node, conv: Conv) -> Node:
    """Padding stands for a real zero, so it holds the zero point."""
    if zero.scalar is not None:
        return b.apply(conv.window.padding(zero.scalar), x)
    zero = b.cast(zero, x.dtype)
    # Bytes wrap around.
    return b.add(b.apply(conv.window.padding(0), b.sub(x, zero)), zero)


def _as(b: Builder, dtype: DType, x: Node, zero: Node | None) -> tuple[Node, Node]:
    """The same differences, from values of the given type and an int32 zero point."""
    if x.dtype not in (INT8, UINT8):
        raise ValueError(f"{x.type} is no tensor of 8-bit integers")
    zero = b.cast(zero, INT32) if zero else b.constant(0, INT32)
    if x.dtype == dtype:
        return x, zero
    flipped = b.cast(b.map(pw.XOR, b.cast(x, UINT8), 128), dtype)
    return flipped, b.add(zero, 128 if dtype == UINT8 else -128)


def is_zero(x: Node) -> bool:
    return x.value is not None and not x.value.any()
