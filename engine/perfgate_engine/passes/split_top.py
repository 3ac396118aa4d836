"""Take the top few of a long row from the few chunks that can hold them.

    top(x[1048576], k)  ->  top(the k chunks of x whose own best elements are the best, k)

An element of any other chunk comes after those k best elements. The chosen chunks are put back in
the row's order, so ties still go to the lower index. Only a plain reduction then reads all of the
row, and it fills the device, where a selection has one block for each row.
"""

import math

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT64, is_float
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.indexing import TopIndices
from perfgate_engine.ops.movement import GatherElements, with_extent
from perfgate_engine.ops.reduce import identity
from perfgate_engine.passes.chunks import chunk_length, in_chunks
from perfgate_engine.passes.rewrite import Rewriter

LONG_ROW = 1 << 16
"""One block selects from this many elements in about the time of the five launches here."""
MIN_CHUNK = 8

BELOW_INFINITY = 1e300
"""Larger than any float32, so that infinity is free to stand for NaN."""


def split_top(b: Rewriter, node: Node) -> Node | None:
    if not isinstance(top := node.op, TopIndices):
        return None
    (x,), axis = node.inputs, top.axis
    extent = x.shape[axis]
    # At this length, there are as many chunks as elements in the chosen ones.
    balanced = math.isqrt(extent // top.count)
    if extent < LONG_ROW or balanced < MIN_CHUNK or (x.dtype == FLOAT64 and not top.largest):
        return None
    length = chunk_length(extent, balanced)
    combine = pw.MAX if top.largest else pw.MIN
    nan_is_last = is_float(x.dtype) and not top.largest
    chunks = in_chunks(b, x, axis, length, math.nan if nan_is_last else identity(combine, x.dtype))
    bests = b.reduce(combine, _nan_above_all(b, chunks) if nan_is_last else chunks, [axis + 1])

    chosen = b.apply(top, b.reshape(bests, with_extent(x.shape, axis, -1)))
    places = b.apply(TopIndices(axis, top.count, largest=False), chosen)
    chosen = b.apply(GatherElements(axis), chosen, places)
    numbers = b.reshape(chosen, with_extent(bests.shape, axis, top.count))
    candidates = b.apply(GatherElements(axis), chunks, numbers)
    found = b.apply(top, b.reshape(candidates, with_extent(x.shape, axis, -1)))
    chunk = b.apply(GatherElements(axis), chosen, b.div(found, length))
    return b.add(b.mul(chunk, length), b.map(pw.MOD, found, length))


def _nan_above_all(b: Rewriter, x: Node) -> Node:
    """Numbers in the same order, for a minimum, which a NaN would spoil."""
    wide = b.cast(x, FLOAT64)
    return b.where(b.map(pw.EQUAL, wide, wide), b.map(pw.MIN, wide, BELOW_INFINITY), math.inf)
