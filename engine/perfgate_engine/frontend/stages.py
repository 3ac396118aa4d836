"""Cut a model into stages: graphs of fixed shapes, with work for the host between them.

A stage takes in all that can be converted from what is known when it starts. What is left over
is converted once that stage and its host steps have run, when more shapes and values are known.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from perfgate_engine.frontend.context import NOTHING, Closure, Context, NodeList, Value
from perfgate_engine.frontend.feeds import Outputs, item_name
from perfgate_engine.frontend.importer import call, convert_all
from perfgate_engine.frontend.model import Body, Library, Model, Operation
from perfgate_engine.frontend.tensors import is_coded
from perfgate_engine.ir.graph import Constant, Graph, Input, Node, upstream
from perfgate_engine.ir.types import UINT8, Array, TensorType
from perfgate_engine.ops.host import BitCast

Arrivals = Mapping[str, TensorType | tuple[TensorType, ...] | None]
"""The types of what is new when a stage starts: the feeds, or the results of host steps."""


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
    pinned: Mapping[str, Array]
    """The inputs that decided a shape, an axis or a branch."""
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
        nodes = (
            x for value in values for x in ([value] if isinstance(value, Node) else value.items)
        )
        return frozenset(_inputs_of(nodes))

    def feeds(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {name: arrays[name].view(node.dtype) for name, node in self.graph.inputs.items()}

    def fits(self, arrivals: Arrivals, arrays: Mapping[str, Array]) -> bool:
        return arrivals == self.arrivals and all(
            arrays[name].tobytes() == value.tobytes() for name, value in self.pinned.items()
        )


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

    reads = (name for operation in left.for_host + left.waiting for name in operation.reads)
    needed = {name: values[name] for name in (*model.body.outputs, *reads) if name in values}
    outputs: dict[Node, str] = {}

    def hand_over(name: str, node: Node) -> Node:
        if isinstance(node.op, Constant | Input):
            return node
        if isinstance(node.op, BitCast) and is_coded(node.dtype):
            return b.apply(node.op, hand_over(name, node.inputs[0]))
        return b.input(outputs.setdefault(node, name), node.type)

    kept = {name: _map_nodes(name, value, hand_over) for name, value in needed.items()}
    return Stage(
        Graph(_inputs_of(outputs), {name: node for node, name in outputs.items()}),
        arrivals,
        b.pinned,
        tuple(left.for_host),
        tuple(left.undecided),
        Remainder(tuple(left.waiting), kept),
    )


def run_on_host(
    operation: Operation, stage: Stage, library: Library, arrays: dict[str, Array]
) -> Arrivals:
    """Carry out a host step, by converting it with constants for inputs. Adds to `arrays`."""
    b = Context(library, None)
    inputs = {
        name: _map_nodes(
            name, stage.remainder.values[name], lambda _, x: b.constant(_read(x, arrays))
        )
        for name in operation.reads
    }
    names = tuple(filter(None, operation.outputs))
    results = call(b, Closure(Body((), names, {}, (operation,), ()), inputs), [])

    def store(name: str, node: Node) -> Node:
        arrays[name] = _read(node, arrays)
        return node

    stored = {name: _map_nodes(name, x, store) for name, x in zip(names, results, strict=True)}
    return {
        name: x.type if isinstance(x, Node) else tuple(item.type for item in x.items)
        for name, x in stored.items()
    } | {name: None for name, x in stored.items() if x is NOTHING}


def read_outputs(
    names: Iterable[str], last: Stage, earlier: Mapping[str, Array], fresh: dict[str, Array]
) -> Outputs:
    """The model's outputs, sharing no memory. `fresh`, the last graph's results, is used up."""
    arrays = {**earlier, **fresh}
    outputs: Outputs = {}
    for name in names:
        node = last.remainder.values[name]
        if isinstance(node, NodeList):
            items = [np.array(_read(item, arrays)) for item in node.items]
            outputs[name] = None if node is NOTHING else items
        else:
            array = _read(node, arrays)
            outputs[name] = np.array(array) if fresh.pop(name, None) is None else array
    return outputs


def _read(node: Node, arrays: Mapping[str, Array]) -> Array:
    """The contents of a constant, an input, or an input's bits as another type."""
    if isinstance(node.op, Input):
        return arrays[node.op.name].view(node.dtype)
    return node.op.evaluate(*(_read(source, arrays) for source in node.inputs))


def _arrive(b: Context, name: str, type: TensorType) -> Node:
    """Types that devices lack travel as bytes."""
    if not is_coded(type.dtype):
        return b.input(name, type)
    return b.apply(BitCast(UINT8, type.dtype), b.input(name, TensorType(UINT8, type.shape)))


def _inputs_of(nodes: Iterable[Node]) -> dict[str, Node]:
    return {node.op.name: node for node in upstream(nodes) if isinstance(node.op, Input)}


def _map_nodes(name: str, value: Value, change: Callable[[str, Node], Node]) -> Value:
    if isinstance(value, Node):
        return change(name, value)
    items = tuple(change(item_name(name, n), x) for n, x in enumerate(value.items))
    return NodeList(items) if items else value
