"""What a finished plan has narrowed, and what it has kept wide."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import FLOAT32, HALVES
from perfgate_engine.plan.steps import Narrowed, Step
from perfgate_engine.plan.views import Buffer, View
from perfgate_engine.plan.widths.analysis import Widths
from perfgate_engine.plan.widths.needs import Need, Product
from perfgate_engine.reasons import Reason
from perfgate_engine.summary import WideValues

Places = Sequence[tuple[Node, View]]
"""Each value that is in memory, with where. One value may have several."""


def narrowed_places(places: Places) -> Places:
    return [
        (node, view)
        for node, view in places
        if node.dtype == FLOAT32 and view.dtype in HALVES and view.buffer.contents is None
    ]


def narrowed_buffers(
    graphs: Iterable[tuple[Places, Widths]], steps: Iterable[Step]
) -> tuple[Narrowed, ...]:
    needs: defaultdict[Buffer, Need] = defaultdict(Need)
    for places, widths in graphs:
        for node, view in narrowed_places(places):
            needs[view.buffer] |= widths.needs[node]
    written = {y.buffer: number for number, step in enumerate(steps) for y in step.outputs}
    found = (Narrowed(buffer, need, written[buffer]) for buffer, need in needs.items())
    return tuple(sorted(found, key=lambda narrowed: narrowed.step))


def kept_wide(graph: Graph, places: Places, widths: Widths) -> tuple[WideValues, ...]:
    """By reason. Inputs and outputs are left out, unless a product computes them in float32."""
    fixed = {*graph.inputs.values(), *graph.outputs.values()}
    given = {view.buffer for node, view in places if node in fixed}
    held = {node for node, view in places if view.dtype == FLOAT32 and view.buffer not in given}
    names: defaultdict[Reason, dict[str, None]] = defaultdict(dict)
    for node in graph.nodes:
        constants = [source for source in node.inputs if source.value is not None]
        for value in (node, *constants):
            if value in widths.wide and (value in held or isinstance(value.op, Product)):
                names[widths.wide[value]].update(dict.fromkeys(node.origins))
    return tuple(WideValues(str(reason), tuple(nodes)) for reason, nodes in names.items() if nodes)
