"""ONNX's operators that quantise, dequantise, or compute on quantised tensors."""

from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from perfgate_engine.builder import axis_of
from perfgate_engine.frontend.context import Context, Quantised
from perfgate_engine.frontend.converters.casts import convert
from perfgate_engine.frontend.converters.convolutions import add_bias, filter_window
from perfgate_engine.frontend.converters.integer_products import integer_conv, integer_product
from perfgate_engine.frontend.converters.products import allowing_vectors
from perfgate_engine.frontend.registry import MICROSOFT, converts
from perfgate_engine.frontend.tensors import dtype_of
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT32, UINT8, is_float
from perfgate_engine.ops import pointwise as pw


@converts("QuantizeLinear")
@converts("QuantizeLinear", domain=MICROSOFT)
def quantise(
    b: Context,
    x: Node,
    scale: Node,
    zero_point: Node | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Node:
    dtype = zero_point.dtype if zero_point else dtype_of(output_dtype) if output_dtype else UINT8
    divisor = _spread(b, convert(b, scale, FLOAT32), x, axis, block_size)
    steps = b.div(b.cast(x, FLOAT32), divisor)
    if precision:
        steps = b.cast(b.cast(steps, dtype_of(precision)), FLOAT32)
    if not is_float(dtype):
        steps = b.map(pw.ROUND, steps)
    if zero_point:
        steps = b.add(steps, _spread(b, convert(b, zero_point, FLOAT32), x, axis, block_size))
    if not is_float(dtype):
        steps = b.clip(steps, ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max)
    return convert(b, steps, dtype, bool(saturate))


@converts("DequantizeLinear")
@converts("DequantizeLinear", domain=MICROSOFT)
def dequantise(
    b: Context,
    x: Node,
    scale: Node,
    zero_point: Node | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Node:
    factor = _spread(b, convert(b, scale, FLOAT32), x, axis, block_size)
    values = convert(b, x, FLOAT32)
    if zero_point:
        zero_point = _spread(b, zero_point, x, axis, block_size)
        values = b.sub(values, convert(b, zero_point, FLOAT32))
    y = b.cast(b.mul(values, factor), dtype_of(output_dtype) if output_dtype else scale.dtype)
    b.dequantised[y] = Quantised(x, factor, zero_point or b.full((1,) * x.rank, 0, x.dtype))
    return y


def _spread(b: Context, parameter: Node, x: Node, axis: int, block_size: int) -> Node:
    """A scale or zero point for all of `x`, for each place on an axis, or for each block of it."""
    if parameter.size == 1:
        return b.reshape(parameter, (1,) * x.rank)
    axis = axis_of(x, axis)
    if block_size:
        return b.take(parameter, np.arange(x.shape[axis]) // block_size, axis)
    return b.along(parameter, axis, x.rank)


@converts("DynamicQuantizeLinear")
def quantise_dynamically(b: Context, x: Node) -> list[Node]:
    low, high = (
        b.reshape(b.map(extreme, b.reduce(extreme, x, range(x.rank)), 0), ())
        for extreme in (pw.MIN, pw.MAX)
    )
    scale = b.where(b.map(pw.EQUAL, low, high), 1, b.div(b.sub(high, low), 255))
    zero_point = b.cast(b.map(pw.ROUND, b.clip(b.sub(0, b.div(low, scale)), 0, 255)), UINT8)
    return [quantise(b, x, scale, zero_point), scale, zero_point]


@converts("MatMulInteger")
def matmul_integer(
    b: Context, x: Node, y: Node, x_zero: Node | None = None, y_zero: Node | None = None
) -> Node:
    multiply = partial(integer_product, b, x_zero=x_zero and for_rows(b, x_zero), y_zero=y_zero)
    return allowing_vectors(b, multiply, x, y)


def for_rows(b: Context, parameter: Node) -> Node:
    """A left operand's scale or zero point, where a vector has one entry for each row."""
    if parameter.size == 1:
        return b.reshape(parameter, ())
    return b.unsqueeze(parameter, 1) if parameter.rank == 1 else parameter


def rescale(b: Context, sums: Node, x_scale: Node, y_scale: Node) -> Node:
    """The real values of a product's integer sums."""
    scale = b.mul(b.cast(x_scale, FLOAT32), b.cast(y_scale, FLOAT32))
    return b.mul(b.cast(sums, FLOAT32), scale)


def requantise(
    b: Context, sums: Node, x_scale: Node, y_scale: Node, scale: Node, zero_point: Node
) -> Node:
    """The three scales become one factor first, so that ties round as in integer kernels."""
    factor = b.mul(b.cast(x_scale, FLOAT32), b.cast(y_scale, FLOAT32))
    steps = b.mul(b.cast(sums, FLOAT32), b.div(factor, b.cast(b.reshape(scale, ()), FLOAT32)))
    return quantise(b, steps, b.constant(1, FLOAT32), zero_point)


@converts("QLinearMatMul")
def quantised_matmul(
    b: Context,
    x: Node,
    x_scale: Node,
    x_zero: Node,
    y: Node,
    y_scale: Node,
    y_zero: Node,
    scale: Node,
    zero_point: Node,
) -> Node:
    sums = matmul_integer(b, x, y, x_zero, y_zero)
    return requantise(b, sums, for_rows(b, x_scale), y_scale, scale, zero_point)


@converts("ConvInteger")
def conv_integer(
    b: Context,
    x: Node,
    w: Node,
    x_zero: Node | None = None,
    w_zero: Node | None = None,
    *,
    group: int = 1,
    **geometry: Any,
) -> Node:
    return integer_conv(b, x, w, x_zero, w_zero, filter_window(x, w, geometry), group)


@converts("QLinearConv")
def quantised_conv(
    b: Context,
    x: Node,
    x_scale: Node,
    x_zero: Node,
    w: Node,
    w_scale: Node,
    w_zero: Node,
    scale: Node,
    zero_point: Node,
    bias: Node | None = None,
    **settings: Any,
) -> Node:
    sums = add_bias(b, conv_integer(b, x, w, x_zero, w_zero, **settings), bias)
    return requantise(b, sums, x_scale, b.along(w_scale, 1, x.rank), scale, zero_point)
