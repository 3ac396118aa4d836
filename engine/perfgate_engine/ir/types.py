"""Element types and tensor types."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]

BOOL: DType = np.dtype(np.bool_)
UINT4: DType = np.dtype(ml_dtypes.uint4)
INT8: DType = np.dtype(np.int8)
UINT8: DType = np.dtype(np.uint8)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT8: DType = np.dtype(ml_dtypes.float8_e4m3fn)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

HALVES = (FLOAT16, BFLOAT16)
BYTES = (INT8, UINT8, FLOAT8)
"""The 8-bit types that tensor cores multiply."""

LOWEST = float(np.finfo(FLOAT32).min)
"""The lowest finite float32, which masks fill scores with."""


@dataclass(frozen=True, slots=True)
class TensorType:
    dtype: DType
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"{self.dtype.name}[{','.join(map(str, self.shape))}]"


def is_float(dtype: DType) -> bool:
    """Unlike `dtype.kind`, this knows bfloat16 and the 8-bit and 4-bit floats."""
    return dtype.kind == "f" or (dtype.kind == "V" and "float" in dtype.name)


@cache
def bits(dtype: DType) -> int:
    """The width of an element in a file or on a device. NumPy gives each a byte at least."""
    if dtype.itemsize > 1 or dtype == BOOL:
        return 8 * dtype.itemsize
    return int((ml_dtypes.finfo if is_float(dtype) else ml_dtypes.iinfo)(dtype).bits)


def packed_bytes(count: int, dtype: DType) -> int:
    return -(-count * bits(dtype) // 8)


def packed(elements: Array) -> Array:
    """A vector as a device holds it: 4-bit numbers go two to a byte, the first in the low half."""
    if elements.dtype != UINT4:
        return elements
    nibbles = elements.view(UINT8)
    pairs = nibbles[::2] & 15
    pairs[: nibbles.size // 2] |= nibbles[1::2] << 4
    return pairs


def compute_dtype(dtype: DType) -> DType:
    """The type that arithmetic is done in: floats narrower than 32 bits are only ever stored."""
    if dtype == UINT4:
        return UINT8
    return FLOAT32 if dtype.itemsize < 4 and is_float(dtype) else dtype


def widen(array: Array) -> Array:
    return array.astype(compute_dtype(array.dtype), copy=False)


def without_repeats(array: Array) -> Array:
    """The array with its broadcast axes cut to extent 1: the elements that it really holds."""
    return np.asarray(array[tuple(slice(None if stride else 1) for stride in array.strides)])


def distinct_matrices(array: Array) -> Array:
    """Like `without_repeats`, but the last two axes stay whole."""
    return array[tuple(slice(None if stride else 1) for stride in array.strides[:-2])]


def narrow(array: Array, dtype: DType) -> Array:
    """Round floats to `dtype`. Finite values saturate, as the fill of a mask must."""
    limit = float(ml_dtypes.finfo(dtype).max)
    if array.size and not -limit <= array.min() <= array.max() <= limit:
        array = np.where(np.isinf(array), array, np.clip(array, -limit, limit))
    return array.astype(dtype)
