"""A recurrent layer as a matrix product and a kernel for each time step, for large batches."""

import math
from dataclasses import dataclass

from perfgate_engine.codegen.recurrent import Layer, layer_source
from perfgate_engine.codegen.source import Kernel
from perfgate_engine.ir.types import FLOAT32
from perfgate_engine.plan.memory import aligned
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import View, new_view

THREADS = 128
MAX_LANES = 4


@dataclass(frozen=True)
class Cells:
    """Launch the kernel for turn 0. Each later turn is `sums = operand @ weights`, and the kernel.

    The kernel takes the step's addresses without the weights', the workspace's, and the turn.
    """

    kernel: Kernel
    turns: range
    operand: View
    """At the start of the workspace."""
    weights: View
    sums: View
    sums_at: int
    workspace_bytes: int


def recurrent_cells(step: Step, approximate: bool) -> Cells:
    layer, (x, weights, *_) = Layer.of(step), step.inputs
    directions, hidden, width = layer.directions, layer.hidden, layer.gates * layer.hidden
    operand = new_view(x.dtype, (directions, layer.batch, hidden))
    sums = new_view(FLOAT32, (directions, layer.batch, width))
    matrices = weights.reshaped((directions, width, hidden))
    assert matrices
    size, lanes = operand.buffer.size, math.gcd(hidden, MAX_LANES)
    sums_at = aligned(operand.nbytes)
    states_at = sums_at + aligned(sums.nbytes)
    numbers = {"Threads": THREADS, "Lanes": lanes, "SumsAt": sums_at, "StatesAt": states_at}
    source = layer_source("recurrent_cells", step, numbers, {})
    return Cells(
        Kernel(source, -(-size // lanes // THREADS), THREADS, approximate=approximate),
        range(layer.steps * layer.phases + 1),
        operand,
        matrices.transposed((0, 2, 1)),
        sums,
        sums_at,
        aligned(states_at + layer.states * size * FLOAT32.itemsize),
    )
