"""Write an ONNX graph whose nodes and weights have names that an edit can refer to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

from benchmarks.escapes.change import Array

Dims = Sequence[int | str]
Operand = str | Array | float | list[int]
"""A value's name, or a constant: an array, a float32 scalar, or a list of int64."""


def pretrained(repository: str, revision: str) -> dict[str, Array]:
    from safetensors.numpy import load_file  # A plain install lacks it.

    return load_file(hf_hub_download(repository, "model.safetensors", revision=revision))


def constant(value: Array | float | list[int], name: str) -> onnx.TensorProto:
    array = np.asarray(value, np.float32 if isinstance(value, float) else None)
    return numpy_helper.from_array(array, name)


def value_info(name: str, dims: Dims, dtype: type = np.float32) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, dims)


class Graph:
    """A node's result has the node's name, and its Nth operand, if constant, is `NAME.N`."""

    def __init__(self, name: str) -> None:
        self.model = onnx.ModelProto(ir_version=8, opset_import=[helper.make_opsetid("", 17)])
        self.model.graph.name = name

    def input(self, name: str, dims: Dims, dtype: type = np.float32) -> str:
        self.model.graph.input.append(value_info(name, dims, dtype))
        return name

    def output(self, name: str, value: str, dims: Dims, dtype: type = np.float32) -> None:
        self.op(name, "Identity", value)
        self.model.graph.output.append(value_info(name, dims, dtype))

    def op(self, name: str, operator: str, *operands: Operand, **attributes: Any) -> str:
        self.model.graph.node.append(self.node(name, operator, *operands, **attributes))
        return name

    def node(
        self, name: str, operator: str, *operands: Operand, **attributes: Any
    ) -> onnx.NodeProto:
        """A node that is not yet in the graph, though its constants are."""
        inputs = []
        for number, operand in enumerate(operands):
            inputs.append(operand if isinstance(operand, str) else f"{name}.{number}")
            if not isinstance(operand, str):
                self.model.graph.initializer.append(constant(operand, inputs[-1]))
        return helper.make_node(operator, inputs, [name], name, **attributes)
