"""Primitives that select elements. Each result has room for the most that could be selected."""

from dataclasses import dataclass

import numpy as np

from perfgate_engine.ir.graph import Op
from perfgate_engine.ir.types import BOOL, FLOAT32, INT64, Array, TensorType


@dataclass(frozen=True)
class Places(Op):
    """Where a vector is true, in order. Zeros fill its length, and then comes the count."""

    def infer(self, *inputs: TensorType) -> TensorType:
        (mask,) = inputs
        if mask.dtype != BOOL or len(mask.shape) != 1:
            raise ValueError(f"{mask} is no vector of booleans")
        return TensorType(INT64, (mask.size + 1,))

    def evaluate(self, *inputs: Array) -> Array:
        found, result = np.flatnonzero(inputs[0]), np.zeros(inputs[0].size + 1, INT64)
        result[: found.size], result[-1] = found, found.size
        return result


@dataclass(frozen=True)
class Suppress(Op):
    """For each image and class: keep the best box, drop those that overlap it too much, and repeat.

    It reads boxes [images, boxes, 4] with the low corner first, scores [images, classes, boxes],
    the most boxes to keep, and the largest intersection over union that is allowed. A box whose
    score is NaN or minus infinity takes no part, and ties go to the lower index. The result is
    [images, classes, capacity]: the kept boxes' numbers, best first, and then -1.
    """

    capacity: int

    def infer(self, *inputs: TensorType) -> TensorType:
        boxes, scores, *settings = inputs
        if len(scores.shape) != 3 or boxes != TensorType(FLOAT32, (*scores.shape[::2], 4)):
            raise ValueError(f"{scores} are not the scores of {boxes}")
        if settings != [TensorType(INT64, ()), TensorType(FLOAT32, ())] or scores.dtype != FLOAT32:
            raise ValueError(f"suppression of {', '.join(map(str, inputs))}")
        return TensorType(INT64, (*scores.shape[:2], self.capacity))

    def evaluate(self, *inputs: Array) -> Array:
        boxes, scores, most, max_overlap = inputs
        result = np.full((*scores.shape[:2], self.capacity), -1, INT64)
        for image, label in np.ndindex(*scores.shape[:2]):
            own = scores[image, label]
            entrants = np.flatnonzero(own > -np.inf)
            ranked = entrants[np.argsort(-own[entrants], kind="stable")]
            kept = _survivors(boxes[image, ranked], max_overlap, min(int(most), self.capacity))
            result[image, label, : len(kept)] = ranked[kept]
        return result


def _survivors(ranked: Array, max_overlap: Array, limit: int) -> list[int]:
    # One packed row for each coordinate, so that the loop reads only slices.
    lows, highs = np.split(np.ascontiguousarray(ranked.T), 2)
    areas, dropped = (highs - lows).prod(0), np.zeros(len(ranked), bool)
    kept: list[int] = []
    for best in range(len(ranked)):
        if len(kept) >= limit:
            break
        if dropped[best]:
            continue
        kept.append(best)
        own, others = slice(best, best + 1), slice(best + 1, None)
        low = np.maximum(lows[:, others], lows[:, own])
        high = np.minimum(highs[:, others], highs[:, own])
        shared = np.multiply(*np.maximum(high - low, 0))
        overlap = shared / (areas[best] + areas[others] - shared)
        dropped[others] |= (shared > 0) & (overlap > max_overlap)
    return kept
