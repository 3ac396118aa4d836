"""Turn a scatter of many whole rows into a gather.

    scatter(x, broadcast(i), u)  ->  scatter(x, i, u)
    scatter(x, i, u)             ->  w = last_writers(i);  where(w < 0, x, gather(u, w))

A scatter's kernel takes a line's updates one by one. This form takes them all at once, and fuses.
It holds where updates replace, since then only the last one of each row counts.
"""

from perfgate_engine.ir.graph import Node
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.indexing import LastWriters, Scatter
from perfgate_engine.ops.movement import Broadcast, Gather
from perfgate_engine.passes.rewrite import Rewriter

MIN_UPDATES = 16
"""Fewer, one by one, take less time than the launch that finds their rows."""


def gather_scattered(b: Rewriter, node: Node) -> Node | None:
    op = node.op
    if not isinstance(op, Scatter):
        return None
    x, indices, updates = node.inputs
    count = updates.shape[op.axis]
    if isinstance(indices.op, Broadcast) and indices.inputs[0].shape[op.axis] == count:
        (indices,) = indices.inputs
    if op.combine or indices.size != count or count < MIN_UPDATES:
        return b.apply(op, x, indices, updates)
    writers = b.apply(LastWriters(x.shape[op.axis]), b.reshape(indices, (count,)))
    rows = b.apply(Gather(op.axis), updates, b.map(pw.MAX, writers, 0))
    along = [n if axis == op.axis else 1 for axis, n in enumerate(x.shape)]
    return b.where(b.reshape(b.map(pw.LESS, writers, 0), along), x, rows)
