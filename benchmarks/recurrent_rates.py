"""A two-layer GRU over 500 time steps on a GPU, beside torch's cuDNN GRU in a CUDA graph."""

import copy
from typing import Any

import numpy as np
import onnx
import torch

import perfgate_engine
from benchmarks.peers import captured
from benchmarks.timing import Contender, meets, race
from perfgate.judge.rules import L2_LIMITS
from perfgate.zoo import Precision
from perfgate.zoo.recipes.graph_builder import GraphBuilder
from perfgate_engine.ir.types import Array

STEPS, LAYERS = 500, 2
SIZES = [(64, 1), (128, 1), (128, 64), (256, 1), (256, 64), (512, 16), (1024, 1), (1024, 64)]
"""Hidden units, which is also the input's width, and batch."""
MAX_PLAN_STEPS, LEAST_RATE = 30, 1.0


def report(rounds: int) -> bool:
    met = []
    for hidden, batch in SIZES:
        name, (module, x, reference) = f"GRU of {hidden}, batch {batch}", subject(hidden, batch)
        instance = perfgate_engine.compile(as_onnx(module), "cuda", "fp16").load({"x": x})
        sides = {"engine": Contender.of(instance), "cuDNN": on_cudnn(module, x, torch.float16)}
        ms, steps = race(sides, rounds), len(instance.plan.steps)
        errors = {side: contender.error([reference]) for side, contender in sides.items()}
        each = (f"{side} {ms[side]:.3f} ms, error {errors[side]:.1e}" for side in sides)
        print(f"{name}: {'; '.join(each)}")
        error = max(errors.values()) / L2_LIMITS[Precision.FP16]
        met += [
            meets(f"{name}, rate over cuDNN", ms["cuDNN"] / ms["engine"], least=LEAST_RATE),
            meets(f"{name}, steps in the plan", steps, most=MAX_PLAN_STEPS),
            meets(f"{name}, error over its limit", error, most=1),
        ]
    return all(met)


def subject(hidden: int, batch: int) -> tuple[Any, Array, Array]:
    """The module, an input, and its output in IEEE float32."""
    torch.manual_seed(0)
    module = torch.nn.GRU(hidden, hidden, LAYERS).requires_grad_(False).cuda().eval()
    x = torch.randn(STEPS, batch, hidden, device="cuda")
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return module, x.cpu().numpy(), module(x)[0].cpu().numpy()


def on_cudnn(module: Any, x: Array, dtype: Any) -> Contender:
    """Its input is narrowed before timing, which favours it: the engine's is within the run."""
    narrow = copy.deepcopy(module).to(dtype)
    narrow.flatten_parameters()
    return captured(lambda x: narrow(x)[:1], [torch.tensor(x).to("cuda", dtype)])


def as_onnx(module: Any) -> onnx.ModelProto:
    graph, hidden = GraphBuilder("gru"), module.hidden_size

    def in_onnx_order(weights: Any) -> Array:
        reset, update, candidate = np.split(weights.cpu().numpy(), 3)
        return np.concatenate([update, reset, candidate])[None]

    x = graph.input("x", [STEPS, "batch", hidden])
    for layer in module.all_weights:
        w, r, *biases = map(in_onnx_order, layer)
        weights = map(graph.constant, (w, r, np.concatenate(biases, 1)))
        states = graph.op("GRU", x, *weights, hidden_size=hidden, linear_before_reset=1)
        x = graph.op("Squeeze", states, graph.ints(1))
    graph.output("y", x, [STEPS, "batch", hidden])
    return graph.model
