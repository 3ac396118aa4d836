"""The least time that a step could take, from ceilings that are measured on the target."""

from collections.abc import Callable
from contextlib import closing
from functools import cache

import numpy as np

from perfgate_engine.builder import Builder
from perfgate_engine.compiler import load_plan, plan_graph
from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import FLOAT16, FLOAT32, TensorType
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.options import Options, Precision, Target, Tuning, read_choice
from perfgate_engine.summary import Arithmetic, StepSummary, StepTime

COPIED_ELEMENTS = 1 << 25
"""Read and written, these are five times an H100's L2 cache."""

PRODUCT_SIZES = {Target.CPU: 768, Target.CUDA: 4096}


def floor_ms(step: StepSummary, target: str) -> float:
    """A launch, and then the step's bytes at a copy's rate or its arithmetic at a large product's.

    The first call in a process takes about a second. A step whose data is in the cache can beat it.
    """
    where = read_choice(Target, target)
    memory_ms = step.bytes_moved / _bytes_per_ms(where)
    return _launch_ms(where) + max(memory_ms, step.flops / _flops_per_ms(where, step.arithmetic))


@cache
def _launch_ms(target: Target) -> float:
    return _probe(target, TensorType(FLOAT32, (1,)), _negate).ms


@cache
def _bytes_per_ms(target: Target) -> float:
    timed = _probe(target, TensorType(FLOAT32, (COPIED_ELEMENTS,)), _negate)
    return timed.step.bytes_moved / timed.ms


@cache
def _flops_per_ms(target: Target, arithmetic: Arithmetic) -> float:
    if target is Target.CPU and arithmetic is not Arithmetic.FP32:
        return _flops_per_ms(target, Arithmetic.FP32)
    if arithmetic is Arithmetic.BITS_8:
        return 2 * _flops_per_ms(target, Arithmetic.BITS_16)  # As on every card since Turing.
    dtype = FLOAT16 if arithmetic is Arithmetic.BITS_16 else FLOAT32
    precision = Precision.TF32 if arithmetic is Arithmetic.TF32 else Precision.FP32
    square = TensorType(dtype, (PRODUCT_SIZES[target],) * 2)
    timed = _probe(target, square, lambda b, x: b.matmul(x, x), precision)
    return timed.step.flops / timed.ms


def _negate(b: Builder, x: Node) -> Node:
    return b.map(pw.NEG, x)


def _probe(
    target: Target,
    type: TensorType,
    work: Callable[[Builder, Node], Node],
    precision: Precision = Precision.FP32,
) -> StepTime:
    """The work as one step, timed as a profile times it. A card multiplies zeros more quickly."""
    b, options = Builder(), Options(target, precision, Tuning.OFF)
    x = b.input("x", type)
    plan = plan_graph(Graph({"x": x}, {"y": work(b, x)}), options)
    noise = np.random.default_rng(0).standard_normal(min(x.size, 1 << 16)).astype(type.dtype)
    with closing(load_plan(plan, options, {"x": np.resize(noise, type.shape)})) as executable:
        return min((executable.profile()[-1] for _ in range(2)), key=lambda timed: timed.ms)
