"""The float32 values that say what a quantised number stands for."""

from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import is_float
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.movement import Reindex
from perfgate_engine.ops.quantise import Dequantise, Quantise
from perfgate_engine.ops.reduce import Reduce
from perfgate_engine.plan.placement import is_fusible, is_narrow_product


def grid_values(graph: Graph) -> set[Node]:
    """Scales, zero points and what they are computed from, back to the data's extremes.

    Also the sums of an 8-bit product until they are scaled, and the constant that is added then,
    which takes away what the zero points put in.
    """
    sums: set[Node] = set()
    scaled: set[Node] = set()
    found: set[Node] = set()
    for node in graph.nodes:
        others = [x for x in node.inputs if x not in sums and x not in scaled]
        if isinstance(node.op, Quantise | Dequantise):
            found.update(node.inputs[1:])
        if is_narrow_product(node):
            sums.add(node)
        elif not sums.isdisjoint(node.inputs):
            if isinstance(node.op, Dequantise) or (node.op is pw.MUL and is_float(node.dtype)):
                scaled.add(node)
                found.update(others)
            elif isinstance(node.op, Reindex | pw.Cast) or node.op in (pw.ADD, pw.SUB):
                sums.add(node)
        elif not scaled.isdisjoint(node.inputs) and _shifts_by(node, others):
            scaled.add(node)
            found.update(others)
    for node in reversed(graph.nodes):
        if node in found and is_fusible(node):
            is_extreme = isinstance(node.op, Reduce)
            found.update(x for x in node.inputs if not is_extreme or isinstance(x.op, Reduce))
    return found | sums


def _shifts_by(node: Node, others: list[Node]) -> bool:
    is_shift = isinstance(node.op, Reindex) or node.op in (pw.ADD, pw.SUB)
    return is_shift and all(x.value is not None for x in others)
