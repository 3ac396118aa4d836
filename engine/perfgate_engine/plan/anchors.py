"""The work around a product or attention that can share its kernel.

Such a node is the anchor of a region. After it comes a result graph: elementwise work on the sums,
while they are in registers. Before it may come an operand graph, which makes an operand from
narrower data as it is loaded.
"""

import heapq
from collections.abc import Container, Iterator, Mapping

from perfgate_engine.builder import holds_quantised_weights
from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import FLOAT8, INT8, UINT4, UINT8
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.movement import Reshape, Transpose
from perfgate_engine.ops.pointwise import Elementwise, Pointwise
from perfgate_engine.ops.window import Conv
from perfgate_engine.plan.placement import is_fusible, is_narrow_product
from perfgate_engine.plan.views import VECTOR_HALVES

MAX_RESULT_NODES = 40
"""A kernel repeats its result graph for each vector of sums that a thread holds."""

MIN_STREAMED_WEIGHTS = 1 << 22
MAX_STREAMING_ROWS = 256

FEW_ROWS = 8
DEPTH_UNIT = 32
"""The streaming kernel takes up to so many rows, and a depth in multiples of so many."""
MAX_HELD_SIZE = 48 << 10
"""Each of its blocks holds the whole left operand in shared memory."""
MAX_NORMED_SIZE = 16 << 10
MAX_POINTWISE_SIZE = 8 << 10
MAX_POINTWISE_NODES = 8
"""Each also repeats the work before it, which takes less than a launch up to these sizes."""

BLOCK_UNIT = 32
"""Packed weights share a scale in multiples of this many: a vector of 4-bit numbers."""

ResultGraph = tuple[Node, ...]
"""An anchor, and nodes computed from it in order. Only the last is read from outside."""


def result_graphs(
    graph: Graph, anchor: Node, places: Mapping[Node, int], taken: Container[Node]
) -> Iterator[ResultGraph]:
    """Ever longer ones, without the nodes that are `taken`. `places` numbers the graph's nodes."""
    inside = [anchor]
    waiting: list[tuple[int, Node]] = []
    while len(inside) <= MAX_RESULT_NODES:
        if not waiting:
            yield tuple(inside)
        for reader in graph.readers[inside[-1]]:
            if reader is None or reader in taken or not _keeps_elements(anchor, reader):
                return
            if (places[reader], reader) not in waiting:
                heapq.heappush(waiting, (places[reader], reader))
        inside.append(heapq.heappop(waiting)[1])


def _keeps_elements(anchor: Node, node: Node) -> bool:
    if isinstance(node.op, Reshape):
        return isinstance(anchor.op, MatMul)
    return isinstance(node.op, Elementwise) and node.size == anchor.size and is_fusible(node)


def operand_graph(graph: Graph, conv: Node, stored: Container[Node]) -> tuple[Node, ...]:
    """Work by channel between a stored value and a 1 x 1 convolution, the last node first."""
    op = conv.op
    if not isinstance(op, Conv) or op.groups > 1 or op.window.is_padded or max(op.window.size) > 1:
        return ()
    chain: list[Node] = []
    x = conv.inputs[0]
    while x.is_computed and not (chain and x in stored):
        sources = [source for source in x.inputs if source.value is None]
        plain = isinstance(x.op, Pointwise) and graph.only_reader(x) is not None
        if not plain or len(sources) != 1 or sources[0].type != x.type:
            return ()
        if any(c.size != c.shape[1] for c in x.inputs if c.value is not None):
            return ()
        chain.append(x)
        (x,) = sources
    return tuple(chain) if x.is_computed else ()


def has_few_rows(product: Node) -> bool:
    """Whether a product has a shape that the streaming kernel takes."""
    if not isinstance(product.op, MatMul) or product.rank > 2:
        return False
    depth, columns = product.inputs[1].shape
    in_vectors = depth > 0 and depth % DEPTH_UNIT == 0 and columns % VECTOR_HALVES == 0
    fits = 0 < product.shape[0] <= min(FEW_ROWS, MAX_HELD_SIZE // max(depth, 1))
    return in_vectors and fits and not is_narrow_product(product)


def behind_reshapes(node: Node) -> Node:
    while isinstance(node.op, Reshape):
        (node,) = node.inputs
    return node


def is_left_to_cublas(product: Node) -> bool:
    return streams_weights(product) and not has_few_rows(product)


def streams_weights(product: Node) -> bool:
    """Whether a product of floats takes the time of reading its weights.

    Tuning finds the weights in the cache, and so would choose a tiled kernel. In a run of
    TinyLlama's step on an H100, that took 15.8 us where cuBLASLt took 13.2.
    """
    if not isinstance(product.op, MatMul) or product.rank > 2:
        return False
    weights = product.inputs[1]
    is_large = weights.size >= MIN_STREAMED_WEIGHTS and weights.dtype.itemsize > 1
    return is_large and not weights.is_computed and product.shape[0] <= MAX_STREAMING_ROWS


def packed_weights(product: Node) -> Node | None:
    """The dequantising of [columns, blocks, block] that a matrix product's weights come from."""
    if not isinstance(product.op, MatMul) or product.inputs[1].op != Transpose((1, 0)):
        return None
    (rows,) = product.inputs[1].inputs
    if not isinstance(rows.op, Reshape):
        return None
    (blocks,) = rows.inputs
    if not holds_quantised_weights(blocks) or blocks.rank != 3 or blocks.shape[0] != rows.shape[0]:
        return None
    values, scale, zero = blocks.inputs
    whole_zero = zero.scalar == 0 if values.dtype == FLOAT8 else zero.dtype in (UINT4, UINT8)
    by_block = blocks.shape[2] % BLOCK_UNIT == 0 and scale.shape[2] == zero.shape[2] == 1
    return blocks if by_block and whole_zero and values.dtype != INT8 else None


def weight_parts(product: Node) -> tuple[Node, ...]:
    """The values, scale and zero point of a product by packed weights."""
    return product.inputs[1].inputs[0].inputs[0].inputs
