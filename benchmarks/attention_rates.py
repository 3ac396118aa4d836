"""Attention alone on a GPU, beside cuDNN's when that is told about masks and groups."""

from dataclasses import dataclass

import numpy as np
import onnx
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import perfgate_engine
from benchmarks.peers import captured
from benchmarks.timing import LAYERS, Contender, meets, race
from perfgate.judge.rules import L2_LIMITS
from perfgate.zoo import Precision
from perfgate_engine.ir.types import Array


@dataclass(frozen=True)
class Shape:
    batch: int
    heads: int
    queries: int
    keys: int
    width: int
    is_causal: bool = False
    group: int = 1
    least: float = 0
    """The target for its rate over cuDNN's, where it has one."""


SHAPES = {
    "causal": Shape(1, 12, 2048, 2048, 128, is_causal=True, least=0.95),
    "causal, heads of 256": Shape(1, 8, 2048, 2048, 256, is_causal=True),
    "BERT": Shape(64, 12, 128, 128, 64),
    "ViT": Shape(64, 12, 197, 197, 64),
    "a step": Shape(1, 32, 1, 4097, 128),
    "a grouped step": Shape(1, 32, 1, 4097, 128, group=4),
}


def report(rounds: int) -> bool:
    met = []
    for name, shape in SHAPES.items():
        feeds = draw_feeds(shape)
        instance = perfgate_engine.compile(as_onnx(shape, feeds), "cuda", "fp16").load(feeds)
        sides = {"engine": Contender.of(instance), "cuDNN": in_torch(shape, feeds, torch.float16)}
        exact = in_torch(shape, feeds, torch.float32)
        exact.burst_ms(1)
        errors = [side.error(exact.outputs()) for side in sides.values()]
        ms, timed = race(sides, rounds), instance.profile()[0]
        us = {side: ms[side] * 1e3 / LAYERS for side in sides}
        print(
            f"{name}: {us['engine']:.1f} us, {timed.step.flops / us['engine'] / 1e6:.0f} TFLOP/s, "
            f"{timed.step.bytes_moved / us['engine'] / 1e3:.0f} GB/s, error {errors[0]:.1e} "
            f"({timed.kernel}); cuDNN: {us['cuDNN']:.1f} us"
        )
        error = max(errors) / L2_LIMITS[Precision.FP16]
        met.append(meets(f"{name}, error over its limit", error, most=1))
        if shape.least:
            rate = ms["cuDNN"] / ms["engine"]
            met.append(meets(f"{name}, rate over cuDNN", rate, least=shape.least))
    return all(met)


def draw_feeds(shape: Shape) -> dict[str, Array]:
    random = np.random.default_rng(0)
    queries = shape.batch, shape.heads, shape.queries, shape.width
    keys = shape.batch, shape.heads // shape.group, shape.keys, shape.width
    return {
        f"{name}{layer}": random.standard_normal(extents, np.float32).astype(np.float16)
        for layer in range(LAYERS)
        for name, extents in zip("qkv", (queries, keys, keys), strict=True)
    }


def as_onnx(shape: Shape, feeds: dict[str, Array]) -> onnx.ModelProto:
    inputs = ", ".join(f"float16{list(x.shape)} {name}" for name, x in feeds.items())
    outputs = ", ".join(f"float16{list(feeds['q0'].shape)} y{n}" for n in range(LAYERS))
    nodes = "\n".join(
        f"y{n} = Attention<is_causal = {int(shape.is_causal)}>(q{n}, k{n}, v{n})"
        for n in range(LAYERS)
    )
    header = '<ir_version: 10, opset_import: ["": 23]>'
    return onnx.parser.parse_model(f"{header} attention ({inputs}) => ({outputs}) {{{nodes}}}")


def in_torch(shape: Shape, feeds: dict[str, Array], dtype: torch.dtype) -> Contender:
    """cuDNN's kernel in 16 bits, and plain products in float32."""

    def run(*operands: torch.Tensor) -> list[torch.Tensor]:
        settings = {"is_causal": shape.is_causal, "enable_gqa": shape.group > 1}
        layers = (operands[3 * layer : 3 * layer + 3] for layer in range(LAYERS))
        return [scaled_dot_product_attention(*qkv, **settings) for qkv in layers]

    with sdpa_kernel(SDPBackend.MATH if dtype == torch.float32 else SDPBackend.CUDNN_ATTENTION):
        return captured(run, [torch.tensor(x).to("cuda", dtype) for x in feeds.values()])
