"""Layout: the memory order of each value, and the views that each library call can take.

Shapes stay as the model has them; only strides change. A convolution's result is channels-last, and
whatever is computed from it keeps that order, so no transposes appear between convolutions.
"""

import math
from collections.abc import Mapping

from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import FLOAT32, HALVES, Shape
from perfgate_engine.ops.indexing import Append
from perfgate_engine.ops.linalg import Attention, MatMul
from perfgate_engine.ops.movement import Broadcast, Concat, Gather, Pad, Reshape, Slice, Transpose
from perfgate_engine.ops.pointwise import Elementwise
from perfgate_engine.ops.reduce import Reduction
from perfgate_engine.ops.sampling import RoiAlign
from perfgate_engine.ops.window import Conv, Pool, Unfold
from perfgate_engine.plan.anchors import is_left_to_cublas
from perfgate_engine.plan.fusion import Fusion
from perfgate_engine.plan.placement import has_device_code, is_fusible, is_narrow_product
from perfgate_engine.plan.views import (
    VECTOR_BYTES,
    VECTOR_HALVES,
    Order,
    View,
    channels_last,
    new_view,
    order_of,
)

HEADS_INSIDE = (0, 2, 1, 3)
"""Attention's result in this order makes the usual transpose and reshape after it a view."""

FEW_ROWS = 32
"""With no more queries to a head of keys, attention takes the time of reading keys and values."""

OUTPUT = -1
"""Stands for the result where an operand's number is expected."""

MAX_FLATTENED_WORK = 12
"""A norm has fewer operations in a row between its two reshapes."""


def choose_orders(graph: Graph, fusion: Fusion) -> dict[Node, Order]:
    orders: dict[Node, Order] = {}
    anchors = {node: result[0] for result in fusion.results.values() for node in result[1:]}
    for node in graph.nodes:
        if anchor := anchors.get(node):
            same = anchor.shape == node.shape
            orders[node] = orders[anchor] if same else tuple(range(node.rank))
        else:
            orders[node] = _inherited(node, orders)
    for node in graph.nodes:
        if not is_fusible(node):
            for number, source in enumerate(node.inputs):
                if is_fusible(source) and source not in fusion.library_results:
                    orders[source] = operand_order(node, number)
    return orders


def natural_orders(graph: Graph) -> dict[Node, Order]:
    """The orders as far as they are known before fusion."""
    orders: dict[Node, Order] = {}
    for node in graph.nodes:
        orders[node] = _inherited(node, orders)
    return orders


def before_flattening(x: Node, orders: Mapping[Node, Order]) -> Node | None:
    """The value that `x` comes from by a reshape that is no view, and then elementwise work.

    Exporters write a group norm so. Kernels read that value in place, so its order counts.
    """
    for _ in range(MAX_FLATTENED_WORK):
        whole = [source for source in x.inputs if source.value is None and source.size == x.size]
        if not whole or not isinstance(x.op, Elementwise | Reshape):
            return None
        if isinstance(x.op, Reshape):
            return None if _order_of_view(whole[0], x.shape, orders) else whole[0]
        x = whole[0]
    return None


def _order_of_view(x: Node, shape: Shape, orders: Mapping[Node, Order]) -> Order | None:
    view = new_view(x.dtype, x.shape, orders[x]).reshaped(shape)
    return view.order if view else None


def operand_order(node: Node, number: int) -> Order:
    """An order in which a call that is not fused takes this operand."""
    operand = node if number == OUTPUT else node.inputs[number]
    rank = operand.rank
    if isinstance(node.op, Conv | Pool) or (isinstance(node.op, RoiAlign) and rank == 4):
        return channels_last(rank)
    if isinstance(node.op, Attention) and number == OUTPUT:
        return HEADS_INSIDE
    if isinstance(node.op, MatMul) and number == 1:
        # Weights stay as the file has them, which saves transposing them.
        by_columns = operand.value is not None and order_of(operand.value.strides)[-1] == rank - 2
        if by_columns or is_narrow_product(node):
            return (*range(rank - 2), rank - 1, rank - 2)
    return tuple(range(rank))


def order_for_tensor_cores(node: Node, number: int) -> Order:
    """The same, for 16-bit operands on a GPU. wgmma takes weights column by column."""
    operand = node.inputs[number]
    is_weights = isinstance(node.op, MatMul) and number == 1 and operand.value is not None
    in_vectors = operand.rank == 2 and not any(n % VECTOR_HALVES for n in operand.shape)
    if is_weights and in_vectors and not is_left_to_cublas(node):
        return (1, 0)
    return operand_order(node, number)


def takes(node: Node, number: int, view: View) -> bool:
    """Whether a call that is not fused can use this view for an operand, without a copy."""
    if min(view.strides, default=0) < 0:
        return False
    match node.op if has_device_code(node) else None:
        case Conv() if number == OUTPUT:
            return _is_packed(node, number, view) or (
                _has_aligned_rows(view, 1) and as_pixels(view) is not None
            )
        case Conv() as conv if number == 0 and conv.is_matrix_product and view.dtype in HALVES:
            pixels = as_pixels(view)
            is_section = pixels and _has_aligned_rows(view, 1) and leading_dimension(pixels, 2)
            return bool(is_section) or _is_packed(node, number, view)
        case MatMul() if is_narrow_product(node) and number != OUTPUT:
            return _has_aligned_rows(view, node.rank - 1 - number)
        case MatMul():
            matrices = as_matrices(view)
            if matrices is None:
                return False
            by_columns = number in (0, 1) and leading_dimension(matrices, 1) is not None
            return by_columns or leading_dimension(matrices, 2) is not None
        case Attention():
            return number >= 3 or _has_aligned_rows(view, 3)
        case Append() if number in (0, 1):
            return _has_aligned_rows(view, 3)
    return _is_packed(node, number, view)


def rounds_as_it_reads(node: Node, number: int, view: View) -> bool:
    """Whether a 16-bit call takes this operand in float32, as a decoding step does its cache."""
    if (
        not isinstance(node.op, Attention)
        or number not in (1, 2)
        or view.buffer.contents is not None
    ):
        return False
    q, k = node.inputs[:2]
    return view.dtype == FLOAT32 and q.shape[2] * q.shape[1] // k.shape[1] <= FEW_ROWS


def as_matrices(view: View) -> View | None:
    """The view as [batch, rows, columns]."""
    rows, columns = view.shape[-2:]
    return view.reshaped((math.prod(view.shape[:-2]), rows, columns))


def as_pixels(view: View) -> View | None:
    """An image [batch, channels, ...] as one matrix [1, pixels, channels]."""
    moved = view.transposed(channels_last(len(view.shape)))
    return moved.reshaped((1, math.prod(moved.shape[:-1]), moved.shape[-1]))


def leading_dimension(matrices: View, packed_axis: int) -> int | None:
    """BLAS's distance between lines, if elements along `packed_axis` (1 or 2) are adjacent."""
    length, other = matrices.shape[packed_axis], 3 - packed_axis
    if length > 1 and matrices.strides[packed_axis] != 1:
        return None
    distance = matrices.strides[other] if matrices.shape[other] > 1 else length
    return distance if distance >= length else None


def _is_packed(node: Node, number: int, view: View) -> bool:
    return view.alignment == VECTOR_BYTES and view.is_packed(operand_order(node, number))


def _has_aligned_rows(view: View, axis: int) -> bool:
    others = (stride for other, stride in enumerate(view.strides) if other != axis)
    return (
        view.strides[axis] == 1
        and view.alignment == VECTOR_BYTES
        and all(stride * view.dtype.itemsize % VECTOR_BYTES == 0 for stride in others)
    )


def _inherited(node: Node, orders: dict[Node, Order]) -> Order:
    plain = tuple(range(node.rank))
    op = node.op
    if not is_fusible(node):
        return operand_order(node, OUTPUT)
    match op:
        case Transpose(axes):
            return tuple(axes.index(axis) for axis in orders[node.inputs[0]])
        case Unfold():
            (x,) = node.inputs
            return (*range(x.rank, node.rank), *orders[x])
        case Reshape(shape):
            (x,) = node.inputs
            if (source := before_flattening(x, orders)) and source.shape == shape:
                return orders[source]
            # Pixels that are rearranged, as after a transposed convolution, keep their channels.
            keeps_channels = shape[:2] == x.shape[:2] and len(shape) > 2 and orders[x][-1] == 1
            otherwise = channels_last(len(shape)) if keeps_channels else plain
            return _order_of_view(x, shape, orders) or otherwise
        case Gather() if node.inputs[1].rank == 1:
            return orders[node.inputs[0]]
    if isinstance(op, Elementwise | Slice | Broadcast | Pad | Concat | Reduction):
        computed = (source for source in node.inputs if source.value is None)
        largest = max(computed, key=lambda x: (x.size, orders[x] != plain), default=None)
        if largest:
            return orders[largest]
    return plain
