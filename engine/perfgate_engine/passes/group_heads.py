"""Give attention each head of keys and values once, where the model repeats it for a group.

    attention(q, repeat(k), repeat(v))  ->  attention(q, k, v)

Exports spell the repeat as a broadcast among reshapes and transposes. Whichever those are, the
strides that they lead to tell whether neighbouring heads are the same.
"""

import math

from perfgate_engine.ir.graph import Node
from perfgate_engine.ops.linalg import Attention
from perfgate_engine.ops.movement import Broadcast, Reshape, Transpose
from perfgate_engine.passes.rewrite import Rewriter
from perfgate_engine.plan.views import View, new_view


def group_heads(b: Rewriter, node: Node) -> Node | None:
    if not isinstance(node.op, Attention):
        return None
    q, k, v, *mask = node.inputs
    keys, values = _without_repeats(b, k), _without_repeats(b, v)
    if not keys or not values or keys.shape[1] != values.shape[1]:
        return None
    return b.apply(node.op, q, keys, values, *mask)


def _without_repeats(b: Rewriter, node: Node) -> Node | None:
    chain = [node]
    while isinstance(chain[0].op, Reshape | Transpose):
        chain.insert(0, chain[0].inputs[0])
    if not isinstance(chain[0].op, Broadcast):
        return None
    (source,) = chain[0].inputs
    batch, heads, *rest = node.shape
    group = math.gcd(heads, node.size // source.size)
    groups = b.reshape(node, (batch, heads // group, group, *rest))
    moves = [*chain, Node(Reshape(groups.shape), (node,), groups.type)]
    view = new_view(source.dtype, source.shape).through(moves)
    if group == 1 or not view or view.strides[2] or node.size != group * source.size:
        return None
    once = View(view.buffer, (batch, heads // group, *rest), view.strides[:2] + view.strides[3:])
    order = once.order
    if not once.is_packed(order):
        return None
    in_memory = b.reshape(source, (once.shape[axis] for axis in order))
    return b.transpose(in_memory, map(order.index, range(4)))
