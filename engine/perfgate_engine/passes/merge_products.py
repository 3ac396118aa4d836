"""Make one product of those that multiply the same input by different weights, as Q, K and V do.

    x @ w1 + b1, x @ w2 + b2  ->  slices of x @ [w1 w2] + [b1 b2]

Sound because each column of the result depends on its own column of the weights alone. Products
with a residual stay apart, and so do those with different activations.
"""

from collections import defaultdict

import numpy as np

from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.passes.rewrite import Rewriter, rewrite
from perfgate_engine.plan.views import VECTOR_HALVES

MAX_WEIGHT_BYTES = 10 << 20
"""Larger products fill the device by themselves, and joining them would copy their weights."""


def merge_products(graph: Graph) -> Graph:
    groups: defaultdict[object, list[Node]] = defaultdict(list)
    for node in filter(_can_merge, graph.nodes):
        groups[node.inputs[0], node.op].append(node)
    members = {node: group for group in groups.values() if len(group) > 1 for node in group}
    joined: dict[Node, list[Node]] = {}

    def merge(b: Rewriter, node: Node) -> Node | None:
        if not (group := members.get(b.original)):
            return None
        b.origins = ()
        b.absorb(*group)
        if group[0] not in joined:
            columns = zip(*(member.inputs[1:] for member in group), strict=True)
            joined[group[0]] = [
                b.constant(np.concatenate([np.asarray(x.value) for x in parts], axis=1))
                for parts in columns
            ]
        product = b.apply(node.op, node.inputs[0], *joined[group[0]])
        start = sum(member.shape[1] for member in group[: group.index(b.original)])
        b.origins = node.origins
        return b.slice(product, 1, start, start + node.shape[1])

    return rewrite(graph, merge)


def _can_merge(node: Node) -> bool:
    if not isinstance(node.op, MatMul) or node.op.epilogue.residual or node.rank != 2:
        return False
    weights = node.inputs[1]
    return (
        all(source.value is not None for source in node.inputs[1:])
        # Readers slow down on a slice that does not start on a whole vector.
        and node.shape[1] % VECTOR_HALVES == 0
        and weights.size * weights.dtype.itemsize < MAX_WEIGHT_BYTES
    )
