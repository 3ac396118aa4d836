"""ONNX's operators that quantise, dequantise, or compute on quantised tensors."""

from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from perfgate_engine.builder import axis_of
from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.converters.casts import convert
from perfgate_engine.frontend.converters.convolutions import add_bias, filter_window
from perfgate_engine.frontend.converters.products import allowing_vectors
from perfgate_engine.frontend.registry import MICROSOFT, converts
from perfgate_engine.frontend.tensors import dtype_of, is_coded
from perfgate_engine.integer_products import integer_conv, integer_product
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import BYTES, FLOAT32, HALVES, INT8, UINT4, UINT8, is_float
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.quantise import Dequantise, Quantise
from perfgate_engine.ops.window import Conv

GRIDS = (*BYTES, np.dtype(np.int16), np.dtype(np.uint16))
"""The types that `Quantise` gives. Others are reached by arithmetic."""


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
    if dtype in GRIDS and (saturate or not is_float(dtype)) and not precision:
        zero = _spread(b, zero_point or b.constant(0, dtype), x, axis, block_size)
        return b.apply(
            Quantise(dtype), x if x.dtype in HALVES else b.cast(x, FLOAT32), divisor, zero
        )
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
    op = Dequantise(dtype_of(output_dtype) if output_dtype else scale.dtype)
    x, zero = _readable(b, x, zero_point or b.constant(0, x.dtype))
    scale = convert(b, scale, FLOAT32) if is_coded(scale.dtype) else scale
    if not block_size or scale.size == 1:
        return b.apply(op, x, *(_spread(b, part, x, axis, 0) for part in (scale, zero)))
    axis = axis_of(x, axis)
    grid = (part if part.size == 1 else b.unsqueeze(part, axis + 1) for part in (scale, zero))
    block_size = min(block_size, x.shape[axis])
    missing = (-x.shape[axis] % block_size * (other == axis) for other in range(x.rank))
    whole = b.pad(x, [0] * x.rank, missing)
    blocks = b.reshape(whole, (*x.shape[:axis], -1, block_size, *x.shape[axis + 1 :]))
    return b.slice(b.reshape(b.on_grid(op, blocks, *grid), whole.shape), axis, 0, x.shape[axis])


def _readable(b: Context, x: Node, zero: Node) -> tuple[Node, Node]:
    """The same differences, in types that kernels read. Weights of 4 bits or fewer stay narrow."""
    if not is_coded(x.dtype):
        return x, zero
    if is_float(x.dtype) or x.value is None or zero.value is None:
        dtype = FLOAT32 if is_float(x.dtype) else INT8
        return convert(b, x, dtype), convert(b, zero, dtype)
    lowest = ml_dtypes.iinfo(x.dtype).min
    values, zeros = ((part.astype(INT8) - lowest).view(UINT4) for part in (x.value, zero.value))
    return b.constant(values), b.constant(zeros)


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
    return integer_conv(b, Conv(filter_window(x, w, geometry), group), x, w, x_zero, w_zero)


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
