"""Pretrained networks as ONNX, and real rows for them from what Python and scikit-learn ship."""

import re
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from sklearn.datasets import load_digits
from tokenizers import Tokenizer

from perfgate.zoo.recipes.graph_builder import GraphBuilder

MINILM = "Xenova/all-MiniLM-L6-v2"
DISTILGPT2 = "distilbert/distilgpt2"
RESNET18 = "timm/resnet18.a1_in1k"


def tokenised(repository, texts, length):
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json")).compile()
    ids, mask = np.zeros((2, len(texts), length), np.int64)
    for row, text in enumerate(texts):
        encoded = tokenizer.encode(text)
        own = [
            token for token, real in zip(encoded.ids, encoded.attention_mask, strict=True) if real
        ]
        ids[row, : len(own)], mask[row, : len(own)] = own[:length], 1
    return {"input_ids": ids, "attention_mask": mask}


def paragraphs(count, least_words):
    """Of Python's language reference."""
    found = (" ".join(each.split()) for text in topics.values() for each in text.split("\n\n"))
    prose = [p for p in found if len(p.split()) >= least_words and re.fullmatch(r"[\w ,.]+", p)]
    return list(dict.fromkeys(prose))[:count]


def digits():
    """The UCI set of handwritten digits (Alpaydin and Kaynak, CC BY 4.0), as 32-pixel images."""
    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.target))
    images = np.kron(data.images[order], np.ones((4, 4)))[:, None] * 255 / 16
    return images.astype(np.float32), data.target[order]


def resnet_features(head=None):
    """ResNet-18's first two stages on grey pixels, and the linear `head` if there is one."""
    w, g = load_file(hf_hub_download(RESNET18, "model.safetensors")), GraphBuilder("resnet")

    def conv(x, name, norm, stride=1):
        scale = w[f"{norm}.weight"] / np.sqrt(w[f"{norm}.running_var"] + 1e-5)
        kernel = w[f"{name}.weight"] * scale[:, None, None, None]
        kernel = kernel.sum(axis=1, keepdims=True) / 64 if name == "conv1" else kernel
        bias = g.constant(w[f"{norm}.bias"] - w[f"{norm}.running_mean"] * scale)
        pads = [kernel.shape[-1] // 2] * 4
        return g.op("Conv", x, g.constant(kernel), bias, strides=[stride] * 2, pads=pads)

    x = g.op("Relu", conv(g.input("image", ["batch", 1, 32, 32]), "conv1", "bn1", 2))
    x = g.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block, stride in (("layer1.0", 1), ("layer1.1", 1), ("layer2.0", 2), ("layer2.1", 1)):
        y = g.op("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", stride))
        if stride > 1:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = g.op("Relu", g.op("Add", x, conv(y, f"{block}.conv2", f"{block}.bn2")))
    x = g.op("Flatten", x)
    if head is None:
        g.output("features", x, ["batch", 2048])
    else:
        logits = g.op("Gemm", x, g.constant(head.coef_.T), g.constant(head.intercept_))
        g.output("logits", logits, ["batch", 10])
    return g.model


def distilgpt2(length):
    weights = load_file(hf_hub_download(DISTILGPT2, "model.safetensors"))
    w = {name.removeprefix("transformer."): values for name, values in weights.items()}
    g = GraphBuilder("distilgpt2")
    g.model.opset_import[0].version, g.model.ir_version = 21, 10

    def norm(x, name):
        return g.op(
            "LayerNormalization", x, *(g.constant(w[f"{name}.{p}"]) for p in ("weight", "bias"))
        )

    def linear(x, name):
        product = g.op("MatMul", x, g.constant(w[f"{name}.weight"]))
        return g.op("Add", product, g.constant(w[f"{name}.bias"]))

    ids = g.input("input_ids", ["batch", length], np.int64)
    table = g.constant(w["wte.weight"], np.float16)
    x = g.op(
        "Add", g.op("Cast", g.op("Gather", table, ids), to=1), g.constant(w["wpe.weight"][:length])
    )
    causal = g.constant(np.triu(np.full((length, length), -1e9), 1))
    for layer in (f"h.{number}" for number in range(6)):
        parts = g.multi_op(
            "Split",
            3,
            linear(norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn"),
            axis=2,
            num_outputs=3,
        )
        orders = ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        q, k, v = (
            g.op("Transpose", g.reshape(p, 0, 0, 12, 64), perm=o)
            for p, o in zip(parts, orders, strict=True)
        )
        scores = g.op("Add", g.op("Mul", g.op("MatMul", q, k), g.constant(0.125)), causal)
        mixed = g.op("Transpose", g.op("MatMul", g.op("Softmax", scores), v), perm=[0, 2, 1, 3])
        x = g.op("Add", x, linear(g.reshape(mixed, 0, 0, 768), f"{layer}.attn.c_proj"))
        wide = g.op(
            "Gelu", linear(norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc"), approximate="tanh"
        )
        x = g.op("Add", x, linear(wide, f"{layer}.mlp.c_proj"))
    logits = g.op("MatMul", norm(x, "ln_f"), g.constant(w["wte.weight"].T))
    g.output("logits", logits, ["batch", length, len(w["wte.weight"])])
    return g.model
