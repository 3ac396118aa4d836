"""BERT-tiny and the first block of DistilGPT-2, with their weights and the commonest tokens."""

import numpy as np
import onnx

from benchmarks.escapes.change import Array, Feeds
from benchmarks.escapes.networks.graph import Graph, pretrained

LENGTH = 19
"""A prime, so that every vectorised loop has a remainder."""
WIDTH = 128
VOCABULARY = 4096
CLS, SEP, FIRST_WORD = 101, 102, 1996
DECODER_VOCABULARY = 1024
DECODER_LENGTH = 6

_BERT = "google/bert_uncased_L-2_H-128_A-2", "30b0a37ccaaa32f332884b96992754e246e48c5f"
_GPT2 = "distilbert/distilgpt2", "2290a62682d06624634c1f46a6ad5be0f47f38aa"
_HEAD_WIDTH = 64


def encoder() -> onnx.ModelProto:
    g, w = Graph("bert-tiny"), _bert_weights()
    names = ("input_ids", "attention_mask", "token_type_ids")
    ids, mask, types = (g.input(name, ["batch", LENGTH], np.int64) for name in names)
    words = g.op("words", "Gather", w["embeddings.word_embeddings.weight"][:VOCABULARY], ids)
    segments = g.op("segments", "Gather", w["embeddings.token_type_embeddings.weight"], types)
    x = g.op("positions", "Add", words, w["embeddings.position_embeddings.weight"][:LENGTH])
    x = _norm(g, w, g.op("embedded", "Add", x, segments), "embeddings.LayerNorm", 1e-12)
    kept = g.op("kept", "Cast", g.op("keys", "Unsqueeze", mask, [1, 2]), to=onnx.TensorProto.FLOAT)
    bias = g.op("mask", "Mul", g.op("padding", "Sub", 1.0, kept), -10000.0)
    for layer in ("layer.0", "layer.1"):
        x = _encoder_layer(g, w, x, layer, bias)
    g.output("hidden", x, ["batch", LENGTH, WIDTH])
    first = g.op("first", "Gather", x, np.int64(0), axis=1)
    pooled = g.op("pooler.act", "Tanh", _linear(g, w, first, "pooler.dense"))
    g.output("pooled", pooled, ["batch", WIDTH])
    return g.model


def encoder_layer() -> onnx.ModelProto:
    g = Graph("bert-tiny-layer")
    x = g.input("x", ["batch", LENGTH, WIDTH])
    g.output("y", _encoder_layer(g, _bert_weights(), x, "layer.0", None), ["batch", LENGTH, WIDTH])
    return g.model


def decoder() -> onnx.ModelProto:
    """Its logits share a large offset, and some tokens are suppressed with a mask."""
    g = Graph("distilgpt2-block")
    w = {name.removeprefix("transformer."): x for name, x in pretrained(*_GPT2).items()}
    table = w["wte.weight"][:DECODER_VOCABULARY]
    x = g.op("words", "Gather", table, g.input("input_ids", ["batch", DECODER_LENGTH], np.int64))
    x = g.op("positions", "Add", x, w["wpe.weight"][:DECODER_LENGTH])
    joined = _linear(g, w, _norm(g, w, x, "h.0.ln_1", 1e-5), "h.0.attn.c_attn")
    parts = [g.op(f"h.0.{i}", "Slice", joined, [i * 768], [i * 768 + 768], [2]) for i in range(3)]
    causal = np.triu(np.full((DECODER_LENGTH,) * 2, -1e4, "f"), 1)
    attended = _linear(g, w, _attention(g, "h.0", parts, causal), "h.0.attn.c_proj")
    x = g.op("h.0.attended", "Add", x, attended)
    y = _linear(g, w, _norm(g, w, x, "h.0.ln_2", 1e-5), "h.0.mlp.c_fc")
    x = g.op("h.0.fed", "Add", x, _linear(g, w, _gelu(g, "h.0", y), "h.0.mlp.c_proj"))
    logits = g.op("lm_head", "MatMul", _norm(g, w, x, "ln_f", 1e-5), table.T)
    suppressed = np.where(np.arange(DECODER_VOCABULARY) < 10, -1e9, 0).astype("f")
    dims = ["batch", DECODER_LENGTH, DECODER_VOCABULARY]
    g.output("logits", g.op("suppressed", "Add", logits, suppressed), dims)
    return g.model


def sentences(batch: int = 2, count: int = 4) -> list[Feeds]:
    """Pairs of sentences of common words, laid out and padded as BERT's tokeniser does it."""
    random, place = np.random.default_rng(1), np.arange(LENGTH)
    lengths = random.integers(8, LENGTH, (count, batch, 1))
    ids = random.integers(FIRST_WORD, VOCABULARY, (count, batch, LENGTH))
    ids = np.where((place == lengths // 2) | (place == lengths - 1), SEP, ids)
    masks = (place < lengths).astype(np.int64)
    ids, types = np.where(place == 0, CLS, ids) * masks, (place > lengths // 2) * masks
    return [
        {"input_ids": ids[i], "attention_mask": masks[i], "token_type_ids": types[i]}
        for i in range(count)
    ]


def prompts() -> list[Feeds]:
    ids = np.random.default_rng(1).integers(256, DECODER_VOCABULARY, (4, 1, DECODER_LENGTH))
    return [{"input_ids": each} for each in ids]


def hidden_states() -> list[Feeds]:
    states = np.random.default_rng(1).standard_normal((2, 2, LENGTH, WIDTH), np.float32)
    return [{"x": each} for each in states]


def _bert_weights() -> dict[str, Array]:
    """With products' weights as [inputs, outputs], which is how GPT-2 stores its own."""
    return {
        name.removeprefix("bert.").removeprefix("encoder."): x if "embeddings" in name else x.T
        for name, x in pretrained(*_BERT).items()
    }


def _encoder_layer(g: Graph, w: dict[str, Array], x: str, name: str, bias: str | None) -> str:
    parts = [_linear(g, w, x, f"{name}.attention.self.{p}") for p in ("query", "key", "value")]
    y = _linear(g, w, _attention(g, name, parts, bias), f"{name}.attention.output.dense")
    x = g.op(f"{name}.attended", "Add", y, x)
    x = _norm(g, w, x, f"{name}.attention.output.LayerNorm", 1e-12)
    y = _gelu(g, name, _linear(g, w, x, f"{name}.intermediate.dense"))
    x = g.op(f"{name}.fed", "Add", _linear(g, w, y, f"{name}.output.dense"), x)
    return _norm(g, w, x, f"{name}.output.LayerNorm", 1e-12)


def _attention(g: Graph, name: str, parts: list[str], bias: str | Array | None) -> str:
    heads = [g.op(f"{x}.heads", "Reshape", x, [0, 0, -1, _HEAD_WIDTH]) for x in parts]
    orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
    q, k, v = (g.op(f"{x}.t", "Transpose", x, perm=p) for x, p in zip(heads, orders, strict=True))
    x = g.op(f"{name}.scaled", "Mul", g.op(f"{name}.scores", "MatMul", q, k), _HEAD_WIDTH**-0.5)
    if bias is not None:
        x = g.op(f"{name}.masked", "Add", x, bias)
    x = g.op(f"{name}.mixed", "MatMul", g.op(f"{name}.softmax", "Softmax", x, axis=-1), v)
    x = g.op(f"{name}.tokens", "Transpose", x, perm=[0, 2, 1, 3])
    return g.op(f"{name}.joined", "Reshape", x, [0, 0, -1])


def _gelu(g: Graph, name: str, x: str) -> str:
    curve = g.op(f"{name}.erf", "Erf", g.op(f"{name}.narrowed", "Div", x, 2**0.5))
    gated = g.op(f"{name}.gated", "Mul", x, g.op(f"{name}.raised", "Add", curve, 1.0))
    return g.op(f"{name}.gelu", "Mul", gated, 0.5)


def _linear(g: Graph, w: dict[str, Array], x: str, name: str) -> str:
    return g.op(
        f"{name}.bias", "Add", g.op(name, "MatMul", x, w[f"{name}.weight"]), w[f"{name}.bias"]
    )


def _norm(g: Graph, w: dict[str, Array], x: str, name: str, epsilon: float) -> str:
    scale, bias = w[f"{name}.weight"], w[f"{name}.bias"]
    return g.op(name, "LayerNormalization", x, scale, bias, epsilon=epsilon)
