"""Make one top-k of many that are alike, as a detector has one for each class.

    top(x1), top(x2), top(x3)  ->  the parts of top(stack(x1, x2, x3))

A row has one block, so each of them alone would leave the device idle. Two top-ks do not depend on
each other if equally many others lie on the longest way to each.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ops.indexing import TopIndices
from perfgate_engine.passes.rewrite import Rewriter, rewrite

MIN_TOPS = 3
"""Stacking may take a launch of its own."""
MAX_SIZE = 1 << 15
"""Of one input. All of them are then alive at once."""


def merge_tops(graph: Graph) -> Graph:
    depths: dict[Node, int] = {}
    groups: defaultdict[Hashable, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        depths[node] = max(map(depths.__getitem__, node.inputs), default=0) + _is_top(node)
        if _is_top(node) and node.inputs[0].size <= MAX_SIZE:
            groups[depths[node], node.op, node.inputs[0].type].append(node)
    members = {top: group for group in groups.values() if len(group) >= MIN_TOPS for top in group}
    merged: dict[Node, Node] = {}

    def merge(b: Rewriter, node: Node) -> Node | None:
        if not (group := members.get(b.original)) or not isinstance(node.op, TopIndices):
            return None
        if group[0] not in merged:
            b.absorb(*group)
            rows = [b.rewritten[top.inputs[0]] for top in group]
            stack = b.reshape(b.concat(rows, 0), (len(rows), *rows[0].shape))
            merged[group[0]] = b.apply(replace(node.op, axis=node.op.axis + 1), stack)
        b.origins, place = node.origins, group.index(b.original)
        return b.reshape(b.slice(merged[group[0]], 0, place, place + 1), node.shape)

    if not members:
        return graph
    return rewrite(graph, merge, sorted(graph.nodes, key=lambda x: (depths[x], not _is_top(x))))


def _is_top(node: Node) -> bool:
    return isinstance(node.op, TopIndices)
