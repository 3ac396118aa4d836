"""The attention operators that ONNX Runtime's transformer optimiser emits."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import ml_dtypes
import numpy as np

from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.converters.attention import (
    all_of,
    as_bias,
    before_length,
    capped,
    check_past_pair,
    join_heads,
    raw_scores,
    rotate,
    split_heads,
    weigh,
    within_reach,
)
from perfgate_engine.frontend.registry import MICROSOFT, converts, refuse_attributes, require
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT32, INT64, LOWEST
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.indexing import Append, is_worth_appending
from perfgate_engine.ops.movement import GatherElements

MASK_FILTER_VALUE = -10000.0
"""The operators' default for what a masked score is lowered by."""


@converts("MultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(
    b: Context,
    query: Node,
    key: Node | None = None,
    value: Node | None = None,
    bias: Node | None = None,
    mask: Node | None = None,
    attention_bias: Node | None = None,
    past_key: Node | None = None,
    past_value: Node | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = MASK_FILTER_VALUE,
    scale: float | None = None,
    unidirectional: int = 0,
) -> list[Node]:
    _check_past(b, past_key, past_value)
    operands = _unpacked(b, [x for x in (query, key, value) if x])
    if bias:
        widths = [x.shape[2] if x.rank == 3 else x.shape[1] * x.shape[3] for x in operands]
        # Keys and values that already have heads come from a cache, and hold their bias.
        pairs = zip(operands, b.split(bias, 0, widths), strict=True)
        operands = [b.add(x, part) if x.rank == 3 else x for x, part in pairs]
    q, k, v = (split_heads(b, x, num_heads) if x.rank == 3 else x for x in operands)
    cache = [past_key, past_value] if past_key and past_value else []
    return _attend(
        b, q, k, v, cache, mask, attention_bias, mask_filter_value, scale, unidirectional
    )


def _check_past(b: Context, keys: Node | None, values: Node | None) -> None:
    check_past_pair(keys, values)
    # ONNX Runtime then ignores the past on a CPU, against the operators' texts.
    require("a past without the present outputs", bool(keys) and b.output_count < 3, False)


def _attend(
    b: Context,
    q: Node,
    k: Node,
    v: Node,
    cache: Sequence[Node],
    mask: Node | None,
    bias: Node | None,
    fill: float,
    scale: float | None,
    unidirectional: int,
) -> list[Node]:
    """The result, all keys and values, and the scores, from operands that have heads."""
    is_causal = require("unidirectional", unidirectional, 0, 1) and q.shape[2] > 1
    past = cache[0].shape[2] if cache else 0
    if cache:
        k, v = (b.concat(pair, 2) for pair in zip(cache, (k, v), strict=True))
    scores = raw_scores(b, q, k, scale)
    if mask and float(ml_dtypes.finfo(q.dtype).max) < abs(fill) < np.inf:
        scores = b.widen(scores)
    if bias:
        scores = b.add(scores, b.cast(bias, scores.dtype))
    masks = [as_bias(b, _allowed(b, mask, scores), scores, fill)] if mask else []
    if is_causal and (bias or (mask and fill <= LOWEST)):
        # ONNX Runtime lowers later keys by LOWEST. Where a query's own lie as low, it sees both.
        later = b.cast(b.constant(LOWEST, FLOAT32), scores.dtype)
        masks = [b.where(_earlier(b, scores, past), masks[0] if masks else 0, later)]
    elif is_causal:
        masks.append(as_bias(b, _earlier(b, scores, past), scores))
    scores = reduce(b.add, masks, scores)
    weights = b.cast(b.softmax(scores, -1), q.dtype)
    return [join_heads(b, weigh(b, weights, v)), k, v, b.cast(scores, q.dtype)]


def _earlier(b: Context, scores: Node, past: int) -> Node:
    """The keys up to each query. As in ONNX Runtime, the last query sees any that are left."""
    queries, keys = scores.shape[2:]
    (allowed,) = within_reach(b, scores, past, -1, 0)
    if keys <= past + queries:
        return allowed
    return b.map(pw.OR, allowed, b.less(queries - 2, b.positions(queries, 2, 4)))


def _unpacked(b: Context, operands: Sequence[Node]) -> list[Node]:
    """Split [batch, sequence, heads, parts, width] into parts of [batch, sequence, hidden]."""
    parts = []
    for x in operands:
        if x.rank == 5:
            flat = (*x.shape[:2], x.shape[2] * x.shape[4])
            parts += [b.reshape(b.pick(x, 3, part), flat) for part in range(x.shape[3])]
        else:
            parts.append(x)
    if len(parts) != 3:
        raise ValueError("its inputs do not make up a query, a key and a value")
    return parts


def _allowed(b: Context, mask: Node, scores: Node) -> Node:
    """Which keys each query may see, from any of the mask's forms."""
    batch, _, queries, keys = scores.shape
    if mask.rank == 1:
        # Each row's end. A second half has its start; a longer tail is only for packed kernels.
        allowed = before_length(b, scores, b.slice(mask, 0, 0, batch))
        if mask.size != 2 * batch:
            return allowed
        skipped = before_length(b, scores, b.slice(mask, 0, batch, None))
        return b.map(pw.AND, allowed, b.map(pw.NOT, skipped))
    if mask.rank == 4:
        mask = b.slice(b.slice(mask, 2, keys - queries, keys), 3, 0, keys)
    if mask.shape[-1] != keys:
        raise ValueError(f"its mask has {mask.shape[-1]} columns for {keys} keys")
    rows = mask.shape[-2] if mask.rank > 2 else 1
    return b.less(0, b.reshape(mask, (mask.shape[0], 1, rows, mask.shape[-1])))


@converts("Attention", domain=MICROSOFT)
def projected_attention(
    b: Context,
    x: Node,
    weights: Node,
    bias: Node | None = None,
    mask: Node | None = None,
    past: Node | None = None,
    attention_bias: Node | None = None,
    **settings: Any,
) -> list[Node]:
    projected = b.matmul(x, weights)
    projected = b.add(projected, bias) if bias else projected
    return attend_projected(b, projected, mask, past, attention_bias, **settings)


def attend_projected(
    b: Context,
    projected: Node,
    mask: Node | None,
    past: Node | None,
    attention_bias: Node | None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = MASK_FILTER_VALUE,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    rotary_embedding_dim: int = 0,
    scale: float | None = None,
    unidirectional: int = 0,
    **unknown: object,
) -> list[Node]:
    """The result and the new cache, from queries, keys and values that stand side by side."""
    refuse_attributes(unknown)
    require("do_rotary", do_rotary, 0)
    require("past_present_share_buffer", past_present_share_buffer, 0)
    parts = b.split(projected, 2, qkv_hidden_sizes or [projected.shape[2] // 3] * 3)
    q, k, v = (split_heads(b, x, num_heads) for x in parts)
    if mask and mask.shape[1:] == (1,):
        # It would lower all scores of a row alike, so ONNX Runtime drops it.
        mask = None
    cache = [b.pick(past, 0, part) for part in (0, 1)] if past else []
    y, keys, values, _ = _attend(
        b, q, k, v, cache, mask, attention_bias, mask_filter_value, scale, unidirectional
    )
    return [y, b.stack([keys, values], 0)] if keys.shape == values.shape else [y]


@converts("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(
    b: Context,
    query: Node,
    key: Node | None = None,
    value: Node | None = None,
    past_key: Node | None = None,
    past_value: Node | None = None,
    last_positions: Node | None = None,
    total_length: Node | None = None,
    cos: Node | None = None,
    sin: Node | None = None,
    position_ids: Node | None = None,
    attention_bias: Node | None = None,
    head_sink: Node | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_quant_type: str = "NONE",
    local_window_size: int = -1,
    qk_norm_epsilon: float = 1e-6,  # For two inputs that are refused.
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float | None = None,
    sliding_window_cache: int = 0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    v_quant_type: str = "NONE",
) -> list[Node]:
    require("causal", causal, 1)
    require("k_quant_type", k_quant_type, "NONE")
    require("v_quant_type", v_quant_type, "NONE")
    require("sliding_window_cache", sliding_window_cache, 0)
    if not (last_positions and total_length):
        raise ValueError("its sequence lengths are missing")
    require("an empty local window", local_window_size == 0, False)
    require("do_rotary", do_rotary, 0, 1)
    require("rotary_interleaved", rotary_interleaved, 0, 1)
    require("smooth_softmax", smooth_softmax, -1, 0, 1)
    _check_past(b, past_key, past_value)
    counts = [num_heads, kv_num_heads, kv_num_heads]
    if key and value:
        q, k, v = (split_heads(b, x, n) for x, n in zip((query, key, value), counts, strict=True))
    else:
        q, k, v = b.split(split_heads(b, query, sum(counts)), 1, counts)
    new, total = q.shape[2], b.integer(total_length)
    require("another number of new keys than of queries", k.shape[2] != new, False)
    if total != new and not past_key:
        raise ValueError(f"its total length is {total}, but it has {new} tokens and no past")
    lengths = b.add(b.below(b.cast(b.reshape(last_positions, (-1,)), INT64), total), 1)
    # A first prompt starts at zero and is padded on the right. Later tokens end their rows.
    firsts = b.constant([0], INT64) if new == total else b.sub(lengths, new)
    if do_rotary:
        if not (cos and sin):
            raise ValueError("do_rotary needs the tables of cosines and sines")
        positions = position_ids or b.add(b.unsqueeze(firsts, 1), b.positions(new, 1, 2))
        if position_ids and new == total:
            # All rows of a first prompt count on from the very first element.
            start = b.slice(b.reshape(position_ids, (1, -1)), 1, 0, 1)
            positions = b.add(start, b.positions(new, 1, 2))
        angles = b.take(cos, positions, 0), b.take(sin, positions, 0)
        q, k = (rotate(b, x, *angles, rotary_interleaved) for x in (q, k))
    k, v = _cached(b, past_key, k, firsts, total), _cached(b, past_value, v, firsts, total)
    scores = capped(b, raw_scores(b, q, k, scale), softcap)
    if attention_bias:
        edge = [0, 0, 0, k.shape[2] - attention_bias.shape[3]]
        scores = b.add(scores, b.pad(attention_bias, [0] * 4, edge))
    allowed = within_reach(b, scores, firsts, local_window_size - 1, 0)
    # ONNX Runtime leaves the results of padding unspecified, so a single row goes without a mask.
    if is_padded := new == total and q.shape[0] > 1:
        allowed.append(before_length(b, scores, lengths))
    scores = b.add(scores, as_bias(b, all_of(b, allowed), scores))
    if has_sink := head_sink or smooth_softmax > 0:
        sink = b.along(head_sink, 1, 4) if head_sink else b.constant(0, scores.dtype)
        with_sink = b.concat([scores, b.broadcast(sink, (*scores.shape[:3], 1))], 3)
        weights = b.slice(b.softmax(with_sink, -1), 3, 0, -1)
    else:
        weights = b.softmax(scores, -1)
    if (attention_bias and not has_sink) or (is_padded and local_window_size > 0):
        # A query that may see no key gives zeros.
        weights = b.where(b.map(pw.IS_NAN, weights), 0, weights)
    return [join_heads(b, weigh(b, weights, v)), k, v]


def _cached(b: Context, past: Node | None, new: Node, firsts: Node, total: int) -> Node:
    """Each row's past up to its first new position, then what is new, then zeros."""
    capacity = max(total, past.shape[2] if past else 0)
    if past and is_worth_appending(past.type):
        return b.apply(Append(capacity), past, new, firsts)
    offsets = b.sub(b.positions(capacity, 2, 4), b.along(firsts, 0, 4))
    written = b.apply(GatherElements(2), new, b.clip(offsets, 0, new.shape[2] - 1))
    present = b.where(b.less(offsets, new.shape[2]), written, 0)
    if not past:
        return present
    old = b.pad(past, [0] * 4, [0, 0, capacity - past.shape[2], 0])
    return b.where(b.less(offsets, 0), old, present)


@converts("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(
    b: Context,
    x: Node,
    position_ids: Node,
    cos: Node,
    sin: Node,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Node:
    require("is_packed_batching", is_packed_batching, 0)
    require("scale", scale, 1.0)
    pairs = rotary_embedding_dim // 2 or cos.shape[1]
    heads = split_heads(b, x, num_heads or x.shape[2] // (2 * pairs)) if x.rank == 3 else x
    if position_ids.size == 1:
        position_ids = b.add(b.reshape(position_ids, ()), b.positions(heads.shape[2], 1, 2))
    cos, sin = (b.take(b.slice(table, 1, 0, pairs), position_ids, 0) for table in (cos, sin))
    y = rotate(b, heads, cos, sin, interleaved)
    return join_heads(b, y) if x.rank == 3 else y
