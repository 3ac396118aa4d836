"""Sequences that a branch or a loop on the device has made, so that their length is a count."""

from perfgate_engine.frontend.context import Context, CountedList, NotKnownYet, Tensor, Value
from perfgate_engine.frontend.counted.indexing import rows_at
from perfgate_engine.frontend.counted.reshapes import reshaped
from perfgate_engine.frontend.counted.shapes import moved
from perfgate_engine.frontend.loops import with_row
from perfgate_engine.frontend.padding import counted, extents_of, repeated, resized
from perfgate_engine.frontend.registry import Plain, counts
from perfgate_engine.frontend.sizes import high
from perfgate_engine.ir.graph import Node


@counts("SequenceLength")
def length(plain: Plain, b: Context, sequence: CountedList) -> Node:
    return b.sizes.scalar(sequence.extents[0])


@counts("SequenceAt")
def item_at(plain: Plain, b: Context, sequence: Value, position: Tensor) -> Tensor:
    if not (isinstance(sequence, CountedList) and isinstance(position, Node)):
        raise NotKnownYet
    return rows_at(b, counted(b, sequence.data, sequence.extents), b.reshape(position, ()), 0)


@counts("SequenceInsert")
def append(
    plain: Plain, b: Context, sequence: Value, item: Tensor, position: Node | None = None
) -> CountedList:
    if not isinstance(sequence, CountedList) or not isinstance(item, Node):
        raise NotKnownYet
    if position or item.type != sequence.item_type:
        raise NotKnownYet
    count = sequence.extents[0]
    room = max(int(high(count)) + 1, sequence.data.shape[0])
    data = with_row(b, resized(b, sequence.data, (room, *item.shape)), b.sizes.node(count), item)
    return CountedList(data, (count + 1, *item.shape))


@counts("ConcatFromSequence")
def joined(
    plain: Plain, b: Context, sequence: CountedList, *, axis: int, new_axis: int = 0
) -> Tensor:
    stack = counted(b, sequence.data, sequence.extents)
    axis = range(len(sequence.item_type.shape) + bool(new_axis))[axis]
    y = moved(b, counted(b, repeated(b, stack), extents_of(stack)), 0, axis)
    if new_axis:
        return y
    old = extents_of(y)
    return reshaped(b, y, (*old[:axis], b.sizes.times(*old[axis : axis + 2]), *old[axis + 2 :]))
