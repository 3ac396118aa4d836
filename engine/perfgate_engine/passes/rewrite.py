"""Apply a rule to every node of a graph."""

from collections import Counter
from collections.abc import Callable, Sequence

from perfgate_engine.builder import Builder
from perfgate_engine.ir.graph import Graph, Node, origins_of


class Rewriter(Builder):
    """The builder of the rewritten graph."""

    original: Node
    """The node being rewritten, as it stands in the old graph."""

    def __init__(self) -> None:
        super().__init__()
        self.uses: Counter[Node] = Counter()
        self.rewritten: dict[Node, Node] = {}
        """What each node of the old graph has become, so far."""

    def is_private(self, node: Node) -> bool:
        """Whether it has at most one reader, so that folding it into that reader removes it."""
        return self.uses[node] <= 1

    def absorb(self, *nodes: Node) -> None:
        """Attribute the nodes made from here on to the ONNX nodes behind these as well."""
        self.origins = tuple(dict.fromkeys(origins_of(nodes) + self.origins))


Rule = Callable[[Rewriter, Node], Node | None]
"""Gives a node of the same type and value, or None. The node's inputs are already rewritten."""


def rewrite(graph: Graph, rule: Rule, order: Sequence[Node] = ()) -> Graph:
    """`order` is another in which each node follows its inputs."""
    builder = Rewriter()
    replaced = builder.rewritten
    for old in order or graph.nodes:
        builder.original, builder.origins = old, old.origins
        node = builder.adopt(old, tuple(replaced[source] for source in old.inputs))
        if node.inputs and (replacement := rule(builder, node)):
            if replacement.type != node.type:
                raise AssertionError(f"{rule} turned {node.type} into {replacement.type}")
            node = replacement
        replaced[old] = node
        builder.uses[node] += graph.uses[old]
    outputs = {name: replaced[node] for name, node in graph.outputs.items()}
    # The same object keeps its order and use counts, which cost as much as a pass to find.
    return graph if outputs == graph.outputs else Graph(graph.inputs, outputs)
