"""How far a model's outputs are from the expected ones: raw errors, to be limited later."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfgate.judge.boxes import match_boxes
from perfgate.records import Comparison, OutputError, Rules

Array = NDArray[Any]
Floats = NDArray[np.float64]

# The usual depth of a classifier's score, as in "top-5 accuracy".
TOP_K = 5
# Errors are capped here, so that they stay numbers in JSON.
_LARGEST_ERROR = 1e30
_EXACT_KINDS = "biuOSU"


def compare_outputs(
    actual: Mapping[str, Array], expected: Mapping[str, Array], rules: Rules
) -> tuple[OutputError, ...]:
    """One error for each expected output, in order, compared in the way that `rules` asks."""
    return tuple(
        _compare(OutputError(name=name, compare=rules.comparison(name)), actual.get(name), wanted)
        for name, wanted in expected.items()
    )


def _compare(blank: OutputError, actual: Array | None, expected: Array) -> OutputError:
    if blank.compare is Comparison.IGNORE:
        return blank
    if actual is None:
        return replace(blank, problem="is missing")
    actual, expected = np.asarray(actual), np.asarray(expected)
    if problem := _layout_problem(actual, expected, blank.compare):
        return replace(blank, problem=problem)
    # Overflow is expected for garbage outputs, and `_distance` caps it.
    with np.errstate(over="ignore", invalid="ignore"):
        if blank.compare is Comparison.BOXES and _is_numeric(expected):
            return _compare_boxes(blank, _widen(actual), _widen(expected))
        if expected.dtype.kind in _EXACT_KINDS:
            return replace(blank, mismatch=_share(actual != expected))
        return _compare_floats(blank, _widen(actual), _widen(expected))


def _layout_problem(actual: Array, expected: Array, compare: Comparison) -> str | None:
    if actual.dtype != expected.dtype and (_is_numeric(actual) or _is_numeric(expected)):
        return f"has type {actual.dtype}, expected {expected.dtype}"
    if compare is Comparison.BOXES and _is_numeric(expected):
        fits = _shape_without_count(actual) == _shape_without_count(expected)
    else:
        fits = actual.shape == expected.shape
    return None if fits else f"has shape {list(actual.shape)}, expected {list(expected.shape)}"


def _shape_without_count(boxes: Array) -> tuple[int, ...]:
    return (*boxes.shape[:-2], boxes.shape[-1]) if boxes.ndim > 1 else ()


def _is_numeric(array: Array) -> bool:
    return array.dtype.kind not in "OSU"


def _widen(array: Array) -> Floats:
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    return np.atleast_1d(array.astype(np.float64))


def _share(flags: Array) -> float:
    return float(np.mean(flags)) if np.size(flags) else 0.0


def _compare_floats(blank: OutputError, actual: Floats, expected: Floats) -> OutputError:
    finite = np.isfinite(expected)
    invented = finite & ~np.isfinite(actual)
    lost = np.isinf(expected) & (actual != expected)
    if blank.compare is Comparison.TOPK and expected.size > 1:
        error = _compare_rankings(blank, actual, expected)
    else:
        usable = finite & ~invented
        measure = _channel_distance if blank.compare is Comparison.CHANNELS else _tensor_distance
        l2, worst = measure(np.where(usable, actual, 0), np.where(usable, expected, 0))
        error = replace(blank, l2=l2, worst=worst)
    if invented.any():
        problem = "has NaN or infinity where none is expected"
    elif lost.any():
        problem = "lacks an infinity that is expected"
    else:
        return error
    return replace(error, problem=problem, mismatch=_share(invented | lost))


def _tensor_distance(actual: Floats, expected: Floats) -> tuple[float, float]:
    return _distance(actual.reshape(1, actual.size), expected.reshape(1, expected.size))


def _channel_distance(actual: Floats, expected: Floats) -> tuple[float, float]:
    """The errors of the worst channel. Exporters put channels second or last, so both are tried."""
    last = expected.ndim - 1
    # An axis whose slices are single numbers is no channel axis, unless there is no other.
    axes = [axis for axis in {min(1, last), last} if expected.shape[axis] < expected.size]
    distances = [_distance(_rows(actual, a), _rows(expected, a)) for a in axes or [last]]
    return max(l2 for l2, _ in distances), max(worst for _, worst in distances)


def _rows(array: Floats, axis: int) -> Floats:
    length = array.shape[axis]
    return np.moveaxis(array, axis, 0).reshape(length, array.size // max(length, 1))


def _distance(actual: Floats, expected: Floats) -> tuple[float, float]:
    """The largest relative L2 and worst-element errors among the rows of two finite matrices.

    A row that should be all zeros borrows the scale of the whole, or 1 if that is zero too.
    """
    if expected.size == 0:
        return 0.0, 0.0
    peaks = np.abs(expected).max(axis=1, keepdims=True)
    scales = np.where(peaks > 0, peaks, peaks.max() or 1.0)
    # Scaling comes first, so that squares neither overflow nor vanish.
    errors = np.minimum(np.abs(actual - expected) / scales, _LARGEST_ERROR)
    norms = np.linalg.norm(expected / scales, axis=1)
    norms = np.where(norms > 0, norms, np.sqrt(expected.shape[1]))
    return float((np.linalg.norm(errors, axis=1) / norms).max()), float(errors.max())


def _compare_rankings(blank: OutputError, actual: Floats, expected: Floats) -> OutputError:
    """Score each row's top choices by their expected values, so that near ties cost little."""
    # A classifier may end in axes of length 1, along which every ranking would agree.
    actual, expected = (_rows(each.squeeze(), -1).T for each in (actual, expected))
    chosen, best = _top_indices(actual), _top_indices(expected)
    values = np.where(np.isfinite(expected), expected, 0)
    l2, worst = _tensor_distance(
        np.take_along_axis(values, chosen, axis=1), np.take_along_axis(values, best, axis=1)
    )
    return replace(blank, l2=l2, worst=worst, mismatch=_share((chosen != best).any(axis=1)))


def _top_indices(scores: Floats) -> NDArray[np.intp]:
    return np.argsort(-scores, axis=1, kind="stable")[:, :TOP_K]


def _compare_boxes(blank: OutputError, actual: Floats, expected: Floats) -> OutputError:
    if np.isfinite(expected).all() and not np.isfinite(actual).all():
        return replace(blank, problem="has NaN or infinity where none is expected")
    found = match_boxes(np.nan_to_num(actual), np.nan_to_num(expected))
    l2, worst = _distance(found.actual.T, found.expected.T)
    return replace(blank, l2=l2, worst=worst, mismatch=found.unmatched_share)
