"""Recurrent layers, unrolled. The input's share of every step is one product, made beforehand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.converters.activations import named_activation
from perfgate_engine.frontend.registry import choose, converts, refuse_attributes
from perfgate_engine.ir.graph import Node


@dataclass(frozen=True)
class Direction:
    """One direction's parameters. Weights are [inputs, gates * hidden]."""

    number: int
    input_weights: Node
    state_weights: Node
    input_bias: Node
    state_bias: Node
    activations: Sequence[Callable[[Node], Node]]
    clip: Callable[[Node], Node]


Transition = Callable[[Node, Sequence[Node]], list[Node]]
"""From one time's projected input and the states to the new states, the hidden one first."""

Cell = Callable[[Direction, Node], tuple[Node, Transition]]
"""From the whole input to its projection, and the step."""

Product = Callable[[Context, Node, Node], Node]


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
    def cell(d: Direction, x: Node) -> tuple[Node, Transition]:
        def step(projected: Node, states: Sequence[Node]) -> list[Node]:
            total = b.add(b.matmul(states[0], d.state_weights), projected)
            return [d.activations[0](d.clip(total))]

        return b.add(b.matmul(x, d.input_weights), b.add(d.input_bias, d.state_bias)), step

    return _unroll(b, cell, ["Tanh"], (x, w, r), bias, lengths, [initial_h], **settings)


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
    hidden = r.shape[-1]
    gates_and_candidate = partial(b.split, axis=-1, sizes=[2 * hidden, hidden])

    def cell(d: Direction, x: Node) -> tuple[Node, Transition]:
        gate, squash = d.activations
        gate_weights, candidate_weights = gates_and_candidate(d.state_weights)

        def step(projected: Node, states: Sequence[Node]) -> list[Node]:
            (h,) = states
            gates_x, candidate_x = gates_and_candidate(projected)
            if linear_before_reset:
                recurrent = b.add(b.matmul(h, d.state_weights), d.state_bias)
                gates_h, candidate_h = gates_and_candidate(recurrent)
            else:
                gates_h = b.matmul(h, gate_weights)
            pairs = zip(*(b.split(g, -1, [hidden] * 2) for g in (gates_x, gates_h)), strict=True)
            update, reset = (gate(d.clip(b.add(*pair))) for pair in pairs)
            if linear_before_reset:
                candidate_h = b.mul(reset, candidate_h)
            else:
                candidate_h = b.matmul(b.mul(reset, h), candidate_weights)
            candidate = squash(d.clip(b.add(candidate_x, candidate_h)))
            return [b.add(candidate, b.mul(update, b.sub(h, candidate)))]

        hoisted = d.input_bias if linear_before_reset else b.add(d.input_bias, d.state_bias)
        return b.add(b.matmul(x, d.input_weights), hoisted), step

    return _unroll(b, cell, ["Sigmoid", "Tanh"], (x, w, r), bias, lengths, [initial_h], **settings)


def lstm(
    multiply: Product,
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
    hidden = r.shape[-1]

    def cell(d: Direction, x: Node) -> tuple[Node, Transition]:
        squash_gate, squash_candidate, squash_state = d.activations
        peeks = b.split(b.pick(peepholes, 0, d.number), 0, [hidden] * 3) if peepholes else []

        def gate(number: int, total: Node, c: Node) -> Node:
            return squash_gate(d.clip(b.add(total, b.mul(peeks[number], c)) if peeks else total))

        def step(projected: Node, states: Sequence[Node]) -> list[Node]:
            h, c = states
            totals = b.split(b.add(multiply(b, h, d.state_weights), projected), -1, [hidden] * 4)
            admit = gate(0, totals[0], c)
            keep = b.sub(1, admit) if input_forget else gate(2, totals[2], c)
            c = b.add(b.mul(keep, c), b.mul(admit, squash_candidate(d.clip(totals[3]))))
            return [b.mul(gate(1, totals[1], c), squash_state(c)), c]

        return b.add(multiply(b, x, d.input_weights), b.add(d.input_bias, d.state_bias)), step

    defaults = ["Sigmoid", "Tanh", "Tanh"]
    return _unroll(b, cell, defaults, (x, w, r), bias, lengths, [initial_h, initial_c], **settings)


converts("LSTM", since=7)(partial(lstm, Context.matmul))


def _unroll(
    b: Context,
    cell: Cell,
    default_activations: Sequence[str],
    operands: tuple[Node, Node, Node],
    bias: Node | None,
    lengths: Node | None,
    initial: Sequence[Node | None],
    *,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    **unknown: object,
) -> list[Node]:
    """All hidden states, then each kind of state's last value."""
    refuse_attributes(unknown)
    x, w, r = operands
    x = b.move_axis(x, layout, 0)
    orders = choose("direction", direction, forward=[1], reverse=[-1], bidirectional=[1, -1])
    count, zeros = len(default_activations), b.full((x.shape[1], r.shape[-1]), 0, x.dtype)
    names = activations or [*default_activations] * len(orders)
    alphas, betas = iter(activation_alpha), iter(activation_beta)
    functions = [named_activation(b, name, alphas, betas) for name in names]
    biases = b.split(bias or b.full((len(orders), 2 * r.shape[1]), 0, x.dtype), 1, [r.shape[1]] * 2)
    runs = []
    for number, order in enumerate(orders):
        parameters = Direction(
            number,
            b.swap_last_axes(b.pick(w, 0, number)),
            b.swap_last_axes(b.pick(r, 0, number)),
            b.pick(biases[0], 0, number),
            b.pick(biases[1], 0, number),
            functions[number * count :][:count],
            lambda total: total if clip is None else b.clip(total, -clip, clip),
        )
        projected, step = cell(parameters, x)
        states = [b.pick(state, layout, number) if state else zeros for state in initial]
        runs.append(_run(b, step, projected, states, lengths, order))
    history, *finals = zip(*runs, strict=True)
    y = b.stack(history, 1)
    return [b.move_axis(y, 2, 0) if layout else y, *(b.stack(final, layout) for final in finals)]


def _run(
    b: Context,
    step: Transition,
    projected: Node,
    states: list[Node],
    lengths: Node | None,
    order: int,
) -> list[Node]:
    """Past the end of its sequence, a row keeps its states and gives zeros."""
    ends = b.unsqueeze(lengths, 1) if lengths else None
    history = []
    for time in range(projected.shape[0])[::order]:
        new = step(b.pick(projected, 0, time), states)
        if ends and not (ends.value is not None and (time < ends.value).all()):
            is_live = b.less(time, ends)
            states = [b.where(is_live, *pair) for pair in zip(new, states, strict=True)]
            history.append(b.where(is_live, new[0], 0))
        else:
            states = new
            history.append(new[0])
    if ends:
        states = [b.where(b.less(0, ends), state, 0) for state in states]
    empty = b.full((0, *states[0].shape), 0, projected.dtype)
    return [b.stack(history[::order], 0) if history else empty, *states]
