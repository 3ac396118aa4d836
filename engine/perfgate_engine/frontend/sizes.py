"""Arithmetic on whole numbers that only a run will know, such as the count of a NonZero.

A model takes its shapes apart and puts them together again as small tensors. Following that element
by element shows which extents are constants after all, which are equal, and how large each can be.
"""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from perfgate_engine.builder import Builder
from perfgate_engine.ir.graph import Node, upstream
from perfgate_engine.ir.types import BOOL, INT32, INT64, Array
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.movement import Concat, Gather, Reindex
from perfgate_engine.ops.reduce import Reduce

SHAPE_ARITHMETIC_SIZE = 64
"""Work on tensors of up to this many elements may be done while compiling, to learn a shape."""


@dataclass(frozen=True)
class Unknown:
    """An int64 scalar, and the least and the most that it can be."""

    node: Node
    low: float
    high: float
    op: pw.Pointwise | None = field(default=None, compare=False)
    operands: tuple["Size", ...] = field(default=(), compare=False, repr=False)
    """What `op` made it from, if it follows from other sizes."""


@dataclass(frozen=True)
class Sum:
    """A constant plus multiples of one unknown or more."""

    terms: Mapping[Unknown, int]
    constant: int = 0

    def __add__(self, other: "Size") -> "Size":
        if not isinstance(other, Sum):
            return Sum(self.terms, self.constant + other)
        both = {
            x: self.terms.get(x, 0) + other.terms.get(x, 0) for x in (*self.terms, *other.terms)
        }
        terms, constant = {x: n for x, n in both.items() if n}, self.constant + other.constant
        return Sum(terms, constant) if terms else constant

    def __mul__(self, factor: int) -> "Size":
        terms = {x: n * factor for x, n in self.terms.items()}
        return Sum(terms, self.constant * factor) if factor else 0

    def __sub__(self, other: "Size") -> "Size":
        return self + other * -1

    def __rsub__(self, other: int) -> "Size":
        return self * -1 + other

    __radd__ = __add__


Size = int | Sum
"""A truth is a size of 0 or 1."""


def low(size: Size) -> float:
    if not isinstance(size, Sum):
        return size
    return size.constant + sum(min(n * x.low, n * x.high) for x, n in size.terms.items())


def high(size: Size) -> float:
    return -low(size * -1)


class Sizes:
    """Makes nodes only for what the bounds leave open."""

    def __init__(self, builder: Builder) -> None:
        self._b = builder
        self._elements: dict[Node, Array] = {}

    def unknown(self, x: Node, least: float = -math.inf, most: float = math.inf) -> Size:
        """The value of a tensor of one element."""
        if x.value is not None or least == most:
            return int(least if x.value is None else x.value.item())
        return Sum({Unknown(self._b.cast(self._b.reshape(x, ()), INT64), least, most): 1})

    def node(self, size: Size) -> Node:
        b = self._b
        if not isinstance(size, Sum):
            return b.constant(size, INT64)
        terms = [x.node if n == 1 else b.mul(x.node, n) for x, n in size.terms.items()]
        total = reduce(b.add, terms)
        return b.add(total, size.constant) if size.constant else total

    def vector(self, sizes: Iterable[Size]) -> Node:
        """The sizes as a tensor, which `of` can take apart again."""
        b, elements = self._b, np.array(list(sizes), object)
        if not any(isinstance(size, Sum) for size in elements):
            return b.constant(elements, INT64)
        joined = b.concat([b.reshape(self.node(size), (1,)) for size in elements], 0)
        self._elements[joined] = elements
        return joined

    def scalar(self, size: Size) -> Node:
        node = self.node(size)
        self._elements[node] = np.array(size, object)
        return node

    def of(self, x: Node) -> list[Size]:
        """The elements of a small tensor of whole numbers."""
        for node in upstream([x], stop=self):
            if node not in self._elements and is_small_and_whole(node):
                self._elements[node] = self._follow(node)
        return list(self._elements[x].flat)

    def settled(self, x: Node, sources: Iterable[object]) -> Node:
        """As a constant, if it was computed from sizes and none of its elements is open."""
        follows = any(
            isinstance(s, Node) and s.is_computed and s in self._elements for s in sources
        )
        if not (follows and x.is_computed and is_small_and_whole(x)):
            return x
        if any(isinstance(size, Sum) for size in self.of(x)):
            return x
        return self._b.constant(self._elements[x], x.dtype)

    def __contains__(self, node: object) -> bool:
        """Whether there is no more to learn from what the node reads."""
        return node in self._elements or not (isinstance(node, Node) and is_small_and_whole(node))

    # Arithmetic

    def minimum(self, x: Size, y: Size) -> Size:
        if high(x - y) <= 0 or low(x - y) >= 0:
            return x if high(x - y) <= 0 else y
        return self._apply(pw.MIN, x, y, min(low(x), low(y)), min(high(x), high(y)))

    def maximum(self, x: Size, y: Size) -> Size:
        if high(x - y) <= 0 or low(x - y) >= 0:
            return y if high(x - y) <= 0 else x
        return self._apply(pw.MAX, x, y, max(low(x), low(y)), max(high(x), high(y)))

    def clip(self, x: Size, least: Size, most: Size) -> Size:
        return self.minimum(self.maximum(x, least), most)

    def times(self, x: Size, y: Size) -> Size:
        if not isinstance(y, Sum):
            return x * y
        if not isinstance(x, Sum):
            return y * x
        ends = [p and q and p * q for p in (low(x), high(x)) for q in (low(y), high(y))]
        return self._apply(pw.MUL, x, y, min(ends), max(ends))

    def product(self, sizes: Iterable[Size]) -> Size:
        return reduce(self.times, [1, *sizes])

    def divided(self, x: Size, y: Size) -> Size:
        """Rounded toward zero."""
        factors = (x.constant, *x.terms.values()) if isinstance(x, Sum) else ()
        if isinstance(x, Sum) and isinstance(y, int) and y and not any(n % y for n in factors):
            return Sum({each: n // y for each, n in x.terms.items()}, x.constant // y)
        if low(x) < 0 or low(y) < 1 or high(x) == math.inf:
            return self._apply(pw.DIV, x, y, -math.inf, math.inf)
        return self._apply(pw.DIV, x, y, low(x) // high(y), high(x) // low(y))

    def less(self, x: Size, y: Size) -> Size:
        return self._apply(pw.LESS, x, y, high(x - y) < 0, low(x - y) < 0)

    def equal(self, x: Size, y: Size) -> Size:
        return self._apply(pw.EQUAL, x, y, x == y, low(x - y) <= 0 <= high(x - y))

    def choice(self, truth: Size, x: Size, y: Size) -> Size:
        if not isinstance(truth, Sum) or x == y:
            return x if truth else y
        chosen = self._b.where(self.truth(truth), self.node(x), self.node(y))
        least, most = min(low(x), low(y)), max(high(x), high(y))
        return Sum({Unknown(chosen, least, most, pw.WHERE, (truth, x, y)): 1})

    def truth(self, size: Size) -> Node:
        return self._b.cast(self.node(size), BOOL)

    def _apply(self, op: pw.Pointwise, x: Size, y: Size, least: float, most: float) -> Size:
        if least == most:
            return int(least)
        node = self._b.cast(self._b.map(op, self.node(x), self.node(y)), INT64)
        return Sum({Unknown(node, least + 0, most + 0, op, (x, y)): 1})

    # Following tensors

    def _follow(self, node: Node) -> Array:
        if node.value is not None:
            return node.value.astype(INT64).astype(object)
        known = [self._elements[x] for x in node.inputs if x in self._elements]
        found = self._derived(node, known) if known and len(known) == len(node.inputs) else None
        if found is None:
            b, bounds = self._b, _bounds(node)
            flat = b.reshape(node, (node.size,))
            found = [self.unknown(b.slice(flat, 0, n, n + 1), *bounds) for n in range(node.size)]
        return np.array(found, object).reshape(node.shape)

    def _derived(self, node: Node, inputs: list[Array]) -> object:
        op, source = node.op, node.inputs[0]
        if isinstance(op, Reindex | Concat):
            return op.evaluate(*inputs)
        if isinstance(op, Gather) and (indices := node.inputs[1].value) is not None:
            return op.evaluate(inputs[0], indices)
        if isinstance(op, pw.Cast) and node.dtype == BOOL:
            return [1 - self.equal(size, 0) for size in inputs[0].flat]
        if isinstance(op, pw.Cast):
            widens = node.dtype.itemsize >= source.dtype.itemsize
            fits = all(low(size) > -(2**31) and high(size) < 2**31 for size in inputs[0].flat)
            return inputs[0] if widens or fits else None
        combine = op.combine if isinstance(op, Reduce) else op
        if not (function := self._meanings(node.inputs[-1]).get(combine)):
            return None
        each = np.frompyfunc(function, 2 if isinstance(op, Reduce) else len(inputs), 1)
        if isinstance(op, Reduce):
            return reduce(lambda x, axis: each.reduce(x, axis, keepdims=True), op.axes, inputs[0])
        return each(*inputs)

    def _meanings(self, operand: Node) -> Mapping[object, Callable[..., Size]]:
        shared: dict[object, Callable[..., Size]] = {
            pw.MIN: self.minimum,
            pw.MAX: self.maximum,
            pw.EQUAL: self.equal,
            pw.LESS: self.less,
            pw.LESS_EQUAL: lambda x, y: 1 - self.less(y, x),
            pw.WHERE: self.choice,
        }
        if operand.dtype == BOOL:
            return shared | {pw.AND: self.minimum, pw.OR: self.maximum, pw.NOT: lambda x: 1 - x}
        shared |= {pw.ADD: operator.add, pw.SUB: operator.sub, pw.NEG: lambda x: x * -1}
        return shared | {pw.MUL: self.times, pw.DIV: self.divided}


def _bounds(x: Node) -> tuple[float, float]:
    """Of a value that follows from no sizes. Only truths and counts of them have any."""
    if x.dtype == BOOL:
        return 0, 1
    if isinstance(x.op, Reindex) or (isinstance(x.op, pw.Cast) and x.dtype.itemsize >= 4):
        return _bounds(x.inputs[0])
    if isinstance(x.op, Reduce) and x.op.combine is pw.ADD and _bounds(x.inputs[0]) == (0, 1):
        return 0, x.inputs[0].size // x.size
    return -math.inf, math.inf


def is_small_and_whole(node: Node) -> bool:
    return node.size <= SHAPE_ARITHMETIC_SIZE and node.dtype in (INT64, INT32, BOOL)
