"""Cut a model into stages: graphs of fixed shapes, with work for the host between them.

A stage takes in all that can be converted from what is known when it starts. What is left over
is converted once that stage and its host steps have run, when more shapes and values are known.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from perfgate_engine.frontend.context import (
    NOTHING,
    Closure,
    Context,
    Counted,
    NodeList,
    Tensor,
    Value,
)
from perfgate_engine.frontend.feeds import Outputs, item_name
from perfgate_engine.frontend.importer import call, convert_all
from perfgate_engine.frontend.model import Body, Library, Model, Operation
from perfgate_engine.frontend.padding import data_of
from perfgate_engine.frontend.sizes import Sum, high, low
from perfgate_engine.frontend.tensors import is_coded
from perfgate_engine.ir.graph import Constant, Graph, Input, Node, upstream
from perfgate_engine.ir.types import UINT8, Array, TensorType
from perfgate_engine.ops.host import BitCast

Arrivals = Mapping[str, TensorType | tuple[TensorType, ...] | None]
"""The types of what is new when a stage starts: the feeds, or the results of host steps."""

# Names the data and the counts of a tensor. No exporter puts it in a name.
_PART = "\x1e"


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
        return frozenset(_inputs_of(x for value in values for x in _nodes_of(value)))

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

    def hand_over_counted(name: str, x: Counted) -> Counted:
        counts = (
            b.sizes.unknown(hand_over(f"{name}{_PART}{axis}", b.sizes.node(n)), low(n), high(n))
            for axis, n in enumerate(x.extents)
        )
        return Counted(hand_over(name + _PART, x.data), tuple(counts))

    kept = {
        name: hand_over_counted(name, x)
        if isinstance(x, Counted)
        else _map_nodes(name, x, hand_over)
        for name, x in needed.items()
    }
    return Stage(
        Graph(_inputs_of(outputs), {name: node for node, name in outputs.items()}),
        arrivals,
        b.pinned,
        tuple(left.for_host),
        tuple(left.undecided),
        Remainder(tuple(left.waiting), kept),
    )


def cut_to_counts(remainder: Remainder, arrays: dict[str, Array]) -> Arrivals:
    """The tensors that the rest reads arrive without their padding. Adds to `arrays`."""
    reads = dict.fromkeys(name for operation in remainder.operations for name in operation.reads)
    values = {name: remainder.values.get(name) for name in reads}
    cut = {name: _read(x, arrays) for name, x in values.items() if isinstance(x, Counted)}
    arrays.update(cut)
    return {name: TensorType(x.dtype, x.shape) for name, x in cut.items()}


def run_on_host(
    operation: Operation, stage: Stage, library: Library, arrays: dict[str, Array]
) -> Arrivals:
    """Carry out a host step, by converting it with constants for inputs. Adds to `arrays`."""
    b = Context(library, None)

    def constant(name: str, x: Tensor) -> Node:
        return b.constant(_read(x, arrays))

    values = stage.remainder.values
    inputs = {name: _map_nodes(name, values[name], constant) for name in operation.reads}
    names = tuple(filter(None, operation.outputs))
    results = call(b, Closure(Body((), names, {}, (operation,), ()), inputs), [])

    def store(name: str, x: Tensor) -> Node:
        arrays[name] = _read(x, arrays)
        return data_of(x)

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


def _read(node: Tensor, arrays: Mapping[str, Array]) -> Array:
    """The contents of a constant, an input or an input's bits as another type, up to any count."""
    if isinstance(node, Counted):
        counts = (_read(_count(n), arrays) if isinstance(n, Sum) else n for n in node.extents)
        return _read(node.data, arrays)[tuple(slice(int(count)) for count in counts)]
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


def _count(handed_over: Sum) -> Node:
    (unknown,) = handed_over.terms
    return unknown.node


def _nodes_of(value: Value) -> Sequence[Node]:
    if isinstance(value, Counted):
        return [value.data, *(_count(n) for n in value.extents if isinstance(n, Sum))]
    return [value] if isinstance(value, Node) else value.items


def _map_nodes(name: str, value: Value, change: Callable[[str, Any], Node]) -> Node | NodeList:
    if not isinstance(value, NodeList):
        return change(name, value)
    items = tuple(change(item_name(name, n), x) for n, x in enumerate(value.items))
    return NodeList(items) if items else value
