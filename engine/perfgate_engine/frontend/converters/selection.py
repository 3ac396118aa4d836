"""Operators whose results have a length that depends on the data. They are host steps."""

import numpy as np

from perfgate_engine.builder import axis_of
from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.registry import converts
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import INT64, Array


@converts("NonZero")
def non_zero(b: Context, x: Node) -> Node:
    return b.constant(np.nonzero(np.atleast_1d(b.data(x))), INT64)


@converts("Compress")
def compress(b: Context, x: Node, condition: Node, *, axis: int | None = None) -> Node:
    x, axis = (b.reshape(x, (x.size,)), 0) if axis is None else (x, axis)
    return b.take(x, np.flatnonzero(b.data(condition)[: x.shape[axis]]), axis)


@converts("Unique")
def unique(b: Context, x: Node, *, axis: int | None = None, sorted: int = 1) -> list[Node]:
    x, axis = (b.reshape(x, (x.size,)), 0) if axis is None else (x, axis_of(x, axis))
    _, firsts, inverse, counts = np.unique(
        b.data(x), True, True, True, axis if x.rank > 1 else None
    )
    order = np.arange(firsts.size) if sorted else np.argsort(firsts)
    indices = (firsts[order], np.argsort(order)[inverse.ravel()], counts[order])
    return [b.take(x, firsts[order], axis), *(b.constant(array, INT64) for array in indices)]


@converts("NonMaxSuppression")
def non_max_suppression(
    b: Context,
    boxes: Node,
    scores: Node,
    max_boxes: Node | None = None,
    iou_threshold: Node | None = None,
    score_threshold: Node | None = None,
    *,
    center_point_box: int = 0,
) -> Node:
    first, second = np.split(b.data(boxes), 2, axis=-1)
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    lows, highs, all_scores = np.minimum(first, second), np.maximum(first, second), b.data(scores)
    limit = b.data(max_boxes).item() if max_boxes else 0
    max_overlap = b.data(iou_threshold).item() if iou_threshold else 0
    min_score = b.data(score_threshold).item() if score_threshold else -np.inf
    selected = []
    for image, label in np.ndindex(*scores.shape[:2]):
        own = all_scores[image, label]
        ranked = np.argsort(-own, kind="stable")[: np.count_nonzero(own > min_score)]
        kept = _suppress(lows[image], highs[image], ranked, max_overlap, limit)
        selected += [(image, label, box) for box in kept]
    return b.constant(np.reshape(selected, (-1, 3)), INT64)


def _suppress(
    lows: Array, highs: Array, ranked: Array, max_overlap: float, limit: int
) -> list[int]:
    """Keep the best box, drop those that overlap it too much, and repeat."""
    # One packed row for each coordinate, best box first, so that the loop reads only slices.
    lows, highs = (np.ascontiguousarray(corners[ranked].T) for corners in (lows, highs))
    areas, dropped = (highs - lows).prod(0), np.zeros(ranked.size, bool)
    kept: list[int] = []
    for best in range(ranked.size):
        if len(kept) >= limit:
            break
        if dropped[best]:
            continue
        kept.append(ranked[best])
        own, others = slice(best, best + 1), slice(best + 1, None)
        low = np.maximum(lows[:, others], lows[:, own])
        high = np.minimum(highs[:, others], highs[:, own])
        shared = np.multiply(*np.maximum(high - low, 0))
        with np.errstate(all="ignore"):
            dropped[others] |= shared / (areas[best] + areas[others] - shared) > max_overlap
    return kept
