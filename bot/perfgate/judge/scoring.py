"""The built-in metrics: a score for each row of a dataset, and their value and interval."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, stdtrit

from perfgate.judge.distances import Flags, Floats
from perfgate.judge.outputs import Array
from perfgate.judge.padding import real_tokens, spread
from perfgate.judge.sequential import CONFIDENCE
from perfgate.records import MetricPairing
from perfgate.zoo.metrics import Metric, MetricKind

_USUAL_K = {MetricKind.ACCURACY: 1, MetricKind.TOPK: 5, MetricKind.RECALL: 1}
# A token that a model rules out costs this many nats, so that perplexity stays a number.
_LARGEST_LOSS = 100.0
# Two runs of one model give a row's loss to within this.
_SAME_SCORE = 1e-4
_ROWS_NAMED = 5
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Scores:
    """For each row: the sum of its hits or losses, and the count of what was scored."""

    sums: Floats
    counts: Floats

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / self.counts.sum())


def score_rows(metric: Metric, output: Array, labels: Array, feeds: Mapping[str, Array]) -> Scores:
    """For any kind but recall. Raises ValueError, with a phrase about the output, for a misfit."""
    is_scores = output.dtype.kind in "fV"
    if (
        is_scores
        and labels.size == len(labels)
        and output.size == len(output) * output.shape[:2][-1]
    ):
        output = output.reshape(len(output), -1)
    places = output.shape[:-1] if is_scores else output.shape
    if not places or labels.size != math.prod(places):
        shapes = f"has shape {list(output.shape)}, and the labels {list(labels.shape)}"
        raise ValueError(f"{shapes}; give one class number for each row of scores")
    labels, real = labels.reshape(places), _real(places, feeds, metric.mask)
    if labels.dtype.kind in "if":
        real = real & (labels >= 0)
    if not is_scores:
        if metric.kind is not MetricKind.ACCURACY:
            raise ValueError(f"holds no scores, which {metric.kind} needs; name another `output`")
        if (output.dtype.kind in "OSU") != (labels.dtype.kind in "OSU"):
            raise ValueError("and the labels are not both text or both numbers; convert the labels")
        return _summed(output == labels, real)
    classes = _classes(np.where(real, labels, np.zeros_like(labels)), output.shape[-1])
    if metric.kind is MetricKind.PERPLEXITY:
        if output.ndim != 3:
            raise ValueError(f"has shape {list(output.shape)}, not [rows, tokens, vocabulary]")
        seen = _real(places, feeds, metric.mask)[:, :-1]
        return _summed(_losses(output[:, :-1], classes[:, 1:]), real[:, 1:] & seen)
    return _summed(_ranks(output.astype(np.float64), classes) < _k(metric), real)


def embed_rows(metric: Metric, output: Array, feeds: Mapping[str, Array]) -> Array:
    """A unit vector for each row: its own, or the mean over its real tokens."""
    if output.dtype.kind not in "fV" or output.ndim not in (2, 3):
        raise ValueError(f"is {output.dtype} {list(output.shape)}, and so no embedding")
    vectors = output.astype(np.float32)
    if output.ndim == 3:
        real = _real(output.shape[:2], feeds, metric.mask)
        vectors = np.where(real[..., None], vectors, 0).sum(axis=1)
    with np.errstate(all="ignore"):
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(np.nan_to_num(units, posinf=0, neginf=0))


def score_retrieval(metric: Metric, vectors: Array, labels: Array) -> Scores:
    """A row scores if fewer than k rows of other labels are as near as the nearest of its own.

    One whose label no other has is only there to be confused with. `vectors` may be on disk.
    """
    _, groups, sizes = np.unique(labels.ravel(), return_inverse=True, return_counts=True)
    nearest, ahead = np.full(len(vectors), -np.inf), np.zeros(len(vectors))
    for rows, cosines, same in _cosines(vectors, groups):
        nearest[rows] = np.maximum(nearest[rows], np.where(same, cosines, -np.inf).max(axis=1))
    for rows, cosines, same in _cosines(vectors, groups):
        ahead[rows] += (~same & (cosines >= nearest[rows, None])).sum(axis=1)
    return _summed(ahead < _k(metric), sizes[groups] > 1)


def metric_value(metric: Metric, scores: Scores) -> float:
    return math.exp(scores.mean) if metric.kind is MetricKind.PERPLEXITY else scores.mean


def pair_scores(name: str, metric: Metric, base: Scores, head: Scores) -> MetricPairing:
    """Student's interval for a ratio of sums, whose unit is the row."""
    differences, scored = head.sums - base.sums, base.counts > 0
    rows, total = int(scored.sum()), base.counts.sum()
    change = differences.sum() / total
    squares = np.square(differences - change * base.counts).sum()
    if metric.kind is not MetricKind.PERPLEXITY:
        # Half a flip each way (Agresti and Min, 2005): that none was seen does not rule them out.
        squares += 1
    spare = max(rows - 1, 1)
    margin = stdtrit(spare, (1 + CONFIDENCE) / 2) * math.sqrt(squares * rows / spare) / total
    low, high = change - margin, change + margin
    if metric.kind is MetricKind.PERPLEXITY:
        value = metric_value(metric, base)
        low, high = (value * math.expm1(min(end, _LARGEST_LOSS)) for end in (low, high))
    lost = (differences if metric.lower_is_better else -differences) / np.maximum(base.counts, 1)
    worst = np.argsort(-lost, kind="stable")[:_ROWS_NAMED]
    return MetricPairing(
        name=name,
        interval=(low, high),
        worse=int((lost > _SAME_SCORE).sum()),
        better=int((lost < -_SAME_SCORE).sum()),
        worst_rows=tuple(int(row) for row in worst if lost[row] > _SAME_SCORE),
    )


def _k(metric: Metric) -> int:
    assert metric.kind is not None
    return metric.k or _USUAL_K[metric.kind]


def _real(shape: tuple[int, ...], feeds: Mapping[str, Array], mask: str | None) -> Flags:
    if mask and mask not in feeds:
        raise ValueError(f"cannot be masked, since the model has no input {mask!r}")
    real = real_tokens(shape, feeds, mask)
    return np.ones(shape, bool) if real is None else spread(real, shape)


def _classes(labels: Array, count: int) -> Array:
    if count == 1:
        raise ValueError("has a single score; give one for each class, or use a `command`")
    if labels.dtype.kind not in "biuf" or (labels != labels // 1).any() or labels.max() >= count:
        raise ValueError(f"has {count} classes; give labels as numbers from 0 to {count - 1}")
    return labels.astype(np.intp)


def _ranks(scores: Floats, classes: Array) -> Array:
    """How many classes come before the right one. As in argmax, the first of a tie does."""
    right = np.take_along_axis(scores, classes[..., None], axis=-1)
    earlier = np.arange(scores.shape[-1]) < classes[..., None]
    ranks = ((scores > right) | ((scores == right) & earlier)).sum(axis=-1)
    return np.where(np.isnan(scores).any(axis=-1), np.inf, ranks)


def _losses(logits: Array, classes: Array) -> Floats:
    logits = logits.astype(np.float32, copy=False)
    with np.errstate(all="ignore"):
        right = np.take_along_axis(logits, classes[..., None], axis=-1)[..., 0]
        losses = logsumexp(logits, axis=-1).astype(np.float64) - right
    return np.asarray(np.clip(np.nan_to_num(losses, nan=_LARGEST_LOSS), 0, _LARGEST_LOSS))


def _summed(values: Array, real: Flags) -> Scores:
    sums, counts = (x.reshape(len(x), -1).sum(axis=1, dtype=float) for x in (values * real, real))
    return Scores(sums, counts)


def _cosines(vectors: Array, groups: Array) -> Iterator[tuple[slice, Array, Flags]]:
    """All pairs of two rows, a tile at a time, and whether their labels are the same."""
    tiles = [slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(vectors), _ROWS_AT_ONCE)]
    for rows in tiles:
        for columns in tiles:
            cosines = vectors[rows] @ vectors[columns].T
            if rows == columns:
                np.fill_diagonal(cosines, -np.inf)
            yield rows, cosines, groups[rows, None] == groups[columns]
