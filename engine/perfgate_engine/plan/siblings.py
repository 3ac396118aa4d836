"""Make one step of products that multiply the same few rows by weights of one shape.

    q = x @ wq;  k = x @ wk;  v = x @ wv        one kernel reads all three
    g = x @ wg;  h = silu(g) * (x @ wu)         and here it has g in a register

Each launch leaves the memory idle for a moment. Unlike `merge_products`, this copies no weights.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import HALVES
from perfgate_engine.ops.movement import Reshape
from perfgate_engine.ops.pointwise import Elementwise
from perfgate_engine.plan.anchors import has_few_rows, weight_parts
from perfgate_engine.plan.join import MAX_DISTANCE, one_step
from perfgate_engine.plan.split import operand_piece
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import View, new_view

MAX_SIBLINGS = 4


def join_siblings(steps: Sequence[Step]) -> list[Step]:
    """A product moves up to its sibling, if nothing between them writes what it reads."""
    joined: list[Step] = []
    for step in steps:
        family, read = _family(step), {view.buffer for view in step.inputs}
        for place in range(len(joined))[: -MAX_DISTANCE - 1 : -1] if family else ():
            earlier = joined[place]
            if _family(earlier) == family and (both := _with_sibling(earlier, step)):
                joined[place] = both
                break
            if any(view.buffer in read for view in earlier.outputs):
                joined.append(step)
                break
        else:
            joined.append(step)
    return joined


def streamed_weights(step: Step) -> View | None:
    """The first product's weights, if the streaming kernel takes them."""
    if not step.anchor or not has_few_rows(step.anchor) or step.anchor.inputs[1].is_computed:
        return None
    weights = step.views[step.anchor.inputs[1]]
    is_constant = weights.buffer.contents is not None
    return (
        weights if is_constant and weights.dtype in HALVES and weights.is_packed((1, 0)) else None
    )


def _family(step: Step) -> Hashable | None:
    """Equal for products whose left operands are equal, and whose weights lie alike."""
    step = step.chain[0] if step.chain else step
    if not step.anchor or not (weights := streamed_weights(step) or _packed_values(step)):
        return None
    assert step.operand_dtype is not None
    x = step.anchor.inputs[0]
    operand = operand_piece(step, x, new_view(step.operand_dtype, x.shape)).step
    return operand.problem, operand.inputs, weights.layout


def _packed_values(step: Step) -> View | None:
    """Of a product of few rows in 16 bits."""
    assert step.anchor
    is_packed = has_few_rows(step.anchor) and step.anchor.inputs[1].is_computed
    if not is_packed or step.operand_dtype not in HALVES:
        return None
    return step.views[weight_parts(step.anchor)[0]]


def _with_sibling(first: Step, second: Step) -> Step | None:
    chain = (*(first.chain or [first]), second)
    results = dict(zip(first.outputs, first.body.outputs.values(), strict=True))
    passed: dict[Node, Node] = {}
    for x, view in second.views.items():
        for place, result in results.items():
            if view.buffer is place.buffer:
                if x.dtype != result.dtype or not _is_read_in_place(second, x, place):
                    return None
                passed[x] = Node(Reshape(x.shape), (result,), x.type)
    if len(chain) > MAX_SIBLINGS:
        return None
    return replace(one_step(first, second, passed), chain=chain)


def _is_read_in_place(step: Step, x: Node, place: View) -> bool:
    """Whether each element of the result needs only the element of `x` with the same number."""
    later = {x}
    for node in step.body.nodes:
        if later.intersection(node.inputs):
            if not isinstance(node.op, Elementwise | Reshape) or node.size != x.size:
                return False
            later.add(node)
    return (
        x.size == step.root.size == place.buffer.size and place.reshaped(x.shape) == step.views[x]
    )
