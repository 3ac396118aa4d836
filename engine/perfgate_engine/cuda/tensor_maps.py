"""Tensor maps, in the driver's encoding.

A map must be aligned to 64 bytes. Those of the Python bindings are not, so this uses ctypes.
"""

import ctypes
from collections.abc import Sequence
from functools import cache

import numpy as np
from cuda.bindings import driver

from perfgate_engine.codegen.source import TensorMap
from perfgate_engine.cuda.device import checked
from perfgate_engine.ir.types import Array

MAP_BYTES = 128

# Values of the driver's enumerations.
UINT8, NOT_INTERLEAVED, NOT_PROMOTED, PROMOTED_TO_128_BYTES, FILLED_WITH_ZEROS = 0, 0, 0, 2, 0
SWIZZLES = {32: 1, 64: 2, 128: 3}


def encode(tensor: TensorMap, address: int) -> Array:
    room = np.zeros(2 * MAP_BYTES, np.uint8)
    encoded, rank = room[-room.ctypes.data % MAP_BYTES :][:MAP_BYTES], len(tensor.extents)
    layout = (
        *(ctypes.c_void_p(encoded.ctypes.data), UINT8, rank, ctypes.c_void_p(address)),
        *((ctypes.c_uint64 * len(each))(*each) for each in (tensor.extents, tensor.strides)),
    )
    promotion = PROMOTED_TO_128_BYTES if tensor.reads_on else NOT_PROMOTED
    copying = NOT_INTERLEAVED, SWIZZLES[tensor.box[0]], promotion, FILLED_WITH_ZEROS
    if windows := tensor.im2col:
        box = _ints(windows.lower), _ints(windows.upper), *tensor.box
        steps = _ints((1, *windows.strides, 1))
        status = _driver().cuTensorMapEncodeIm2col(*layout, *box, steps, *copying)
    else:
        steps = _ints([1] * rank)
        status = _driver().cuTensorMapEncodeTiled(*layout, _ints(tensor.box), steps, *copying)
    checked((driver.CUresult(status),))
    return encoded


def _ints(numbers: Sequence[int]) -> object:
    return (ctypes.c_int * len(numbers))(*numbers)


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
