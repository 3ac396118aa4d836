"""Rewrites a quantised model so that ONNX Runtime computes it exactly on any processor.

    x @ (w - zero)  ->  x @ ((w + 128) - (zero + 128))      with w as uint8

Without VNNI, an x86 processor adds each two products of uint8 and int8 in 16 bits, which saturate.
On one layer of GPT-2 that moved the result by 0.18. Products of two uint8 are not affected.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from perfgate.zoo.model_file import walk_graphs, walk_nodes

# For each operator, the places of weights and of their zero points among its inputs.
_PLACES = {
    "ConvInteger": [(1, 3)],
    "DynamicQuantizeLSTM": [(1, 9), (2, 11)],
    "DynamicQuantizeMatMul": [(1, 3)],
    "MatMulInteger": [(1, 3)],
    "MatMulIntegerToFloat": [(1, 5)],
    "QAttention": [(1, 7)],
    "QGemm": [(3, 5)],
    "QLinearConv": [(3, 5)],
    "QLinearMatMul": [(3, 5)],
}
_SUFFIX = " as uint8"


def has_integer_products(model: onnx.ModelProto) -> bool:
    return any(node.op_type in _PLACES for node in walk_nodes(model.graph))


def write_unsigned(source: Path, path: Path) -> bool:
    """Write the model with uint8 for its products' int8 weights, and tell whether it had any."""
    model = onnx.load_model(source, format="protobuf")
    signed = {
        tensor.name: tensor
        for graph in walk_graphs(model.graph)
        for tensor in graph.initializer
        if tensor.data_type == onnx.TensorProto.INT8
    }
    signed[""] = numpy_helper.from_array(np.zeros((), np.int8))  # a zero point that is left out
    used: dict[str, None] = {}
    for node in walk_nodes(model.graph):
        for places in _PLACES.get(node.op_type, ()):
            names = [node.input[place] if place < len(node.input) else "" for place in places]
            if all(name in signed for name in names):
                node.input.extend([""] * (max(places) + 1 - len(node.input)))
                for place, name in zip(places, names, strict=True):
                    node.input[place] = name + _SUFFIX
                used |= dict.fromkeys(names)
    for name in used:
        values = np.asarray(numpy_helper.to_array(signed[name]).view(np.uint8) ^ np.uint8(128))
        model.graph.initializer.append(numpy_helper.from_array(values, name + _SUFFIX))
    if used:
        onnx.save_model(model, path, save_as_external_data=True, location=f"{path.name}.data")
    return bool(used)
