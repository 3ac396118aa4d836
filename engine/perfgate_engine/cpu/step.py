"""Run one step on host memory."""

from collections.abc import Sequence

import numpy as np

from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT32, Array, compute_dtype
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.window import Conv
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import Buffer, View

TF32_DROPPED_BITS = 13


def run_step(step: Step, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    body, anchor = step.body, step.anchor
    feeds = dict(zip(body.inputs, inputs, strict=True))
    if step.tf32 and anchor and isinstance(anchor.op, Conv | MatMul):
        operands = (name for name, x in body.inputs.items() if x in anchor.inputs)
        feeds |= {name: _round_to_tf32(feeds[name]) for name in operands}
    fits = len(outputs) == 1 and _can_hold(outputs[0], step.root)
    results = evaluate(body, feeds, places={step.root: outputs[0]} if fits else {}).values()
    with np.errstate(all="ignore"):
        for output, result in zip(outputs, results, strict=True):
            if result is not output:
                np.copyto(output, result, "unsafe")


def _can_hold(array: Array, node: Node) -> bool:
    return array.shape == node.shape and array.dtype == compute_dtype(node.dtype)


def as_array(view: View, elements: Array) -> Array:
    """The view of a buffer whose elements are given."""
    size = elements.itemsize
    strides = tuple(stride * size for stride in view.strides)
    return np.ndarray(view.shape, elements.dtype, elements, view.offset * size, strides)


def stored_contents(buffer: Buffer) -> Array:
    """A constant's elements as they are stored."""
    contents = buffer.contents
    assert contents is not None
    return np.require(contents, buffer.dtype, requirements=["C", "A"]).reshape(-1)


def _round_to_tf32(x: Array) -> Array:
    half = np.uint32(1 << (TF32_DROPPED_BITS - 1))
    bits = (x.view(np.uint32) + half) >> TF32_DROPPED_BITS << TF32_DROPPED_BITS
    return np.where(np.isfinite(bits.view(FLOAT32)) & np.isfinite(x), bits.view(FLOAT32), x)
