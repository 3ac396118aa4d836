"""Find the masked scores of a model that is itself in 16 bits.

Near -10,000, fp16 has only multiples of 8. That does no harm while a row has a key that is not
masked. A row without one lives on what was added to the fill, so such a sum is stored in float32.
"""

import numpy as np

from perfgate_engine.ir.graph import Graph, Input, Node
from perfgate_engine.ir.types import HALVES
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import Attention
from perfgate_engine.ops.reduce import Reduce
from perfgate_engine.plan.widths.needs import OFFSET_LIMIT
from perfgate_engine.plan.widths.ranges import Movement, floats_read, held

_LINEAR = (pw.ADD, pw.SUB, pw.MUL, pw.DIV, pw.NEG, pw.MAX, pw.MIN, pw.WHERE)


def masked_scores(graph: Graph) -> list[Node]:
    """The 16-bit exponents that may hold the sum of a fill and a small number."""
    if not any(node.dtype in HALVES for node in graph.nodes):
        return []
    fills: set[Node] = set()
    small: set[Node] = set()
    sums: dict[Node, None] = {}
    for node in _exponents(graph):
        sources = floats_read(node) if _is_linear(node) else []
        if node.value is not None:
            sizes = np.abs(held(node))
            has_fill = bool((np.isfinite(sizes) & (sizes > OFFSET_LIMIT)).any())
            has_small = bool(((sizes > 0) & (sizes <= OFFSET_LIMIT)).any())
        elif not sources:
            has_fill, has_small = isinstance(node.op, Input), True
        elif isinstance(node.op, Reduce):
            has_fill = has_small = False
        else:
            has_fill = not fills.isdisjoint(sources)
            has_small = (all if node.op is pw.MUL else any)(x in small for x in sources)
        fills.update([node] if has_fill else [])
        small.update([node] if has_small else [])
        pairs = (sources, sources[::-1]) if node.op in (pw.ADD, pw.SUB) else ()
        if any(x in fills and y in small for x, y in pairs) or any(x in sums for x in sources):
            sums[node] = None
    return [node for node in sums if node.dtype in HALVES]


def _exponents(graph: Graph) -> list[Node]:
    """The arguments of exponentials, attention's biases and the terms of both, in order."""
    found: set[Node] = set()
    for node in reversed(graph.nodes):
        if isinstance(node.op, Attention):
            found.update(node.inputs[3:4])
        elif node.op is pw.EXP or (node in found and _is_linear(node)):
            found.update(floats_read(node))
    return [node for node in graph.nodes if node in found]


def _is_linear(node: Node) -> bool:
    """At least piece by piece."""
    is_maximum = isinstance(node.op, Reduce) and node.op.combine is pw.MAX
    return is_maximum or isinstance(node.op, Movement | pw.Cast) or node.op in _LINEAR
