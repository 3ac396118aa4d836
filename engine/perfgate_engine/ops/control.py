"""Branches and loops. Each has graphs for bodies, and gives several results at once."""

from dataclasses import dataclass

import numpy as np

from perfgate_engine.ir.graph import Control, Graph, Op, RunBody
from perfgate_engine.ir.types import Array, TensorType


@dataclass(frozen=True, eq=False)
class Branch(Control):
    """The first body's outputs if the first input is true, and otherwise the second's."""

    bodies: tuple[Graph, ...]

    def run(self, run_body: RunBody, *inputs: Array) -> list[Array]:
        body = self.bodies[0 if inputs[0] else 1]
        return list(run_body(body, dict(zip(body.inputs, inputs, strict=True))).values())


@dataclass(frozen=True, eq=False)
class Repeat(Control):
    """While the first input is true, the body's outputs replace as many of the first inputs."""

    bodies: tuple[Graph, ...]

    def run(self, run_body: RunBody, *inputs: Array) -> list[Array]:
        (body,), values = self.bodies, list(inputs)
        carried = slice(len(body.outputs))
        while values[0]:
            values[carried] = run_body(body, dict(zip(body.inputs, values, strict=True))).values()
        return values[carried]


@dataclass(frozen=True)
class Outcome(Op):
    """One result of a branch or a loop."""

    number: int
    type: TensorType

    def infer(self, *inputs: TensorType) -> TensorType:
        return self.type

    def evaluate(self, *inputs: Array) -> Array:
        return np.asarray(inputs[0][self.number])
