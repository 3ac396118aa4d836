"""How much of the work after a product cuBLASLt and cuDNN can do in the same call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TypeVar

from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.movement import Reshape
from perfgate_engine.ops.window import Conv
from perfgate_engine.plan.placement import Product, channel_axis, is_narrow_product

T = TypeVar("T")


class Activation(Enum):
    RELU = auto()
    RELU6 = auto()
    GELU_TANH = auto()


@dataclass(frozen=True)
class LibraryCall:
    """The node `result` is `activation(anchor + bias + residual)`, up to a reshape."""

    anchor: Node
    result: Node
    bias: Node | None = None
    """One number for each channel."""
    residual: Node | None = None
    activation: Activation | None = None

    @property
    def addends(self) -> list[Node]:
        return [addend for addend in (self.bias, self.residual) if addend]

    def addends_among(self, inputs: Sequence[T]) -> tuple[T | None, T | None]:
        """The bias and the residual, from the two operands followed by `addends`."""
        return inputs[2] if self.bias else None, inputs[-1] if self.residual else None


def library_calls(graph: Graph, anchor: Node) -> Iterator[LibraryCall]:
    """From the bare product to the call that does the most."""
    call: LibraryCall | None = LibraryCall(anchor, anchor)
    while call:
        yield call
        if not isinstance(anchor.op, Product) or is_narrow_product(anchor):
            return
        x, reader = call.result, graph.only_reader(call.result)
        while reader and isinstance(reader.op, Reshape) and isinstance(anchor.op, MatMul):
            x, reader = reader, graph.only_reader(reader)
        call = _extended(call, x, reader) if reader and reader.type == x.type else None


def _extended(call: LibraryCall, x: Node, reader: Node) -> LibraryCall | None:
    other = next((source for source in reader.inputs if source is not x), x)
    longer, is_conv = replace(call, result=reader), isinstance(call.anchor.op, Conv)
    if call.activation:
        clamps = call.activation is Activation.RELU and reader.op is pw.MIN and other.scalar == 6
        return replace(longer, activation=Activation.RELU6) if clamps and is_conv else None
    if reader.op is pw.MAX and other.scalar == 0:
        return replace(longer, activation=Activation.RELU)
    if reader.op is pw.GELU_TANH and not is_conv:
        return replace(longer, activation=Activation.GELU_TANH)
    if reader.op is not pw.ADD or not x.rank or other.scalar is not None:
        return None
    axis, channels = 1 if is_conv else -1, call.anchor.shape[channel_axis(call.anchor)]
    if not call.bias and other.size == other.shape[axis] == x.shape[axis] == channels:
        return replace(longer, bias=other)
    if not call.residual and other.shape == x.shape and other.value is None:
        return replace(longer, residual=other)
    return None
