"""Cut a model into stages: graphs of fixed shapes, with work for the host between them.

A stage takes in all that can be converted from what is known when it starts. What is left over
is converted once that stage and its host steps have run, when more shapes and values are known.
"""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from perfgate_engine.frontend.assumptions import Assumptions
from perfgate_engine.frontend.context import NOTHING, Context, NodeList, Value, nodes_of
from perfgate_engine.frontend.feeds import item_name
from perfgate_engine.frontend.importer import Leftovers, convert_all
from perfgate_engine.frontend.model import Model, Operation
from perfgate_engine.frontend.sizes import high, low
from perfgate_engine.frontend.tensors import is_coded
from perfgate_engine.ir.graph import Constant, Graph, Input, Node, upstream
from perfgate_engine.ir.types import UINT8, Array, TensorType
from perfgate_engine.ops.host import BitCast

Arrivals = Mapping[str, TensorType | tuple[TensorType, ...] | None]
"""The types of what is new when a stage starts: the feeds, or the results of host steps."""

# Names the data and the counts of a tensor. No exporter puts it in a name.
_PART = "\x1e"

_MOVES = {"Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
"""What exporters put between `DequantizeLinear` and a product."""


@dataclass(frozen=True, eq=False)
class Remainder:
    """What is left of a model."""

    operations: tuple[Operation, ...]
    values: Mapping[str, Value]
    """What is still needed: constants, and inputs that name a feed or an earlier result."""


@dataclass(frozen=True, eq=False)
class Stage:
    graph: Graph
    arrivals: Arrivals
    assumptions: Assumptions
    host_operations: tuple[Operation, ...]
    undecided: tuple[Operation, ...]
    """The operations whose shapes or branches depend on this stage's results."""
    remainder: Remainder

    @property
    def is_last(self) -> bool:
        return not (self.host_operations or self.undecided)

    @cached_property
    def handed_on(self) -> frozenset[str]:
        """The names of the arrays that later stages, host steps or the model's outputs read."""
        values = self.remainder.values.values()
        return frozenset(_inputs_of(x for value in values for x in nodes_of(value)))

    def feeds(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {name: arrays[name].view(node.dtype) for name, node in self.graph.inputs.items()}

    def fits(self, arrivals: Arrivals, arrays: Mapping[str, Array]) -> bool:
        return arrivals == self.arrivals and self.assumptions.hold(arrays)


def whole(model: Model) -> Remainder:
    b = Context(model.library, None)
    constants = {name: b.constant(array) for name, array in model.body.constants.items()}
    absent = {name: NOTHING for name, declared in model.inputs.items() if declared.is_optional}
    return Remainder(model.body.operations, {**absent, **constants})


def next_stage(
    model: Model, remainder: Remainder, arrivals: Arrivals, look_up: Callable[[str], Array]
) -> Stage:
    """Convert as much as can be. `look_up` is only asked for inputs that decide something."""
    b = Context(model.library, look_up)
    values = dict(remainder.values)
    for name, type in arrivals.items():
        if isinstance(type, TensorType):
            values[name] = _arrive(b, name, type)
        elif type is None:
            values[name] = NOTHING
        else:
            items = (_arrive(b, item_name(name, n), item) for n, item in enumerate(type))
            values[name] = NodeList(tuple(items))
    left = convert_all(b, remainder.operations, values)

    for_host = [*model.body.outputs, *(name for each in left.for_host for name in each.reads)]
    waiting = [*_dequantising(left, for_host), *left.waiting]
    if {*waiting} == {*remainder.operations}:
        # What is undecided may need to see the real numbers.
        waiting = left.waiting
    again = {name for operation in waiting for name in operation.outputs}
    reads = (name for operation in waiting for name in operation.reads if name not in again)
    needed = {name: values[name] for name in (*for_host, *reads) if name in values}
    outputs: dict[Node, str] = {}

    def hand_over(name: str, node: Node) -> Node:
        if isinstance(node.op, Constant | Input):
            return node
        if isinstance(node.op, BitCast) and is_coded(node.dtype):
            return b.apply(node.op, hand_over(name, node.inputs[0]))
        return b.input(outputs.setdefault(node, name), node.type)

    def handed_over(name: str, x: Value) -> Value:
        if isinstance(x, Node):
            return hand_over(name, x)
        if isinstance(x, NodeList):
            items = tuple(hand_over(item_name(name, n), item) for n, item in enumerate(x.items))
            return NodeList(items) if items else x
        counts = (
            b.sizes.unknown(hand_over(f"{name}{_PART}{axis}", b.sizes.node(n)), low(n), high(n))
            for axis, n in enumerate(x.extents)
        )
        return replace(x, data=hand_over(name + _PART, x.data), extents=tuple(counts))

    kept = {name: handed_over(name, x) for name, x in needed.items()}
    return Stage(
        Graph(_inputs_of(outputs), {name: node for node, name in outputs.items()}),
        arrivals,
        b.assumptions,
        tuple(left.for_host),
        tuple(left.undecided),
        Remainder(tuple(waiting), kept),
    )


def _dequantising(left: Leftovers, for_host: Container[str]) -> list[Operation]:
    """Those that the next stage converts again, so that its products find their operands narrow."""
    made_by: dict[str, list[Operation]] = {}
    for operation in left.converted:
        if operation.operator == "DequantizeLinear":
            made_by[operation.outputs[0]] = [operation]
        elif operation.operator in _MOVES and operation.inputs[0] in made_by:
            made_by[operation.outputs[0]] = [*made_by[operation.inputs[0]], operation]
    reads = (name for operation in left.waiting for name in operation.reads if name not in for_host)
    return [*dict.fromkeys(operation for name in reads for operation in made_by.get(name, ()))]


def _arrive(b: Context, name: str, type: TensorType) -> Node:
    """Types that devices lack travel as bytes."""
    if not is_coded(type.dtype):
        return b.input(name, type)
    return b.apply(BitCast(UINT8, type.dtype), b.input(name, TensorType(UINT8, type.shape)))


def _inputs_of(nodes: Iterable[Node]) -> dict[str, Node]:
    return {node.op.name: node for node in upstream(nodes) if isinstance(node.op, Input)}
