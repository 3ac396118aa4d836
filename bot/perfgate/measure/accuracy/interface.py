"""Follows inputs and outputs from one model file to another, through renames."""

from collections.abc import Mapping

import numpy as np

from perfgate.system.arrays import Arrays


def partners(ours: Arrays, theirs: Arrays) -> dict[str, str]:
    """Their name for each of ours that they have: the same, or else the next new one that fits."""
    found = {name: name for name in ours if name in theirs}
    for fits_shape in (True, False):
        left = [name for name in ours if name not in found]
        free = [name for name in theirs if name not in found.values()]
        for name in left if fits_shape or len(left) == len(free) else ():
            fitting = (
                other
                for other in free
                if other not in found.values()
                and _is_whole(theirs[other].dtype) == _is_whole(ours[name].dtype)
                and (theirs[other].shape == ours[name].shape or not fits_shape)
            )
            if other := next(fitting, None):
                found[name] = other
    return {name: found[name] for name in ours if name in found}


def translated(
    values: Arrays, names: Mapping[str, str], own: Arrays, *, any_shape: bool = False
) -> Arrays:
    """`own`, with each of `values` in the place and type of the one that `names` gives it."""
    result = dict(own)
    for name, other in names.items():
        if any_shape or values[name].shape == own[other].shape:
            with np.errstate(over="ignore", invalid="ignore"):
                result[other] = values[name].astype(own[other].dtype, copy=False)
    return result


def _is_whole(dtype: np.dtype[np.generic]) -> bool:
    return dtype.kind in "biuOSU"
