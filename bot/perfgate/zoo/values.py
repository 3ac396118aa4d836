"""The values of one input: filled, a mask, uniform or seeded, in the type that it has."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from perfgate.errors import UsageError
from perfgate.system.arrays import Array
from perfgate.zoo.sections import Padding
from perfgate.zoo.shapes import ModelInput, Shape, format_shape


def whole_number_range(dtype: np.dtype[Any]) -> tuple[int, int] | None:
    """Return the half-open range of a boolean or integer type, and None for a float."""
    if dtype == np.bool_:
        return 0, 2
    if "int" not in dtype.name:
        return None
    limits = ml_dtypes.iinfo(dtype)
    return int(limits.min), int(limits.max) + 1


def checked(values: Array, model_input: ModelInput) -> Array:
    """Convert values to the input's type, unless that changes them by more than rounding."""
    if values.dtype.kind not in "SUc" and not values.dtype.names:
        with np.errstate(invalid="ignore", over="ignore"):
            converted = values.astype(model_input.dtype)
        if whole_number_range(model_input.dtype):
            if np.array_equal(converted, values):
                return converted
        elif np.array_equal(np.isfinite(converted), np.isfinite(values)):
            return converted
    cause = f"the input {model_input.name!r} is {model_input.dtype}, which cannot hold its values"
    raise UsageError(f"{cause}; correct them in the dataset, or under `inputs`")


def filled(fill: Sequence[float], shape: Shape, model_input: ModelInput) -> Array:
    if len(fill) > 1 and shape[-1:] != (len(fill),):
        cause = f"`fill` has {len(fill)} values, but {model_input.name!r} is {format_shape(shape)}"
        raise UsageError(f"{cause}; give one value, or one for each place on the last axis")
    return np.full(shape, checked(np.array(fill).squeeze(), model_input))


def padding_mask(
    side: Padding, shape: Shape, model_input: ModelInput, random: np.random.Generator
) -> Array:
    """As in a real batch, the last of several rows is full. Any other has some padding."""
    if not shape:
        raise UsageError(f"the input {model_input.name!r} is a scalar; remove its `padding`")
    width = shape[-1]
    lengths = random.integers(max(width // 4, 1), max(width, 2), size=(*shape[:-1], 1))
    if lengths.size > 1:
        lengths.flat[-1] = width
    mask = np.arange(width) < lengths
    return mask if side is Padding.RIGHT else mask[..., ::-1]


def uniform(
    low: float, high: float, shape: Shape, model_input: ModelInput, random: np.random.Generator
) -> Array:
    dtype = model_input.dtype
    if whole_number_range(dtype):
        first, last = checked(np.array([low, high - 1]), model_input).tolist()
        wide = np.int64 if first < 0 else np.uint64
        return random.integers(int(first), int(last), size=shape, dtype=wide, endpoint=True)
    ends = checked(np.array([low, high], dtype=np.float64), model_input)
    # Rounding to the input's type can land on the end that the range leaves out.
    values = random.uniform(low, high, size=shape).astype(dtype)
    return np.asarray(np.minimum(values, np.nextafter(ends[1], ends[0])))


def seeded(
    index_limit: int | None, shape: Shape, model_input: ModelInput, random: np.random.Generator
) -> Array:
    whole_numbers = whole_number_range(model_input.dtype)
    if whole_numbers:
        return random.integers(min(index_limit or 2, whole_numbers[1]), size=shape)
    if index_limit:
        return random.integers(index_limit, size=shape)
    return random.standard_normal(shape, dtype=np.float32)
