"""The meaning of a graph: its nodes evaluated one by one with NumPy."""

from collections.abc import Callable, Mapping

import numpy as np

from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import Array, widen


def evaluate(
    graph: Graph, feeds: Mapping[str, Array], look: Callable[[Node, Array], None] | None = None
) -> dict[str, Array]:
    """The outputs in their compute types, which may share memory with the feeds.

    `look` is shown each node's value.
    """
    values = {node: widen(feeds[name]) for name, node in graph.inputs.items()}
    unread = dict(graph.uses)
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            if node not in values:
                values[node] = node.evaluate(*(values[source] for source in node.inputs))
            if look:
                look(node, values[node])
            for source in node.inputs:
                unread[source] -= 1
                if not unread[source]:
                    del values[source]
    return {name: values[node] for name, node in graph.outputs.items()}
