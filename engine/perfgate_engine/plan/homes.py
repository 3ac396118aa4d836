"""Let steps write where their result is needed: in an output, or in a slice of a concatenation."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from perfgate_engine.ir.graph import Graph, Input, Node
from perfgate_engine.ir.types import DType
from perfgate_engine.ops.indexing import Append
from perfgate_engine.ops.movement import Concat, Reshape, Transpose
from perfgate_engine.plan.fusion import Fusion
from perfgate_engine.plan.layout import OUTPUT, takes
from perfgate_engine.plan.placement import is_fusible
from perfgate_engine.plan.views import View

MIN_LINE_BYTES = 1 << 10
"""The host writes an input line by line, which is slow for shorter ones."""
MAX_PITCH_BYTES = (1 << 31) - 1
"""CUDA's limit on the distance between those lines."""


def choose_homes(
    graph: Graph,
    fusion: Fusion,
    outputs: dict[Node, View],
    storage: Callable[[Node], DType],
    allocate: Callable[[Node], View],
) -> dict[Node, View]:
    """A place for each concatenation, and for each node that can be computed into another's."""
    homes: dict[Node, View] = {}

    def fits(node: Node, view: View) -> bool:
        if node not in fusion.results:
            return True
        anchor = fusion.results[node][0]
        # Our kernels write anywhere. A library's result goes only where the library can put it.
        if node is not anchor and node not in fusion.library_results:
            return True
        result = view.reshaped(anchor.shape)
        return view.dtype == storage(node) and bool(result and takes(anchor, OUTPUT, result))

    def offer(node: Node, view: View) -> None:
        while node not in homes:
            if node in fusion.stored and fits(node, view):
                homes[node] = view
            moved = _before(node, view)
            # Another type would reach the source's other readers as well.
            if not moved or view.dtype != storage(node.inputs[0]):
                return
            node, view = node.inputs[0], moved

    for node, view in outputs.items():
        offer(node, view)
    for node in reversed(graph.nodes):
        if node in fusion.stored and isinstance(node.op, Concat) and is_fusible(node):
            if node not in homes:
                homes[node] = _assembled(node, homes) or allocate(node)
            for part, section in sections(node, homes[node]):
                if section.dtype.itemsize >= storage(part).itemsize:
                    offer(part, section)
    return homes


def input_homes(graph: Graph, outputs: dict[Node, View]) -> dict[Node, View]:
    """The inputs that are written straight into an output that extends them, as a cache grows."""
    return {
        part: section
        for node, view in outputs.items()
        for part, section in _extended(graph, node, view)
        if isinstance(part.op, Input) and part not in outputs and _suits_the_host(section)
    }


def _extended(graph: Graph, node: Node, view: View) -> Iterator[tuple[Node, View]]:
    if isinstance(node.op, Concat):
        yield from sections(node, view)
    # New rows overwrite the past's unused ones, which another reader might want.
    elif isinstance(node.op, Append) and graph.uses[past := node.inputs[0]] == 1:
        yield past, view.section(node.op.axis, 0, past.shape[node.op.axis])


def _suits_the_host(section: View) -> bool:
    lines, size = section.as_lines(), section.dtype.itemsize
    return lines.shape[1] * size >= MIN_LINE_BYTES and lines.strides[0] * size <= MAX_PITCH_BYTES


def sections(concat: Node, view: View) -> Iterator[tuple[Node, View]]:
    """Each part of a concatenation, with its place in `view`."""
    assert isinstance(concat.op, Concat)
    axis, start = concat.op.axis, 0
    for part in concat.inputs:
        yield part, view.section(axis, start, part.shape[axis])
        start += part.shape[axis]


def _before(node: Node, view: View) -> View | None:
    """Where the input of a reshape or transpose must lie for its result to lie in `view`."""
    match node.op:
        case Reshape():
            return view.reshaped(node.inputs[0].shape)
        case Transpose(axes):
            return view.transposed(tuple(map(axes.index, range(node.rank))))
    return None


def _assembled(concat: Node, homes: dict[Node, View]) -> View | None:
    """The parts' common view, where a longer concatenation already holds them side by side."""
    first = homes.get(concat.inputs[0])
    if first is None:
        return None
    whole = replace(first, shape=concat.shape)
    held = all(homes.get(part) == section for part, section in sections(concat, whole))
    return whole if held and whole.nbytes == concat.size * whole.dtype.itemsize else None
