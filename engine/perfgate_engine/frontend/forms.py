"""The one shape in which a value leaves either side of a branch, or any pass of a loop."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass

from perfgate_engine.frontend.context import (
    NOTHING,
    Context,
    CountedList,
    NodeList,
    NotKnownYet,
    Tensor,
    Value,
)
from perfgate_engine.frontend.padding import counted, data_of, extents_of, resized
from perfgate_engine.frontend.sizes import Size, Sum, high, low
from perfgate_engine.frontend.tensors import is_coded
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import DType, TensorType


@dataclass(frozen=True)
class Form:
    dtype: DType
    is_list: bool
    shared: tuple[Size, ...]
    """The part of each extent that is known outside, as `n` is of `n` and `n + 1`."""
    bounds: tuple[tuple[int, int], ...]
    """The least and the most of the rest of each extent."""

    @staticmethod
    def of(*values: Tensor, outside: Container[Node] = ()) -> "Form":
        kinds = {(data_of(x).dtype, data_of(x).rank, isinstance(x, CountedList)) for x in values}
        (dtype, _, is_list), *others = kinds
        if others or is_coded(dtype):
            raise NotKnownYet
        columns = list(zip(*map(extents_of, values), strict=True))
        shared = tuple(_shared(column, outside) for column in columns)
        rests = ([n - part for n in column] for column, part in zip(columns, shared, strict=True))
        bounds = ((int(min(map(low, each))), int(max(map(high, each)))) for each in rests)
        return Form(dtype, is_list, shared, tuple(bounds))

    def taken_apart(self, b: Context, x: Tensor) -> list[Node]:
        """Its data at the form's capacity, and the counts that may differ."""
        capacity, counts = [], []
        for extent, part, (least, most) in zip(
            extents_of(x), self.shared, self.bounds, strict=True
        ):
            capacity.append(int(high(part)) + most)
            counts += [b.sizes.node(extent - part)] if least < most else []
        if self.is_list:
            # With a spare row, a loop appends in place.
            capacity[0] += 1
        return [resized(b, data_of(x), capacity), *counts]

    def put_together(self, b: Context, nodes: Iterator[Node]) -> Tensor:
        data = next(nodes)
        rests = [b.sizes.unknown(next(nodes), n, m) if n < m else n for n, m in self.bounds]
        extents = tuple(part + rest for part, rest in zip(self.shared, rests, strict=True))
        tensor = counted(b, data, extents)
        return CountedList(data, extents) if self.is_list else tensor


def _shared(extents: Sequence[Size], outside: Container[Node]) -> Size:
    first, *others = (x.terms.items() if isinstance(x, Sum) else () for x in extents)
    terms = {x: n for x, n in first if x.node in outside and all((x, n) in each for each in others)}
    return Sum(terms) if terms else 0


def taken_apart(b: Context, forms: Iterable[Form], values: Iterable[Tensor]) -> list[Node]:
    return [node for form, x in zip(forms, values, strict=True) for node in form.taken_apart(b, x)]


def alike(b: Context, *values: Value) -> list[Tensor]:
    """As tensors. Sequences become stacks, so all their items must have one type."""
    types = {x.type for value in values if isinstance(value, NodeList) for x in value.items}
    types |= {x.item_type for x in values if isinstance(x, CountedList)}
    if len(types) > 1:
        raise NotKnownYet
    return [_stacked(b, x, *types) if isinstance(x, NodeList) else x for x in values]


def _stacked(b: Context, sequence: NodeList, item: TensorType | None = None) -> CountedList:
    if item is None or sequence is NOTHING:
        raise NotKnownYet
    extents = (len(sequence.items), *item.shape)
    data = b.stack(sequence.items, 0) if sequence.items else b.full(extents, 0, item.dtype)
    return CountedList(data, extents)
