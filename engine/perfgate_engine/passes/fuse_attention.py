"""Recognise attention, so that the score matrix is never stored.

    softmax((q * a) @ (k * b) * c + bias) @ v   ->  attention(q, k.T, v, bias), scale a * b * c

The product may be capped with a tanh. The bias may be missing, added in several parts, or written
`where(mask, scores, fill)`. That is the same as adding `where(mask, 0, fill)` if the fill is so
large that a score vanishes beside it. A milder fill can be replaced by such a one, unless another
bias competes with it. The softmax may be followed by `where(isnan(p), 0, p)`, which `Attention`
does anyway. Heads may be folded into the batch, and the batch may have several axes. Each
intermediate value must have no other reader.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT32, LOWEST, Shape
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import Attention, MatMul
from perfgate_engine.ops.movement import Reindex, Reshape
from perfgate_engine.ops.reduce import Reduce
from perfgate_engine.passes.match import scaled
from perfgate_engine.passes.rewrite import Rewriter
from perfgate_engine.plan.layout import FEW_ROWS
from perfgate_engine.plan.placement import is_narrow_product
from perfgate_engine.plan.views import VECTOR_HALVES
from perfgate_engine.plan.widths.needs import OFFSET_LIMIT
from perfgate_engine.plan.widths.ranges import held

HEAD_WIDTHS = range(8, 257)
"""Short enough for a warp to hold in registers."""

MASKING = -1e4
"""The mildest fill that exports mask with. Its exponential is zero for any sane score."""

ABSORBING = -1e9
"""Adding a score of less than 32 to this changes nothing in float32."""

MAX_SCORE_STEPS = 8


@dataclass(frozen=True)
class _Scores:
    """`product * scale * prod(factors)`, capped as `Attention` does, and then `+ sum(biases)`."""

    product: Node
    scale: float = 1.0
    factors: tuple[Node, ...] = ()
    """Scales that differ by head, which go to the queries."""
    cap: float = 0.0
    biases: tuple[Node, ...] = ()
    shape: Shape = ()
    """Of the scores where the last bias was added. All biases broadcast to it."""
    parts: tuple[Node, ...] = ()
    is_closed: bool = False
    """Whether a fill was replaced, so that no further bias may be added."""


def fuse_attention(b: Rewriter, node: Node) -> Node | None:
    if not isinstance(node.op, MatMul) or node.rank < 3 or is_narrow_product(node):
        return None
    weights, v = node.inputs
    if not (softmax := _softmax(b, weights)):
        return None
    scores = _scores(b, softmax[0], MAX_SCORE_STEPS)
    if not scores or b.uses[softmax[0]] > 2 or scores.product.type != weights.type:
        return None
    widths = {scores.product.inputs[0].shape[-1], v.shape[-1]}
    # Kernels take whole vectors. For few queries, padding the keys would cost more than it saves.
    is_worth_it = node.shape[-2] > FEW_ROWS or not any(n % VECTOR_HALVES for n in widths)
    if not (is_worth_it and widths <= set(HEAD_WIDTHS)):
        return None
    b.absorb(*scores.parts, *softmax[1:])
    (q, q_scale), (keys, k_scale) = (_unscaled(b, x) for x in scores.product.inputs)
    q = reduce(b.mul, scores.factors, q)
    # Biases that were added to a reshaped score matrix tell how the batch divides into heads.
    shape = scores.shape or softmax[0].shape
    heads = shape[-3] if len(shape) > 2 else 1
    operands = [b.reshape(x, (-1, heads, *x.shape[-2:])) for x in (q, b.swap_last_axes(keys), v)]
    if scores.biases:
        operands.append(_with_one_batch_axis(b, _total(b, scores.biases), shape))
    attention = b.apply(Attention(scores.scale * q_scale * k_scale, cap=scores.cap), *operands)
    return b.reshape(attention, node.shape)


def _with_one_batch_axis(b: Rewriter, bias: Node, scores: Shape) -> Node:
    """A bias for each window of an image stays as small as it is, and repeats for each image."""
    bias = b.with_rank(bias, max(len(scores), 4))
    if bias.rank == 4:
        return bias
    first = next((axis for axis, n in enumerate(bias.shape[:-3]) if n > 1), bias.rank - 3)
    period = scores[first:-3]
    whole = b.broadcast(bias, bias.shape[:first] + period + bias.shape[-3:])
    return b.reshape(whole, (math.prod(period), *bias.shape[-3:]))


def _in_shape(b: Rewriter, scores: _Scores, shape: Shape) -> _Scores:
    """The same scores, with their leading axes divided in another way."""

    def moved(bias: Node) -> Node:
        first = next((axis for axis, n in enumerate(bias.shape[:-2]) if n > 1), bias.rank - 2)
        if scores.shape[first:] == shape[first - bias.rank :]:
            return b.with_rank(b.reshape(bias, bias.shape[first:]), len(shape))
        whole = b.broadcast(bias, scores.shape[:-2] + bias.shape[-2:])
        return b.reshape(whole, shape[:-2] + bias.shape[-2:])

    return replace(scores, biases=tuple(map(moved, scores.biases)), shape=shape)


def _softmax(b: Rewriter, node: Node) -> tuple[Node, ...] | None:
    """The scores whose softmax over the last axis the node is, and then the softmax's nodes."""
    parts = []
    while _is_transparent(node) and b.is_private(node):
        parts.append(node)
        node = node.inputs[0]
    readers = 1
    if node.op is pw.WHERE and b.is_private(node):
        condition, fill, kept = node.inputs
        if condition.op is pw.IS_NAN and condition.inputs == (kept,) and fill.scalar == 0:
            parts += [condition, node]
            node, readers = kept, 2
    if node.op is not pw.DIV or b.uses[node] > readers:
        return None
    powers, total = node.inputs
    if powers.op is not pw.EXP or not _reduces_rows(total, pw.ADD, powers):
        return None
    (shifted,) = powers.inputs
    if shifted.op is not pw.SUB or not _reduces_rows(shifted.inputs[1], pw.MAX, shifted.inputs[0]):
        return None
    return shifted.inputs[0], node, *parts


def _scores(b: Rewriter, node: Node, steps: int) -> _Scores | None:
    if isinstance(node.op, MatMul):
        return None if is_narrow_product(node) else _Scores(node, parts=(node,))

    def behind(source: Node) -> _Scores | None:
        usable = steps and source.size == node.size and b.is_private(source)
        found = _scores(b, source, steps - 1) if usable else None
        return found and replace(found, parts=(*found.parts, node))

    if _is_transparent(node):
        return behind(node.inputs[0])
    if (factor := scaled(node)) and factor[1].shape[-1] == 1:
        found = behind(factor[0])
        if found and not found.biases and factor[1].size == 1:
            number = factor[1].item()
            return replace(found, scale=found.scale * number, cap=found.cap * number)
        if found and not (found.biases or found.cap) and found.product.type == node.type:
            return replace(found, factors=(*found.factors, b.constant(factor[1], node.dtype)))
    elif node.op is pw.TANH:
        if (found := behind(node.inputs[0])) and not (found.biases or found.cap):
            return replace(found, cap=1.0)
    elif node.op is pw.ADD:
        for source, bias in (node.inputs, node.inputs[::-1]):
            if (found := behind(source)) and not found.is_closed:
                found = _in_shape(b, found, node.shape)
                return replace(found, biases=(*found.biases, bias))
    elif node.op is pw.WHERE:
        condition, *branches = node.inputs
        for source, fill in (branches, branches[::-1]):
            if (fill.scalar or 0) <= MASKING and (found := behind(source)):
                found = _in_shape(b, found, node.shape)
                return _selected(b, found, condition, fill, is_kept=source is branches[0])
    return None


def _selected(
    b: Rewriter, scores: _Scores, condition: Node, fill: Node, is_kept: bool
) -> _Scores | None:
    """The scores where the condition equals `is_kept`, and the fill elsewhere."""
    is_mild = (fill.scalar or 0) > ABSORBING
    if scores.is_closed or (is_mild and scores.biases):
        return None
    known = condition.value
    if is_mild and (known is None or not (known == is_kept).any(-1).all()):
        fill = b.constant(LOWEST, FLOAT32)
    kept = b.cast(_total(b, scores.biases), fill.dtype) if scores.biases else 0
    bias = b.where(condition, *((kept, fill) if is_kept else (fill, kept)))
    return replace(scores, biases=(bias,), is_closed=is_mild)


def _total(b: Rewriter, biases: tuple[Node, ...]) -> Node:
    is_wide = len({bias.dtype for bias in biases}) > 1 or _hide_a_row(biases)
    return reduce(b.add, (b.cast(bias, FLOAT32) if is_wide else bias for bias in biases))


def _hide_a_row(biases: tuple[Node, ...]) -> bool:
    """Whether constants, which are folded in their own type, add up to a row of fills alone."""
    known = [held(bias) for bias in biases if bias.value is not None]
    if len(known) < 2:
        return False
    with np.errstate(all="ignore"):
        best = np.atleast_1d(reduce(np.add, known)).max(-1)
    return bool((np.isfinite(best) & (best < -OFFSET_LIMIT)).any())


def _is_transparent(node: Node) -> bool:
    """A change of float type, or a reshape of the leading axes."""
    if isinstance(node.op, pw.Cast):
        return FLOAT32 in (node.dtype, node.inputs[0].dtype) and node.inputs[0].dtype.kind in "fV"
    return isinstance(node.op, Reshape) and node.shape[-2:] == node.inputs[0].shape[-2:]


def _reduces_rows(node: Node, combine: pw.Pointwise, x: Node) -> bool:
    return node.op == Reduce(combine, (x.rank - 1,)) and node.inputs == (x,)


def _unscaled(b: Rewriter, node: Node) -> tuple[Node, float]:
    """The node without a scalar factor, which may stand before some movement, and that factor."""
    moves, x = [], node
    while isinstance(x.op, Reindex):
        moves.append(x)
        x = x.inputs[0]
    found = scaled(x)
    if not found or found[1].size > 1:
        return node, 1.0
    b.absorb(x)
    x = found[0]
    for move in reversed(moves):
        x = b.apply(move.op, x)
    return x, found[1].item()
