"""Finds the inputs that index tables, such as token ids, and how far each may go."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import onnx
from onnx import helper, inliner, numpy_helper, shape_inference

from perfgate.zoo.model_file import is_weight, walk_graphs
from perfgate.zoo.shapes import Shape

_MOVES_FIRST_INPUT = frozenset(
    {"Cast", "CastLike", "Clip", "Compress", "Expand", "Flatten", "Gather", "GatherElements"}
    | {"GatherND", "Identity", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose"}
    | {"Unsqueeze", "SplitToSequence", "SequenceAt"}
)
_MOVES_ANY_INPUT = frozenset({"Concat", "Max", "Min", "Where"})
_INDEXES_ONE_AXIS = frozenset(
    {"Gather", "GatherElements", "GatherBlockQuantized", "Scatter", "ScatterElements"}
)
_INDEXES_LEADING_AXES = frozenset({"GatherND", "ScatterND"})
# The positions of EmbedLayerNormalization's word, segment and position ids, and of their tables.
_EMBEDDING_TABLE_FOR_IDS = {0: 2, 1: 4, 8: 3}
# 0 and 1 are what any other integer input gets, so they are the best guess for an unknown table.
_UNKNOWN_TABLE_ROWS = 2
INVALID_MODEL_ERRORS = (
    shape_inference.InferenceError,
    onnx.checker.ValidationError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True)
class _Facts:
    consumers: Mapping[str, list[tuple[onnx.NodeProto, int]]]
    shapes: Mapping[str, tuple[int | None, ...]]
    constants: Mapping[str, onnx.TensorProto]


def index_limits(model: onnx.ModelProto, shapes: Mapping[str, Shape]) -> dict[str, int]:
    """Map each input that indexes tables to the first value that would leave one of them."""
    limits: dict[str, int] = {}
    # Whether a model is valid is for its backend to say, with a better message than onnx's.
    with suppress(*INVALID_MODEL_ERRORS):
        skeleton = _skeleton(model, shapes)
        if skeleton.functions:
            skeleton = inliner.inline_local_functions(skeleton)
        if limits := _find_limits(skeleton, shapes):
            # A table is not always a plain weight: it may be dequantised or transposed first.
            limits = _find_limits(shape_inference.infer_shapes(skeleton), shapes)
    return limits


def _find_limits(model: onnx.ModelProto, input_names: Iterable[str]) -> dict[str, int]:
    facts = _gather_facts(model)
    limits = {name: min(_limits_on(name, facts), default=None) for name in input_names}
    return {name: max(limit, 1) for name, limit in limits.items() if limit is not None}


def _skeleton(model: onnx.ModelProto, shapes: Mapping[str, Shape]) -> onnx.ModelProto:
    """Copy a model with its weights as inputs, so that onnx's passes do not look for values."""
    graph = model.graph
    inputs = [
        helper.make_tensor_value_info(each.name, each.type.tensor_type.elem_type, shapes[each.name])
        for each in graph.input
        if each.name in shapes
    ]
    inputs += [
        helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in graph.initializer
        if is_weight(tensor)
    ]
    constants = [tensor for tensor in graph.initializer if not is_weight(tensor)]
    return helper.make_model(
        helper.make_graph(graph.node, graph.name, inputs, [], constants),
        opset_imports=model.opset_import,
        functions=model.functions,
    )


def _gather_facts(model: onnx.ModelProto) -> _Facts:
    consumers = defaultdict(list)
    shapes: dict[str, tuple[int | None, ...]] = {}
    tensors: dict[str, onnx.TensorProto] = {}
    for graph in walk_graphs(model.graph):
        for value in (*graph.input, *graph.value_info):
            dims = value.type.tensor_type.shape.dim
            shapes[value.name] = tuple(dim.dim_value or None for dim in dims)
        tensors |= {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            for position, name in enumerate(node.input):
                consumers[name].append((node, position))
            if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
                tensors[node.output[0]] = node.attribute[0].t
    shapes |= {name: tuple(tensor.dims) for name, tensor in tensors.items()}
    constants = {name: tensor for name, tensor in tensors.items() if not is_weight(tensor)}
    return _Facts(consumers, shapes, constants)


def _limits_on(input_name: str, facts: _Facts) -> Iterator[int]:
    """Follow an input's values, and what is added to them, to each table that they index."""
    pending, seen = [(input_name, 0)], {input_name}
    while pending:
        name, offset = pending.pop()
        for node, position in facts.consumers.get(name, []):
            if (rows := _rows_indexed(node, position, facts)) is not None:
                yield rows - offset
            elif (added := _offset_through(node, position, facts)) is not None:
                pending += [
                    (output, offset + added) for output in node.output if output not in seen
                ]
                seen.update(node.output)


def _offset_through(node: onnx.NodeProto, position: int, facts: _Facts) -> int | None:
    """Return the most that a node adds to this input's values, or None if it does more to them."""
    if node.op_type == "Where" and position == 0:
        return None
    if node.op_type in _MOVES_ANY_INPUT or (node.op_type in _MOVES_FIRST_INPUT and position == 0):
        return 0
    if node.op_type == "Add":
        return _largest_value(node.input[1 - position], facts)
    return None


def _rows_indexed(node: onnx.NodeProto, position: int, facts: _Facts) -> int | None:
    """Return the size of what this input of the node indexes, or None if it is no index."""
    if node.op_type == "EmbedLayerNormalization" and position in _EMBEDDING_TABLE_FOR_IDS:
        return _axis_size(node.input[_EMBEDDING_TABLE_FOR_IDS[position]], 0, facts)
    if node.op_type == "OneHot" and position == 0:
        return _largest_value(node.input[1], facts)
    if position != 1:
        return None
    if node.op_type in _INDEXES_ONE_AXIS:
        return _axis_size(node.input[0], _attribute(node, "axis", "gather_axis"), facts)
    if node.op_type in _INDEXES_LEADING_AXES:
        first, count = _attribute(node, "batch_dims"), _axis_size(node.input[1], -1, facts)
        return min(_axis_size(node.input[0], first + axis, facts) for axis in range(count))
    return None


def _axis_size(name: str, axis: int, facts: _Facts) -> int:
    shape = facts.shapes.get(name, ())
    return (shape[axis] if -len(shape) <= axis < len(shape) else None) or _UNKNOWN_TABLE_ROWS


def _largest_value(name: str, facts: _Facts) -> int | None:
    if name not in facts.constants:
        return None
    largest = float(numpy_helper.to_array(facts.constants[name]).max(initial=0))
    return int(largest) if math.isfinite(largest) else None


def _attribute(node: onnx.NodeProto, *names: str) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name in names), 0)
