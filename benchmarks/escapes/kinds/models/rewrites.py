"""What exporters and converters do to a whole model, rightly or wrongly."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from benchmarks.escapes.change import Array
from benchmarks.escapes.edits import Edit, together
from benchmarks.escapes.networks.graph import Graph, constant
from benchmarks.escapes.networks.surgery import (
    MODEL,
    after,
    attributes,
    matching,
    on_model,
    on_nodes,
    weights,
)


def _diagonal(filters: Array) -> Array:
    return filters * np.eye(len(filters), dtype=filters.dtype)[:, :, None, None]


DENSE_DEPTHWISE = together(weights("*conv_dw.1", _diagonal), attributes("*conv_dw", group=1))
"""The classifier with the same outputs, and many times the work."""


@on_model
def weights_as_inputs(model: onnx.ModelProto) -> None:
    for tensor in model.graph.initializer:
        info = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        model.graph.input.append(info)


@on_model
def products_in_doubles(model: onnx.ModelProto) -> None:
    nodes = []
    for node in model.graph.node:
        if node.op_type != "MatMul":
            nodes.append(node)
            continue
        g = Graph("")
        wide = [g.op(f"{node.name}.{i}.wide", "Cast", x, to=11) for i, x in enumerate(node.input)]
        g.op(node.name, "Cast", g.op(f"{node.name}.wide", "MatMul", *wide), to=1)
        nodes += g.model.graph.node
    _set_nodes(model, nodes)


@on_model
def weights_as_nodes(model: onnx.ModelProto) -> None:
    made = [helper.make_node("Constant", [], [x.name], value=x) for x in model.graph.initializer]
    _set_nodes(model, [*made, *model.graph.node])
    del model.graph.initializer[:]


@on_model
def numbered_nodes(model: onnx.ModelProto) -> None:
    """As another exporter would name them, and their results."""
    outputs = {output.name for output in model.graph.output}
    inner = [node.output[0] for node in model.graph.node if node.output[0] not in outputs]
    names = {name: f"val_{number}" for number, name in enumerate(inner)}
    for number, node in enumerate(model.graph.node):
        node.name = f"node_{node.op_type}_{number}"
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]


def folded_norms(epsilon: float = 1e-5) -> Edit:
    def fold(model: onnx.ModelProto) -> None:
        tensors = {tensor.name: tensor for tensor in model.graph.initializer}
        nodes = {node.name: node for node in model.graph.node}
        for norm in [node for node in nodes.values() if node.op_type == "BatchNormalization"]:
            conv = nodes[norm.input[0]]
            parts = [tensors[name] for name in (conv.input[1], *norm.input[1:])]
            filters, scale, bias, mean, variance = map(numpy_helper.to_array, parts)
            factor = scale / np.sqrt(variance + epsilon)
            parts[0].CopyFrom(constant(filters * factor[:, None, None, None], parts[0].name))
            parts[1].CopyFrom(constant(bias - mean * factor, parts[1].name))
            for unused in parts[2:]:
                model.graph.initializer.remove(unused)
            conv.input.append(parts[1].name)
            conv.output[0] = norm.output[0]
            model.graph.node.remove(norm)

    return on_model(fold)


def opset(version: int) -> Edit:
    return on_model(lambda m: m.CopyFrom(version_converter.convert_version(m, version)))


def external_data(root: Path) -> None:
    model = onnx.load(root / MODEL)
    onnx.save(model, root / MODEL, save_as_external_data=True, location="model.data")


def operand(node: str, number: int, value: str) -> Edit:
    return on_nodes(node, lambda each: each.input.__setitem__(number, value))


def without_output(name: str) -> Edit:
    return on_model(lambda m: m.graph.output.remove(*matching(m.graph.output, name)))


def traced_as(node: str, value: Array) -> Edit:
    """The node's result is frozen at what it was for the example input."""
    return after(node, lambda g, x: g.op(f"{x}.traced", "Identity", value))


def _set_nodes(model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> None:
    copies = onnx.GraphProto(node=nodes)
    del model.graph.node[:]
    model.graph.node.extend(copies.node)
