"""Finds the edits to weights that seeded inputs may never look at.

One row of an embedding table counts only for its own token, and one expert only for what is routed
to it. Rescaling, folding and permuting change all of a weight, and are meant to move no output.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from perfgate.system.arrays import Arrays
from perfgate.zoo.model_file import is_weight, walk_graphs, walk_nodes

# A change of less than this share of a weight's largest value is rounding.
_ROUNDING = 1e-3
_MOST_ROWS_EDITED = 0.9
_MOST_VALUES_EDITED = 0.25
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)


@dataclass(frozen=True)
class Edit:
    """`rows` are those of the weight's `length` that differ, the most changed first."""

    weight: str
    length: int
    rows: NDArray[np.intp]


def partial_edits(old: Path, new: Path) -> list[Edit]:
    """In an unchanged graph, a whole weight that got other values is a part of the model too."""
    graphs = [
        onnx.load_model(path, format="protobuf", load_external_data=False).graph
        for path in (old, new)
    ]
    is_same_graph = _wiring(graphs[0]) == _wiring(graphs[1])
    before, after = (_weights(graph, small_too=is_same_graph) for graph in graphs)
    edits = []
    for name, other in _partners(after, before):
        was, now = _values(before[other], old), _values(after[name], new)
        with np.errstate(invalid="ignore", over="ignore"):
            sizes = np.nan_to_num(np.abs(now - was), nan=np.inf, posinf=np.inf)
        sizes[(now == was) | (np.isnan(now) & np.isnan(was))] = 0
        edited = sizes > _ROUNDING * np.abs(was[np.isfinite(was)]).max(initial=0)
        by_row = np.where(edited, sizes, 0).reshape(len(sizes), -1).max(axis=1)
        count, untouched = np.count_nonzero(by_row), sizes.reshape(len(sizes), -1).max(axis=1) == 0
        is_partial = (
            1 - untouched.mean() <= _MOST_ROWS_EDITED or np.mean(sizes > 0) <= _MOST_VALUES_EDITED
        )
        if count and (is_partial or (is_same_graph and _is_replaced(was, now, edited))):
            edits.append(Edit(name, len(sizes), np.argsort(-by_row, kind="stable")[:count]))
    return edits


def edited_rows(
    seeded: Arrays, limits: Mapping[str, int], edits: Sequence[Edit]
) -> dict[str, Arrays]:
    """By label, inputs that index the edited rows of tables. `limits` has their sizes."""
    return {
        f"the edited rows of {edit.weight}": seeded
        | {name: np.resize(edit.rows, seeded[name].shape).astype(seeded[name].dtype)}
        for edit in edits
        for name, limit in limits.items()
        if limit == edit.length
    }


def _wiring(graph: onnx.GraphProto) -> list[tuple[str, ...]]:
    return [(node.op_type, *node.input) for node in walk_nodes(graph)]


def _is_replaced(
    was: NDArray[np.float32], now: NDArray[np.float32], edited: NDArray[np.bool_]
) -> bool:
    """Neither rescaled, which keeps each sign, nor permuted."""
    has_other_signs = bool((np.sign(was) != np.sign(now))[edited].any())
    return has_other_signs and not np.array_equal(np.sort(was, None), np.sort(now, None))


def _weights(graph: onnx.GraphProto, *, small_too: bool) -> dict[str, onnx.TensorProto]:
    """Small tensors of whole numbers are shapes and axes, which have several spellings."""
    tensors = {each.name: each for body in walk_graphs(graph) for each in body.initializer}
    constants = (node for node in walk_nodes(graph) if node.op_type == "Constant")
    tensors |= {node.output[0]: node.attribute[0].t for node in constants}
    return {
        name: tensor
        for name, tensor in tensors.items()
        if (is_weight(tensor) or (small_too and tensor.data_type in _FLOATS))
        and tensor.dims
        and all(tensor.dims)
        and tensor.data_type != tensor.STRING
    }


def _partners(
    ours: Mapping[str, onnx.TensorProto], theirs: Mapping[str, onnx.TensorProto]
) -> Iterator[tuple[str, str]]:
    """Weights of one name and shape, or else the only ones of a shape."""
    counts = Counter(tuple(each.dims) for side in (ours, theirs) for each in side.values())
    by_shape = {tuple(tensor.dims): name for name, tensor in theirs.items()}
    for name, tensor in ours.items():
        shape = tuple(tensor.dims)
        if name in theirs and theirs[name].dims == tensor.dims:
            yield name, name
        elif counts[shape] == 2 and shape in by_shape:
            yield name, by_shape[shape]


def _values(tensor: onnx.TensorProto, model: Path) -> NDArray[np.float32]:
    """Reading external data fills the tensor with it, so a copy does that."""
    copy = onnx.TensorProto()
    copy.CopyFrom(tensor)
    return numpy_helper.to_array(copy, str(model.parent)).astype(np.float32)
