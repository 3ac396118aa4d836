"""What a model file rounds while it runs, which decides how close two runtimes can come."""

import onnx
from onnx import TensorProto

from perfgate.records import HalfFloat, Quantisation
from perfgate.zoo.model_file import walk_graphs

_HALVES: dict[int, HalfFloat] = {
    TensorProto.FLOAT16: HalfFloat.FP16,
    TensorProto.BFLOAT16: HalfFloat.BF16,
}
# Files that only store their weights in 16 bits read them through these.
_EXACT = ("Cast", "Gather")


def quantisation_of(model: onnx.ModelProto) -> Quantisation | None:
    """Weights that are only dequantised round nothing while the model runs."""
    operators = {node.op_type for graph in walk_graphs(model.graph) for node in graph.node}
    if any(operator.startswith("DynamicQuantize") for operator in operators):
        return Quantisation.DYNAMIC
    rounds = any(operator.startswith(("QuantizeLinear", "QLinear")) for operator in operators)
    return Quantisation.STATIC if rounds else None


def half_float_of(model: onnx.ModelProto) -> HalfFloat | None:
    """The coarser of the 16-bit types that it casts to or computes on."""
    graphs = list(walk_graphs(model.graph))
    nodes = [node for graph in graphs for node in graph.node]
    given = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    given |= {tensor.name: tensor.data_type for graph in graphs for tensor in graph.initializer}
    types = {given.get(name) for node in nodes if node.op_type not in _EXACT for name in node.input}
    types |= {each.i for node in nodes if node.op_type == "Cast" for each in _target(node)}
    return next((half for kind, half in reversed(_HALVES.items()) if kind in types), None)


def _target(cast: onnx.NodeProto) -> list[onnx.AttributeProto]:
    return [attribute for attribute in cast.attribute if attribute.name == "to"]
