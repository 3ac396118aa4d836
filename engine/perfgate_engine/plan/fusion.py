"""Fusion: choose the values that are stored. All others are computed inside their reader's kernel.

A stored fusible node is the root of a region: itself and everything behind it up to other stored
nodes. The graph is walked from the outputs back, so each node knows every way in which it is read.
It joins its reader's region unless that would repeat its work. Reductions join where the kernel can
hold one row at a time: all of a region's reductions run over the same axes of the same shape.

A region has at most one anchor. An anchor first takes the work after it that is sure to pay: what a
library does in the same call, or all that narrows the sums of an 8-bit product again. If a plain
kernel would then read its result and nothing else does, the two join. Last, it takes the work
before it that its kernel can do. Only for a product of few rows may that include reductions.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import filterfalse

from perfgate_engine.ir.graph import Graph, Node, upstream
from perfgate_engine.ir.types import FLOAT32, HALVES, Shape
from perfgate_engine.ops.movement import Concat, Pad, Reindex, Reshape
from perfgate_engine.ops.pointwise import Cast, Elementwise, Pointwise
from perfgate_engine.ops.quantise import Dequantise, Quantise
from perfgate_engine.ops.reduce import Reduction, reduced_shape
from perfgate_engine.ops.window import Unfold
from perfgate_engine.plan.anchors import (
    MAX_NORMED_SIZE,
    MAX_POINTWISE_NODES,
    MAX_POINTWISE_SIZE,
    ResultGraph,
    behind_reshapes,
    has_few_rows,
    is_left_to_cublas,
    operand_graph,
    packed_weights,
    result_graphs,
)
from perfgate_engine.plan.library import library_calls
from perfgate_engine.plan.placement import Product, has_device_code, is_fusible, is_narrow_product
from perfgate_engine.plan.widths.analysis import Widths

MAX_HIDDEN_GAIN = 16
"""Behind larger weights, a product's result would not show that its operand has underflowed."""

# Bounds on a region, so that generating and compiling its kernel stays quick.
MAX_NODES = 160
MAX_DEPTH = 48
MAX_MOVES = 8

MAX_INLINE_PARTS = 2
"""Reading a concatenation costs a test for each part, so longer ones are assembled in memory."""


@dataclass(frozen=True)
class Rows:
    """The shape that a reduction reads, and the axes that it reduces."""

    shape: Shape
    axes: Shape

    @staticmethod
    def of(reduction: Node) -> "Rows":
        assert isinstance(reduction.op, Reduction)
        return Rows(reduction.inputs[0].shape, reduction.op.axes)

    @property
    def reduced(self) -> Shape:
        return reduced_shape(self.shape, self.axes)

    @property
    def count(self) -> int:
        return math.prod(self.reduced)

    @property
    def length(self) -> int:
        return math.prod(self.shape) // self.count


@dataclass(frozen=True)
class Access:
    """One way in which a region reads a node. Equal accesses read the same element."""

    root: Node
    moves: tuple[Node, ...] = ()
    """The movement between the node and the root, or the reduction that reads it."""
    swept: bool = False
    """Whether it is read for each element of a row, by a root that stores one value a row."""


@dataclass(frozen=True)
class Fusion:
    stored: Set[Node]
    """The computed nodes that get a place in memory."""
    results: Mapping[Node, ResultGraph]
    """For each stored node whose region has an anchor, the way from the anchor to it."""
    library_results: Set[Node]
    """Those of them that a library might write, if their place suits it."""


def fuse(graph: Graph, widths: Widths, has_kernels: bool) -> Fusion:
    places = {node: place for place, node in enumerate(graph.nodes)}
    anchors = [node for node in reversed(graph.nodes) if node.is_computed and not is_fusible(node)]

    def choices(anchor: Node, taken: Container[Node]) -> list[ResultGraph]:
        if not _takes_work(anchor):
            return [(anchor,)]
        found = result_graphs(graph, anchor, places, taken)
        return [x for x in found if is_narrow_product(anchor) or widths.may_hide(x[:-1], x[-1])]

    taken: dict[Node, ResultGraph] = {}
    addends: set[Node] = set()
    for anchor in anchors:
        ends = {result[-1]: result for result in choices(anchor, taken)}
        *_, call = (call for call in library_calls(graph, anchor) if call.result in ends)
        result = ends[_narrowest(list(ends)) if is_narrow_product(anchor) else call.result]
        taken |= dict.fromkeys(result, result)
        addends.update(addend for addend in call.addends if addend.is_computed)

    regions = _Regions(graph, taken, addends)
    stored, results = regions.stored, {result[-1]: result for result in taken.values()}
    library_results = {root for root, result in results.items() if not is_narrow_product(result[0])}
    for anchor in filterfalse(is_left_to_cublas, anchors):
        end = taken[anchor][-1]
        longer = (result for result in choices(anchor, ()) if places[result[-1]] > places[end])
        result = next((result for result in longer if result[-1] in stored), ())
        if result and _can_extend(result, end, regions, results):
            stored.remove(end)
            del results[end]
            results[result[-1]] = result
    for anchor in filter(_takes_work, anchors if has_kernels else ()):
        before = operand_graph(graph, anchor, stored)
        in_16_bits = before and all(widths.storage(x) in HALVES for x in (anchor, *before))
        if in_16_bits and before[0] not in results and widths.may_hide(before, anchor):
            stored.remove(before[0])
    anchored = {node for result in results.values() for node in result}
    for product in filter(_computes_its_rows, anchors if has_kernels else ()):
        x = behind_reshapes(product.inputs[0])
        if x.is_computed and x not in anchored and _is_worth_repeating(x, product, stored):
            stored -= _only_before_few_rows(graph, x, widths)
    return Fusion(stored, results, library_results)


def _computes_its_rows(product: Node) -> bool:
    """Whether it has a kernel whose blocks can each compute the whole left operand.

    Not by packed weights: with its norms in the products, TinyLlama's int4 step was 9% slower.
    """
    return has_few_rows(product) and product.inputs[1].value is not None


def _is_worth_repeating(x: Node, product: Node, stored: Set[Node]) -> bool:
    """Whether its region is a small norm along the product's depth, or small pointwise work."""
    if not isinstance(x.op, Pointwise | Cast) or x.shape[-1:] != product.inputs[0].shape[1:]:
        return False
    region = [node for node in upstream([x], stored) if node not in stored]
    rows = {Rows.of(node) for node in region if isinstance(node.op, Reduction)}
    if rows:
        return rows == {Rows(x.shape, (x.rank - 1,))} and x.size <= MAX_NORMED_SIZE
    is_short = sum(isinstance(node.op, Pointwise) for node in region) <= MAX_POINTWISE_NODES
    return is_short and x.size <= MAX_POINTWISE_SIZE


def _only_before_few_rows(graph: Graph, x: Node, widths: Widths) -> set[Node]:
    """`x` and its reshapes, if they are nothing but the left operand of such products."""
    values = [x]
    for value in values:
        for reader in graph.readers[value]:
            if reader and isinstance(reader.op, Reshape):
                values.append(reader)
            elif not (
                reader
                and _computes_its_rows(reader)
                and value.shape[1] == x.shape[-1]
                and all(widths.storage(each) in HALVES for each in (value, reader))
                and widths.may_hide([value], reader)
                and widths.needs[value].gain <= MAX_HIDDEN_GAIN
            ):
                return set()
    return set(values)


def _takes_work(anchor: Node) -> bool:
    return isinstance(anchor.op, Product) and has_device_code(anchor)


def _narrowest(ends: Sequence[Node]) -> Node:
    """The last quantised value, or else the last that is more than a view of the one before."""
    worth_storing = [end for end in ends if not isinstance(end.op, Reshape)]
    return next((x for x in reversed(ends) if isinstance(x.op, Quantise)), worth_storing[-1])


def _can_extend(
    result: ResultGraph, end: Node, regions: "_Regions", anchored: Container[Node]
) -> bool:
    """Whether the nodes after `end` are real work, and all in one plain region."""
    *between, root = added = result[result.index(end) + 1 :]
    if root in anchored or root in regions.rows or not regions.stored.isdisjoint(between):
        return False
    return any(not isinstance(node.op, Reshape) for node in added)


class _Regions:
    def __init__(self, graph: Graph, taken: Mapping[Node, ResultGraph], stored: Set[Node]) -> None:
        self.stored = {node for node in graph.outputs.values() if node.is_computed} | set(stored)
        self.stored.update(result[-1] for result in taken.values())
        self.rows: dict[Node, Rows] = {}
        self._taken = taken
        self._follows = _rows_followed(graph, taken)
        self._accesses: defaultdict[Node, dict[Access, None]] = defaultdict(dict)
        self._depths: Counter[Node] = Counter()
        self._moves: Counter[Node] = Counter()
        self._sizes: Counter[Node] = Counter()
        for node in reversed(graph.nodes):
            if node.is_computed:
                self._visit(node)

    def _visit(self, node: Node) -> None:
        accesses = list(self._accesses.pop(node, ()))
        if not is_fusible(node):
            self._store_operands(node)
            return
        if node in self.stored or not (node in self._taken or self._joins(node, accesses)):
            self.stored.add(node)
            if isinstance(node.op, Concat):
                self._store_operands(node)
                return
            accesses = [Access(node)]
            self._depths[node] = self._moves[node] = 0
        if node in self._follows and not _is_free(node):
            self.rows[accesses[0].root] = self._follows[node]
        self._sizes[accesses[0].root] += 1
        moves = not isinstance(node.op, Elementwise | Reduction)
        for source in node.inputs:
            self._depths[source] = max(self._depths[source], self._depths[node] + 1)
            self._moves[source] = max(self._moves[source], self._moves[node] + moves)
            # Two accesses are enough to tell "one" from "several".
            for access in accesses[:2]:
                self._accesses[source][_through(node, access)] = None

    def _store_operands(self, node: Node) -> None:
        operands = node.inputs
        if packed_weights(node):
            operands = node.inputs[:1]
            self._accesses[node.inputs[1]][Access(node)] = None
        self.stored.update(source for source in operands if source.is_computed)

    def _joins(self, node: Node, accesses: list[Access]) -> bool:
        if self._depths[node] >= MAX_DEPTH or self._moves[node] >= MAX_MOVES:
            return False
        if _is_free(node):
            return True
        if len(accesses) > 1 or self._sizes[accesses[0].root] >= MAX_NODES:
            return False
        if isinstance(node.op, Concat) and len(node.inputs) > MAX_INLINE_PARTS:
            return False
        if any(map(_overlaps, accesses[0].moves)):
            return False
        return node not in self._follows or self._holds_rows(accesses[0], self._follows[node])

    def _holds_rows(self, access: Access, rows: Rows) -> bool:
        """Whether the access reads the element of the row that the kernel is working on."""
        root = access.root
        if root in self._taken or self.rows.get(root, rows) != rows:
            return False
        if access.swept:
            return not access.moves
        if root.size == rows.count:
            return all(isinstance(move.op, Reshape) for move in access.moves)
        return root.shape == rows.shape and not access.moves


def _through(node: Node, access: Access) -> Access:
    """How the region reads the inputs of `node`."""
    if isinstance(node.op, Elementwise):
        return access
    if isinstance(node.op, Reduction):
        return Access(access.root, swept=access.root.shape != node.inputs[0].shape)
    return replace(access, moves=(*access.moves, node))


def _is_free(node: Node) -> bool:
    """Widening again for each reader costs less than reading wider numbers."""
    if isinstance(node.op, Cast):
        return node.inputs[0].dtype in HALVES and node.dtype == FLOAT32
    widens = isinstance(node.op, Dequantise) and node.inputs[0].dtype.itemsize == 1
    return widens or isinstance(node.op, Reindex | Pad)


def _overlaps(move: Node) -> bool:
    return isinstance(move.op, Unfold) and move.size > move.inputs[0].size


def _rows_followed(graph: Graph, taken: Container[Node]) -> dict[Node, Rows]:
    """For each reduction, and each node that could share its kernel, the rows of that kernel."""
    follows: dict[Node, Rows] = {}
    for node in graph.nodes:
        if isinstance(node.op, Reduction):
            follows[node] = Rows.of(node)
        elif isinstance(node.op, Elementwise | Reshape) and node not in taken:
            for rows in (follows[source] for source in node.inputs if source in follows):
                whole = node.shape == rows.shape and not isinstance(node.op, Reshape)
                if whole or node.size == rows.count:
                    follows[node] = rows
    return follows
