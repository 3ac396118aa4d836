"""What a case computes in, where the precision in its id does not say so."""

import onnx
from onnx import TensorProto, helper

from perfgate.measure.accuracy.rounding import half_float_of, nodes_on_data
from perfgate.zoo import Case
from perfgate.zoo.model_file import walk_graphs, walk_nodes

_IN_INT8 = ("DynamicQuantize", "QLinear", "QGemm", "QAttention", "MatMulInteger", "ConvInteger")
_DEFAULT_BITS = 4


def computes_in(case: Case, model: onnx.ModelProto) -> tuple[str, ...]:
    """Such as ("int8",) or ("int4 weights", "fp16"). Empty where the id says it all."""
    stored = {x.name: x for graph in walk_graphs(model.graph) for x in graph.initializer}
    stored |= {
        node.output[0]: node.attribute[0].t
        for node in walk_nodes(model.graph)
        if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t")
    }
    rounded = [name for node in nodes_on_data(model) if (name := _rounds_to(node, stored))]
    held = [name for node in walk_nodes(model.graph) if (name := _weights_of(node, stored))]
    weights = [f"{name} weights" for name in held if name not in rounded]
    floats = str(half_float_of(model) or case.computed_in)
    return tuple(dict.fromkeys([*rounded, *weights, *[floats] * (floats != case.precision)]))


def _rounds_to(node: onnx.NodeProto, stored: dict[str, TensorProto]) -> str | None:
    if node.op_type != "QuantizeLinear":
        return "int8" if node.op_type.startswith(_IN_INT8) else None
    if len(node.input) > 2 and node.input[2] in stored:
        return _name(stored[node.input[2]].data_type)
    return _name(_integer(node, "output_dtype") or TensorProto.UINT8)


def _weights_of(node: onnx.NodeProto, stored: dict[str, TensorProto]) -> str | None:
    if node.op_type == "MatMulNBits":
        return f"int{_integer(node, 'bits') or _DEFAULT_BITS}"
    if node.op_type == "DequantizeLinear" and node.input and node.input[0] in stored:
        weights = stored[node.input[0]]
        return _name(weights.data_type) if len(weights.dims) > 1 else None
    return None


def _integer(node: onnx.NodeProto, name: str) -> int:
    return next((int(each.i) for each in node.attribute if each.name == name), 0)


def _name(data_type: int) -> str | None:
    """By kind and width alone: uint8 is int8, and both kinds of 8-bit float are fp8."""
    if data_type not in helper.get_all_tensor_dtypes():
        return None
    name = str(helper.tensor_dtype_to_np_dtype(data_type).name)
    return name.removeprefix("u").replace("float", "fp").partition("_")[0]
