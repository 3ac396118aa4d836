"""The stages of one run as one computation, which the host can repeat in other widths."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from perfgate_engine.compiler import load_plan, plan_graph
from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.graph import Control, Graph, Node, origins_of
from perfgate_engine.ir.types import FLOAT32, Array, is_float
from perfgate_engine.ops.host import Random
from perfgate_engine.ops.indexing import TopIndices
from perfgate_engine.ops.quantise import Quantise
from perfgate_engine.ops.reduce import ArgReduce
from perfgate_engine.ops.selection import Places, Suppress
from perfgate_engine.options import Options, Target
from perfgate_engine.rounding.distance import Arrays

_Choice = ArgReduce | Places | Quantise | Suppress | TopIndices
"""A rounding may change what these choose, and all that follows then differs by right."""


class Sample:
    """Its outputs are the last stage's. What the host made between stages stays as it was fed."""

    def __init__(self, graphs: Sequence[Graph], feeds: Sequence[Arrays]) -> None:
        self.stages = list(zip(graphs, feeds, strict=True))
        self.handed_on: set[Node] = set()
        """The inputs that are float32 results of an earlier stage."""
        self.feeds: dict[str, Array] = {}
        """Those of the joined graph."""
        inputs: dict[str, Node] = {}
        results: dict[str, Node] = {}
        for number, (graph, given) in enumerate(self.stages):
            joined: dict[Node, Node] = {}
            for name, x in graph.inputs.items():
                if name in results and x.dtype == FLOAT32 and results[name].type == x.type:
                    joined[x] = results[name]
                    self.handed_on.add(x)
                else:
                    inputs[f"{number} {name}"], self.feeds[f"{number} {name}"] = x, given[name]
            for x in graph.nodes:
                if any(source in joined for source in x.inputs):
                    joined[x] = replace(x, inputs=tuple(joined.get(y, y) for y in x.inputs))
            results |= {name: joined.get(y, y) for name, y in graph.outputs.items()}
        self._graph = Graph(inputs, {name: results[name] for name in graphs[-1].outputs})
        self.steady = _steady_outputs(self._graph)

    def in_float32(self, outputs: Iterable[str], feeds: Arrays) -> Arrays:
        return evaluate(self._graph_of(outputs), feeds)

    def as_planned(self, options: Options) -> Arrays:
        """With the target's own plans, which round as they do there."""
        results: dict[str, Array] = {}
        for graph, feeds in self.stages:
            handed = {
                name: results[name] for name, x in graph.inputs.items() if x in self.handed_on
            }
            on_host = replace(options, target=Target.CPU)
            executable = load_plan(plan_graph(graph, options), on_host, {**feeds, **handed})
            executable.launch()
            results |= executable.read()
        return results

    def names_before(self, outputs: Iterable[str]) -> Sequence[str]:
        """Of the ONNX nodes that lead to them, each after those that it reads."""
        return origins_of(_with_bodies(self._graph_of(outputs).nodes))

    def _graph_of(self, outputs: Iterable[str]) -> Graph:
        return Graph(self._graph.inputs, {name: self._graph.outputs[name] for name in outputs})


def _steady_outputs(graph: Graph) -> list[str]:
    """The outputs that follow from floats, but from no random number and no choice among floats."""
    inexact: set[Node] = set()
    unsteady: set[Node] = set()
    for node in graph.nodes:
        work = [*_with_bodies([node])]
        if any(x.dtype == FLOAT32 and x.value is None for x in work) or inexact & {*node.inputs}:
            inexact.add(node)
        kinds = _Choice | Random if node in inexact else Random
        if any(isinstance(x.op, kinds) for x in work) or unsteady & {*node.inputs}:
            unsteady.add(node)
    judged = (name for name, x in graph.outputs.items() if is_float(x.dtype) or x in inexact)
    return [name for name in judged if graph.outputs[name] not in unsteady]


def _with_bodies(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        for body in node.op.bodies if isinstance(node.op, Control) else ():
            yield from _with_bodies(body.nodes)
        yield node
