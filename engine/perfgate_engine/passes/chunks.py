"""Cut a long axis into chunks of equal length."""

from perfgate_engine.builder import Builder
from perfgate_engine.ir.graph import Node
from perfgate_engine.ops.movement import with_extent
from perfgate_engine.plan.views import VECTOR_HALVES


def chunk_length(extent: int, wanted: int, unit: int = VECTOR_HALVES) -> int:
    """A multiple of `unit` near the wanted length. It divides the extent if any such one does."""
    if extent <= wanted:
        return extent
    near = range(-(-wanted // (2 * unit)) * unit, 2 * wanted + unit, unit)
    return min(near, key=lambda length: (extent % length > 0, abs(length - wanted)))


def in_chunks(b: Builder, x: Node, axis: int, length: int, fill: float) -> Node:
    """The axis as two, [chunks, length], with `fill` after its end."""
    nothing = (0,) * x.rank
    x = b.pad(x, nothing, with_extent(nothing, axis, -x.shape[axis] % length), fill)
    return b.reshape(x, (*x.shape[:axis], -1, length, *x.shape[axis + 1 :]))
