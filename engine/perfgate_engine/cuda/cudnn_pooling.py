"""Pooling through cuDNN's C interface, which its Python frontend does not cover."""

import ctypes
import math
import weakref
from collections.abc import Sequence
from functools import cache
from typing import Any

from perfgate_engine.cuda.cudnn import handle_address, image_axes
from perfgate_engine.ir.types import BFLOAT16, FLOAT16, FLOAT32
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.window import Pool
from perfgate_engine.plan.views import View
from perfgate_engine.tuning.candidates import Call

# Values of cudnnDataType_t, cudnnPoolingMode_t and cudnnNanPropagation_t.
DATA_TYPES = {FLOAT32: 0, FLOAT16: 2, BFLOAT16: 9}
MAXIMUM, AVERAGE_WITH_PADDING = 0, 1
PROPAGATE_NAN = 1


def pooling_call(op: Pool, x: View, y: View) -> Call:
    window, lift = op.window, op.window.rank == 1
    pooling, x_tensor, y_tensor = _Descriptor("Pooling"), _tensor(x), _tensor(y)
    _call(
        "SetPoolingNdDescriptor",
        pooling.pointer,
        MAXIMUM if op.combine is pw.MAX else AVERAGE_WITH_PADDING,
        PROPAGATE_NAN,
        window.rank + lift,
        _ints([1] * lift + list(window.size)),
        _ints([0] * lift + list(window.before)),
        _ints([1] * lift + list(window.strides)),
    )
    alpha = ctypes.c_float(1 if op.combine is pw.MAX else op.scale * math.prod(window.size))
    beta = ctypes.c_float(0)

    def launch(addresses: Sequence[int], workspace: int) -> None:
        source, result = map(ctypes.c_void_p, addresses)
        _call(
            "PoolingForward", ctypes.c_void_p(handle_address()), pooling.pointer,
            ctypes.byref(alpha), x_tensor.pointer, source,
            ctypes.byref(beta), y_tensor.pointer, result,
        )  # fmt: skip

    return Call(launch)


class _Descriptor:
    def __init__(self, kind: str) -> None:
        self.pointer = ctypes.c_void_p()
        _call(f"Create{kind}Descriptor", ctypes.byref(self.pointer))
        weakref.finalize(self, _call, f"Destroy{kind}Descriptor", self.pointer)


def _tensor(view: View) -> _Descriptor:
    tensor, (shape, strides) = _Descriptor("Tensor"), image_axes(view)
    layout = (DATA_TYPES[view.dtype], len(shape), _ints(shape), _ints(strides))
    _call("SetTensorNdDescriptor", tensor.pointer, *layout)
    return tensor


def _ints(values: Sequence[int]) -> Any:
    return (ctypes.c_int * len(values))(*values)


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcudnn.so.9")  # The copy that the frontend has loaded.


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"cudnn{name}")(*arguments):
        raise RuntimeError(f"cudnn{name} returned status {status}")
