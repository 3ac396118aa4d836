"""Which elements of an output are only padding, by a mask among the inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfgate.judge.distances import Flags

USUAL_MASK = "attention_mask"
NO_MASK = ""


def real_tokens(
    shape: tuple[int, ...], feeds: Mapping[str, NDArray[Any]], mask: str | None
) -> Flags | None:
    """Flags for the leading axes of `shape`, or None if all of it counts.

    Without a `mask`, the usual one applies where it fits and holds zeros and ones. Raises
    ValueError, with a phrase about the output, if a named one does not fit.
    """
    values = feeds.get(mask or USUAL_MASK)
    if values is None or mask == NO_MASK:
        return None
    fits = shape[: values.ndim] == values.shape
    if mask and not fits:
        raise ValueError(f"has shape {list(shape)}, and its mask {mask} has {list(values.shape)}")
    real = np.asarray(values != 0)
    is_usual = fits and values.ndim > 1 and real.any() and np.array_equal(real, values)
    return real if mask or is_usual else None


def spread(real: Flags, shape: tuple[int, ...]) -> Flags:
    """A flag for each element."""
    return np.broadcast_to(real.reshape(real.shape + (1,) * (len(shape) - real.ndim)), shape)
