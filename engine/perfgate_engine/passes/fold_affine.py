"""Fold constant scales and shifts into each other and into weights. This removes batch norms.

    (x * a + s) + t  ->  x * a + (s + t)
    (x * a) * c      ->  x * (a * c)
    (x * a + s) * c  ->  x * (a * c) + s * c
    conv(x, w) * c   ->  conv(x, w * c)        for one c a channel; likewise for a matrix product
    sum_pool(x) * c  ->  sum_pool(x), scaled   for one c in all: an average

Sound for floats up to rounding. A shift moves past a scale only behind a product, so that
`(x - mean) / deviation` still cancels before it is scaled. Constants of 16-bit models are left
alone, because each fold would round them again. So are chains of scalars, which cost nothing in a
kernel and may be index arithmetic, where `floor(i * 7 / 49)` must stay exact. The pipeline
keeps the rule from all that is rounded or compared: `round(9 * (1 / 6))` is not `round(9 / 6)`.
"""

from dataclasses import replace

import numpy as np

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT32, FLOAT64, Array
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.quantise import Dequantise
from perfgate_engine.ops.window import Conv, Pool
from perfgate_engine.passes.match import scaled, with_constant
from perfgate_engine.passes.rewrite import Rewriter

MAX_FACTOR = 2.0**10
"""Larger or smaller factors could push weights out of the range of 16-bit storage."""


def fold_affine(b: Rewriter, node: Node) -> Node | None:
    if node.dtype not in (FLOAT32, FLOAT64):
        return None
    if found := scaled(node):
        return _fold_scale(b, *found)
    outer = _shifted(node)
    inner = outer and b.is_private(outer[0]) and _shifted(outer[0])
    if outer and inner and _is_product(inner[0]):
        b.absorb(outer[0])
        return b.add(inner[0], b.constant(inner[1] + outer[1], node.dtype))
    return None


def _fold_scale(b: Rewriter, x: Node, factor: Array) -> Node | None:
    if not b.is_private(x) or np.abs(factor).max() > MAX_FACTOR:
        return None
    if (weights := _scaled_weights(x, factor)) is not None:
        b.absorb(x)
        return b.apply(x.op, x.inputs[0], b.constant(weights))
    if isinstance(x.op, Pool) and x.op.combine is pw.ADD and factor.size == 1:
        return b.apply(replace(x.op, scale=x.op.scale * factor.item()), *x.inputs, absorbs=[x])
    if (inner := _shifted(x)) and _is_product(inner[0]):
        b.absorb(x)
        product = _fold_scale(b, inner[0], factor) or b.mul(inner[0], b.constant(factor, x.dtype))
        return b.add(product, b.constant(inner[1] * factor, x.dtype))
    if _is_product(x) and (inner := scaled(x)) and np.abs(inner[1]).max() <= MAX_FACTOR:
        b.absorb(x)
        return b.mul(inner[0], b.constant(inner[1] * factor, x.dtype))
    return None


def _shifted(node: Node) -> tuple[Node, Array] | None:
    if found := with_constant(node, pw.SUB):
        return found[0], -found[1]
    return with_constant(node, pw.ADD)


def _is_product(node: Node) -> bool:
    by_channel = (found := with_constant(node, pw.MUL)) is not None and found[1].size > 1
    return by_channel or isinstance(node.op, Conv | MatMul | Dequantise)


def _scaled_weights(product: Node, factor: Array) -> Array | None:
    if not isinstance(product.op, Conv | MatMul) or (weights := product.inputs[1].value) is None:
        return None
    if weights.dtype != product.dtype:
        return None
    channel_axis = 1 if isinstance(product.op, Conv) else -1
    if factor.size != factor.shape[channel_axis] or np.abs(factor).max() < 1 / MAX_FACTOR:
        return None
    along_weights = factor.swapaxes(0, 1) if isinstance(product.op, Conv) else factor
    return np.asarray(weights * along_weights.astype(weights.dtype))
