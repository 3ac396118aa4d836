"""What a finished plan has narrowed, and what it has kept wide."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from perfgate_engine.ir.graph import Graph, Input, Node, origins_of, upstream
from perfgate_engine.ir.types import FLOAT16, FLOAT32, HALVES, DType
from perfgate_engine.ops.control import Outcome
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.window import Conv
from perfgate_engine.plan.steps import Narrowed, Step
from perfgate_engine.plan.views import Buffer, View
from perfgate_engine.plan.widths.analysis import Widths
from perfgate_engine.plan.widths.magnifiers import hides_a_difference, is_difference
from perfgate_engine.plan.widths.needs import Need, Product
from perfgate_engine.plan.widths.quiet import Norms, RowPeaks
from perfgate_engine.plan.widths.ranges import Movement
from perfgate_engine.reasons import Reason
from perfgate_engine.summary import WideValues

Places = Sequence[tuple[Node, View]]
"""Each value that is in memory, with where. One value may have several."""


def narrowed_places(places: Places, steps: Iterable[Step]) -> Places:
    rounded = {view for step in steps for view in step.rounded}
    return [
        (node, view)
        for node, view in places
        if node.dtype == FLOAT32 and view.buffer.contents is None
        if view.dtype in HALVES or view in rounded
    ]


def narrowed_buffers(
    graphs: Sequence[tuple[Graph, Places, Widths]], steps: Sequence[Step]
) -> tuple[Narrowed, ...]:
    """The first of `graphs` is the whole, and the others are the bodies in it."""
    needs: defaultdict[tuple[Buffer, DType], Need] = defaultdict(Need)
    from_halves = {y for step in steps if step.operand_dtype in HALVES for y in step.outputs}
    terms: defaultdict[Buffer, dict[Buffer, None]] = defaultdict(dict)
    rows: defaultdict[Buffer, dict[tuple[View, RowPeaks], None]] = defaultdict(dict)
    hiding: set[Buffer] = set()

    def measure(buffer: Buffer, need: Need) -> None:
        if not any((buffer, dtype) in needs for dtype in HALVES):
            needs[buffer, FLOAT32] |= need

    for graph, places, widths in graphs:
        # A kernel may round values that it never stores. Its result must show what they do, even
        # if it is float32 for being an output.
        shown = [(x, y) for x, y in places if y in from_halves and widths.narrows(x)]
        # Zeros that pad an input's copy would hide its offset.
        shown += [
            (x, y)
            for x, y in places
            if isinstance(x.op, Input) and y.buffer.contents is None
            if widths.narrows(x) and widths.needs[x].centred
        ]
        rounded = narrowed_places(places, steps)
        for node, view in (*rounded, *shown):
            dtype = view.dtype if view.dtype in HALVES else widths.narrow
            needs[view.buffer, dtype] |= widths.needs[node]
        for node, view, term, is_hidden in _differences(graph, places, rounded):
            terms[view.buffer][term] = None
            hiding.update([view.buffer] * is_hidden)
            measure(view.buffer, Need(gain=widths.needs[node].gain))
            measure(term, Need())
    fed = {y.buffer for x, y in graphs[0][1] if isinstance(x.op, Input) and y.dtype == FLOAT32}
    for graph, places, widths in graphs if needs else ():
        for view, each in _normed(graph, places) if widths.narrow == FLOAT16 else ():
            rows[view.buffer][view, replace(each, is_exact=view.buffer in fed)] = None
            measure(view.buffer, Need())
    finishing = _finishing_steps([place for _, places, _ in graphs for place in places], steps)
    found = (
        Narrowed(x, dtype, need, step, tuple(terms[x]), x in hiding, tuple(rows[x]))
        for (x, dtype), need in needs.items()
        for step in finishing.get(x, ())
    )
    return tuple(sorted(found, key=lambda narrowed: narrowed.step))


def _finishing_steps(places: Places, steps: Sequence[Step]) -> dict[Buffer, list[int]]:
    """Each buffer's last writer, or else its last reader. Each branch finishes its own results."""
    outcomes = {view.buffer for node, view in places if isinstance(node.op, Outcome)}
    writers: defaultdict[Buffer, list[int]] = defaultdict(list)
    for number, step in enumerate(steps):
        for buffer in {view.buffer for view in (*step.outputs, *step.rounded)}:
            writers[buffer].append(number)
    readers = {x.buffer: [n] for n, step in enumerate(steps) for x in step.inputs}
    return readers | {x: each if x in outcomes else each[-1:] for x, each in writers.items()}


def _differences(
    graph: Graph, places: Places, rounded: Places
) -> Iterator[tuple[Node, View, Buffer, bool]]:
    """Each place whose kernel takes a difference, with each inexact buffer that goes into that.

    The last item tells whether the kernel hides the difference's size.
    """
    if not any(map(is_difference, graph.nodes)):
        return
    stored, narrow = {node for node, _ in places}, {node for node, _ in rounded}
    inexact = set(narrow)
    for node in graph.nodes:
        inexact.update([node] * (node.dtype == FLOAT32 and not inexact.isdisjoint(node.inputs)))
    for node, view in places:
        region = upstream([node], stored) if node.dtype == FLOAT32 else []
        work = [x for x in region if x is node or x not in stored]
        differences, is_hidden = [*filter(is_difference, work)], hides_a_difference(work)
        # A larger float32 value may hold sums that are yet to be divided by their count.
        operands = {x for y in differences for x in y.inputs if is_hidden or x.size <= node.size}
        sources = (operands & inexact | narrow & {*upstream(differences, stored)}) - {node}
        yield from ((node, view, y.buffer, is_hidden) for x, y in places if x in sources)


def _normed(graph: Graph, places: Places) -> Iterator[tuple[View, RowPeaks]]:
    """The places nearest to each norm. One in float32 shows what was lost on the way to it."""
    views = {x: y for x, y in reversed(places) if x.dtype == FLOAT32 and y.buffer.contents is None}
    for node, rows in Norms(graph).sources(views):
        if node in views and node.size:
            yield views[node], rows


def kept_wide(graph: Graph, places: Places, widths: Widths) -> tuple[WideValues, ...]:
    """By reason. Inputs and outputs are left out, unless a product computes them in float32.

    What a search has found is all there, so that `fp32_nodes` can take its place.
    """
    fixed = {*graph.inputs.values(), *graph.outputs.values()}
    given = {view.buffer for node, view in places if node in fixed}
    held = {node for node, view in places if view.dtype == FLOAT32 and view.buffer not in given}
    names: defaultdict[Reason, dict[str, None]] = defaultdict(dict)
    # A pad before a product, or work that was moved into its kernel, bears its name too.
    products = (x for x in graph.nodes if isinstance(x.op, Conv | MatMul))
    narrow = set(origins_of(filter(widths.narrows, products)))
    for node in graph.nodes:
        own = [name for name in node.origins if name not in narrow]
        own = own if own or isinstance(node.op, Movement) else [*node.origins]
        constants = [source for source in node.inputs if source.value is not None]
        for value in (node, *constants):
            reason = widths.wide.get(value)
            is_shown = value in held or isinstance(value.op, Product) or reason is Reason.MAGNIFIED
            if reason and is_shown:
                names[reason].update(dict.fromkeys(own))
    return tuple(WideValues(str(reason), tuple(nodes)) for reason, nodes in names.items() if nodes)
