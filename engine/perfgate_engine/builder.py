"""The one way to make nodes: it infers types, folds constants and reuses equal nodes."""

import math
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import numpy.typing as npt

from perfgate_engine.ir.graph import Constant, Control, Input, Node, Op, origins_of
from perfgate_engine.ir.types import Array, DType, Shape, TensorType, widen, without_repeats
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.movement import (
    Broadcast,
    Concat,
    Gather,
    Pad,
    Reindex,
    Reshape,
    Slice,
    Transpose,
)
from perfgate_engine.ops.quantise import Dequantise, Quantise
from perfgate_engine.ops.reduce import Reduce
from perfgate_engine.ops.window import Unfold, Window

FOLD_LIMIT_BYTES = 128 << 20
"""For the sum of results over 8 times their inputs, and of all that is folded from those."""

SMALL_FOLD_BYTES = 4 << 10
"""Shapes and indices must be known whatever came before, so results this small always fold."""

SHARED_CONSTANT_SIZE = 64
"""Constants up to this many elements are compared by value, larger ones by identity."""

Operand = Node | float


class Builder:
    def __init__(self) -> None:
        self.origins: tuple[str, ...] = ()
        """The ONNX nodes that new nodes are attributed to."""
        self._made: dict[Hashable, Node] = {}
        self._room_to_fold = FOLD_LIMIT_BYTES
        self._inflated: set[Node] = set()

    def input(self, name: str, type: TensorType) -> Node:
        return self.apply(Input(name, type))

    def constant(self, value: npt.ArrayLike, dtype: DType | None = None) -> Node:
        array = np.asarray(value, dtype)
        return self._share(Node(Constant(array), (), TensorType(array.dtype, array.shape)), array)

    def full(self, shape: Sequence[int], value: float, dtype: DType) -> Node:
        """A constant of one repeated value, which takes no memory."""
        return self.constant(np.broadcast_to(np.asarray(value, dtype), tuple(shape)))

    def apply(self, op: Op, *inputs: Node, absorbs: Iterable[Node] = ()) -> Node:
        """The node `op(*inputs)`. It also stands for the ONNX nodes behind those it `absorbs`."""
        if isinstance(op, Constant):
            return self.constant(op.value)
        key = (op, inputs)
        if key not in self._made:
            origins = tuple(dict.fromkeys(origins_of(absorbs) + self.origins))
            node = Node(op, inputs, op.infer(*(source.type for source in inputs)), origins)
            self._made[key] = self._shorten(node) or self._fold(node) or node
        return self._made[key]

    def adopt(self, node: Node, inputs: tuple[Node, ...]) -> Node:
        """Another builder's node, on these inputs."""
        if inputs != node.inputs:
            return self.apply(node.op, *inputs)
        if node.value is not None:
            return self._share(node, node.value)
        return self._made.setdefault((node.op, inputs), node)

    def _share(self, constant: Node, value: Array) -> Node:
        if value.size > SHARED_CONSTANT_SIZE:
            return constant
        return self._made.setdefault((constant.type, value.tobytes()), constant)

    def _fold(self, node: Node) -> Node | None:
        if not node.size:
            return self.constant(np.empty(node.shape, node.dtype))
        values = [
            np.empty(source.shape, source.dtype) if not source.size else source.value
            for source in node.inputs
        ]
        known = [value for value in values if value is not None]
        if not known or len(known) < len(values):
            return None
        if holds_quantised_weights(node) or isinstance(node.op, Control):
            return None
        if isinstance(node.op, Broadcast | Transpose | Slice):
            return self.constant(node.op.evaluate(*known))
        nbytes = node.size * node.dtype.itemsize
        held = sum(without_repeats(value).nbytes for value in known)
        inflates = nbytes > 8 * held or not self._inflated.isdisjoint(node.inputs)
        counts = inflates and nbytes > SMALL_FOLD_BYTES
        if counts and nbytes > self._room_to_fold:
            return None
        folded = self.constant(evaluated(node, known))
        if counts:
            self._room_to_fold -= nbytes
            self._inflated.add(folded)
        return folded

    def _shorten(self, node: Node) -> Node | None:
        """Drop what changes nothing, and join two reshapes or two transposes."""
        if len(node.inputs) != 1:
            return None
        op, (x,) = node.op, node.inputs
        if isinstance(op, Reshape | Broadcast | Pad | Concat | Reduce | pw.Cast):
            if node.type == x.type and x.size:
                return x
            if isinstance(op, Reshape) and isinstance(x.op, Reshape):
                return self.apply(op, *x.inputs, absorbs=[x])
        if isinstance(op, Slice) and op.ranges == tuple(map(range, x.shape)):
            return x
        if isinstance(op, Transpose):
            if op.axes == tuple(range(x.rank)):
                return x
            if isinstance(x.op, Transpose):
                axes = tuple(x.op.axes[axis] for axis in op.axes)
                return self.apply(Transpose(axes), *x.inputs, absorbs=[x])
        return None

    # Pointwise

    def map(self, op: pw.Pointwise, *operands: Operand) -> Node:
        """Apply with NumPy's broadcasting. Numbers take the type of the tensors beside them."""
        values = operands[1:] if op is pw.WHERE else operands
        dtype = next(value.dtype for value in values if isinstance(value, Node))
        nodes = [x if isinstance(x, Node) else self.constant(x, dtype) for x in operands]
        rank = max(node.rank for node in nodes)
        return self.apply(op, *(self.with_rank(node, rank) for node in nodes))

    def add(self, x: Operand, y: Operand) -> Node:
        return self.map(pw.ADD, x, y)

    def sub(self, x: Operand, y: Operand) -> Node:
        return self.map(pw.SUB, x, y)

    def mul(self, x: Operand, y: Operand) -> Node:
        return self.map(pw.MUL, x, y)

    def div(self, x: Operand, y: Operand) -> Node:
        return self.map(pw.DIV, x, y)

    def where(self, condition: Node, x: Operand, y: Operand) -> Node:
        return self.map(pw.WHERE, condition, x, y)

    def cast(self, x: Node, dtype: DType) -> Node:
        return self.apply(pw.Cast(dtype), x)

    def on_grid(self, op: Quantise | Dequantise, x: Node, scale: Node, zero: Node) -> Node:
        return self.apply(op, x, self.with_rank(scale, x.rank), self.with_rank(zero, x.rank))

    # Movement. Axes may be negative.

    def reshape(self, x: Node, shape: Iterable[int]) -> Node:
        """One extent may be -1."""
        extents = tuple(map(int, shape))
        if extents.count(-1) == 1 and (others := -math.prod(extents)) > 0:
            extents = tuple(x.size // others if n == -1 else n for n in extents)
        return self.apply(Reshape(extents), x)

    def with_rank(self, x: Node, rank: int) -> Node:
        """Add leading axes of extent 1."""
        return x if x.rank == rank else self.reshape(x, (1,) * (rank - x.rank) + x.shape)

    def transpose(self, x: Node, axes: Iterable[int]) -> Node:
        return self.apply(Transpose(tuple(axis_of(x, axis) for axis in axes)), x)

    def swap_last_axes(self, x: Node) -> Node:
        return self.transpose(x, (*range(x.rank - 2), -1, -2))

    def broadcast(self, x: Node, shape: Iterable[int]) -> Node:
        extents = tuple(map(int, shape))
        return self.apply(Broadcast(extents), self.with_rank(x, len(extents)))

    def slice(self, x: Node, axis: int, start: int | None, stop: int | None, step: int = 1) -> Node:
        """`x[start:stop:step]` along one axis, by Python's rules."""
        axis = axis_of(x, axis)
        ranges = list(map(range, x.shape))
        ranges[axis] = ranges[axis][start:stop:step]
        return self.apply(Slice(tuple(ranges)), x)

    def pad(self, x: Node, before: Iterable[int], after: Iterable[int], fill: float = 0) -> Node:
        return self.apply(Pad(tuple(map(int, before)), tuple(map(int, after)), fill), x)

    def unfold(self, x: Node, window: Window, fill: float = 0) -> Node:
        """[batch, channels, *places, *size]"""
        return self.apply(Unfold(window.unpadded), self.apply(window.padding(fill), x))

    def concat(self, parts: Sequence[Node], axis: int) -> Node:
        filled = [part for part in parts if part.size] or parts
        return self.apply(Concat(axis_of(filled[0], axis)), *filled)

    # Reductions and products

    def reduce(self, combine: pw.Pointwise, x: Node, axes: Iterable[int]) -> Node:
        """The reduced axes stay, with extent 1."""
        long_axes = {axis_of(x, axis) for axis in axes if x.shape[axis_of(x, axis)] != 1}
        return self.apply(Reduce(combine, tuple(sorted(long_axes))), x)

    def mean(self, x: Node, axes: Iterable[int]) -> Node:
        total = self.reduce(pw.ADD, x, axes)
        return self.div(total, x.size // total.size) if total.size else total

    def softmax(self, x: Node, axis: int) -> Node:
        weights = self.map(pw.EXP, self.sub(x, self.reduce(pw.MAX, x, [axis])))
        return self.div(weights, self.reduce(pw.ADD, weights, [axis]))

    def matmul(self, a: Node, b: Node) -> Node:
        """`np.matmul` of tensors with two axes or more."""
        batch: Shape = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        if b.rank == 2:
            rows = self.reshape(a, (math.prod(a.shape[:-1]), a.shape[-1]))
            product = self.apply(MatMul(), rows, b)
            return self.reshape(product, (*batch, a.shape[-2], b.shape[-1]))
        return self.apply(MatMul(), *(self.broadcast(x, batch + x.shape[-2:]) for x in (a, b)))


def evaluated(node: Node, inputs: Sequence[Array]) -> Array:
    """What repeats, as a constant that is expanded to the batch does, is worked out only once."""
    if isinstance(node.op, pw.Elementwise):
        held = np.broadcast_shapes(*(without_repeats(x).shape for x in inputs))
        inputs = [np.asarray(x[tuple(map(slice, held))]) for x in inputs]
    elif isinstance(node.op, Gather):
        inputs = inputs[0], without_repeats(inputs[1])
    if not isinstance(node.op, Reindex | Concat):
        inputs = [*map(widen, inputs)]
    with np.errstate(all="ignore"):
        result = np.asarray(node.op.evaluate(*inputs)).astype(node.dtype, copy=False)
    return result if result.shape == node.shape else np.broadcast_to(result, node.shape)


def holds_quantised_weights(node: Node) -> bool:
    """Whether it dequantises a constant that a product or a lookup might read as it is."""
    if not isinstance(node.op, Dequantise) or node.rank < 2 or node.size <= SHARED_CONSTANT_SIZE:
        return False
    return node.inputs[0].dtype.itemsize == 1 and all(x.value is not None for x in node.inputs)


def axis_of(x: Node, axis: int) -> int:
    """The axis counted from the front."""
    if not -x.rank <= axis < x.rank:
        raise ValueError(f"{x.type} has no axis {axis}")
    return int(axis) % x.rank
