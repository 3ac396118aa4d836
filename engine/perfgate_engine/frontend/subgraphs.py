"""Make branches that the device decides, and cut out the bodies of branches and loops.

A body is converted with the same builder as the rest, so it sees the same constants and counts.
Its nodes are then cut out into a graph of their own.
"""

from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from perfgate_engine.builder import holds_quantised_weights
from perfgate_engine.frontend.context import Context, NotKnownYet, Tensor, Value, nodes_of
from perfgate_engine.frontend.forms import Form, alike, taken_apart
from perfgate_engine.frontend.sizes import SHAPE_ARITHMETIC_SIZE, is_small_and_whole
from perfgate_engine.ir.graph import Constant, Graph, Input, Node, Op, upstream
from perfgate_engine.ir.types import BOOL, Array, TensorType
from perfgate_engine.ops.control import Branch, Outcome, Repeat
from perfgate_engine.ops.movement import Concat, Reindex
from perfgate_engine.ops.pointwise import AND, OR, WHERE, Cast, Pointwise


@dataclass(frozen=True, eq=False)
class Carried(Op):
    """Stands for a loop's value while its body is converted."""

    type: TensorType

    def infer(self, *inputs: TensorType) -> TensorType:
        return self.type

    def evaluate(self, *inputs: Array) -> Array:
        raise NotKnownYet


def branch_on_device(
    b: Context, condition: Node, sides: Sequence[Sequence[Value]], outer: Iterable[Value]
) -> list[Tensor]:
    """Choose between the results of two bodies, which read the `outer` values."""
    flag, given = b.cast(b.reshape(condition, ()), BOOL), made_before(outer)
    pairs = [alike(b, *pair) for pair in zip(*sides, strict=True)]
    chosen = [_without_a_branch(b, flag, x, y, given) for x, y in pairs]
    rest = [pair for pair, result in zip(pairs, chosen, strict=True) if not result]
    forms = [Form.of(*pair, outside=given) for pair in rest]
    results = [taken_apart(b, forms, (pair[side] for pair in rest)) for side in (0, 1)]
    bodies, read = cut_out([flag], results, given)
    nodes = outcomes(b, Branch(bodies), [flag, *read])
    branched = (form.put_together(b, nodes) for form in forms)
    return [
        result or _showing_its_flag(b, flag, pair, next(branched), given)
        for result, pair in zip(chosen, pairs, strict=True)
    ]


def _showing_its_flag(
    b: Context, flag: Node, pair: Sequence[Tensor], result: Tensor, given: Container[Node]
) -> Tensor:
    """`i < 10 and busy(x)` needs a branch, but must still show that it is false from 10 on."""
    if not (isinstance(result, Node) and result.dtype == BOOL and result.size == 1):
        return result

    def shown(z: Tensor) -> Node:
        needed = _implied(b, z, given) if isinstance(z, Node) else None
        if needed is None:
            return result
        return needed if needed is z else b.map(AND, result, needed)

    sides = [shown(z) for z in pair]
    return result if sides == [result, result] else b.where(flag, *sides)


def _implied(b: Context, x: Node, given: Container[Node]) -> Node | None:
    """A flag that holds wherever `x` does, and that needs no branch."""
    found: dict[Node, Node] = {}
    for node, is_trivial in _trivial([x], given).items():
        parts = [found[y] for y in node.inputs[-2:] if y in found]
        if is_trivial:
            found[node] = node
        elif node.dtype == BOOL and node.op in (AND, WHERE) and len(parts) == 2:
            found[node] = b.map(AND if node.op is AND else OR, *parts)
        elif node.op is AND and parts:
            found[node] = parts[0]
    return found.get(x)


def _without_a_branch(
    b: Context, flag: Node, x: Tensor, y: Tensor, given: Container[Node]
) -> Node | None:
    """Flags and sizes, as torch's `break` and `and` give them, then keep their bounds."""
    if not (isinstance(x, Node) and isinstance(y, Node) and x.type == y.type):
        return None
    if not (is_small_and_whole(x) and all(_trivial([x, y], given).values())):
        return None
    return x if x is y else b.where(flag, x, y)


def _trivial(values: Sequence[Node], given: Container[Node]) -> dict[Node, bool]:
    """Whether each node that leads to them is cheap, and safe to work out on either side."""
    cannot_fail = Constant | Reindex | Concat | Cast | Pointwise
    found = {x: True for x in values if x in given}
    for node in upstream((x for x in values if x not in given), given):
        is_plain = isinstance(node.op, cannot_fail) and node.size <= SHAPE_ARITHMETIC_SIZE
        found[node] = node in given or (is_plain and all(found[x] for x in node.inputs))
    return found


def made_before(outer: Iterable[Value]) -> set[Node]:
    """The nodes that a body which reads these values need not compute.

    It dequantises its own weights, so that its products find them narrow.
    """
    nodes = upstream(node for value in outer for node in nodes_of(value))
    weights: set[Node] = set()
    for node in nodes:
        is_moved = isinstance(node.op, Reindex | Cast) and node.inputs[0] in weights
        weights.update([node] * (is_moved or holds_quantised_weights(node)))
    return {*nodes} - weights


def cut_out(
    parameters: Sequence[Node], results: Sequence[Sequence[Node]], outside: Collection[Node]
) -> tuple[tuple[Graph, ...], list[Node]]:
    """A graph for each list of results, and what they read besides the parameters."""
    given = {*outside, *parameters}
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


def outcomes(b: Context, op: Branch | Repeat, inputs: Sequence[Node]) -> Iterator[Node]:
    control, results = b.apply(op, *inputs), op.bodies[0].outputs.values()
    return iter([b.apply(Outcome(number, x.type), control) for number, x in enumerate(results)])
