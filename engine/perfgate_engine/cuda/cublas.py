"""Matrix products through cuBLASLt."""

import math
import weakref
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from nvmath.bindings import cublasLt as lt

from perfgate_engine.cuda.device import open_device
from perfgate_engine.ir.types import BFLOAT16, FLOAT16, FLOAT32, INT8, INT32, Array
from perfgate_engine.plan.layout import leading_dimension
from perfgate_engine.plan.library import Activation, LibraryCall
from perfgate_engine.plan.views import VECTOR_BYTES, View
from perfgate_engine.tuning.candidates import Call, Exhausted

WORKSPACE_BYTES = 32 << 20
"""What NVIDIA recommends for Hopper."""

# Values of cudaDataType_t, cublasComputeType_t and cublasLtReductionScheme_t.
DATA_TYPES = {FLOAT32: 0, FLOAT16: 2, INT8: 3, INT32: 10, BFLOAT16: 14}
COMPUTE_FLOAT, COMPUTE_INTEGER, COMPUTE_TF32 = 68, 72, 77
REDUCE_IN_COMPUTE_TYPE = 2

EPILOGUES = {
    (False, None): lt.Epilogue.DEFAULT,
    (True, None): lt.Epilogue.BIAS,
    (False, Activation.RELU): lt.Epilogue.RELU,
    (True, Activation.RELU): lt.Epilogue.RELU_BIAS,
    (False, Activation.GELU_TANH): lt.Epilogue.GELU,
    (True, Activation.GELU_TANH): lt.Epilogue.GELU_BIAS,
}


def cublas_version() -> str:
    return str(lt.get_version())


@cache
def _handle() -> int:
    return int(lt.create())


class Product:
    """`work` on `a @ b`, on [batch, rows, columns] views, and its best `count` algorithms.

    cuBLASLt is column-major, so it is given the transposed problem: result' = b' @ a'.
    """

    def __init__(
        self,
        a: View,
        b: View,
        residual: View | None,
        result: View,
        work: LibraryCall,
        tf32: bool,
        count: int,
    ) -> None:
        self._views = (b, a, residual or result, result)
        self._work, self._tf32, self._count = work, tf32, count
        self._scale_dtype = INT32 if a.dtype == INT8 else FLOAT32

    def call(self, number: int) -> Call:
        try:
            return self._call(number)
        except lt.cuBLASLtError as error:
            raise Exhausted(str(error)) from error

    def _call(self, number: int) -> Call:
        algorithms, found = self._algorithms
        if number >= found:
            raise Exhausted("cuBLASLt has no algorithm for it")
        if status := algorithms[number].state:
            raise RuntimeError(f"cuBLASLt lists it with status {status}")
        algorithm, stream = algorithms[number].ptr, open_device().stream
        alpha = np.ones(1, self._scale_dtype)
        beta = np.full(1, self._work.residual is not None, self._scale_dtype)

        def launch(addresses: Sequence[int], workspace: int) -> None:
            *inputs, result = addresses
            bias, residual = self._work.addends_among(inputs)
            if bias:
                self._set(lt.MatmulDescAttribute.BIAS_POINTER, np.array([bias], np.uint64))
            b_layout, a_layout, residual_layout, result_layout = self._layouts
            try:
                lt.matmul(
                    _handle(), self._description,
                    alpha.ctypes.data, inputs[1], b_layout, inputs[0], a_layout,
                    beta.ctypes.data, residual or result, residual_layout, result, result_layout,
                    algorithm, workspace, WORKSPACE_BYTES, stream,
                )  # fmt: skip
            except lt.cuBLASLtError as error:
                raise RuntimeError(f"cuBLASLt reports {error}") from error

        return Call(launch, WORKSPACE_BYTES)

    @cached_property
    def _description(self) -> int:
        integer = self._scale_dtype == INT32
        compute = COMPUTE_INTEGER if integer else COMPUTE_TF32 if self._tf32 else COMPUTE_FLOAT
        description: int = lt.matmul_desc_create(compute, DATA_TYPES[self._scale_dtype])
        weakref.finalize(self, lt.matmul_desc_destroy, description)
        return description

    @cached_property
    def _layouts(self) -> list[int]:
        layouts = [_layout(view) for view in self._views]
        for layout in layouts:
            weakref.finalize(self, lt.matrix_layout_destroy, layout)
        return layouts

    @cached_property
    def _algorithms(self) -> tuple[Any, int]:
        names, work = lt.MatmulDescAttribute, self._work
        if (epilogue := (work.bias is not None, work.activation)) not in EPILOGUES:
            raise Exhausted(f"cuBLASLt has no epilogue {work.activation}")
        for name, view in zip((names.TRANSA, names.TRANSB), self._views, strict=False):
            self._set(name, np.array([not _is_by_rows(view)], np.int32))
        self._set(names.EPILOGUE, np.array([EPILOGUES[epilogue]], np.uint32))
        if work.bias:
            # The search looks only at the alignment of this address, and a bias may be a slice.
            self._set(names.BIAS_POINTER, np.array([VECTOR_BYTES], np.uint64))

        limits = lt.MatmulPreferenceAttribute
        wishes: dict[int, Array] = {
            limits.MAX_WORKSPACE_BYTES: np.array([WORKSPACE_BYTES], np.uint64),
            limits.REDUCTION_SCHEME_MASK: np.array([REDUCE_IN_COMPUTE_TYPE], np.uint32),
        }
        for letter, view in zip("ABCD", self._views, strict=True):
            alignment = math.gcd(view.alignment, view.strides[0] * view.dtype.itemsize)
            wishes[limits[f"MIN_ALIGNMENT_{letter}_BYTES"]] = np.array([alignment], np.uint32)
        preference = lt.matmul_preference_create()
        algorithms, found = lt.MatmulHeuristicResult(self._count), np.zeros(1, np.int32)
        try:
            for name, value in wishes.items():
                lt.matmul_preference_set_attribute(
                    preference, name, value.ctypes.data, value.nbytes
                )
            lt.matmul_algo_get_heuristic(
                _handle(), self._description, *self._layouts, preference,
                self._count, algorithms.ptr, found.ctypes.data,
            )  # fmt: skip
        finally:
            lt.matmul_preference_destroy(preference)
        return algorithms, int(found[0])

    def _set(self, name: int, value: Array) -> None:
        lt.matmul_desc_set_attribute(self._description, name, value.ctypes.data, value.nbytes)


def _is_by_rows(matrices: View) -> bool:
    return leading_dimension(matrices, 2) is not None


def _layout(matrices: View) -> int:
    """The matrices as they lie in memory, described column-major."""
    packed = 2 if _is_by_rows(matrices) else 1
    shape, distance = matrices.shape, leading_dimension(matrices, packed)
    layout: int = lt.matrix_layout_create(
        DATA_TYPES[matrices.dtype], shape[packed], shape[3 - packed], distance
    )
    if shape[0] > 1:
        names = lt.MatrixLayoutAttribute
        count, stride = np.array(shape[:1], np.int32), np.array(matrices.strides[:1], np.int64)
        for name, value in ((names.BATCH_COUNT, count), (names.STRIDED_BATCH_OFFSET, stride)):
            lt.matrix_layout_set_attribute(layout, name, value.ctypes.data, value.nbytes)
    return layout
