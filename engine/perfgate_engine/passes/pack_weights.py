"""Keep quantised weights narrow where a kernel reads them so, and expand the others once.

    x @ dequantise(w)  ->  x @ transpose(reshape(dequantise(w[columns, blocks, block])))

That is the one form that the kernel for packed weights takes: unsigned or E4M3 numbers, with each
column's side by side. A column with one scale is padded to a whole block. A table that is only
looked up stays narrow as it is.
"""

from collections.abc import Callable

import numpy as np

from perfgate_engine.builder import evaluated, holds_quantised_weights
from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import INT8, UINT8
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.movement import Gather, Reshape, Slice, Transpose
from perfgate_engine.passes.rewrite import Rewriter, rewrite
from perfgate_engine.plan.anchors import BLOCK_UNIT, packed_weights


def pack_weights(b: Rewriter, node: Node) -> Node | None:
    if not isinstance(node.op, MatMul) or node.rank != 2:
        return None
    x, w = node.inputs
    depth_axis = 0
    if isinstance(w.op, Transpose):
        w, depth_axis = w.inputs[0], 1
    if isinstance(w.op, Slice) and _cuts_only_the_end(w, depth_axis):
        (w,) = w.inputs
    blocks = w.inputs[0] if isinstance(w.op, Reshape) else w
    if not holds_quantised_weights(blocks) or not (parts := _by_columns(b, blocks, w, depth_axis)):
        return None
    values, scale, zero = parts
    if values.dtype == INT8 == zero.dtype:
        values, zero = (b.map(pw.XOR, b.cast(part, UINT8), 128) for part in (values, zero))
    if values.shape[1] == scale.shape[2] == zero.shape[2] == 1 and values.shape[2] > BLOCK_UNIT:
        values = b.pad(values, (0, 0, 0), (0, 0, -values.shape[2] % BLOCK_UNIT))
    rows = b.reshape(b.apply(blocks.op, values, scale, zero, absorbs=[blocks]), (node.shape[1], -1))
    x = b.pad(x, (0, 0), (0, rows.shape[1] - x.shape[1]))
    product = b.apply(node.op, x, b.swap_last_axes(rows))
    return product if packed_weights(product) else None


def _cuts_only_the_end(w: Node, axis: int) -> bool:
    return (
        w.op == Slice(tuple(map(range, w.shape)))
        and w.shape[1 - axis] == w.inputs[0].shape[1 - axis]
    )


def _by_columns(b: Rewriter, blocks: Node, matrix: Node, depth_axis: int) -> list[Node] | None:
    """The values, scale and zero point as [columns, blocks, block]."""
    column_axis = (blocks.rank - 1) * (1 - depth_axis)
    if blocks.rank > 3 or blocks.shape[column_axis] != matrix.shape[1 - depth_axis]:
        return None
    order = (column_axis, *(axis for axis in range(blocks.rank) if axis != column_axis))
    parts = [b.transpose(part, order) for part in blocks.inputs]
    return [b.reshape(x, (x.shape[0], -1, x.shape[-1])) for x in parts]


def expand_other_weights(graph: Graph, keeps_packed: Callable[[Node], bool]) -> Graph:
    """Fold each dequantised constant, unless all its readers take it narrow."""

    def stays(node: Node) -> bool:
        return all(reader and reads_narrow(reader, node) for reader in graph.readers[node])

    def reads_narrow(reader: Node, node: Node) -> bool:
        if isinstance(reader.op, Reshape | Transpose | Slice):
            return stays(reader)
        is_weights = packed_weights(reader) is not None and reader.inputs[0] is not node
        return (is_weights or isinstance(reader.op, Gather)) and keeps_packed(reader)

    def expand(b: Rewriter, node: Node) -> Node | None:
        if not holds_quantised_weights(node) or stays(b.original):
            return None
        return b.constant(evaluated(node, [np.asarray(part.value) for part in node.inputs]))

    return rewrite(graph, expand)
