"""The engine's own GEMM kernels with their regions, beside Triton's and a bare library call."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from unittest import mock

import ml_dtypes
import numpy as np
import onnx
import torch
from triton.runtime.errors import OutOfResources

import perfgate_engine
from benchmarks.peers import captured
from benchmarks.timing import LAYERS, Contender, meets, race
from benchmarks.triton_products import TILES, Tile, linear
from perfgate.judge.rules import L2_LIMITS
from perfgate.zoo import Precision
from perfgate_engine.ir.types import Array

LEAST_OVER_TRITON = 0.95
STEP = 1 / 32
"""Of the grid of 8-bit inputs and results."""
DTYPES = {
    "float16": (np.float16, torch.float16),
    "int8": (np.int8, torch.int8),
    "float8e4m3fn": (ml_dtypes.float8_e4m3fn, torch.float8_e4m3fn),
}


@dataclass(frozen=True)
class Layer:
    """A product and a bias, and then a residual or else GELU."""

    rows: int
    depth: int
    columns: int
    dtype: str = "float16"
    has_residual: bool = False

    @property
    def scales(self) -> tuple[float, float]:
        """Of the inputs and the result, and of the weights."""
        return (1, 1) if self.dtype == "float16" else (STEP, STEP * self.depth**-0.5)


CASES = [
    Layer(8192, 768, 3072),
    Layer(8192, 3072, 768, has_residual=True),
    Layer(4096, 4096, 4096),
    Layer(128, 768, 3072),
    Layer(8192, 768, 3072, "int8"),
    Layer(8192, 768, 3072, "float8e4m3fn"),
]


def report(rounds: int) -> bool:
    met = [measure(layer, rounds) for layer in CASES]
    return all(met)


def measure(layer: Layer, rounds: int) -> bool:
    feeds, weights = draw(layer)
    # Tuning would otherwise choose cuBLASLt wherever that is as quick.
    with mock.patch("perfgate_engine.cuda.families._libraries", return_value=[]):
        program = perfgate_engine.compile(as_onnx(layer, feeds, weights), "cuda", "fp16")
        instance = program.load(feeds)
    tensors = {name: on_gpu(x, layer) for name, x in (feeds | weights).items()}
    operands = [
        [tensors.get(f"{name}{n}") for name in ("x", "w", "bias", "residual")]
        for n in range(LAYERS)
    ]
    tile, in_triton = quickest_tile(layer, operands)
    sides = {"engine": Contender.of(instance), "Triton": in_triton}
    exact = [in_float32(layer, *each).cpu().numpy() for each in operands]
    error = max(side.error(exact) for side in sides.values())
    sides["cuBLAS"] = captured(lambda: [bare_product(x, w) for x, w, *_ in operands], [])
    us = {side: ms * 1e3 / LAYERS for side, ms in race(sides, rounds).items()}
    times = ", ".join(f"{side} {each:.1f}" for side, each in us.items())
    print(f"{layer}, in us: {times}; error {error:.1e} ({instance.profile()[0].kernel}; {tile})")
    is_right = meets("error over its limit", error / L2_LIMITS[Precision.FP16], most=1)
    rate = us["Triton"] / us["engine"]
    return meets("rate over Triton", rate, least=LEAST_OVER_TRITON) and is_right


def draw(layer: Layer) -> tuple[dict[str, Array], dict[str, Array]]:
    """The inputs and the weights."""
    random, (dtype, _) = np.random.default_rng(0), DTYPES[layer.dtype]
    (step, weight_step), feeds, weights = layer.scales, {}, {}

    def normal(rows: int, columns: int, size: float) -> Array:
        return (random.standard_normal((rows, columns), np.float32) * size).clip(-127, 127)

    for n in range(LAYERS):
        feeds[f"x{n}"] = normal(layer.rows, layer.depth, 1 / step).astype(dtype)
        if layer.has_residual:
            feeds[f"residual{n}"] = normal(layer.rows, layer.columns, 1).astype(dtype)
        size = layer.depth**-0.5 / weight_step
        weights[f"w{n}"] = normal(layer.columns, layer.depth, size).astype(dtype)
        bias = normal(1, layer.columns, 0.1)[0]
        weights[f"bias{n}"] = bias.astype(dtype) if layer.dtype == "float16" else bias
    return feeds, weights


def as_onnx(layer: Layer, feeds: dict[str, Array], weights: dict[str, Array]) -> onnx.ModelProto:
    last = "Add(p{0}, residual{0})" if layer.has_residual else 'Gelu<approximate = "tanh">(p{0})'
    text = f"p{{0}} = Gemm<transB = 1>(x{{0}}, w{{0}}, bias{{0}}) y{{0}} = {last}"
    if layer.dtype != "float16":
        text = f"""
            a{{0}} = DequantizeLinear(x{{0}}, step)
            b{{0}} = DequantizeLinear(w{{0}}, weight_step)
            p{{0}} = Gemm<transB = 1>(a{{0}}, b{{0}}, bias{{0}})
            z{{0}} = {last}
            y{{0}} = QuantizeLinear(z{{0}}, step, zero)"""
        step, weight_step = np.float32(layer.scales)
        zero = np.zeros((), DTYPES[layer.dtype][0])
        weights = weights | {"step": step, "weight_step": weight_step, "zero": zero}
    inputs = ", ".join(f"{layer.dtype}{list(x.shape)} {name}" for name, x in feeds.items())
    shape = [layer.rows, layer.columns]
    outputs = ", ".join(f"{layer.dtype}{shape} y{n}" for n in range(LAYERS))
    header = '<ir_version: 10, opset_import: ["": 23]>'
    nodes = "\n".join(map(text.format, range(LAYERS)))
    model = onnx.parser.parse_model(f"{header} products ({inputs}) => ({outputs}) {{{nodes}}}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    return model


def on_gpu(x: Array, layer: Layer) -> torch.Tensor:
    dtype = torch.float32 if x.dtype == np.float32 else DTYPES[layer.dtype][1]
    return torch.tensor(x.astype(np.float32)).to("cuda", dtype)


def quickest_tile(layer: Layer, operands: list[list[torch.Tensor]]) -> tuple[Tile, Contender]:
    step, weight_step = layer.scales

    def run(tile: Tile) -> list[torch.Tensor]:
        return [linear(tile, *each, (step * weight_step, step)) for each in operands]

    found = {}
    for tile in TILES:
        with suppress(OutOfResources):
            found[str(tile)] = tile, captured(partial(run, tile), [])
    ms = race({name: contender for name, (_, contender) in found.items()}, 3)
    return found[min(ms, key=ms.__getitem__)]


def in_float32(
    layer: Layer,
    x: torch.Tensor,
    w: torch.Tensor,
    bias: torch.Tensor,
    residual: torch.Tensor | None,
) -> torch.Tensor:
    step, weight_step = layer.scales
    y = x.float() @ w.float().T * (step * weight_step) + bias
    y = torch.nn.functional.gelu(y, approximate="tanh") if residual is None else y + residual
    y = (y / step).round().clamp(-128, 127) if x.dtype == torch.int8 else y / step
    return y.to(x.dtype).float()


def bare_product(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    """int8 gives int32, and the others give their own type."""
    if x.dtype == torch.float8_e4m3fn:
        return torch._scaled_mm(x, w.T, *[one()] * 2, out_dtype=x.dtype, use_fast_accum=True)
    return torch._int_mm(x, w.T) if x.dtype == torch.int8 else x @ w.T


@cache
def one() -> torch.Tensor:
    return torch.ones((), device="cuda")
