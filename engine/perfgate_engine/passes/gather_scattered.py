"""Turn a scatter of many updates into a gather.

    scatter(x, broadcast(i), u)  ->  scatter(x, i, u)
    scatter(x, i, u)             ->  w = last_writers(i);  where(w < 0, x, gather(u, w))
    last_writers(i)              ->  the maximum of the updates' numbers, scattered over -1

A scatter's kernel takes a line's updates one by one. This form takes them all at once, and fuses.
It holds where updates replace, since then only the last one of each place counts. The kernel of
`last_writers` reads all indices in each block, and takes only those that whole rows share.
"""

import numpy as np

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import INT32
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.indexing import LastWriters, Scatter
from perfgate_engine.ops.movement import Broadcast, Gather, GatherElements, with_extent
from perfgate_engine.passes.rewrite import Rewriter

MIN_UPDATES = 16
"""Fewer, one by one, take less time than the launch that finds their rows."""
MAX_SHARED_UPDATES = 1 << 15
"""One block reads so many indices in about the time of two more launches."""


def gather_scattered(b: Rewriter, node: Node) -> Node | None:
    op = node.op
    if not isinstance(op, Scatter):
        return None
    x, indices, updates = node.inputs
    count = updates.shape[op.axis]
    if isinstance(indices.op, Broadcast) and indices.inputs[0].shape[op.axis] == count:
        (indices,) = indices.inputs
    is_by_rows = indices.size == count
    if op.combine or not (count >= MIN_UPDATES if is_by_rows else op.has_many(indices.shape)):
        return b.apply(op, x, indices, updates)
    shape = with_extent(indices.shape, op.axis, x.shape[op.axis])
    if is_by_rows and count <= MAX_SHARED_UPDATES:
        writers = b.apply(LastWriters(x.shape[op.axis]), b.reshape(indices, (count,)))
    else:
        numbers = np.arange(count, dtype=INT32).reshape(with_extent((1,) * x.rank, op.axis, count))
        every = b.broadcast(b.constant(numbers), indices.shape)
        writers = b.apply(Scatter(pw.MAX, op.axis), b.full(shape, -1, INT32), indices, every)
    if is_by_rows:
        written = b.apply(Gather(op.axis), updates, b.map(pw.MAX, b.reshape(writers, (-1,)), 0))
    else:
        written = b.apply(GatherElements(op.axis), updates, b.map(pw.MAX, writers, 0))
    return b.where(b.reshape(b.map(pw.LESS, writers, 0), shape), x, written)
