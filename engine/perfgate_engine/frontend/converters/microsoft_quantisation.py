"""The operators that ONNX Runtime's quantiser and optimiser add to ONNX's quantised ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.converters.activations import leaky_relu
from perfgate_engine.frontend.converters.microsoft_attention import attend_projected
from perfgate_engine.frontend.converters.normalisations import embed_layer_normalisation
from perfgate_engine.frontend.converters.pools import average_pool, global_average_pool, max_pool
from perfgate_engine.frontend.converters.quantisation import (
    dequantise,
    for_rows,
    matmul_integer,
    quantise,
    quantise_dynamically,
    quantised_conv,
    requantise,
    rescale,
)
from perfgate_engine.frontend.converters.recurrent import lstm
from perfgate_engine.frontend.converters.reductions import over_trailing_axes, softmax
from perfgate_engine.frontend.registry import MICROSOFT, converts
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT32
from perfgate_engine.ops import pointwise as pw


def _softmax_of_opset(b: Context, x: Node, *, opset: int, axis: int = -1) -> Node:
    return softmax(b, x, axis=axis) if opset >= 13 else over_trailing_axes(softmax, b, x, axis=axis)


ON_REAL_VALUES: dict[str, Callable[..., Node]] = {
    "QLinearAveragePool": average_pool,
    "QLinearGlobalAveragePool": global_average_pool,
    "QLinearLeakyRelu": leaky_relu,
    "QLinearSigmoid": lambda b, x: b.map(pw.SIGMOID, x),
    "QLinearSoftmax": _softmax_of_opset,
}


def _in_layout(
    convert: Callable[..., Node],
    b: Context,
    x: Node,
    *others: Node | None,
    channels_last: int = 0,
    **attributes: Any,
) -> Node:
    """An operator on images whose channels come first, for those whose channels may come last."""
    if not channels_last:
        return convert(b, x, *others, **attributes)
    return b.move_axis(convert(b, b.move_axis(x, -1, 1), *others, **attributes), 1, -1)


@converts("NhwcMaxPool", domain=MICROSOFT)
def channels_last_max_pool(b: Context, x: Node, **settings: Any) -> Node:
    return b.move_axis(max_pool(b, b.move_axis(x, -1, 1), **settings)[0], 1, -1)


def unary(
    convert: Callable[..., Node],
    b: Context,
    x: Node,
    x_scale: Node,
    x_zero: Node | None = None,
    scale: Node | None = None,
    zero_point: Node | None = None,
    *,
    channels_last: int = 0,
    **attributes: Any,
) -> Node:
    real = dequantise(b, x, x_scale, x_zero)
    y = _in_layout(convert, b, real, channels_last=channels_last, **attributes)
    return _quantise_like(b, y, x, scale, zero_point)


def binary(op: pw.Pointwise, b: Context, *inputs: Any) -> Node:
    """Its inputs are two quantised tensors, each with scale and zero point, then the result's."""
    y = b.map(op, dequantise(b, *inputs[:3]), dequantise(b, *inputs[3:6]))
    return _quantise_like(b, y, inputs[0], *inputs[6:])


for _operator, _convert in ON_REAL_VALUES.items():
    converts(_operator, domain=MICROSOFT)(partial(unary, _convert))
converts("QLinearConv", domain=MICROSOFT)(partial(_in_layout, quantised_conv))
converts("QLinearAdd", domain=MICROSOFT)(partial(binary, pw.ADD))
converts("QLinearMul", domain=MICROSOFT)(partial(binary, pw.MUL))


@converts("QLinearWhere", domain=MICROSOFT)
def quantised_where(b: Context, condition: Node, *inputs: Node) -> Node:
    y = b.where(condition, dequantise(b, *inputs[:3]), dequantise(b, *inputs[3:6]))
    return quantise(b, y, *inputs[6:])


@converts("QLinearConcat", domain=MICROSOFT)
def quantised_concat(b: Context, scale: Node, zero_point: Node, *inputs: Node, axis: int) -> Node:
    parts = [dequantise(b, *inputs[first : first + 3]) for first in range(0, len(inputs), 3)]
    return quantise(b, b.concat(parts, axis), scale, zero_point)


def _quantise_like(
    b: Context, y: Node, like: Node, scale: Node | None, zero_point: Node | None = None
) -> Node:
    if not scale:
        raise ValueError("the result's scale is missing")
    return quantise(b, y, scale, zero_point or b.constant(0, like.dtype))


@converts("QGemm", domain=MICROSOFT)
def quantised_gemm(
    b: Context,
    x: Node,
    x_scale: Node,
    x_zero: Node,
    y: Node,
    y_scale: Node,
    y_zero: Node,
    bias: Node | None = None,
    scale: Node | None = None,
    zero_point: Node | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Node:
    x, y = b.swap_last_axes(x) if transA else x, b.swap_last_axes(y) if transB else y
    sums = matmul_integer(b, x, y, x_zero, y_zero)
    sums = b.add(sums, bias) if bias else sums
    if scale and zero_point:
        return requantise(b, sums, b.scale(x_scale, alpha), y_scale, scale, zero_point)
    return rescale(b, sums, b.scale(x_scale, alpha), y_scale)


@converts("MatMulIntegerToFloat", domain=MICROSOFT)
def matmul_integer_to_float(
    b: Context,
    x: Node,
    y: Node,
    x_scale: Node,
    y_scale: Node,
    x_zero: Node | None = None,
    y_zero: Node | None = None,
    bias: Node | None = None,
) -> Node:
    sums = matmul_integer(b, x, y, x_zero, y_zero)
    product = b.cast(rescale(b, sums, for_rows(b, x_scale), y_scale), x_scale.dtype)
    return b.add(product, bias) if bias else product


@converts("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_matmul(
    b: Context,
    x: Node,
    y: Node,
    y_scale: Node,
    y_zero: Node | None = None,
    bias: Node | None = None,
) -> Node:
    values, x_scale, x_zero = quantise_dynamically(b, x)
    return matmul_integer_to_float(b, values, y, x_scale, y_scale, x_zero, y_zero, bias)


@converts("QAttention", domain=MICROSOFT)
def quantised_attention(
    b: Context,
    x: Node,
    weights: Node,
    bias: Node,
    x_scale: Node,
    weight_scale: Node,
    mask: Node | None = None,
    x_zero: Node | None = None,
    weight_zero: Node | None = None,
    past: Node | None = None,
    **settings: Any,
) -> list[Node]:
    projected = matmul_integer_to_float(
        b, x, weights, x_scale, weight_scale, x_zero, weight_zero, bias
    )
    return attend_projected(b, projected, mask, past, None, **settings)


@converts("QEmbedLayerNormalization", domain=MICROSOFT)
def quantised_embedding(b: Context, *inputs: Any, epsilon: float = 1e-12) -> list[Node]:
    """Ids, segments, five quantised tensors, the mask, and then the five scales and zero points."""
    tensors = zip(inputs[2:7], inputs[8:13], inputs[13:18], strict=True)
    real = [x and dequantise(b, x, scale, zero) for x, scale, zero in tensors]
    return embed_layer_normalisation(b, *[*inputs[:2], *real, inputs[7]], epsilon=epsilon)


@converts("DynamicQuantizeLSTM", domain=MICROSOFT)
def dynamic_lstm(b: Context, x: Node, *inputs: Any, **settings: Any) -> list[Node]:
    """The inputs of an LSTM, with transposed weights, and then their scales and zero points."""

    def real_weights(values: Node, scale: Node, zero: Node) -> Node:
        scale, zero = (b.reshape(p, (values.shape[0], 1, -1)) for p in (scale, zero))
        return b.swap_last_axes(b.mul(b.sub(b.cast(values, FLOAT32), b.cast(zero, FLOAT32)), scale))

    def multiply(b: Context, rows: Node, weights: Node) -> Node:
        return b.matmul(dequantise(b, *quantise_dynamically(b, rows)), weights)

    w, r = real_weights(inputs[0], *inputs[7:9]), real_weights(inputs[1], *inputs[9:11])
    return lstm(multiply, b, x, w, r, *inputs[2:7], **settings)
