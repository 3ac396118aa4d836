"""Operators that read an image between its cells, at places known only at run time."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.converters.convolutions import add_bias, filter_window
from perfgate_engine.frontend.registry import MICROSOFT, choose, converts, require
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.index import row_major
from perfgate_engine.ir.types import FLOAT32, INT64, is_float
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.sampling import RoiAlign

CUBIC_COEFFICIENT = -0.75


@dataclass(frozen=True)
class _Tap:
    """One neighbour, along one axis, of each place. Both are floats."""

    cell: Node
    weight: Node


def _nearest_taps(b: Context, places: Node) -> list[_Tap]:
    return [_Tap(b.map(pw.ROUND, places), b.constant(1, places.dtype))]


def _linear_taps(b: Context, places: Node) -> list[_Tap]:
    low = b.map(pw.FLOOR, places)
    fraction = b.sub(places, low)
    return [_Tap(low, b.sub(1, fraction)), _Tap(b.add(low, 1), fraction)]


def _cubic_taps(b: Context, places: Node) -> list[_Tap]:
    a, taps = CUBIC_COEFFICIENT, []
    for offset in (-1, 0, 1, 2):
        cell = b.add(b.map(pw.FLOOR, places), offset)
        distance = b.map(pw.ABS, b.sub(places, cell))
        first, *others = (a + 2, -a - 3, 0, 1) if offset in (0, 1) else (a, -5 * a, 8 * a, -4 * a)
        weight = b.constant(first, places.dtype)
        for coefficient in others:
            weight = b.add(b.mul(weight, distance), coefficient)
        taps.append(_Tap(cell, weight))
    return taps


def _weighted_cells(
    b: Context, x: Node, images: Node, taps: Sequence[Sequence[_Tap]]
) -> Iterator[Node]:
    """For each choice of one tap an axis, [*places, channels]. Cells outside the image are zero.

    `x` is [batch, channels, ...], and `images` says which of the batch each place lies in.
    """
    extents = x.shape[2:]
    rows = b.reshape(b.move_axis(x, 1, -1), (x.shape[0] * math.prod(extents), x.shape[1]))
    for corner in itertools.product(*taps):
        row, weights = b.mul(images, math.prod(extents)), []
        for tap, extent, stride in zip(corner, extents, row_major(extents), strict=True):
            # Unlike a minimum and a maximum, this also keeps NaN from becoming an index.
            cell = b.where(b.less(0, tap.cell), b.map(pw.MIN, tap.cell, extent - 1), 0)
            row = b.add(row, b.mul(b.cast(cell, INT64), stride))
            weights.append(b.where(b.map(pw.EQUAL, cell, tap.cell), tap.weight, 0))
        yield b.mul(b.take(rows, row, 0), b.unsqueeze(reduce(b.mul, weights), -1))


@converts("GridSample", in_fp32=True)
@converts("GridSample", domain=MICROSOFT, in_fp32=True)
def grid_sample(
    b: Context,
    x: Node,
    grid: Node,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Node:
    require("padding_mode", padding_mode, "zeros", "border", "reflection")
    modes = {"nearest": _nearest_taps, "linear": _linear_taps, "cubic": _cubic_taps}
    find_taps = choose("mode", mode.removeprefix("bi"), **modes)
    values = x if is_float(x.dtype) else b.cast(x, FLOAT32)
    taps = []
    for axis, extent in enumerate(x.shape[2:]):
        low, span = (0.0, extent - 1) if align_corners else (-0.5, extent)
        unit = b.div(b.add(b.cast(b.pick(grid, -1, -1 - axis), values.dtype), 1), 2)
        places = b.add(b.mul(unit, span), low)
        bring_inside = partial(_bring_inside, b, padding_mode, extent, low, span)
        found = find_taps(b, bring_inside(places) if find_taps is _nearest_taps else places)
        taps.append([_Tap(bring_inside(tap.cell), tap.weight) for tap in found])
    images = b.positions(x.shape[0], 0, grid.rank - 1)
    y = reduce(b.add, _weighted_cells(b, values, images, taps))
    return b.cast(b.move_axis(y, -1, 1), x.dtype)


def _bring_inside(b: Context, mode: str, extent: int, low: float, span: int, places: Node) -> Node:
    if mode == "zeros":
        return places
    if mode == "reflection" and span:
        folded = b.map(pw.MOD, b.sub(places, low), 2 * span)
        places = b.add(b.map(pw.MIN, folded, b.sub(2 * span, folded)), low)
    return b.clip(places, 0, extent - 1)


@converts("RoiAlign", since=10, in_fp32=True)
def roi_align(
    b: Context,
    x: Node,
    rois: Node,
    images: Node,
    *,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Node:
    combine = choose("mode", mode, avg=pw.ADD, max=pw.MAX)
    default = "half_pixel" if b.opset >= 16 else "output_half_pixel"
    shifts = {"half_pixel": 0.5, "output_half_pixel": 0.0}
    shift = choose(
        "coordinate_transformation_mode", coordinate_transformation_mode or default, **shifts
    )
    corners = b.sub(b.mul(rois, spatial_scale), shift)
    starts, ends = b.split(corners, 1, [2, 2])
    sizes = b.sub(ends, starts) if shift else b.map(pw.MAX, b.sub(ends, starts), 1)
    op = RoiAlign(combine, (output_height, output_width), max(sampling_ratio, 0))
    return b.apply(op, x, b.concat([starts, sizes], 1), b.cast(images, INT64))


@converts("DeformConv", in_fp32=True)
def deformable_conv(
    b: Context,
    x: Node,
    w: Node,
    offsets: Node,
    bias: Node | None = None,
    mask: Node | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    **geometry: Any,
) -> Node:
    """Each group of channels with offsets of its own is sampled as an image of its own."""
    window, batch, outputs = filter_window(x, w, geometry), x.shape[0], offsets.shape[2:]
    layout = (batch * offset_group, math.prod(window.size), math.prod(outputs))
    offsets = b.reshape(offsets, (*layout[:2], window.rank, layout[2]))
    taps = []
    for axis, (tap, output) in enumerate(
        zip(np.indices(window.size), np.indices(outputs), strict=True)
    ):
        starts = output.ravel() * window.strides[axis] - window.before[axis]
        regular = b.constant(tap.reshape(-1, 1) * window.dilations[axis] + starts, x.dtype)
        taps.append(_linear_taps(b, b.add(regular, b.pick(offsets, 2, axis))))
    images = b.reshape(x, (layout[0], x.shape[1] // offset_group, *x.shape[2:]))
    samples = reduce(b.add, _weighted_cells(b, images, b.positions(layout[0], 0, 3), taps))
    if mask:
        samples = b.mul(samples, b.reshape(mask, (*layout, 1)))
    depth = math.prod(w.shape[1:])
    columns = b.reshape(b.move_axis(samples, -1, 1), (batch, group, depth, layout[2]))
    y = b.matmul(b.reshape(w, (group, w.shape[0] // group, depth)), columns)
    return add_bias(b, b.reshape(y, (batch, w.shape[0], *outputs)), bias)
