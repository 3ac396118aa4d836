"""Look for infinities and NaNs in outputs. Every call of a model in 16 bits pays for this."""

import numpy as np

from perfgate_engine.frontend.feeds import Outputs
from perfgate_engine.ir.types import HALVES, Array, is_float


def not_finite(outputs: Outputs) -> set[str]:
    """The names of those that hold either."""
    return {
        name
        for name, value in outputs.items()
        for x in ([value] if isinstance(value, np.ndarray) else value or [])
        if is_float(x.dtype) and x.size and not _is_finite(x)
    }


def _is_finite(x: Array) -> bool:
    """NumPy tests 16-bit floats one by one, and finds the largest integer 20 times as fast.

    As signed integers, positive infinities and NaNs are the largest. As unsigned, the negative are.
    """
    if x.dtype not in HALVES:
        return bool(np.isfinite(x).all())
    plus, minus = np.array([np.inf, -np.inf], x.dtype).view(np.uint16)
    return bool(x.view(np.int16).max() < plus and x.view(np.uint16).max() < minus)
