"""The meaning of a graph: its nodes evaluated one by one with NumPy."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from perfgate_engine.ir.graph import Control, Graph, Node
from perfgate_engine.ir.types import Array, widen


class _Turn(NamedTuple):
    node: Node
    spare: Node | None
    """An input whose place may take the result."""
    last_read: list[Node]


_TURNS: WeakKeyDictionary[Graph, list[_Turn]] = WeakKeyDictionary()
"""The cpu target evaluates a step's graph in every run."""


def evaluate(
    graph: Graph,
    feeds: Mapping[str, Array],
    look: Callable[[Node, Array], None] | None = None,
    places: Mapping[Node, Array] = {},
) -> dict[str, Array]:
    """The outputs in their compute types, which may share memory with the feeds.

    `look` is shown each node's value, in bodies too. A node may make its value in its array among
    `places`, which has its shape and compute type.
    """
    values = {node: widen(feeds[name]) for name, node in graph.inputs.items()}
    with np.errstate(all="ignore"):
        for node, spare, last_read in _turns(graph):
            if node not in values:
                inputs = [values[source] for source in node.inputs]
                place = places.get(node, values[spare] if spare else None)
                if isinstance(node.op, Control):
                    results = node.op.run(partial(evaluate, look=look), *inputs)
                    values[node] = np.fromiter(results, object)
                elif place is not None:
                    values[node] = np.asarray(node.op.evaluate_over(place, *inputs), place.dtype)
                else:
                    values[node] = node.evaluate(*inputs)
            if look:
                look(node, values[node])
            for source in last_read:
                del values[source]
    return {name: values[node] for name, node in graph.outputs.items()}


def _turns(graph: Graph) -> list[_Turn]:
    if graph not in _TURNS:
        _TURNS[graph] = [_turn(graph, node) for node in graph.nodes]
    return _TURNS[graph]


def _turn(graph: Graph, node: Node) -> _Turn:
    last_read = [x for x in dict.fromkeys(node.inputs) if graph.readers[x][-1] is node]
    spares = (x for x in last_read if x.op.allocates and x.type == node.type and graph.uses[x] == 1)
    return _Turn(node, next(spares, None), last_read)
