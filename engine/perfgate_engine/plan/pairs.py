"""Make one step of two products in a row, where the value between them is too large for the cache.

    h = relu(x @ w1 + residual);  y = h @ w2        one kernel stores h, and does not read it again
    h = gelu(x @ w1);             y = h @ w2        and here it need not store h either

Each is a matrix product or a 1 x 1 convolution, so a row of y needs only the same row of h. Tuning
decides whether the one kernel pays.
"""

from dataclasses import replace

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import HALVES
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.movement import Reshape
from perfgate_engine.ops.window import Conv
from perfgate_engine.plan.join import MayHide, one_step, storing_only
from perfgate_engine.plan.placement import channel_axis
from perfgate_engine.plan.steps import Step

MIN_BYTES = 24 << 20
"""Of the value between. At this size the gain on an H100 is 3%, since its L2 cache holds much."""
MAX_BETWEEN = 1024
"""Of its columns, so that it has rows for most SMs."""
MAX_WIDTH = 256
"""Of x, whose rows a block holds in shared memory, and of y, whose sums it holds in registers."""
CHUNK = 64
"""The columns of the value between that are made at a time."""


def as_pair(first: Step, second: Step, may_hide: MayHide) -> Step | None:
    if not _go_together(first, second):
        return None
    assert second.anchor
    operand, between = second.anchor.inputs[0], first.output
    made = Node(Reshape(operand.shape), (first.root,), operand.type)
    both = replace(one_step(first, second, {operand: made}), chain=(first, second))
    is_stored = between.buffer.size > first.root.size or not may_hide(between, second.output)
    return both if is_stored else storing_only(second, both)


def is_pair(step: Step) -> bool:
    return len(step.chain) == 2 and _go_together(*step.chain)


def _go_together(first: Step, second: Step) -> bool:
    if not (_goes_by_row(first) and _goes_by_row(second)) or first.output.nbytes < MIN_BYTES:
        return False
    assert first.anchor and second.anchor
    between, operand = first.output, second.anchor.inputs[0]
    (depth, width), (_, columns) = _widths(first.anchor), _widths(second.anchor)
    # With fewer bytes between them than at their ends, neither would wait for those.
    is_widest = max(depth, columns) <= min(width, MAX_WIDTH)
    read = [x for x, view in second.views.items() if view.buffer is between.buffer]
    return (
        is_widest
        and width in range(0, MAX_BETWEEN + 1, CHUNK)
        and read == [operand]
        and second.body.readers[operand] == [second.anchor]
        and operand.shape == first.anchor.shape
        and second.views[operand] == between.reshaped(operand.shape)
    )


def _goes_by_row(step: Step) -> bool:
    """Whether it multiplies stored rows by constant weights in 16 bits, each row by itself."""
    product = step.anchor
    if not product or step.chain or step.on_host:
        return False
    op = product.op
    fits = (
        product.rank == 2
        if isinstance(op, MatMul)
        else isinstance(op, Conv) and op.is_matrix_product
    )
    if not fits or any(x.is_computed for x in product.inputs):
        return False
    x, weights = (step.views[operand] for operand in product.inputs)
    return x.dtype in HALVES and x.dtype == weights.dtype and weights.buffer.contents is not None


def _widths(product: Node) -> tuple[int, int]:
    """Of its left operand and of its result."""
    axis = channel_axis(product)
    return product.inputs[0].shape[axis], product.shape[axis]
