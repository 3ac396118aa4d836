"""Quantises the products by weights in an ONNX model, and leaves all else in floats.

That is the form of exports for TensorRT: symmetric scales, with QuantizeLinear and DequantizeLinear
before each product's input, and DequantizeLinear behind its weights.
"""

from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from perfgate.zoo.recipes.calibration import repeatable_session

INT8 = np.dtype(np.int8)
FP8 = np.dtype(ml_dtypes.float8_e4m3fn)
_LARGEST = {INT8: 127, FP8: 448}

Feeds = Mapping[str, NDArray[Any]]


def quantise_products(model: onnx.ModelProto, dtype: DTypeLike, calibration: Feeds) -> None:
    """Inputs get one scale each. Weights get one a column in int8, and one in all in fp8."""
    graph, narrow = model.graph, np.dtype(dtype)
    weights = {tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2}
    products = [x for x in graph.node if x.op_type == "MatMul" and x.input[1] in weights]
    peaks = _peaks(model, list(dict.fromkeys(node.input[0] for node in products)), calibration)

    def constant(name: str, values: Any) -> str:
        graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def scaling(name: str, peak: Any) -> list[str]:
        scale = np.asarray(peak / _LARGEST[narrow], np.float32)
        zero = np.zeros(scale.shape, narrow)
        return [constant(f"{name}/scale", scale), constant(f"{name}/zero", zero)]

    def step(operator: str, inputs: list[str], name: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    nodes: list[onnx.NodeProto] = []
    rounded: dict[str, str] = {}
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights:
            x, w = node.input
            if x not in rounded:
                given = scaling(x, peaks[x])
                steps = step("QuantizeLinear", [x, *given], f"{x}/quantised")
                rounded[x] = step("DequantizeLinear", [steps, *given], f"{x}/rounded")
            values = numpy_helper.to_array(weights[w])
            peak = np.abs(values).max(axis=0 if narrow == INT8 else None)
            scaled = values / peak * _LARGEST[narrow]
            stored = (np.rint(scaled) if narrow == INT8 else scaled).astype(narrow)
            weights[w].CopyFrom(numpy_helper.from_array(stored, w))
            restored = step("DequantizeLinear", [w, *scaling(w, peak)], f"{w}/rounded", axis=1)
            node.input[:] = [rounded[x], restored]
        nodes.append(node)
    reordered = onnx.GraphProto(node=nodes)
    del graph.node[:], graph.value_info[:]
    graph.node.extend(reordered.node)


def _peaks(model: onnx.ModelProto, names: list[str], feeds: Feeds) -> dict[str, float]:
    """The largest size of each of these values, in one run."""
    count = len(model.graph.output)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    values = repeatable_session(model).run(names, dict(feeds))
    del model.graph.output[count:]
    return {name: float(np.abs(x).max()) for name, x in zip(names, values, strict=True)}
