"""Mixtures of experts, with plain or quantised weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.converters.activations import relu, swish
from perfgate_engine.frontend.registry import (
    MICROSOFT,
    choose,
    converts,
    refuse_attributes,
    require,
)
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT32, UINT8
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.indexing import TopIndices
from perfgate_engine.ops.movement import GatherElements

Select = Callable[[Node], Node]
"""From a table with an entry for each expert to the entries that are needed."""


@dataclass(frozen=True)
class Layer:
    weights: Callable[[Select, int], Node]
    """The selected experts' [..., outputs, inputs], given the number of inputs."""
    bias: Node | None


@converts("MoE", domain=MICROSOFT)
def mixture(
    b: Context,
    x: Node,
    logits: Node,
    w1: Node,
    bias1: Node | None = None,
    w2: Node | None = None,
    bias2: Node | None = None,
    w3: Node | None = None,
    bias3: Node | None = None,
    *,
    normalize_routing_weights: int = 0,
    **settings: Any,
) -> Node:
    def layer(w: Node, bias: Node | None) -> Layer:
        # Early exports hold the same bytes, but name the last two axes the other way round.
        return Layer(lambda select, inputs: select(b.reshape(w, (w.shape[0], -1, inputs))), bias)

    layers = [layer(w, bias) if w else None for w, bias in [(w1, bias1), (w2, bias2), (w3, bias3)]]
    normalises = require("normalize_routing_weights", normalize_routing_weights, 0, 1) == 1
    return _mix(b, x, logits, normalises, *layers, **settings)


@converts("QMoE", domain=MICROSOFT)
def quantised_mixture(
    b: Context,
    x: Node,
    logits: Node,
    *tables: Node | None,
    expert_weight_bits: int = 4,
    block_size: int = 0,
    quant_type: str = "int",
    weights_prepacked: int = -1,
    accuracy_level: int = 0,
    normalize_routing_weights: int = 0,
    **settings: Any,
) -> Node:
    """Each layer's weights, scales and bias, and then each layer's zero points."""
    # ONNX Runtime normalises anyway on a CPU, so such a model has no one meaning.
    require("normalize_routing_weights", normalize_routing_weights, 1)
    require("quant_type", quant_type, "int")
    require("weights_prepacked", weights_prepacked, -1, 0)
    require("router_weights, or scales of activations", any(tables[12:]), False)
    bits, given = require("expert_weight_bits", expert_weight_bits, 2, 4, 8), tables + (None,) * 12

    def numbers(packed: Node) -> Node:
        shifts = b.constant(range(0, 8, bits), UINT8)
        shifted = b.map(pw.SHIFT_RIGHT, b.unsqueeze(packed, -1), shifts)
        return b.cast(
            b.reshape(b.map(pw.AND, shifted, 2**bits - 1), (*packed.shape[:-1], -1)), FLOAT32
        )

    def layer(
        w: Node | None, scales: Node | None, bias: Node | None, zeros: Node | None
    ) -> Layer | None:
        if not w or not scales:
            return None
        grid = (*scales.shape[:2], math.prod(scales.shape[2:]), 1)
        if zeros:
            zeros = b.reshape(b.slice(numbers(zeros), -1, 0, scales.shape[-1]), grid)

        def weights(select: Select, inputs: int) -> Node:
            values = numbers(select(b.reshape(w, (*grid[:3], -1))))
            centred = b.sub(values, select(zeros) if zeros else 2 ** (bits - 1))
            real = b.mul(centred, b.cast(select(b.reshape(scales, grid)), FLOAT32))
            return b.cast(b.reshape(real, (*real.shape[:-2], inputs)), x.dtype)

        return Layer(weights, bias)

    layers = [
        layer(given[3 * n], given[3 * n + 1], given[3 * n + 2], given[9 + n]) for n in range(3)
    ]
    return _mix(b, x, logits, True, *layers, **settings)


def _mix(
    b: Context,
    x: Node,
    logits: Node,
    normalises: bool,
    first: Layer | None,
    second: Layer | None,
    third: Layer | None,
    *,
    k: int = 1,
    use_sparse_mixer: int = 0,
    **settings: Any,
) -> Node:
    require("use_sparse_mixer", use_sparse_mixer, 0)
    if not (first and second):
        raise ValueError("the weights of a layer are missing")
    rows, experts = b.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])), logits.shape[-1]
    chosen, shares = _route(b, b.reshape(logits, (rows.shape[0], experts)), k, normalises)
    # Each choice reads an expert's weights, at about two thirds of a matrix product's rate.
    is_sparse = 2 * chosen.size <= experts
    apply = partial(_chosen_experts, b, chosen) if is_sparse else partial(_all_experts, b)
    rows = b.unsqueeze(rows, 1 if is_sparse else 0)
    linear = apply(third, rows) if third else None
    y = apply(second, _activate(b, apply(first, rows), linear, **settings))
    if not is_sparse:
        y = b.apply(GatherElements(1), b.move_axis(y, 0, 1), b.unsqueeze(chosen, -1))
    mixed = b.reduce(pw.ADD, b.mul(y, b.unsqueeze(shares, -1)), [1])
    return b.reshape(mixed, x.shape)


def _route(b: Context, logits: Node, count: int, normalises: bool) -> tuple[Node, Node]:
    """Each row's experts, and their shares. As in ONNX Runtime, a tie goes to the later expert."""
    places = b.apply(TopIndices(1, count, True), b.slice(logits, 1, None, None, -1))
    chosen = b.sub(logits.shape[1] - 1, places)
    if normalises:
        return chosen, b.softmax(b.apply(GatherElements(1), logits, chosen), 1)
    return chosen, b.apply(GatherElements(1), b.softmax(logits, 1), chosen)


def _chosen_experts(b: Context, chosen: Node, layer: Layer, x: Node) -> Node:
    """[rows, choices, width]. The gather joins the sum's kernel, which reads no other expert."""

    def select(table: Node) -> Node:
        return b.take(table, chosen, 0)

    terms = b.mul(layer.weights(select, x.shape[-1]), b.unsqueeze(x, 2))
    y = b.squeeze(b.reduce(pw.ADD, terms, [3]), [3])
    return b.add(y, select(layer.bias)) if layer.bias else y


def _all_experts(b: Context, layer: Layer, x: Node) -> Node:
    """[experts, rows, width]"""
    y = b.matmul(x, b.swap_last_axes(layer.weights(lambda table: table, x.shape[-1])))
    return b.add(y, b.unsqueeze(layer.bias, 1)) if layer.bias else y


def _activate(
    b: Context,
    x: Node,
    linear: Node | None,
    *,
    activation_type: str = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_fusion: int = 0,
    swiglu_limit: float = math.inf,
    **unknown: object,
) -> Node:
    refuse_attributes(unknown)
    if activation_type != "swiglu":
        require("swiglu_fusion", swiglu_fusion, 0)
        functions: dict[str, Callable[[Node], Node]] = {
            "relu": partial(relu, b),
            "gelu": partial(b.map, pw.GELU_TANH),
            "silu": partial(swish, b),
            "identity": lambda x: x,
        }
        y = choose("activation_type", activation_type, **functions)(x)
        return b.mul(y, linear) if linear else y
    if require("swiglu_fusion", swiglu_fusion, 0, 1, 2) == 1:
        x, linear = (b.slice(x, -1, start, None, 2) for start in range(2))
    elif swiglu_fusion == 2:
        x, linear = b.split(x, -1, [x.shape[-1] // 2] * 2)
    if not linear:
        raise ValueError("swiglu that is not fused needs a third layer")
    if math.isfinite(swiglu_limit):
        x, linear = b.map(pw.MIN, x, swiglu_limit), b.clip(linear, -swiglu_limit, swiglu_limit)
    return b.mul(
        swish(b, x, alpha=activation_alpha), b.with_number(pw.ADD, linear, activation_beta)
    )
