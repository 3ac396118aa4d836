"""Finds what a model compares its inputs with, and the branches that their values decide."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import onnx
from onnx import inliner, numpy_helper

from perfgate.zoo.model_file import READS_ONLY_SHAPES, is_weight, walk_graphs, walk_nodes

_COMPARISONS = frozenset({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})
_MOVES = frozenset(
    {"Cast", "CastLike", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze"}
    | {"Unsqueeze"}
)
_NOT_REAL = (
    onnx.TensorProto.UNDEFINED,
    onnx.TensorProto.STRING,
    onnx.TensorProto.COMPLEX64,
    onnx.TensorProto.COMPLEX128,
)
# A longer constant is data, and no list of special values.
_MOST_VALUES = 8
# A loop's second turn is the first to use what it carries, and the third shows that it goes on.
_TURNS = 3


@dataclass(frozen=True)
class _Origin:
    """The inputs whose values reach a tensor, and the constants compared with on the way."""

    inputs: frozenset[str] = frozenset()
    compared: frozenset[float] = frozenset()


@dataclass
class Conditions:
    """`equals` has the constants that each input itself is tested for, in the graph's order.

    `turning` has whole numbers on either side of an input's bounds, and one that repeats its loops.
    `thresholds` has, for each input that decides a branch, the constants behind that decision.
    `branches` has the inputs that decide each such If, by the name of its first output.
    """

    equals: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    turning: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    thresholds: dict[str, set[float]] = field(default_factory=lambda: defaultdict(set))
    branches: dict[str, frozenset[str]] = field(default_factory=dict)


def without_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    return inliner.inline_local_functions(model) if model.functions else model


def find_conditions(model: onnx.ModelProto, inputs: Iterable[str]) -> Conditions:
    """An If that only shapes decide is left out: no value could take its other branch."""
    graph = without_functions(model).graph
    constants, found = small_constants(graph), Conditions()
    copies = {name: name for name in inputs}
    origins = {name: _Origin(frozenset([name])) for name in copies}

    def visit(body: onnx.GraphProto) -> None:
        for node in body.node:
            origin = _joined(origins.get(name) for name in node.input)
            if node.op_type in _MOVES and node.input[0] in copies:
                copies[node.output[0]] = copies[node.input[0]]
            if node.op_type in _COMPARISONS and origin.inputs:
                values = [value for name in node.input for value in constants.get(name, ())]
                origin = _Origin(origin.inputs, origin.compared.union(values))
                for name in (copies[each] for each in node.input if each in copies):
                    if node.op_type == "Equal":
                        found.equals[name] += values
                    else:
                        found.turning[name] += [each + step for each in values for step in (1, -1)]
            if node.op_type == "If" and origin.inputs:
                found.branches[node.output[0]] = origin.inputs
                for name in origin.inputs:
                    found.thresholds[name] |= origin.compared
            for inner in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
                origins.update(dict.fromkeys((value.name for value in inner.input), origin))
                visit(inner)
                origin = _joined([origin, *(origins.get(value.name) for value in inner.output)])
            if node.op_type == "Loop":
                ends = [
                    *node.input[:2],
                    *(out.name for each in node.attribute for out in each.g.output[:1]),
                ]
                for name in _joined(map(origins.get, ends)).inputs:
                    found.turning[name].append(_TURNS)
            if node.op_type not in READS_ONLY_SHAPES:
                origins.update(dict.fromkeys(node.output, origin))

    visit(graph)
    return found


def reached_from(graph: onnx.GraphProto, sources: Iterable[str]) -> set[str]:
    """The names of `sources`, and of all that is computed from them."""
    reached = set(sources)

    def visit(body: onnx.GraphProto) -> None:
        for node in body.node:
            read = [*node.input]
            for inner in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
                if not reached.isdisjoint(node.input):
                    reached.update(value.name for value in inner.input)
                visit(inner)
                read += [value.name for value in inner.output]
            if not reached.isdisjoint(read):
                reached.update(filter(None, node.output))

    visit(graph)
    return reached


def _joined(origins: Iterable[_Origin | None]) -> _Origin:
    known = [origin for origin in origins if origin]
    return _Origin(
        frozenset().union(*(origin.inputs for origin in known)),
        frozenset().union(*(origin.compared for origin in known)),
    )


def small_constants(graph: onnx.GraphProto) -> Mapping[str, list[float]]:
    constants = {
        tensor.name: _values(tensor) for each in walk_graphs(graph) for tensor in each.initializer
    }
    for node in walk_nodes(graph):
        if node.op_type == "Constant":
            for each in node.attribute:
                scalar = {"value_int": [each.i], "value_float": [each.f]}.get(each.name, [])
                constants[node.output[0]] = [*_values(each.t), *each.ints, *each.floats, *scalar]
        elif node.op_type in _MOVES and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
    return {name: values for name, values in constants.items() if len(values) <= _MOST_VALUES}


def _values(tensor: onnx.TensorProto) -> list[float]:
    if tensor.data_type in _NOT_REAL or is_weight(tensor):
        return []
    values: list[float] = numpy_helper.to_array(tensor).ravel().tolist()
    return values
