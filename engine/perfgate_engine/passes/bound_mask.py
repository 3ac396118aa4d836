"""Tell attention which keys its mask leaves any weight, so that kernels skip the others.

    attention(q, k, v, causal or windowed constant)  ->  attention(q, k, v) in a band
    attention(q, k, v, any other long mask)          ->  attention(q, k, v, mask, spans of the mask)

A key has no weight if its bias lies far below the best of its row. That is judged from the mask's
values, so it does not matter how a model spells them. Where they are data, as with padding, the
spans are computed once in each run for all layers. A row of fills alone keeps all its keys, and
attends evenly as it does in float32.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import FLOAT32, INT32, INT64, LOWEST, Array, without_repeats
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import SPAN_BITS, Attention, Band
from perfgate_engine.passes.compact_mask import MAX_MASK_STEPS
from perfgate_engine.passes.fuse_attention import MASKING
from perfgate_engine.passes.rewrite import Rewriter, rewrite
from perfgate_engine.plan.widths.ranges import held

MIN_SPANNED_KEYS = 256
"""With fewer, skipping a tile saves less than the step that finds the spans takes."""

MAX_EXAMINED = 1 << 26
"""A larger mask would take too much of the host's memory, and is treated as data."""


def bound_mask(graph: Graph, finds_spans: bool) -> Graph:
    # Layers share their mask, which is examined once.
    bounded: dict[tuple[Node, int, int], tuple[Band | None, list[Node]]] = {}

    def rule(b: Rewriter, node: Node) -> Node | None:
        if not isinstance(node.op, Attention) or len(node.inputs) != 4 or node.op.band:
            return None
        q, k, v, bias = node.inputs
        if (key := (bias, q.shape[2], k.shape[2])) not in bounded:
            b.origins = bias.origins or node.origins
            band, rest = _band(*key)
            mask = [rest] if rest else []
            if rest and finds_spans and _is_worth_spans(rest):
                mask.append(_spans(b, rest))
            bounded[key], b.origins = (band, mask), node.origins
        band, mask = bounded[key]
        return b.apply(replace(node.op, band=band), q, k, v, *mask)

    has_attention = any(isinstance(node.op, Attention) for node in graph.nodes)
    return rewrite(graph, rule) if has_attention else graph


def _band(bias: Node, queries: int, keys: int) -> tuple[Band | None, Node | None]:
    """The narrowest band that holds all keys with any weight, and what is left of the bias."""
    if bias.size > MAX_EXAMINED or not _is_known(bias, MAX_MASK_STEPS):
        return None, bias
    values = without_repeats(evaluate(Graph({}, {"bias": bias}), {})["bias"])
    live = _has_weight(values)
    is_zero = not values.any(where=live)
    if live.all():
        return None, None if is_zero else bias
    live = np.broadcast_to(live, (*live.shape[:2], queries, keys))
    seen = np.asarray(live.any((0, 1)))
    if not (rows := np.flatnonzero(seen.any(1))).size:
        return None, bias
    first, end = seen.argmax(1)[rows], keys - seen[:, ::-1].argmax(1)[rows]
    band = Band(int((first - rows).min()), int((end - rows).max()))
    allowed = band.allowed(queries, keys)
    is_spent = is_zero and (live == allowed).all()
    return None if allowed.all() else band, None if is_spent else bias


def _is_known(node: Node, steps: int) -> bool:
    """Whether it is a constant, or would be if it had not been too large to fold."""
    if node.value is not None or not node.inputs or not steps:
        return node.value is not None
    return all(_is_known(source, steps - 1) for source in node.inputs)


def _has_weight(values: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(~(values - np.maximum(values.max(3, keepdims=True), LOWEST) <= MASKING))


def _is_worth_spans(bias: Node) -> bool:
    """A bias for each head is seldom a mask, and as large as the scores."""
    if not MIN_SPANNED_KEYS <= bias.shape[3] < 1 << SPAN_BITS:
        return False
    if bias.value is None:
        return bias.shape[1] == 1
    return not _has_weight(held(bias)).all()


def _spans(b: Rewriter, bias: Node) -> Node:
    values, keys = b.cast(bias, FLOAT32), bias.shape[3]
    best = b.map(pw.MAX, b.reduce(pw.MAX, values, [3]), LOWEST)
    dead = b.map(pw.LESS_EQUAL, b.sub(values, best), MASKING)
    key = b.constant(np.arange(keys), INT32)
    first = b.reduce(pw.MIN, b.where(dead, keys, key), [3])
    end = b.reduce(pw.MAX, b.where(dead, 0, b.add(key, 1)), [3])
    zeros = b.where(dead, 0, b.cast(b.map(pw.EQUAL, values, 0), INT32))
    # As one number, they are the result of one kernel that stores nothing else.
    numbers = (b.cast(x, INT64) for x in (b.reduce(pw.ADD, zeros, [3]), end, first))
    return reduce(lambda high, low: b.add(b.mul(high, 1 << SPAN_BITS), low), numbers)
