"""How far a model's outputs are from the expected ones: raw errors, to be limited later."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfgate.judge import distances
from perfgate.judge.boxes import compare_detections
from perfgate.judge.distances import Flags, Floats
from perfgate.judge.likeness import compare_directions, compare_logits
from perfgate.judge.padding import real_tokens, spread
from perfgate.records import Comparison, Doubt, OutputError, Rules

Array = NDArray[Any]
Outputs = Mapping[str, Array]

# The usual depth of a classifier's score, as in "top-5 accuracy".
TOP_K = 5
_EXACT_KINDS = "biuOSU"


def compare_outputs(
    actual: Outputs,
    expected: Outputs,
    rules: Rules,
    earlier: tuple[Outputs, Outputs] | None = None,
    feeds: Outputs | None = None,
) -> tuple[OutputError, ...]:
    """One error for each expected output, in order, compared in the way that `rules` asks.

    `earlier` has the actual and the expected outputs for other inputs, to measure `response`.
    `feeds` are the inputs, whose masks say what is padding.
    """
    errors, detections = {}, {}
    # Overflow is expected for garbage outputs, and the distances cap it.
    with np.errstate(over="ignore", invalid="ignore"):
        for name, wanted in expected.items():
            errors[name] = blank = OutputError(name=name, compare=rules.comparison(name))
            if blank.compare is Comparison.IGNORE:
                continue
            found, wanted = actual.get(name), np.asarray(wanted)
            if found is None:
                errors[name] = replace(blank, problem="is missing")
            elif problem := _layout_problem(found := np.asarray(found), wanted, blank.compare):
                rank = found.ndim if _has_type_of(found, wanted) else None
                errors[name] = replace(blank, problem=problem, rank=rank)
            elif blank.compare is Comparison.BOXES and is_numeric(wanted):
                detections[name] = (widen(found), widen(wanted))
            else:
                before = [side[name] for side in earlier or () if name in side]
                errors[name] = _compare_real(blank, found, wanted, before, rules, feeds or {})
        errors |= compare_detections(detections)
    return tuple(errors.values())


def without_padding(expected: Outputs, feeds: Outputs, rules: Rules) -> dict[str, Array]:
    """With NaN, which no comparison counts, for the floats that are padding."""
    result = dict(expected)
    for name, values in expected.items():
        with suppress(ValueError):
            real = real_tokens(values.shape, feeds, rules.mask(name))
            if real is not None and values.dtype.kind not in _EXACT_KINDS:
                result[name] = _blanked(values, real)
    return result


def in_types_of(actual: Outputs, expected: Outputs) -> dict[str, Array]:
    """Another file's floats, such as 16-bit ones, are compared by value."""
    return {
        name: values.astype(expected[name].dtype, copy=False)
        if name in expected and {values.dtype.kind, expected[name].dtype.kind} <= set("fV")
        else values
        for name, values in actual.items()
    }


def is_numeric(array: Array) -> bool:
    return array.dtype.kind not in "OSU"


def widen(array: Array) -> Floats:
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    return np.atleast_1d(array.astype(np.float64))


def _has_type_of(actual: Array, expected: Array) -> bool:
    return bool(actual.dtype == expected.dtype) or not (is_numeric(actual) or is_numeric(expected))


def _layout_problem(actual: Array, expected: Array, compare: Comparison) -> str | None:
    if not _has_type_of(actual, expected):
        return f"has type {actual.dtype}, expected {expected.dtype}"
    if actual.shape == expected.shape:
        return None
    if compare is Comparison.BOXES and is_numeric(expected) and actual.ndim == expected.ndim:
        return None  # only the detector's other outputs can tell which axis counts its detections
    return f"has shape {list(actual.shape)}, expected {list(expected.shape)}"


def _share(flags: Array) -> float:
    return float(np.mean(flags)) if np.size(flags) else 0.0


def _blanked(values: Array, real: Flags) -> Array:
    return np.where(spread(real, values.shape), values, np.array(np.nan, values.dtype))


def _compare_real(
    blank: OutputError,
    found: Array,
    wanted: Array,
    before: list[Array],
    rules: Rules,
    feeds: Outputs,
) -> OutputError:
    """All but the padding."""
    try:
        real = real_tokens(wanted.shape, feeds, rules.mask(blank.name))
    except ValueError as misfit:
        return replace(blank, problem=str(misfit))
    if wanted.size == 0 or (real is not None and not real.any()):
        return replace(blank, doubt=Doubt.EMPTY)
    if _is_rounded_to_bytes(wanted, rules):
        wanted = wanted.astype(np.float32)
    elif wanted.dtype.kind in _EXACT_KINDS:
        differs = found != wanted
        return replace(blank, mismatch=_share(differs if real is None else differs[real]))
    wanted = wanted if real is None else _blanked(wanted, real)
    return _compare_floats(blank, found, wanted, before, rules)


def _is_rounded_to_bytes(values: Array, rules: Rules) -> bool:
    """Where the arithmetic is coarse, a quantised value or a pixel may round the other way."""
    is_coarse = rules.epsilon > distances.REFERENCE_NOISE
    return (
        values.dtype in (np.int8, np.uint8) and is_coarse and "mismatch" not in rules.given_limits
    )


def _compare_floats(
    blank: OutputError, found: Array, wanted: Array, before: list[Array], rules: Rules
) -> OutputError:
    actual, expected = widen(found), widen(wanted)
    finite, masks = np.isfinite(expected), distances.masks_in(expected)
    # An infinity masks as well as -1e9 does, and 16 bits have nothing between.
    actual = np.where(masks & (expected < 0) & (actual == -np.inf), expected, actual)
    invented = finite & ~np.isfinite(actual)
    lost = np.isinf(expected) & (actual != expected)
    usable = finite & ~invented & ~masks
    if blank.compare is Comparison.TOPK and expected.size > 1:
        error = _compare_rankings(blank, actual, expected, rules)
    elif blank.compare.is_averaged and finite.any():
        compare = compare_logits if blank.compare is Comparison.LOGITS else compare_directions
        error = compare(blank, actual, expected)
    else:
        error = _compare_values(blank, actual, expected, usable, masks & ~invented, rules)
        if (
            (error.l2 or 0) <= rules.l2
            and len(before) == 2
            and all(each.shape == wanted.shape for each in before)
        ):
            error = replace(error, response=_response(actual, expected, usable, before, rules))
    if invented.any():
        problem = "has NaN or infinity where none is expected"
    elif lost.any():
        problem = "lacks an infinity that is expected"
    elif np.isnan(expected).all():
        return replace(blank, problem="has only NaN, in the reference too", mismatch=1.0)
    else:
        return error
    return replace(error, problem=problem, mismatch=_share(invented | lost))


def _compare_values(
    blank: OutputError, actual: Floats, expected: Floats, usable: Flags, masks: Flags, rules: Rules
) -> OutputError:
    ours, theirs = _only(usable, actual), _only(usable, expected)
    by_channel = blank.compare is Comparison.CHANNELS
    l2, worst = (distances.channel_distance if by_channel else distances.tensor_distance)(
        ours, theirs
    )
    # Details take time, and add nothing to an output that is exact, or wrong as a whole.
    is_close = max(l2, worst) > distances.REFERENCE_NOISE and l2 <= rules.l2
    detail = distances.detail_error(ours, theirs, usable, rules.epsilon) if is_close else None
    mask_l2, mask_worst = distances.row_distance(actual[masks][:, None], expected[masks][:, None])
    return replace(blank, l2=max(l2, mask_l2), worst=max(worst, mask_worst), detail=detail)


def _response(
    actual: Floats, expected: Floats, usable: Flags, before: list[Array], rules: Rules
) -> float:
    old_actual, old_expected = map(widen, before)
    usable = usable & np.isfinite(old_actual) & np.isfinite(old_expected)
    usable &= ~distances.masks_in(old_expected)
    return distances.response_error(
        (_only(usable, actual), _only(usable, old_actual)),
        (_only(usable, expected), _only(usable, old_expected)),
        rules.epsilon,
    )


def _only(usable: Flags, values: Floats) -> Floats:
    return values if usable.all() else np.where(usable, values, 0)


def _compare_rankings(
    blank: OutputError, actual: Floats, expected: Floats, rules: Rules
) -> OutputError:
    """`l2` is the least error that could have caused the worst swap, over its row's range.

    The range goes from the row's median to its best value, so that no offset widens it. Among a few
    classes a near tie may be all of that range, so there it is at least a typical row's.
    """
    # A classifier may end in axes of length 1, along which every ranking would agree.
    actual, expected = (distances.rows(each.squeeze(), -1).T for each in (actual, expected))
    finite = np.isfinite(expected)
    real = finite & ~(distances.masks_in(expected) & (expected < 0))
    actual = np.where(finite, actual, -np.inf)
    # What is masked ranks far below all else, and ties with itself.
    scores = np.where(real, expected / (np.abs(expected[real]).max(initial=0) or 1), -3)
    ordered = -np.sort(-scores, axis=1)
    best = ordered[:, :1]
    ranges = best - np.take_along_axis(ordered, real.sum(axis=1, keepdims=True) // 2, axis=1)
    chosen, right = (np.take_along_axis(scores, _top(each), axis=1) for each in (actual, scores))
    noise = distances.rounding_noise(rules.epsilon) * np.abs(best)
    swaps = np.maximum(np.abs(chosen - right) / 2 - noise, 0)
    counted = finite.any(axis=1)
    typical = np.median(ranges[counted]) if counted.any() and finite.shape[1] <= TOP_K else 0
    errors = (swaps / np.maximum(ranges, max(typical, distances.REFERENCE_NOISE))).max(axis=1)
    return replace(blank, l2=float(errors.max()), mismatch=_share(errors[counted] > rules.l2))


def _top(scores: Floats) -> NDArray[np.intp]:
    return np.argsort(-scores, axis=1, kind="stable")[:, :TOP_K]
