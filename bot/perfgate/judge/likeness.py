"""How alike two arrays of logits or of embeddings are, on average over their vectors.

Vectors lie along the last axis. An expected value of NaN is left out, as padding is.
"""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from perfgate.judge.distances import Flags, Floats
from perfgate.records import OutputError

# The KL divergence where a class that matters is ruled out, so that it stays a number in JSON.
_LARGEST_KL = 1e6
# A row whose vectors are further off than this, 60 degrees, is lost however well the others do.
_LOST_COSINE = 0.5
_LEAST_PROBABILITY = 1e-12


def compare_logits(blank: OutputError, actual: Floats, expected: Floats) -> OutputError:
    """`kl` is the mean divergence in nats, and `mismatch` the share with another top class."""
    actual, expected = _as_logits(*map(_vectors, (actual, expected)))
    counted = np.isfinite(expected)
    real = np.asarray(counted.any(axis=-1))
    ours, theirs = (
        log_softmax(np.where(counted, np.nan_to_num(each), -np.inf)[real], axis=-1)
        for each in (actual, expected)
    )
    weights = np.exp(theirs)
    terms = weights * np.where(weights > 0, theirs - ours, 0)
    divergences = np.clip(np.nan_to_num(terms.sum(axis=-1), nan=_LARGEST_KL), 0, _LARGEST_KL)
    return replace(
        blank,
        kl=float(divergences.mean()),
        worst=float(_by_row(divergences, real).max()),
        mismatch=float(np.mean(ours.argmax(axis=-1) != theirs.argmax(axis=-1))),
        vectors=len(divergences),
    )


def compare_directions(blank: OutputError, actual: Floats, expected: Floats) -> OutputError:
    """`cosine` is the mean, and `mismatch` the share of rows that are lost."""
    actual, expected = map(_vectors, (actual, expected))
    counted = np.isfinite(expected)
    real = np.asarray(counted.any(axis=-1))
    ours, theirs = (_unit(np.where(counted, each, 0)[real]) for each in (actual, expected))
    both_zero = ~(ours.any(axis=-1) | theirs.any(axis=-1))
    cosines = np.where(both_zero, 1, np.clip((ours * theirs).sum(axis=-1), -1, 1))
    rows = _by_row(cosines, real)
    return replace(
        blank,
        cosine=float(cosines.mean()),
        worst=float(1 - rows.min()),
        mismatch=float(np.mean(rows < _LOST_COSINE)),
        vectors=len(cosines),
    )


def _vectors(values: Floats) -> Floats:
    """A convolution's output may end in axes of length 1."""
    while values.ndim > 2 and values.shape[-1] == 1:
        values = values[..., 0]
    return np.atleast_2d(values)


def _as_logits(actual: Floats, expected: Floats) -> tuple[Floats, Floats]:
    """Probabilities are taken for what they are, and a single logit is one against zero."""
    if expected.shape[-1] == 1:
        ours, theirs = (np.concatenate([0 * expected, x], axis=-1) for x in (actual, expected))
        return ours, theirs
    sums = expected.sum(axis=-1)
    if not (expected < 0).any() and np.allclose(sums[np.isfinite(sums)], 1, atol=1e-2):
        ours, theirs = (np.log(np.maximum(x, _LEAST_PROBABILITY)) for x in (actual, expected))
        return ours, theirs
    return actual, expected


def _unit(vectors: Floats) -> Floats:
    vectors = np.nan_to_num(vectors, posinf=0, neginf=0)
    peaks = np.abs(vectors).max(axis=-1, keepdims=True)
    scaled = vectors / np.where(peaks > 0, peaks, 1)
    return np.asarray(scaled / np.maximum(np.linalg.norm(scaled, axis=-1, keepdims=True), 1))


def _by_row(values: Floats, real: Flags) -> Floats:
    """The mean for each row that has a real vector."""
    rows = np.nonzero(real)[0]
    counts = np.bincount(rows)
    return np.asarray(np.bincount(rows, values)[counts > 0] / counts[counts > 0])
