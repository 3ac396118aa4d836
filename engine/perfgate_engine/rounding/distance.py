"""How far outputs are from what they should be."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from perfgate_engine.ir.types import BOOL, FLOAT64, Array, is_float, widen

Arrays = Mapping[str, Array]

# Masks are at least this large, and this many times larger than what they leave.
SMALLEST_MASK = 9e3
MASK_GAP = 8

FEWEST_BOOLEANS = 100
"""Any rounding flips one or two that lie on their threshold, which must not count as many."""


def error_of(results: Arrays, wanted: Arrays, names: Iterable[str]) -> float:
    """The largest relative L2 error. Of booleans, those that differ over the rarer kind's count."""
    return max(_distance(widen(results[name]), widen(wanted[name])) for name in names)


def _distance(result: Array, wanted: Array) -> float:
    """Over the elements that should be finite, and over those that a mask leaves."""
    if wanted.dtype == BOOL:
        trues, wrong = int(np.count_nonzero(wanted)), int(np.count_nonzero(result != wanted))
        return wrong / max(min(trues, wanted.size - trues), FEWEST_BOOLEANS)
    if not is_float(wanted.dtype):
        return _relative_l2(result.astype(FLOAT64), wanted.astype(FLOAT64))
    sizes = np.abs(wanted)
    if sizes.max(initial=0) < SMALLEST_MASK:
        return _relative_l2(result, wanted)
    finite, unmasked = np.isfinite(sizes), sizes < SMALLEST_MASK
    gap = sizes[finite & ~unmasked].min(initial=np.inf) / MASK_GAP
    parts = [finite, unmasked] if sizes[unmasked].max(initial=0) < gap else [finite]
    return max(_relative_l2(result[part], wanted[part]) for part in parts)


def _relative_l2(result: Array, wanted: Array) -> float:
    with np.errstate(all="ignore"):
        apart, size = _norm(result - wanted), _norm(wanted)
    return 0 if apart == 0 else apart / size if size and math.isfinite(apart) else math.inf


def _norm(values: Array) -> float:
    return math.sqrt(np.einsum("i,i", values.ravel(), values.ravel(), dtype=FLOAT64))
