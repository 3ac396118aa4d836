"""Make one product of those that multiply the same input by different weights, as Q, K and V do.

    x @ w1 + b1, x @ w2 + b2  ->  slices of x @ [w1 w2] + [b1 b2]

Sound because each column of the result depends on its own column of the weights alone. The work
that would share a product's kernel is joined with it, so products with unlike work stay apart, and
so do those with a residual.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise

from perfgate_engine.ir.graph import Graph, Node, origins_of
from perfgate_engine.ir.types import FLOAT16, packed_bytes
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.movement import Reshape, with_extent
from perfgate_engine.ops.pointwise import Elementwise
from perfgate_engine.ops.quantise import Quantise
from perfgate_engine.passes.rewrite import Rewriter, rewrite
from perfgate_engine.plan.anchors import has_few_rows, packed_weights
from perfgate_engine.plan.library import library_calls
from perfgate_engine.plan.placement import is_narrow_product
from perfgate_engine.plan.views import VECTOR_BYTES, VECTOR_HALVES

MAX_WEIGHT_BYTES = 10 << 20
"""Larger products fill the device by themselves, and joining them would copy their weights."""

Chain = list[Node]
"""A product, and the nodes that follow it one by one."""


def merge_products(graph: Graph) -> Graph:
    groups: defaultdict[Hashable, list[Chain]] = defaultdict(list)
    for node in filter(_can_merge, graph.nodes):
        if (chain := _chain(graph, node)) and (form := _form(graph, chain)):
            groups[form].append(chain)
    members = {chain[-1]: group for group in groups.values() if len(group) > 1 for chain in group}
    joined: dict[Node, Node] = {}

    def merge(b: Rewriter, node: Node) -> Node | None:
        if not (group := members.get(b.original)):
            return None
        ends, widths = [chain[-1] for chain in group], [chain[0].shape[1] for chain in group]
        if ends[0] not in joined:
            joined[ends[0]] = _joined(b, group, widths)
        place = ends.index(b.original)
        b.origins, start = node.origins, sum(widths[:place])
        return b.reshape(b.slice(joined[ends[0]], 1, start, start + widths[place]), node.shape)

    return rewrite(graph, merge)


def _can_merge(node: Node) -> bool:
    if not isinstance(node.op, MatMul) or node.rank != 2:
        return False
    weights = _weights(node)[0]
    # Readers slow down on a slice that does not start on a whole vector.
    unit = VECTOR_BYTES if is_narrow_product(node) else VECTOR_HALVES
    # Those of few rows can share a kernel with the work between them, as they do in 16 bits.
    counted_as = FLOAT16 if packed_weights(node) and has_few_rows(node) else weights.dtype
    small = packed_bytes(weights.size, counted_as) < MAX_WEIGHT_BYTES
    return weights.value is not None and node.shape[1] % unit == 0 and small


def _weights(product: Node) -> tuple[Node, ...]:
    blocks = packed_weights(product)
    return blocks.inputs if blocks else product.inputs[1:]


def _chain(graph: Graph, product: Node) -> Chain | None:
    chain, narrow = [product], is_narrow_product(product)
    *_, call = library_calls(graph, product)
    while narrow or chain[-1] is not call.result:
        last, reader = chain[-1], graph.only_reader(chain[-1])
        if isinstance(last.op, Quantise) or not reader or reader.shape[-1:] != product.shape[1:]:
            break
        if not isinstance(reader.op, Elementwise | Reshape) or reader.size != product.size:
            break
        chain.append(reader)
    work_follows = any(x and isinstance(x.op, Elementwise) for x in graph.readers[chain[-1]])
    return None if narrow and work_follows and chain[-1].dtype.itemsize > 1 else chain


def _form(graph: Graph, chain: Chain) -> Hashable | None:
    """Equal for chains that can be joined. None if an operand differs from row to row."""
    product = chain[0]

    def of_operand(x: Node) -> Hashable | None:
        if x.size > 1 and not x.size == x.shape[-1] == product.shape[1]:
            return None
        if x.value is not None:
            return x.dtype
        if isinstance(x.op, Elementwise | Reshape) and graph.only_reader(x):
            forms = tuple(map(of_operand, x.inputs))
            return None if any(form is None for form in forms) else (x.op, forms)
        return x if x.size == 1 else None

    steps = [
        (node.op, *("sums" if x is last else of_operand(x) for x in node.inputs))
        for last, node in pairwise(chain)
        if not isinstance(node.op, Reshape)
    ]
    if any(form is None for step in steps for form in step):
        return None
    packed = packed_weights(product)
    weights = [(x.dtype, x.shape[1:] if packed else ()) for x in _weights(product)]
    return product.inputs[0], *weights, *steps


def _joined(b: Rewriter, group: Sequence[Chain], widths: Sequence[int]) -> Node:
    def side_by_side(parts: Sequence[Node], axis: int) -> Node:
        if len(set(parts)) == 1 and parts[0].size == 1:
            return parts[0]
        shapes = (with_extent(x.shape, axis, n) for x, n in zip(parts, widths, strict=True))
        return b.concat([*map(b.broadcast, parts, shapes)], axis)

    def operand(parts: Sequence[Node]) -> Node:
        first = parts[0]
        if first.value is not None:
            return side_by_side([b.reshape(x, (1, -1)) for x in parts], 1)
        if len(set(parts)) == 1:
            return b.reshape(b.rewritten[first], (1, 1))
        sources = [*map(operand, zip(*(x.inputs for x in parts), strict=True))]
        return sources[0] if isinstance(first.op, Reshape) else b.apply(first.op, *sources)

    products = [chain[0] for chain in group]
    columns = list(zip(*map(_weights, products), strict=True))
    b.origins = origins_of(products)
    if blocks := packed_weights(products[0]):
        rows = b.apply(blocks.op, *(side_by_side(parts, 0) for parts in columns))
        weights = b.swap_last_axes(b.reshape(rows, (sum(widths), -1)))
    else:
        weights = side_by_side(columns[0], 1)
    y = b.apply(MatMul(), b.rewritten[products[0].inputs[0]], weights)
    work = ([x for x in chain[1:] if not isinstance(x.op, Reshape)] for chain in group)
    for nodes in zip(*work, strict=True):
        b.origins = origins_of(nodes)
        sources = zip(*(node.inputs for node in nodes), strict=True)
        y = b.apply(nodes[0].op, *(y if xs[0] in group[0] else operand(xs) for xs in sources))
    return y
