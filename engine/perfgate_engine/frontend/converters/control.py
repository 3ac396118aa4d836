"""Branches and loops.

A branch is replaced by the side that is taken. A loop is unrolled if its course is known while
compiling; otherwise the whole of it is a host step, where the same code runs it on constants.
"""

import itertools
from collections.abc import Sequence

from perfgate_engine.errors import UnsupportedError
from perfgate_engine.frontend.context import Closure, Context, NeedsHost, NotKnownYet, Value
from perfgate_engine.frontend.importer import call
from perfgate_engine.frontend.model import Body, Declaration
from perfgate_engine.frontend.registry import converts
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import BOOL, INT64

MAX_UNROLLED_NODES = 50_000
"""A loop that would unroll into more runs on the host, since each node costs compile time."""


@converts("If")
def branch(b: Context, condition: Node, *, then_branch: Closure, else_branch: Closure) -> Closure:
    return then_branch if b.known(condition).item() else else_branch


@converts("Loop")
def loop(b: Context, *inputs: Value | None, body: Closure) -> list[Value]:
    limit, condition, *initial = inputs
    passes = range(b.integer(_tensor(limit))) if limit else itertools.count()
    going = bool(b.known(condition).item()) if condition else True
    if going and not limit and _keeps_condition(body.body):
        raise ValueError("it never ends: it has no trip count, and its condition stays true")
    carried = [value for value in initial if value]
    # With only a trip count, the condition that the body computes is just passed along.
    is_counted = limit is not None and condition is None
    latest = _tensor(condition) if condition else b.constant(True, BOOL)
    rows: list[list[Value]] = []
    for number in passes:
        if not going:
            break
        _check_length(b, body, number)
        verdict, *results = call(b, body, [b.constant(number, INT64), latest, *carried])
        latest, carried = _tensor(verdict), results[: len(carried)]
        rows.append(results[len(carried) :])
        try:
            going = is_counted or bool(b.known(latest).item())
        except NotKnownYet:
            raise NeedsHost from None
    return [*carried, *_stack_rows(b, rows, body.body.declared_outputs[1 + len(carried) :])]


@converts("Scan", since=9)
def scan(
    b: Context,
    *inputs: Node,
    body: Closure,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Value]:
    carried: list[Value] = list(inputs[:-num_scan_inputs])
    sources = [
        _directed(b, b.move_axis(x, axis or 0, 0), backwards)
        for x, axis, backwards in itertools.zip_longest(
            inputs[-num_scan_inputs:], scan_input_axes, scan_input_directions
        )
    ]
    _check_length(b, body, sources[0].shape[0])
    rows = []
    for number in range(sources[0].shape[0]):
        results = call(b, body, [*carried, *(b.pick(x, 0, number) for x in sources)])
        carried = results[: len(carried)]
        rows.append(results[len(carried) :])
    stacks = _stack_rows(b, rows, body.body.declared_outputs[len(carried) :])
    settings = itertools.zip_longest(stacks, scan_output_axes, scan_output_directions)
    return carried + [
        b.move_axis(_directed(b, y, back), 0, axis or 0) for y, axis, back in settings
    ]


def _keeps_condition(body: Body) -> bool:
    """Whether a loop's body hands back the condition that it was given."""
    copies = set(body.inputs[1:2])
    for operation in body.operations:
        if operation.full_operator == "Identity" and copies.issuperset(operation.inputs):
            copies.update(operation.outputs)
    return not copies.isdisjoint(body.outputs[:1])


def _directed(b: Context, x: Node, backwards: int | None) -> Node:
    return b.slice(x, 0, None, None, -1) if backwards else x


def _check_length(b: Context, body: Closure, passes: int) -> None:
    if not b.on_host and passes * (len(body.body.operations) + 1) > MAX_UNROLLED_NODES:
        raise NeedsHost


def _stack_rows(
    b: Context, rows: Sequence[Sequence[Value]], declared: Sequence[Declaration | None]
) -> list[Node]:
    """For each value that every pass gives, all of them along a new first axis."""
    if rows:
        return [b.stack(list(map(_tensor, column)), 0) for column in zip(*rows, strict=True)]
    empties = []
    for output in declared:
        if output is None:
            raise UnsupportedError("a loop that never runs must declare its body's output types")
        extents = (n if isinstance(n, int) else 0 for n in output.shape or ())
        empties.append(b.full((0, *extents), 0, output.dtype))
    return empties


def _tensor(value: Value) -> Node:
    if not isinstance(value, Node):
        raise ValueError("a sequence stands where a tensor is needed")
    return value
