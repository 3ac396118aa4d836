"""Buffers, and strided views of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.index import Variable, dot, row_major, variable
from perfgate_engine.ir.types import Array, DType, Shape, packed_bytes
from perfgate_engine.ops.movement import Reindex, Reshape, with_extent

VECTOR_BYTES = 16
"""The widest load. Every buffer starts at a multiple of it."""

VECTOR_HALVES = VECTOR_BYTES // 2
"""The 16-bit values in one."""

Order = tuple[int, ...]
"""A tensor's axes, from the slowest in memory to the fastest."""


@dataclass(frozen=True, eq=False, slots=True)
class Buffer:
    dtype: DType
    size: int
    contents: Array | None = field(default=None, repr=False)
    """A constant's values, with the axes in memory order and not yet narrowed to `dtype`."""

    @property
    def nbytes(self) -> int:
        """Only constants are packed: a step writes each element by itself."""
        if self.contents is None:
            return self.size * self.dtype.itemsize
        return packed_bytes(self.size, self.dtype)


@dataclass(frozen=True, slots=True)
class View:
    """Strides and offset count elements. The stride of an axis of extent 1 is always 0."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0

    def __post_init__(self) -> None:
        strides = tuple(s * (n != 1) for n, s in zip(self.shape, self.strides, strict=True))
        object.__setattr__(self, "strides", strides)

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def nbytes(self) -> int:
        """The bytes that it touches."""
        axes = zip(self.shape, self.strides, strict=True)
        return packed_bytes(math.prod(n for n, stride in axes if stride), self.dtype)

    @property
    def span(self) -> int:
        """The number of elements from its lowest address to its highest."""
        return 1 + sum((n - 1) * abs(s) for n, s in zip(self.shape, self.strides, strict=True))

    @property
    def alignment(self) -> int:
        """The power of two, up to a vector, that its first element's address is a multiple of."""
        return math.gcd(self.offset * self.dtype.itemsize, VECTOR_BYTES)

    @property
    def order(self) -> Order:
        return order_of(self.strides)

    @property
    def layout(self) -> str:
        """Everything about it that code depends on."""
        kind = "" if self.buffer.contents is None else "constant "
        return f"{kind}{self.dtype.name}{list(self.shape)}:{list(self.strides)}@{self.alignment}"

    def is_packed(self, order: Order) -> bool:
        return self == replace(self, strides=packed_strides(self.shape, order))

    def section(self, axis: int, start: int, extent: int) -> "View":
        shape = with_extent(self.shape, axis, extent)
        return View(self.buffer, shape, self.strides, self.offset + start * self.strides[axis])

    def transposed(self, axes: Order) -> "View":
        shape, strides = (tuple(each[axis] for axis in axes) for each in (self.shape, self.strides))
        return View(self.buffer, shape, strides, self.offset)

    def reshaped(self, shape: Shape) -> "View | None":
        if self.is_packed(tuple(range(len(self.shape)))):
            return View(self.buffer, shape, row_major(shape), self.offset)
        return self._through([(Reshape(shape), self.shape)], shape)

    def as_lines(self) -> "View":
        """A packed view, or a section of one, as [lines, adjacent elements] in memory order."""
        length = 1
        for axis in reversed(self.order):
            if self.strides[axis] == length and self.shape[axis]:
                length *= self.shape[axis]
        pitch = min((stride for stride in self.strides if stride >= length), default=length)
        return View(self.buffer, (math.prod(self.shape) // length, length), (pitch, 1), self.offset)

    def through(self, chain: Sequence[Node]) -> "View | None":
        """The view after a chain of `Reindex` nodes, if strides can express it."""
        if len(chain) == 1 and isinstance(chain[0].op, Reshape):
            return self.reshaped(chain[0].shape)
        ops = [(node.op, node.inputs[0].shape) for node in chain if isinstance(node.op, Reindex)]
        return self._through(ops, chain[-1].shape)

    def _through(self, ops: Sequence[tuple[Reindex, Shape]], shape: Shape) -> "View | None":
        position = tuple(variable(str(axis), extent) for axis, extent in enumerate(shape))
        for op, input_shape in reversed(ops):
            position = op.source(position, input_shape)
        offset = dot(position, self.strides)
        strides = [0] * len(shape)
        for atom, stride in offset.terms:
            if not isinstance(atom, Variable):
                return None
            strides[int(atom.name)] = stride
        return View(self.buffer, shape, tuple(strides), self.offset + offset.constant)


def new_view(dtype: DType, shape: Shape, order: Order | None = None) -> View:
    """A packed view of a new buffer, row-major unless an order is given."""
    strides = row_major(shape) if order is None else packed_strides(shape, order)
    return View(Buffer(dtype, math.prod(shape)), shape, strides)


def constant_view(value: Array, dtype: DType, order: Order) -> View:
    contents = value.transpose(order)
    return View(
        Buffer(dtype, value.size, contents), value.shape, packed_strides(value.shape, order)
    )


def packed_strides(shape: Shape, order: Order) -> Shape:
    strides = row_major([shape[axis] for axis in order])
    return tuple(strides[order.index(axis)] for axis in range(len(shape)))


def order_of(strides: Sequence[int]) -> Order:
    """Axes without a stride keep their place; the others are sorted around them."""
    moving = iter(sorted((a for a, s in enumerate(strides) if s), key=lambda a: -abs(strides[a])))
    return tuple(next(moving) if stride else axis for axis, stride in enumerate(strides))


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)
