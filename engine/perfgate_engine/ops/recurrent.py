"""A recurrent layer's loop over time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.graph import Graph, Op
from perfgate_engine.ir.text import format_graph
from perfgate_engine.ir.types import Array, TensorType


@dataclass(frozen=True)
class Phase:
    """Multiply one state by some gates' weights, and then update each unit's states by itself."""

    state: int
    gates: range
    cells: tuple[Graph, ...]
    """For each direction, pointwise work on scalars.

    Its inputs are the gates' projected inputs, then the gates' sums, then all states. Its outputs
    are all states.
    """

    def __repr__(self) -> str:
        return f"Phase({self.state}, {self.gates}, {[*map(format_graph, self.cells)]})"


@dataclass(frozen=True)
class Recurrence(Op):
    """The phases, in turn, for each time step. The first phase multiplies the first state.

    Takes projected inputs [time, batch, directions, gates, units], weights [directions, gates,
    units, units read], each row's length [batch], and initial states [batch or 1, directions,
    units]. Gives [time + kept, batch, directions, units]: the first state at each time, and then
    the last values of the first `kept` states. Past its length, a row keeps its states and gives
    zeros.
    """

    phases: tuple[Phase, ...]
    backwards: tuple[bool, ...]
    """For each direction."""
    kept: int

    def infer(self, *inputs: TensorType) -> TensorType:
        x, weights, lengths, *states = inputs
        steps, batch, directions, gates, units = x.shape
        fitting = [TensorType(x.dtype, (rows, directions, units)) for rows in (1, batch)]
        if weights != TensorType(x.dtype, (len(self.backwards), gates, units, units)):
            raise ValueError(f"recurrent weights {weights} do not fit the gates {x}")
        if lengths.shape != (batch,) or lengths.dtype.kind != "i":
            raise ValueError(f"{lengths} are not the lengths of {batch} sequences")
        for state in states:
            if state not in fitting:
                raise ValueError(f"a state is {state}, where {fitting[1]} is needed")
        return TensorType(x.dtype, (steps + self.kept, batch, directions, units))

    def evaluate(self, *inputs: Array) -> Array:
        x, weights, lengths, *initial = inputs
        steps, batch, directions, _, units = x.shape
        result = np.empty((steps + self.kept, batch, directions, units), x.dtype)
        for direction in range(directions):
            states = [np.broadcast_to(state[:, direction], (batch, units)) for state in initial]
            for time in self.times(direction, steps):
                new = self._advance(direction, x[time, :, direction], weights[direction], states)
                if (is_live := time < lengths[:, None]).all():
                    states, result[time, :, direction] = new, new[0]
                else:
                    states = [np.where(is_live, *pair) for pair in zip(new, states, strict=True)]
                    result[time, :, direction] = np.where(is_live, new[0], 0)
            result[steps:, :, direction] = states[: self.kept]
        return result

    def times(self, direction: int, steps: int) -> Iterator[int]:
        return reversed(range(steps)) if self.backwards[direction] else iter(range(steps))

    def _advance(
        self, direction: int, x: Array, weights: Array, states: list[Array]
    ) -> list[Array]:
        for phase in self.phases:
            cell, gates = phase.cells[direction], slice(phase.gates.start, phase.gates.stop)
            sums = states[phase.state] @ weights[gates].swapaxes(1, 2)
            values = [*x[:, gates].swapaxes(0, 1), *sums, *states]
            states = [*evaluate(cell, dict(zip(cell.inputs, values, strict=True))).values()]
        return states
