"""A Llama-style decoder of any size, stored in fp16: a prompt's prefill, or one later step."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from perfgate.zoo.recipes.graph_builder import GraphBuilder
from perfgate.zoo.recipes.int4_products import int4_product
from perfgate.zoo.recipes.streaming_builder import StreamingBuilder
from perfgate.zoo.recipes.transformer_layers import attend, silu, split_heads

_ROTARY_BASE = 10_000.0
_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class LlamaSize:
    layers: int
    width: int
    heads: int
    kv_heads: int
    feed_forward_width: int
    vocabulary: int = 32_000
    int4_block: int | None = None
    """With one, the products' weights have 4 bits, and a scale for each block of so many."""

    @property
    def head_width(self) -> int:
        return self.width // self.heads


TINYLLAMA = LlamaSize(layers=22, width=2048, heads=32, kv_heads=4, feed_forward_width=5632)
LLAMA_7B = LlamaSize(layers=32, width=4096, heads=32, kv_heads=32, feed_forward_width=11008)


def write_llama(size: LlamaSize, path: Path, *, length: int, past: int = 0) -> None:
    """Save a model that reads `length` tokens after `past` cached ones.

    It returns the next token's logits and the grown KV cache.
    """
    graph = StreamingBuilder("llama", np.float16, path)
    ids = graph.input("input_ids", ["batch", length], np.int64)
    positions = _positions(graph, size, length, past)
    x = graph.op("Gather", graph.weight(size.vocabulary, size.width, std=1.0), ids)
    for layer in range(size.layers):
        attended = _attention(graph, _rms_norm(graph, x, size), size, positions, layer)
        x = graph.op("Add", x, attended)
        x = graph.op("Add", x, _feed_forward(graph, _rms_norm(graph, x, size), size))
    last = _rms_norm(graph, graph.op("Gather", x, graph.ints(length - 1), axis=1), size)
    logits = _project(graph, last, size, size.width, size.vocabulary)
    graph.output("logits", logits, ["batch", 1, size.vocabulary])
    graph.save()


@dataclass(frozen=True)
class _Positions:
    """Where the tokens stand, and the constants that follow from it for every layer."""

    length: int
    past: int
    cos: str
    sin: str
    causal_bias: str | None


def _positions(graph: GraphBuilder, size: LlamaSize, length: int, past: int) -> _Positions:
    frequencies = _ROTARY_BASE ** (-np.arange(0, size.head_width, 2) / size.head_width)
    angles = np.tile(np.outer(np.arange(past, past + length), frequencies), 2)
    future = np.triu(np.full((length, past + length), np.finfo(np.float16).min), past + 1)
    cos, sin = graph.constant(np.cos(angles)), graph.constant(np.sin(angles))
    return _Positions(length, past, cos, sin, graph.constant(future) if length > 1 else None)


def _project(graph: StreamingBuilder, x: str, size: LlamaSize, inputs: int, outputs: int) -> str:
    if size.int4_block:
        return int4_product(graph, x, inputs, outputs, size.int4_block)
    return graph.op("MatMul", x, graph.weight(inputs, outputs, std=inputs**-0.5))


def _rms_norm(graph: GraphBuilder, x: str, size: LlamaSize) -> str:
    wide = graph.op("Cast", x, to=onnx.TensorProto.FLOAT)
    power = graph.op("ReduceMean", graph.op("Mul", wide, wide), axes=[-1])
    root = graph.op("Sqrt", graph.op("Add", power, graph.constant(_NORM_EPSILON, np.float32)))
    normal = graph.op("Cast", graph.op("Div", wide, root), to=onnx.TensorProto.FLOAT16)
    return graph.op("Mul", normal, graph.weight(size.width, std=0.1, mean=1.0))


def _feed_forward(graph: StreamingBuilder, x: str, size: LlamaSize) -> str:
    gate = silu(graph, _project(graph, x, size, size.width, size.feed_forward_width))
    hidden = graph.op("Mul", gate, _project(graph, x, size, size.width, size.feed_forward_width))
    return _project(graph, hidden, size, size.feed_forward_width, size.width)


def _attention(
    graph: StreamingBuilder, x: str, size: LlamaSize, positions: _Positions, layer: int
) -> str:
    query, key, value = (
        split_heads(
            graph, _project(graph, x, size, size.width, heads * size.head_width), size.head_width
        )
        for heads in (size.heads, size.kv_heads, size.kv_heads)
    )
    query, key = _rotate(graph, query, positions), _rotate(graph, key, positions)
    key = _share_heads(graph, _cache(graph, key, f"{layer}.key", size, positions), size)
    value = _share_heads(graph, _cache(graph, value, f"{layer}.value", size, positions), size)
    context = attend(graph, query, key, value, size.head_width, positions.causal_bias)
    return _project(graph, context, size, size.width, size.width)


def _rotate(graph: GraphBuilder, x: str, positions: _Positions) -> str:
    first, second = graph.multi_op("Split", 2, x, axis=-1)
    turned = graph.op("Concat", graph.op("Neg", second), first, axis=-1)
    return graph.op(
        "Add", graph.op("Mul", x, positions.cos), graph.op("Mul", turned, positions.sin)
    )


def _cache(graph: GraphBuilder, x: str, name: str, size: LlamaSize, positions: _Positions) -> str:
    """Append to the cached keys or values, and make the result an output."""
    if positions.past:
        dims = ("batch", size.kv_heads, positions.past, size.head_width)
        x = graph.op("Concat", graph.input(f"past_key_values.{name}", dims), x, axis=2)
    total = positions.past + positions.length
    graph.output(f"present.{name}", x, ("batch", size.kv_heads, total, size.head_width))
    return x


def _share_heads(graph: GraphBuilder, x: str, size: LlamaSize) -> str:
    """Repeat each key or value head for its group of query heads."""
    group = size.heads // size.kv_heads
    if group == 1:
        return x
    spread = graph.op("Unsqueeze", x, graph.ints(2))
    repeated = graph.op("Expand", spread, graph.ints(1, 1, group, 1, 1))
    return graph.reshape(repeated, 0, size.heads, -1, size.head_width)
