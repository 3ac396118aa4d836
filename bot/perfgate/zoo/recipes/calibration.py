"""Seeds an ONNX graph's batch norms, and takes their statistics from one run on noise."""

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from perfgate.zoo.recipes import conditioning

_ALL_BUT_CHANNELS = (0, 2, 3)
_ERRORS_ONLY = 3


def calibrate(model: onnx.ModelProto, random: np.random.Generator) -> NDArray[np.float32]:
    """Replace the weights of each batch norm in a model of one image, and return its output."""
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    norms = [node for node in model.graph.node if node.op_type == "BatchNormalization"]
    for node in norms:
        gain, shift = (weights[name] for name in node.input[1:3])
        channels = tuple(gain.dims)
        set_values(gain, random.uniform(*conditioning.GAIN_RANGE, channels))
        set_values(shift, random.normal(conditioning.SHIFT_MEAN, conditioning.SHIFT_STD, channels))

    image = model.graph.input[0]
    size = [dim.dim_value for dim in image.type.tensor_type.shape.dim[1:]]
    noise = random.standard_normal((conditioning.STATISTICS_BATCH, *size), np.float32)
    names = [name for node in norms for name in node.input[3:]]
    output, *statistics = repeatable_session(_measuring_copy(model, names)).run(
        None, {image.name: noise}
    )
    for name, values in zip(names, statistics, strict=True):
        set_values(weights[name], values)
    return np.asarray(output)


def set_values(weight: onnx.TensorProto, values: ArrayLike) -> None:
    weight.CopyFrom(numpy_helper.from_array(np.asarray(values, np.float32), weight.name))


def _measuring_copy(model: onnx.ModelProto, statistics: list[str]) -> onnx.ModelProto:
    """Copy the model so that each batch norm computes its mean and variance, as in training."""
    nodes = []
    for node in model.graph.node:
        if node.op_type == "BatchNormalization":
            nodes += _measure(node.input[0], *node.input[3:])
        nodes.append(node)
    outputs = [model.graph.output[0], *map(helper.make_empty_tensor_value_info, statistics)]
    weights = [tensor for tensor in model.graph.initializer if tensor.name not in statistics]
    graph = helper.make_graph(nodes, model.graph.name, model.graph.input, outputs, weights)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _measure(x: str, mean: str, variance: str) -> list[onnx.NodeProto]:
    centre, offset, square = (f"{mean}/{part}" for part in ("centre", "offset", "square"))
    return [
        helper.make_node("ReduceMean", [x], [centre], axes=_ALL_BUT_CHANNELS),
        helper.make_node("ReduceMean", [centre], [mean], axes=_ALL_BUT_CHANNELS, keepdims=0),
        helper.make_node("Sub", [x, centre], [offset]),
        helper.make_node("Mul", [offset, offset], [square]),
        helper.make_node("ReduceMean", [square], [variance], axes=_ALL_BUT_CHANNELS, keepdims=0),
    ]


def repeatable_session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # One thread sums in one order, so the weights do not depend on the number of cores.
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _ERRORS_ONLY
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers)
