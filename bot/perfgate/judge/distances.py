"""How far an array of floats is from the expected one, in ways that its large parts cannot dilute.

One relative error hides whatever is small beside the rest: logits beside their mask or their common
offset, scores beside coordinates, and what the input decides beside what all inputs share. So masks
are compared apart, and each of the others gets a measure of its own.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

# Errors are capped here, so that they stay numbers in JSON.
_LARGEST_ERROR = 1e30
# What rounding gives real networks in fp32, and so the reference's own error.
REFERENCE_NOISE = 1e-6
# Masks are written as -1e4, -1e9 or the type's lowest value, and a few may be added up.
_LEAST_MASK = 1e3
_MASK_SPREAD = 4
_MASK_GAP = 30
# A part is small beside the rest if this many powers of two between them hold no magnitude.
_GAP_OCTAVES = 3
# By chance, a few values of any array lie far below the others.
_LEAST_PART_SHARE = 0.1
_LEAST_PART_SIZE = 4
_LEAST_ROW_LENGTH = 8


def masks_in(values: Floats) -> Flags:
    """The finite elements of about one huge value, which stand far from all others."""
    sizes = np.where(np.isfinite(values), np.abs(values), 0)
    masks = np.zeros(values.shape, bool)
    while (peak := sizes.max(initial=0)) >= _LEAST_MASK:
        top = sizes >= peak / _MASK_SPREAD
        rest = np.where(top, 0, sizes)
        if rest.max() * _MASK_GAP > peak or (masks | top).all():
            break
        masks, sizes = masks | top, rest
    return masks


def tensor_distance(actual: Floats, expected: Floats) -> tuple[float, float]:
    return row_distance(actual.reshape(1, actual.size), expected.reshape(1, expected.size))


def channel_distance(actual: Floats, expected: Floats) -> tuple[float, float]:
    """The errors of the worst channel."""
    axes = _channel_axes(expected) or [expected.ndim - 1]
    distances = [row_distance(rows(actual, axis), rows(expected, axis)) for axis in axes]
    return max(l2 for l2, _ in distances), max(worst for _, worst in distances)


def rows(array: Floats, axis: int) -> Floats:
    length = array.shape[axis]
    return np.moveaxis(array, axis, 0).reshape(length, array.size // max(length, 1))


def row_distance(actual: Floats, expected: Floats) -> tuple[float, float]:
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


def detail_error(actual: Floats, expected: Floats, usable: Flags, epsilon: float) -> float:
    """The worst relative L2 error of rows less their offsets, and of parts that are small.

    Elements that are not `usable` are zero in both arrays.
    """
    if not (peak := np.abs(expected).max(initial=0)):
        return 0.0
    errors, expected = _capped((actual - expected) / peak), expected / peak
    found = [
        _beyond_noise(error, part, REFERENCE_NOISE * np.sqrt(part.size))
        for error, part in _small_parts(errors, expected, usable)
    ]
    if expected.shape[-1] >= _LEAST_ROW_LENGTH:
        noise = rounding_noise(epsilon) * _norm(expected)
        found.append(_beyond_noise(_centred(errors, usable), _centred(expected, usable), noise))
    return max(found, default=0.0)


def response_error(
    actual: tuple[Floats, Floats], expected: tuple[Floats, Floats], epsilon: float
) -> float:
    """The relative L2 error of the difference that two inputs make. Ignoring them gives about 1."""
    if not (peak := max(np.abs(each).max(initial=0) for each in expected)):
        return 0.0
    moved, wanted = (_capped(one / peak - other / peak) for one, other in (actual, expected))
    noise = rounding_noise(epsilon) * sum(_norm(each / peak) for each in expected)
    return _beyond_noise(moved - wanted, wanted, noise)


def rounding_noise(epsilon: float) -> float:
    """The relative error that a right result has from its last roundings alone."""
    return max(2 * epsilon, REFERENCE_NOISE)


def _beyond_noise(error: Floats, signal: Floats, noise: float) -> float:
    """A signal that is no larger than the noise shows nothing."""
    size = _norm(signal)
    return max(_norm(error) - noise, 0.0) / size if size > noise else 0.0


def _centred(values: Floats, usable: Flags) -> Floats:
    counts = np.maximum(usable.sum(axis=-1, keepdims=True), 1)
    return np.where(usable, values - values.sum(axis=-1, keepdims=True) / counts, 0)


def _small_parts(
    errors: Floats, expected: Floats, usable: Flags
) -> Iterator[tuple[Floats, Floats]]:
    """The elements, and the channels, that lie below a gap in magnitude."""
    sizes = np.abs(expected)
    for bound in _gaps(sizes[usable]):
        small = usable & (sizes < bound) & (sizes > 0)
        if np.count_nonzero(small) >= _LEAST_PART_SIZE:
            yield errors[small], expected[small]
    for axis in _channel_axes(expected):
        others = tuple(each for each in range(expected.ndim) if each != axis)
        sizes = np.sqrt(np.square(expected).mean(axis=others))
        for bound in _gaps(sizes):
            small = (sizes < bound) & (sizes > 0)
            if (part := expected.compress(small, axis)).size >= _LEAST_PART_SIZE:
                yield errors.compress(small, axis), part


def _gaps(sizes: Floats) -> list[float]:
    """A magnitude inside each wide gap that has a fair share of the sizes below it."""
    exponents = np.frexp(sizes[sizes > 0])[1]
    lowest = int(exponents.min(initial=0))
    counts = np.bincount(exponents - lowest)
    held, below = np.flatnonzero(counts), np.cumsum(counts)
    return [
        2.0 ** int(lowest + lower)
        for lower in held[:-1][np.diff(held) > _GAP_OCTAVES]
        if below[lower] >= _LEAST_PART_SHARE * exponents.size
    ]


def _channel_axes(array: Floats) -> list[int]:
    """Exporters put channels second or last. An axis whose slices are single numbers has none."""
    last = array.ndim - 1
    return [axis for axis in sorted({min(1, last), last}) if array.shape[axis] < array.size]


def _capped(values: Floats) -> Floats:
    return np.clip(values, -_LARGEST_ERROR, _LARGEST_ERROR)


def _norm(values: Floats) -> float:
    """BLAS would leave a thread spinning on every core, beside another case's timed bursts."""
    flat = values.ravel()
    return float(np.sqrt(np.einsum("i,i", flat, flat)))
