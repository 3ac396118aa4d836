"""Optionals, and sequences of a length that is known while compiling."""

from perfgate_engine.frontend.context import (
    NOTHING,
    Closure,
    Context,
    Counted,
    Int,
    NeedsHost,
    NodeList,
    Value,
)
from perfgate_engine.frontend.importer import call
from perfgate_engine.frontend.registry import converts
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import BOOL, INT64


@converts("SequenceEmpty")
def empty(b: Context, *, dtype: int = 0) -> NodeList:
    return NodeList(())


@converts("SequenceConstruct")
def construct(b: Context, *items: Node) -> NodeList:
    return NodeList(items)


@converts("SequenceLength")
def length(b: Context, sequence: NodeList) -> Node:
    return b.constant(len(sequence.items), INT64)


@converts("SequenceAt")
def item_at(b: Context, sequence: NodeList, position: Node) -> Node:
    return sequence.items[b.integer(position)]


@converts("SequenceInsert")
def insert(b: Context, sequence: NodeList, item: Node, position: Node | None = None) -> NodeList:
    at = b.integer(position) if position else len(sequence.items)
    return NodeList((*sequence.items[:at], item, *sequence.items[at:]))


@converts("SequenceErase")
def erase(b: Context, sequence: NodeList, position: Int = -1) -> NodeList:
    items = list(sequence.items)
    del items[b.integer(position)]
    return NodeList(tuple(items))


@converts("SplitToSequence")
def split_to_sequence(
    b: Context, x: Node, split: Node | None = None, *, axis: int = 0, keepdims: int = 1
) -> NodeList:
    if split and split.rank:
        return NodeList(tuple(b.split(x, axis, b.ints(split))))
    size = b.integer(split or 1)
    parts = (b.slice(x, axis, start, start + size) for start in range(0, x.shape[axis], size))
    return NodeList(tuple(p if split or keepdims else b.squeeze(p, [axis]) for p in parts))


@converts("ConcatFromSequence")
def concat_from_sequence(b: Context, sequence: NodeList, *, axis: int, new_axis: int = 0) -> Node:
    return (b.stack if new_axis else b.concat)(sequence.items, axis)


@converts("SequenceMap")
def map_sequence(b: Context, *inputs: Value, body: Closure) -> list[NodeList]:
    lengths = {len(x.items) for x in inputs if isinstance(x, NodeList)}
    if len(lengths) != 1:
        raise ValueError(f"it needs sequences of one length, not of {sorted(lengths)}")
    rows = [
        call(b, body, [x.items[number] if isinstance(x, NodeList) else x for x in inputs])
        for number in range(lengths.pop())
    ]
    columns = ([row[place] for row in rows] for place in range(len(body.body.outputs)))
    return [NodeList(tuple(map(_item, column))) for column in columns]


def _item(value: Value) -> Node:
    if isinstance(value, Counted):
        raise NeedsHost
    if not isinstance(value, Node):
        raise ValueError("its body must give tensors")
    return value


@converts("Optional")
def optional(b: Context, x: Value = NOTHING, *, type: object = None) -> Value:
    return x


@converts("OptionalHasElement")
def has_element(b: Context, x: Value = NOTHING) -> Node:
    return b.constant(x is not NOTHING, BOOL)


@converts("OptionalGetElement")
def get_element(b: Context, x: Value) -> Value:
    if x is NOTHING:
        raise ValueError("the optional is empty")
    return x
