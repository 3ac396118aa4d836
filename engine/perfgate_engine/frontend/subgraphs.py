"""Make branches and loops that the device decides.

A body is converted with the same builder as the rest, so it sees the same constants and counts.
Its nodes are then cut out into a graph of their own.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from perfgate_engine.frontend.context import Context, Counted, NodeList, NotKnownYet, Tensor, Value
from perfgate_engine.frontend.padding import (
    MAX_CAPACITY,
    counted,
    data_of,
    extents_of,
    repeated,
    resized,
)
from perfgate_engine.frontend.sizes import Size, Sum, high, low
from perfgate_engine.frontend.tensors import is_coded
from perfgate_engine.ir.graph import Graph, Input, Node, Op, upstream
from perfgate_engine.ir.types import BOOL, INT64, Array, DType, TensorType
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.control import Branch, Outcome, Repeat
from perfgate_engine.ops.indexing import Scatter

MAX_ATTEMPTS = 6
"""At a loop's body. Each finds more of its carried values to change their shape."""


@dataclass(frozen=True, eq=False)
class Carried(Op):
    """Stands for a loop's value while its body is converted."""

    type: TensorType

    def infer(self, *inputs: TensorType) -> TensorType:
        return self.type

    def evaluate(self, *inputs: Array) -> Array:
        raise NotKnownYet


@dataclass(frozen=True)
class Pass:
    """What a loop's body gives."""

    goes_on: Node
    carried: Sequence[Value]
    rows: Sequence[Value]


@dataclass(frozen=True)
class _Form:
    """What a value can be, on either side of a branch or in any pass of a loop."""

    dtype: DType
    bounds: tuple[tuple[int, int], ...]
    """The least and the most of each extent."""

    @staticmethod
    def of(*values: Tensor) -> "_Form":
        kinds = {(data_of(x).dtype, data_of(x).rank) for x in values}
        if len(kinds) > 1:
            raise NotKnownYet
        columns = zip(*map(extents_of, values), strict=True)
        bounds = ((int(min(map(low, each))), int(max(map(high, each)))) for each in columns)
        return _Form(data_of(values[0]).dtype, tuple(bounds))

    def taken_apart(self, b: Context, x: Tensor) -> list[Node]:
        """Its data at the form's capacity, and the counts that may differ."""
        pairs = zip(extents_of(x), self.bounds, strict=True)
        counts = [b.sizes.node(extent) for extent, (least, most) in pairs if least < most]
        return [resized(b, data_of(x), [most for _, most in self.bounds]), *counts]

    def put_together(self, b: Context, nodes: Iterator[Node]) -> Tensor:
        data = next(nodes)
        extents = [b.sizes.unknown(next(nodes), n, m) if n < m else n for n, m in self.bounds]
        return counted(b, data, extents)


def branch_on_device(
    b: Context, condition: Node, sides: Sequence[Sequence[Value]], outer: Iterable[Value]
) -> list[Tensor]:
    """Choose between the results of two bodies, which read the `outer` values."""
    results = [list(map(_tensor, side)) for side in sides]
    forms = [_Form.of(*pair) for pair in zip(*results, strict=True)]
    flag = b.cast(b.reshape(condition, ()), BOOL)
    bodies, read = _cut_out([flag], [_taken_apart(b, forms, side) for side in results], outer)
    outcomes = _outcomes(b, Branch(bodies), [flag, *read])
    return [form.put_together(b, outcomes) for form in forms]


def loop_on_device(
    b: Context,
    limit: Size | None,
    starts: Node,
    initial: Sequence[Value],
    one_pass: Callable[[Node, Sequence[Tensor]], Pass],
    outer: Iterable[Value],
) -> list[Tensor]:
    """The carried values after the last pass, and then each of the rows of all passes, stacked."""
    most = math.inf if limit is None else max(high(limit), 1)
    firsts = list(map(_tensor, initial))
    counter = b.apply(Carried(TensorType(INT64, ())))
    b.sizes.scalar(b.sizes.unknown(counter, 0, most - 1))
    forms, olds, done = _settled_pass(b, firsts, most, lambda values: one_pass(counter, values))

    if limit is None and done.goes_on.scalar:
        # Once started, it would never end.
        raise NotKnownYet

    def goes_on(wish: Node, number: Node) -> Node:
        wish = b.cast(b.reshape(wish, ()), BOOL)
        return wish if limit is None else b.map(pw.AND, wish, b.less(number, b.sizes.node(limit)))

    zero, following = b.constant(0, INT64), b.add(counter, 1)
    start = [goes_on(starts, zero), zero, *_taken_apart(b, forms, firsts)]
    olds = [b.apply(Carried(TensorType(BOOL, ()))), counter, *olds]
    news = _taken_apart(b, forms, map(_tensor, done.carried))
    for row in done.rows:
        if not isinstance(row := _tensor(row), Node) or most == math.inf:
            raise NotKnownYet
        start.append(b.full((int(most), *row.shape), 0, row.dtype))
        olds.append(b.apply(Carried(start[-1].type)))
        place = b.reshape(counter, (1,) * (row.rank + 1))
        news.append(b.apply(Scatter(None, 0), olds[-1], place, b.unsqueeze(row, 0)))
    results = [goes_on(done.goes_on, following), following, *news]
    bodies, read = _cut_out(olds, [results], [*outer, b.sizes.node(limit or 0)])
    outcomes = _outcomes(b, Repeat(bodies), [*start, *read])
    _, passes = next(outcomes), b.sizes.unknown(next(outcomes), 0, most)
    if limit is not None and starts.scalar and done.goes_on.scalar:
        passes = b.sizes.maximum(limit, 0)
    lasts = [form.put_together(b, outcomes) for form in forms]
    stacks = [counted(b, stack, (passes, *stack.shape[1:])) for stack in outcomes]
    return lasts + [counted(b, repeated(b, x), extents_of(x)) for x in stacks]


def _settled_pass(
    b: Context, firsts: Sequence[Tensor], passes: float, convert: Callable[[list[Tensor]], Pass]
) -> tuple[list[_Form], list[Node], Pass]:
    """Convert the body for ever wider forms, until no pass can leave them.

    An extent stays within its form if it cannot grow past it, or if it grows by no more in a pass
    than the form has room for in each.
    """
    starts = [_Form.of(x) for x in firsts]
    bounds = [list(form.bounds) for form in starts]
    growth: dict[tuple[int, int], float] = {}
    for _ in range(MAX_ATTEMPTS):
        forms = [_Form(x.dtype, tuple(own)) for x, own in zip(starts, bounds, strict=True)]
        olds = [b.apply(Carried(x.type)) for x in _taken_apart(b, forms, firsts)]
        nodes = iter(olds)
        values = [form.put_together(b, nodes) for form in forms]
        done = convert(values)
        for number, (old, new) in enumerate(zip(values, map(_tensor, done.carried), strict=True)):
            for axis, (least, most) in enumerate(_Form.of(old, new).bounds):
                step = high(extents_of(new)[axis] - extents_of(old)[axis])
                if most <= high(extents_of(old)[axis]) or step <= growth.get((number, axis), 0):
                    most = bounds[number][axis][1]
                elif (number, axis) in growth:
                    growth[number, axis] = step
                    room = starts[number].bounds[axis][1] + step * passes
                    if room > MAX_CAPACITY:
                        raise NotKnownYet
                    most = max(most, int(room))
                else:
                    growth[number, axis] = 0
                if (least, most) != bounds[number][axis]:
                    bounds[number][axis] = (0, most)
        if all(tuple(own) == form.bounds for own, form in zip(bounds, forms, strict=True)):
            return forms, olds, done
    raise NotKnownYet


def _taken_apart(b: Context, forms: Iterable[_Form], values: Iterable[Tensor]) -> list[Node]:
    return [node for form, x in zip(forms, values, strict=True) for node in form.taken_apart(b, x)]


def _cut_out(
    parameters: Sequence[Node], results: Sequence[Sequence[Node]], outer: Iterable[Value]
) -> tuple[tuple[Graph, ...], list[Node]]:
    """A graph for each list of results, and what they read besides the parameters."""
    given = {*upstream(node for value in outer for node in _nodes_of(value)), *parameters}
    roots = [x for side in results for x in side]
    reached = dict.fromkeys([*upstream((x for x in roots if x not in given), given), *roots])
    comes_in = (x for x in reached if x in given or isinstance(x.op, Input | Carried))
    read = [x for x in comes_in if x.value is None and x not in parameters]
    inputs = {
        f"x{n}": Node(Input(f"x{n}", x.type), (), x.type)
        for n, x in enumerate([*parameters, *read])
    }
    pairs = zip([*parameters, *read], inputs.values(), strict=True)
    copies = {x: own for x, own in pairs if x.value is None}
    for node in (x for x in reached if x not in copies):
        copies[node] = replace(node, inputs=tuple(copies[x] for x in node.inputs))
    graphs = (Graph(inputs, {f"y{n}": copies[x] for n, x in enumerate(side)}) for side in results)
    return tuple(graphs), read


def _outcomes(b: Context, op: Branch | Repeat, inputs: Sequence[Node]) -> Iterator[Node]:
    control, results = b.apply(op, *inputs), op.bodies[0].outputs.values()
    return iter([b.apply(Outcome(number, x.type), control) for number, x in enumerate(results)])


def _nodes_of(value: Value) -> Iterable[Node]:
    if isinstance(value, Counted):
        return [value.data, *(x.node for n in value.extents if isinstance(n, Sum) for x in n.terms)]
    return value.items if isinstance(value, NodeList) else [value]


def _tensor(value: Value) -> Tensor:
    """Sequences and the types that a device lacks stay with the host."""
    if isinstance(value, NodeList) or is_coded(data_of(value).dtype):
        raise NotKnownYet
    return value
