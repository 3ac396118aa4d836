"""The meaning of a graph: its nodes evaluated one by one with NumPy."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from perfgate_engine.ir.graph import Control, Graph, Node
from perfgate_engine.ir.types import Array, compute_dtype, widen


def evaluate(
    graph: Graph, feeds: Mapping[str, Array], look: Callable[[Node, Array], None] | None = None
) -> dict[str, Array]:
    """The outputs in their compute types, which may share memory with the feeds.

    `look` is shown each node's value, in bodies too.
    """
    values = {node: widen(feeds[name]) for name, node in graph.inputs.items()}
    unread = dict(graph.uses)
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            if node not in values:
                inputs = [values[source] for source in node.inputs]
                if isinstance(node.op, Control):
                    results = node.op.run(partial(evaluate, look=look), *inputs)
                    values[node] = np.fromiter(results, object)
                elif spare := next((x for x in node.inputs if _is_spare(graph, x, node)), None):
                    result = node.op.evaluate_over(values[spare], *inputs)
                    values[node] = np.asarray(result, compute_dtype(node.dtype))
                else:
                    values[node] = node.evaluate(*inputs)
            if look:
                look(node, values[node])
            for source in node.inputs:
                unread[source] -= 1
                if not unread[source]:
                    del values[source]
    return {name: values[node] for name, node in graph.outputs.items()}


def _is_spare(graph: Graph, source: Node, reader: Node) -> bool:
    """Whether the reader may put its result where this input is."""
    return source.op.allocates and source.type == reader.type and graph.uses[source] == 1
