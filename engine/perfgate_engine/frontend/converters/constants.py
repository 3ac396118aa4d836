"""Operators that make a tensor out of settings."""

import math
from collections.abc import Sequence

import numpy as np

from perfgate_engine.frontend.bounds import check_numeric, check_table
from perfgate_engine.frontend.context import Context, Tensor
from perfgate_engine.frontend.padding import extents_of
from perfgate_engine.frontend.registry import converts
from perfgate_engine.frontend.tensors import dtype_of
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT32, INT64, Array


@converts("Constant")
def constant(
    b: Context,
    *,
    value: Array | None = None,
    sparse_value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Node:
    forms = [(value, None), (sparse_value, None), (value_float, FLOAT32), (value_floats, FLOAT32)]
    for given, dtype in [*forms, (value_int, INT64), (value_ints, INT64)]:
        if given is not None:
            check_numeric(np.asarray(given).dtype)
            return b.constant(given, dtype)
    raise ValueError("it has no value")


@converts("ConstantOfShape")
def constant_of_shape(b: Context, shape: Node, *, value: Array | None = None) -> Node:
    fill = np.zeros((), FLOAT32) if value is None else value.reshape(())
    return b.broadcast(b.constant(fill), b.ints(shape))


@converts("Shape", takes_counts=True)
def shape_of(b: Context, x: Tensor, *, start: int = 0, end: int | None = None) -> Node:
    return b.sizes.vector(extents_of(x)[start:end])


@converts("Size", takes_counts=True)
def size_of(b: Context, x: Tensor) -> Node:
    return b.sizes.scalar(b.sizes.product(extents_of(x)))


@converts("Range")
def range_of(b: Context, start: Node, limit: Node, delta: Node, *, stash_type: int = 1) -> Node:
    first, end, step = (b.known(x).reshape(()) for x in (start, limit, delta))
    if not step:
        raise ValueError("its step is zero")
    count = check_table(max(math.ceil((end - first).item() / step.item()), 0))
    return b.constant(first + np.arange(count).astype(step.dtype) * step, start.dtype)


@converts("EyeLike")
def eye_like(b: Context, x: Node, *, dtype: int = 0, k: int = 0) -> Node:
    rows, columns = x.shape
    check_table(x.size)
    return b.constant(np.eye(rows, columns, k, bool), dtype_of(dtype) if dtype else x.dtype)
