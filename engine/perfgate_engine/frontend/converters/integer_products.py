"""Products of 8-bit integers with zero points, in the one form that tensor cores take.

sum((x - p) * (y - q))  =  x @ y  -  p * sum(y - q)  -  q * sum(x)
"""

import math

from perfgate_engine.frontend.context import Context, Quantised
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT32, INT8, INT32, UINT8
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.window import Conv, Window


def integer_product(b: Context, x: Node, y: Node, x_zero: Node | None, y_zero: Node | None) -> Node:
    """`(x - x_zero) @ (y - y_zero)` in int32. Zero points broadcast, but not along the sum."""
    (x, p), (y, q) = _signed(b, x, x_zero), _signed(b, y, y_zero)
    product = b.matmul(x, y)
    if not _is_zero(p):
        column_sums = b.sub(b.reduce(pw.ADD, b.cast(y, INT32), [-2]), b.mul(q, y.shape[-2]))
        product = b.sub(product, b.mul(p, column_sums))
    if not _is_zero(q):
        product = b.sub(product, b.mul(q, b.reduce(pw.ADD, b.cast(x, INT32), [-1])))
    return product


def quantised_product(b: Context, x: Quantised, y: Quantised) -> Node | None:
    """In float32. None unless both are of 8 bits, with scales that are constant along the sum."""
    if not {x.values.dtype, y.values.dtype} <= {INT8, UINT8}:
        return None
    if x.scale.shape[-1] != 1 or y.scale.shape[-2] != 1:
        return None
    product = integer_product(b, x.values, y.values, x.zero_point, y.zero_point)
    scale = b.mul(b.cast(x.scale, FLOAT32), b.cast(y.scale, FLOAT32))
    return b.mul(b.cast(product, FLOAT32), scale)


def integer_conv(
    b: Context,
    x: Node,
    w: Node,
    x_zero: Node | None,
    w_zero: Node | None,
    window: Window,
    groups: int,
) -> Node:
    """In int32. `w_zero` is for all filters or for each."""
    x_zero = b.reshape(x_zero, ()) if x_zero else b.constant(0, x.dtype)
    w_zero = w_zero or b.constant(0, w.dtype)
    if groups > 1:
        # Each sum is short, and float32 holds those of up to 258 products exactly.
        x, w = (
            b.sub(b.cast(values, FLOAT32), b.along(b.cast(zero, FLOAT32), 0, x.rank))
            for values, zero in ((x, x_zero), (w, w_zero))
        )
        return b.cast(b.map(pw.ROUND, b.apply(Conv(window, groups), x, w)), INT32)
    if window.is_padded:
        # Padding stands for a real zero. Bytes wrap around, so this puts the zero point there.
        x = b.add(b.apply(window.padding(0), b.sub(x, x_zero)), x_zero)
    windows = b.move_axis(b.unfold(x, window.unpadded), 1, -1)
    depth = math.prod(w.shape[1:])
    rows = b.reshape(windows, (*windows.shape[: 1 + window.rank], depth))
    filters = b.swap_last_axes(b.reshape(b.move_axis(w, 1, -1), (w.shape[0], depth)))
    return b.move_axis(integer_product(b, rows, filters, x_zero, w_zero), -1, 1)


def _signed(b: Context, x: Node, zero: Node | None) -> tuple[Node, Node]:
    """The same differences, from int8 values and an int32 zero point."""
    if x.dtype not in (INT8, UINT8):
        raise ValueError(f"{x.type} is no tensor of 8-bit integers")
    zero = b.cast(zero, INT32) if zero else b.constant(0, INT32)
    if x.dtype == INT8:
        return x, zero
    return b.cast(b.map(pw.XOR, x, 128), INT8), b.sub(zero, 128)


def _is_zero(x: Node) -> bool:
    return x.value is not None and not x.value.any()
