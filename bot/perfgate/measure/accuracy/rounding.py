"""What a model file rounds while it runs, which decides how close two runtimes can come."""

from dataclasses import dataclass, replace

import onnx
from onnx import TensorProto

from perfgate.judge.rules import widened
from perfgate.records import AccuracyCheck, HalfFloat, Quantisation, Rules
from perfgate.zoo.conditions import reached_from
from perfgate.zoo.model_file import READS_ONLY_SHAPES, walk_graphs, walk_nodes
from perfgate.zoo.shapes import declared_inputs

_HALVES: dict[int, HalfFloat] = {
    TensorProto.FLOAT16: HalfFloat.FP16,
    TensorProto.BFLOAT16: HalfFloat.BF16,
}
# Files that only store their weights in 16 bits read them through these.
_MOVES = (
    *("Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split"),
    *("Squeeze", "Transpose", "Unsqueeze"),
)


@dataclass(frozen=True)
class Rounding:
    quantisation: Quantisation | None = None
    half_float: HalfFloat | None = None

    def applied(self, check: AccuracyCheck) -> AccuracyCheck:
        return replace(check, quantisation=self.quantisation, half_float=self.half_float)

    def limits(self, rules: Rules) -> Rules:
        return widened(rules, [self.applied(AccuracyCheck())])


def rounding_in(model: onnx.ModelProto) -> Rounding:
    return Rounding(quantisation_of(model), half_float_of(model))


def quantisation_of(model: onnx.ModelProto) -> Quantisation | None:
    """Only what is rounded between an input and an output counts. Quantised weights do not."""
    operators = {node.op_type for node in nodes_on_data(model)}
    if any(operator.startswith("DynamicQuantize") for operator in operators):
        return Quantisation.DYNAMIC
    rounds = any(operator.startswith(("QuantizeLinear", "QLinear")) for operator in operators)
    return Quantisation.STATIC if rounds else None


def nodes_on_data(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Those whose first operand lies between an input and an output."""
    fed = reached_from(model.graph, (each.name for each in declared_inputs(model)))
    return [node for node in _needed_nodes(model.graph) if node.input[0] in fed]


def half_float_of(model: onnx.ModelProto) -> HalfFloat | None:
    """The coarser of the 16-bit types that its outputs are cast to or computed in on their way."""
    graphs = list(walk_graphs(model.graph))
    stored = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    stored |= {tensor.name: tensor.data_type for graph in graphs for tensor in graph.initializer}
    types = set()
    for node in _needed_nodes(model.graph):
        read = [stored[name] for name in node.input if name in stored]
        if node.op_type == "Cast":
            types |= {attribute.i for attribute in node.attribute if attribute.name == "to"}
        elif node.op_type in _MOVES and node.input[0] in stored:
            stored |= dict.fromkeys(node.output, read[0])
        elif node.op_type not in READS_ONLY_SHAPES:
            types.update(read)
    return next((half for kind, half in reversed(_HALVES.items()) if kind in types), None)


def _needed_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Those that an output depends on, in the file's order."""
    nodes = list(walk_nodes(graph))
    sources = {name: node.input for node in nodes for name in node.output if name}
    waiting = [value.name for each in walk_graphs(graph) for value in each.output]
    needed = set(waiting)
    while waiting:
        found = set(sources.get(waiting.pop(), ())) - needed
        needed |= found
        waiting += found
    return [node for node in nodes if node.input and not needed.isdisjoint(node.output)]
