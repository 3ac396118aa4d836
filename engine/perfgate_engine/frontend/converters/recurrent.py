"""Recurrent layers. The input's share of every time step is one product, made beforehand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.converters.activations import named_activation
from perfgate_engine.frontend.registry import choose, converts, refuse_attributes
from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import INT32, TensorType, compute_dtype
from perfgate_engine.ops.recurrent import Phase, Recurrence

Function = Callable[[Node], Node]
Product = Callable[[Context, Node, Node], Node]


@dataclass(frozen=True)
class Unit:
    """What one hidden unit sees in a phase, as scalars."""

    b: Context
    inputs: Sequence[Node]
    sums: Sequence[Node]
    states: Sequence[Node]
    activations: Sequence[Function]
    clip: Function

    def total(self, gate: int) -> Node:
        return self.b.add(self.inputs[gate], self.sums[gate])


@dataclass(frozen=True)
class Cell:
    activations: Sequence[str]
    """The defaults."""
    phases: Sequence[tuple[int, range, Callable[[Unit], list[Node]]]]
    """The state that is multiplied, the gates, and what makes the new states."""
    initial: Sequence[Node | None]
    """Of the states that the layer returns."""
    others: Sequence[Node] = ()
    """More states, as [directions, units]: a unit's parameters, or what a phase hands on."""


@converts("RNN", since=7)
def rnn(
    b: Context,
    x: Node,
    w: Node,
    r: Node,
    bias: Node | None = None,
    lengths: Node | None = None,
    initial_h: Node | None = None,
    **settings: Any,
) -> list[Node]:
    def step(unit: Unit) -> list[Node]:
        return [unit.activations[0](unit.clip(unit.total(0)))]

    cell = Cell(["Tanh"], [(0, range(1), step)], [initial_h])
    return _layer(b, cell, None, x, w, r, b.add(*_biases(b, r, bias)), lengths, **settings)


@converts("GRU", since=7)
def gru(
    b: Context,
    x: Node,
    w: Node,
    r: Node,
    bias: Node | None = None,
    lengths: Node | None = None,
    initial_h: Node | None = None,
    *,
    linear_before_reset: int = 0,
    **settings: Any,
) -> list[Node]:
    def gates(unit: Unit) -> list[Node]:
        return [unit.activations[0](unit.clip(unit.total(gate))) for gate in range(2)]

    def blend(unit: Unit, update: Node, total: Node) -> Node:
        b, candidate = unit.b, unit.activations[1](unit.clip(total))
        return b.add(candidate, b.mul(update, b.sub(unit.states[0], candidate)))

    def reset_after_product(unit: Unit) -> list[Node]:
        b, (update, reset), late_bias = unit.b, gates(unit), unit.states[1]
        total = b.add(unit.inputs[2], b.mul(reset, b.add(unit.sums[2], late_bias)))
        return [blend(unit, update, total), late_bias]

    def reset_state(unit: Unit) -> list[Node]:
        (update, reset), h = gates(unit), unit.states[0]
        return [h, update, unit.b.mul(reset, h)]

    def finish(unit: Unit) -> list[Node]:
        return [blend(unit, unit.states[1], unit.total(0)), *unit.states[1:]]

    hidden, defaults = r.shape[-1], ["Sigmoid", "Tanh"]
    input_bias, state_bias = _biases(b, r, bias)
    zeros = b.full((r.shape[0], hidden), 0, x.dtype)
    if linear_before_reset:
        early, late = b.split(state_bias, 1, [2 * hidden, hidden])
        state_bias = b.concat([early, zeros], 1)
        cell = Cell(defaults, [(0, range(3), reset_after_product)], [initial_h], [late])
    else:
        phases = [(0, range(2), reset_state), (2, range(2, 3), finish)]
        cell = Cell(defaults, phases, [initial_h], [zeros, zeros])
    return _layer(b, cell, None, x, w, r, b.add(input_bias, state_bias), lengths, **settings)


def lstm(
    multiply: Product | None,
    b: Context,
    x: Node,
    w: Node,
    r: Node,
    bias: Node | None = None,
    lengths: Node | None = None,
    initial_h: Node | None = None,
    initial_c: Node | None = None,
    peepholes: Node | None = None,
    *,
    input_forget: int = 0,
    **settings: Any,
) -> list[Node]:
    """`multiply` stands in for the matrix products. With it, the layer is unrolled."""

    def step(unit: Unit) -> list[Node]:
        b, (_, c, *peeks) = unit.b, unit.states
        squash_gate, squash_candidate, squash_state = unit.activations

        def gate(number: int, c: Node) -> Node:
            total = unit.total(number)
            return squash_gate(unit.clip(b.add(total, b.mul(peeks[number], c)) if peeks else total))

        admit = gate(0, c)
        keep = b.sub(1, admit) if input_forget else gate(2, c)
        c = b.add(b.mul(keep, c), b.mul(admit, squash_candidate(unit.clip(unit.total(3)))))
        return [b.mul(gate(1, c), squash_state(c)), c, *peeks]

    peeks = b.split(peepholes, 1, [r.shape[-1]] * 3) if peepholes else []
    cell = Cell(["Sigmoid", "Tanh", "Tanh"], [(0, range(4), step)], [initial_h, initial_c], peeks)
    return _layer(b, cell, multiply, x, w, r, b.add(*_biases(b, r, bias)), lengths, **settings)


converts("LSTM", since=7)(partial(lstm, None))


def _biases(b: Context, r: Node, bias: Node | None) -> list[Node]:
    """The input's and the state's."""
    directions, width = r.shape[:2]
    return b.split(bias or b.full((directions, 2 * width), 0, r.dtype), 1, [width] * 2)


def _layer(
    b: Context,
    cell: Cell,
    multiply: Product | None,
    x: Node,
    w: Node,
    r: Node,
    bias: Node,
    lengths: Node | None,
    *,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    **settings: Any,
) -> list[Node]:
    """All hidden states, then each kind of state's last value."""
    backwards = choose(
        "direction", direction, forward=(False,), reverse=(True,), bidirectional=(False, True)
    )
    x = b.move_axis(x, layout, 0)
    (steps, batch, features), count, hidden = x.shape, len(backwards), r.shape[-1]
    gates = cell.phases[-1][1].stop
    weights = b.swap_last_axes(b.reshape(w, (count * gates * hidden, features)))
    projected = b.add((multiply or Context.matmul)(b, x, weights), b.reshape(bias, [bias.size]))
    zeros = b.full((1, count, hidden), 0, x.dtype)
    operands = [
        b.reshape(projected, (steps, batch, count, gates, hidden)),
        b.reshape(r, (count, gates, hidden, hidden)),
        b.below(lengths, steps + 1) if lengths else b.full([batch], steps, INT32),
        *(b.move_axis(state, 1 - layout, 0) if state else zeros for state in cell.initial),
        *(b.unsqueeze(state, 0) for state in cell.others),
    ]
    op = Recurrence(_phases(b, cell, x, count, **settings), backwards, len(cell.initial))
    if multiply or not steps:
        result = _unrolled(b, op, multiply or Context.matmul, *operands)
    else:
        result = b.apply(op, *operands)
    y, last = b.split(result, 0, [steps, op.kept])
    if lengths:
        last = b.where(b.along(b.less(0, lengths), 1, 4), last, 0)
    return [
        b.transpose(y, (1, 0, 2, 3) if layout else (0, 2, 1, 3)),
        *(b.move_axis(b.pick(last, 0, number), 0, 1 - layout) for number in range(op.kept)),
    ]


def _phases(
    outer: Context,
    cell: Cell,
    x: Node,
    directions: int,
    *,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    **unknown: object,
) -> tuple[Phase, ...]:
    refuse_attributes(unknown)
    b, scalar = Context(outer.library, None), TensorType(compute_dtype(x.dtype), ())
    alphas, betas, each = iter(activation_alpha), iter(activation_beta), len(cell.activations)
    names = activations or [*cell.activations] * directions
    functions = [named_activation(b, name, alphas, betas) for name in names]

    def clipped(total: Node) -> Node:
        return total if clip is None else b.clip(total, -clip, clip)

    def traced(step: Callable[[Unit], list[Node]], gates: int, direction: int) -> Graph:
        count = 2 * gates + len(cell.initial) + len(cell.others)
        values = [b.input(f"v{number}", scalar) for number in range(count)]
        seen = values[:gates], values[gates : 2 * gates], values[2 * gates :]
        states = step(Unit(b, *seen, functions[direction * each :][:each], clipped))
        return Graph(
            {f"v{number}": value for number, value in enumerate(values)},
            {f"state{number}": state for number, state in enumerate(states)},
        )

    return tuple(
        Phase(state, gates, tuple(traced(step, len(gates), each) for each in range(directions)))
        for state, gates, step in cell.phases
    )


def _unrolled(
    b: Context,
    op: Recurrence,
    multiply: Product,
    x: Node,
    weights: Node,
    lengths: Node,
    *initial: Node,
) -> Node:
    """`op` as primitives, for a product that looks at all rows at once, as quantising does."""
    steps, batch, directions, _, hidden = x.shape
    runs = []
    for direction in range(directions):
        states = [b.broadcast(b.pick(state, 1, direction), (batch, hidden)) for state in initial]
        matrix = b.swap_last_axes(b.reshape(b.pick(weights, 0, direction), (-1, hidden)))
        history = {}
        for time in op.times(direction, steps):
            (phase,), own = op.phases, b.pick(b.pick(x, 0, time), 1, direction)
            sums = b.split(multiply(b, states[0], matrix), 1, [hidden] * len(phase.gates))
            values = [*(b.pick(own, 1, gate) for gate in phase.gates), *sums, *states]
            new = _inlined(b, phase.cells[direction], values)
            is_live = b.unsqueeze(b.less(time, lengths), 1)
            if is_live.value is not None and is_live.value.all():
                states, history[time] = new, new[0]
            else:
                states = [b.where(is_live, *pair) for pair in zip(new, states, strict=True)]
                history[time] = b.where(is_live, new[0], 0)
        runs.append(b.stack([*(history[time] for time in range(steps)), *states[: op.kept]], 0))
    return b.stack(runs, 2)


def _inlined(b: Context, cell: Graph, values: Sequence[Node]) -> list[Node]:
    made = dict(zip(cell.inputs.values(), values, strict=True))
    for node in cell.nodes:
        if node not in made:
            made[node] = b.with_rank(b.apply(node.op, *(made[x] for x in node.inputs)), 2)
    return [made[node] for node in cell.outputs.values()]
