"""Edits to a repository's model file, by the names of its nodes and weights."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.escapes.change import Array
from benchmarks.escapes.edits import Edit, StaleEditError
from benchmarks.escapes.networks.graph import Graph, Operand, constant

MODEL = "model.onnx"

Named = TypeVar("Named", onnx.NodeProto, onnx.TensorProto, onnx.ValueInfoProto)


def save(network: Callable[[], onnx.ModelProto], file: str = MODEL) -> Edit:
    return lambda root: onnx.save(network(), root / file)


def on_model(change: Callable[[onnx.ModelProto], object]) -> Edit:
    def edit(root: Path) -> None:
        model = onnx.load(root / MODEL)
        change(model)
        onnx.save(model, root / MODEL)

    return edit


def matching(items: Iterable[Named], pattern: str) -> list[Named]:
    if found := [item for item in items if fnmatchcase(item.name, pattern)]:
        return found
    raise StaleEditError(f"the model has nothing named {pattern}")


def weights(pattern: str, change: Callable[[Array], Array | float]) -> Edit:
    def edit(model: onnx.ModelProto) -> None:
        for tensor in matching(model.graph.initializer, pattern):
            old = numpy_helper.to_array(tensor)
            tensor.CopyFrom(constant(np.asarray(change(old.copy()), old.dtype), tensor.name))

    return on_model(edit)


def fill(pattern: str, value: float, where: Any = ...) -> Edit:
    def change(array: Array) -> Array:
        array[where] = value
        return array

    return weights(pattern, change)


def on_nodes(pattern: str, change: Callable[[onnx.NodeProto], object]) -> Edit:
    return on_model(lambda model: [change(node) for node in matching(model.graph.node, pattern)])


def attributes(pattern: str, **values: Any) -> Edit:
    def change(node: onnx.NodeProto) -> None:
        kept = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        del node.attribute[:]
        node.attribute.extend(helper.make_attribute(*each) for each in (kept | values).items())

    return on_nodes(pattern, change)


def become(pattern: str, operator: str = "Identity") -> Edit:
    """The nodes keep their first operand alone."""

    def change(node: onnx.NodeProto) -> None:
        node.CopyFrom(helper.make_node(operator, node.input[:1], node.output, node.name))

    return on_nodes(pattern, change)


def after(pattern: str, build: Callable[[Graph, str], str]) -> Edit:
    """Passes each node's result through more nodes, whose names start with `build`'s argument."""

    def edit(model: onnx.ModelProto) -> None:
        for node in matching(model.graph.node, pattern):
            added, result = Graph(""), node.output[0]
            node.output[0] = f"{result}.before"
            build(added, node.output[0])
            added.model.graph.node[-1].output[0] = result
            place = [each.name for each in model.graph.node].index(node.name) + 1
            for each in reversed(added.model.graph.node):
                model.graph.node.insert(place, each)
            model.graph.initializer.extend(added.model.graph.initializer)

    return on_model(edit)


def then(pattern: str, operator: str, *operands: Operand, **settings: Any) -> Edit:
    return after(pattern, lambda g, x: g.op(f"{x}.then", operator, x, *operands, **settings))


def rename(**names: str) -> Edit:
    """Renames inputs and outputs, everywhere that they are used."""

    def edit(model: onnx.ModelProto) -> None:
        for value in [*model.graph.input, *model.graph.output]:
            value.name = names.get(value.name, value.name)
        for node in model.graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]

    return on_model(edit)
