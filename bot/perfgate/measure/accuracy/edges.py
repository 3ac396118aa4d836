"""Inputs where seeded values rarely go: the edges of their span, and for floats far beyond it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfgate.system.arrays import Arrays
from perfgate.zoo import InputSpec

Array = NDArray[Any]

# An input with more distinct values than a shape has is data.
_MOST_SETTINGS = 4


def edge_feeds(seeded: Arrays, specs: Mapping[str, InputSpec]) -> dict[str, Arrays]:
    """Sets of inputs, by label. An input that the zoo fixes, or that may be a mask, stays.

    They stay inside the seeded span, so indices stay valid.
    """
    free = {name for name, values in seeded.items() if _is_free(values, specs.get(name))}
    edges: dict[str, Callable[[Array], Array]] = {"zeros": _zeros, "extremes": _extremes}
    return {
        label: {name: edge(values) if name in free else values for name, values in seeded.items()}
        for label, edge in edges.items()
    }


def large_feeds(seeded: Arrays, specs: Mapping[str, InputSpec], gain: float) -> Arrays:
    """Floats times `gain`, as raw pixels are to normalised ones. A `range` in the zoo holds."""
    return {
        name: np.asarray(values * gain, values.dtype)
        if values.dtype.kind == "f" and _is_free(values, spec) and not (spec and spec.range)
        else values
        for name, values in seeded.items()
        for spec in [specs.get(name)]
    }


def reversed_feeds(given: Arrays) -> Arrays:
    """Other inputs, where the zoo gives them all. Sizes, flags and masks stay as they are."""
    return {
        name: np.flip(values).copy() if len(np.unique(values)) > _MOST_SETTINGS else values
        for name, values in given.items()
    }


def nudged_feeds(
    feeds: Arrays, seeded: Arrays, specs: Mapping[str, InputSpec], share: float, seed: int
) -> Arrays:
    """Each free float moved up or down by `share` of its magnitude, or by one rounding."""
    random, nudged = np.random.default_rng(seed), dict(feeds)
    for name, values in feeds.items():
        if values.dtype.kind == "f" and _is_free(seeded[name], specs.get(name)):
            peak = max(np.abs(seeded[name]).max(), np.abs(values).max())
            step = max(share, np.finfo(values.dtype).eps) * peak
            moved = values + step * random.choice([-1, 1], values.shape)
            nudged[name] = np.asarray(moved, values.dtype)
    return nudged


def _is_free(values: Array, spec: InputSpec | None) -> bool:
    if spec and (spec.fill or spec.file or spec.padding):
        return False
    if values.size == 0 or values.dtype.kind in "bcOSU":
        return False
    # Attention over a row that is masked throughout has no right answer.
    return values.dtype.kind not in "iu" or bool(values.max() > 1)


def _zeros(values: Array) -> Array:
    """Zero, or the end of the span that is nearest to it."""
    return np.full_like(values, min(max(values.min(), 0), values.max()))


def _extremes(values: Array) -> Array:
    """Each element at one end of the span: saturation, and many ties."""
    wide = values.astype(np.float64)
    return np.asarray(np.where(wide > wide.mean(), values.max(), values.min()), values.dtype)
