"""Operators that read across an axis. Its padding becomes a value that changes nothing."""

import math
from functools import partial
from typing import Any

from perfgate_engine.builder import axis_of
from perfgate_engine.frontend.context import Context, Int, Ints, Tensor
from perfgate_engine.frontend.counted.indexing import elements_at
from perfgate_engine.frontend.padding import (
    checked,
    counted,
    counted_axes,
    data_of,
    extents_of,
    filled,
    has_elements,
    repeated,
)
from perfgate_engine.frontend.registry import Plain, counts
from perfgate_engine.frontend.sizes import Size, high
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import INT64, is_float
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.reduce import identity

COMBINED_BY = {
    pw.ADD: ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSum", "ReduceSumSquare"),
    pw.MUL: ("ReduceProd",),
    pw.MAX: ("ReduceMax", "ReduceLogSumExp"),
    pw.MIN: ("ReduceMin",),
}


def reduction(
    combine: pw.Pointwise, plain: Plain, b: Context, x: Tensor, axes: Ints = (), **given: Any
) -> Tensor:
    chosen = _chosen(b, x, axes, given)
    data = filled(b, x, identity(combine, data_of(x).dtype), chosen)
    return counted(b, plain.one(data, b.constant(chosen, INT64)), _reduced(x, chosen, given))


@counts("ReduceMean")
def mean(
    plain: Plain,
    b: Context,
    x: Tensor,
    axes: Ints = (),
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    given = {"keepdims": keepdims, "noop_with_empty_axes": noop_with_empty_axes}
    chosen = _chosen(b, x, axes, given)
    total = b.reduce(pw.ADD, b.widen(filled(b, x, 0, chosen)), chosen)
    count = b.sizes.maximum(b.sizes.product(extents_of(x)[axis] for axis in chosen), 1)
    y = b.cast(b.div(total, b.cast(b.sizes.node(count), total.dtype)), data_of(x).dtype)
    return counted(b, y if keepdims else b.squeeze(y, chosen), _reduced(x, chosen, given))


def arg_reduction(
    combine: pw.Pointwise, plain: Plain, b: Context, x: Tensor, *, axis: int = 0, **given: Any
) -> Tensor:
    axis = axis_of(data_of(x), axis)
    count = extents_of(x)[axis]
    found = plain.one(filled(b, x, identity(combine, data_of(x).dtype), [axis]))
    # Padding wins only as the last of a tie among all.
    found = b.map(pw.MIN, found, b.sizes.node(count - 1))
    extents = _reduced(x, [axis], given)
    has_no_result = 1 - has_elements(b, counted(b, found, extents))
    fits = b.sizes.maximum(b.sizes.less(0, count), has_no_result)
    return counted(b, checked(b, found, fits), extents)


for _combine, _operators in COMBINED_BY.items():
    counts(*_operators)(partial(reduction, _combine))
counts("ArgMax")(partial(arg_reduction, pw.MAX))
counts("ArgMin")(partial(arg_reduction, pw.MIN))


@counts("Softmax", "LogSoftmax", "Hardmax")
def softmax(plain: Plain, b: Context, x: Tensor, *, axis: int | None = None) -> Tensor:
    data, is_old = data_of(x), b.opset < 13
    first = axis_of(data, (1 if is_old else -1) if axis is None else axis)
    axes = range(first, data.rank if is_old else first + 1)
    y = counted(b, plain.one(filled(b, x, -math.inf, axes)), extents_of(x))
    is_masked = any(axis in axes for axis in counted_axes(x))
    return counted(b, repeated(b, y), extents_of(x)) if is_masked else y


def accumulation(
    start: int, plain: Plain, b: Context, x: Tensor, axis: Node, **attributes: Any
) -> Tensor:
    data = filled(b, x, start, b.axes(data_of(x), axis))
    return counted(b, plain.one(data, axis), extents_of(x))


counts("CumSum")(partial(accumulation, 0))
counts("CumProd")(partial(accumulation, 1))


@counts("TopK")
def top_k(
    plain: Plain, b: Context, x: Tensor, k: Int, *, axis: int = -1, largest: int = 1, **_: Any
) -> list[Tensor]:
    """Ties go to the lower index, so padding with the worst value comes last."""
    data, extents = data_of(x), list(extents_of(x))
    axis, (wanted,) = axis_of(data, axis), b.sizes_of(k)
    extents[axis] = b.sizes.clip(wanted, 0, data.shape[axis])
    is_nan_worst = is_float(data.dtype) and not largest
    worst = math.nan if is_nan_worst else identity(pw.MAX if largest else pw.MIN, data.dtype)
    most = b.constant([high(extents[axis])], INT64)
    found = plain(filled(b, x, worst, [axis]), most)[1]
    fits = b.sizes.times(b.sizes.less(-1, wanted), 1 - b.sizes.less(extents_of(x)[axis], wanted))
    indices = counted(b, checked(b, found, fits), extents)
    return [elements_at(b, x, indices, axis), indices]


def _chosen(b: Context, x: Tensor, axes: Ints, given: dict[str, Any]) -> list[int]:
    every = range(0 if given.get("noop_with_empty_axes") else data_of(x).rank)
    return sorted(set(b.axes(data_of(x), axes) or every))


def _reduced(x: Tensor, axes: list[int], given: dict[str, Any]) -> list[Size]:
    kept = (
        each for each in enumerate(extents_of(x)) if given.get("keepdims", 1) or each[0] not in axes
    )
    return [1 if axis in axes else extent for axis, extent in kept]
