"""Pooling, and its inverses."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.converters.reductions import mean
from perfgate_engine.frontend.converters.windows import read_window, rounded_up
from perfgate_engine.frontend.registry import converts
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import FLOAT32, FLOAT64, INT32, Array, Shape
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.indexing import Scatter
from perfgate_engine.ops.movement import GatherElements
from perfgate_engine.ops.reduce import ArgReduce, identity
from perfgate_engine.ops.window import Pool, Window


@converts("MaxPool")
def max_pool(
    b: Context, x: Node, *, ceil_mode: int = 0, storage_order: int = 0, **geometry: Any
) -> list[Node]:
    window = _placed(read_window(x.shape[2:], **geometry), x, ceil_mode)
    y = b.apply(Pool(pw.MAX, window), x)
    return [y] if b.output_count == 1 else [y, _places_of_maxima(b, x, window, storage_order)]


def _placed(window: Window, x: Node, ceil_mode: int) -> Window:
    return rounded_up(window, x.shape[2:]) if ceil_mode else window


def _places_of_maxima(b: Context, x: Node, window: Window, storage_order: int) -> Node:
    extents, places = x.shape[2:], window.places(x.shape)
    cells: Array = np.arange(math.prod(extents))
    cells = cells.reshape((1, 1, *extents), order="F" if storage_order else "C")
    candidates = b.constant(window.slide(cells, -1).reshape(1, 1, *places, -1))
    values = b.unfold(x, window, identity(pw.MAX, x.dtype))
    values = b.reshape(values, x.shape[:2] + candidates.shape[2:])
    # Padding ties with a window that holds only the lowest value, and must not win.
    is_best = b.map(pw.EQUAL, values, b.reduce(pw.MAX, values, [-1]))
    is_best = b.map(pw.AND, is_best, b.less(-1, candidates))
    tap = b.apply(ArgReduce(pw.MAX, x.rank, False), b.cast(is_best, INT32))
    cell = b.squeeze(b.apply(GatherElements(x.rank), candidates, tap), [-1])
    planes = np.arange(math.prod(x.shape[:2])).reshape(x.shape[:2] + (1,) * window.rank)
    return b.add(cell, b.constant(planes * cells.size))


@converts("AveragePool", in_fp32=True)
def average_pool(
    b: Context, x: Node, *, ceil_mode: int = 0, count_include_pad: int = 0, **geometry: Any
) -> Node:
    declared = read_window(x.shape[2:], **geometry)
    window = _placed(declared, x, ceil_mode)
    total = b.apply(Pool(pw.ADD, window), x)
    counts = _cell_counts(declared, x.shape[2:], total.shape[2:], bool(count_include_pad))
    if counts.size and counts.min() == counts.max():
        counts = counts.flat[0]
    return b.mul(total, b.constant(1 / np.maximum(counts, 1), x.dtype))


def _cell_counts(window: Window, extents: Shape, places: Shape, with_padding: bool) -> Array:
    """How many cells each window averages. Those past the declared padding never count."""
    counts = np.ones((), int)
    for axis, extent in enumerate(extents):
        before, after = window.before[axis], window.after[axis]
        starts = np.arange(places[axis]) * window.strides[axis] - before
        cells = starts[:, None] + np.arange(window.size[axis]) * window.dilations[axis]
        counted = cells < extent + after if with_padding else (cells >= 0) & (cells < extent)
        counts = np.multiply.outer(counts, counted.sum(1))
    return counts


@converts("LpPool", since=2, in_fp32=True)
def lp_pool(b: Context, x: Node, *, ceil_mode: int = 0, p: int = 2, **geometry: Any) -> Node:
    window = _placed(read_window(x.shape[2:], **geometry), x, ceil_mode)
    return b.map(pw.POW, b.apply(Pool(pw.ADD, window), b.map(pw.POW, b.map(pw.ABS, x), p)), 1 / p)


@converts("GlobalAveragePool")
def global_average_pool(b: Context, x: Node) -> Node:
    return mean(b, x, range(2, x.rank))


@converts("GlobalMaxPool")
def global_max_pool(b: Context, x: Node) -> Node:
    return b.reduce(pw.MAX, x, range(2, x.rank))


@converts("GlobalLpPool", since=2, in_fp32=True)
def global_lp_pool(b: Context, x: Node, *, p: int = 2) -> Node:
    total = b.reduce(pw.ADD, b.map(pw.POW, b.map(pw.ABS, x), p), range(2, x.rank))
    return b.map(pw.POW, total, 1 / p)


@converts("MaxRoiPool")
def max_roi_pool(
    b: Context, x: Node, rois: Node, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Node:
    """Its windows' sizes depend on the regions, so it is a host step. An empty window gives 0."""
    images, regions = b.data(x), b.data(rois)
    scaled = regions[:, 1:] * np.float32(spatial_scale)
    corners = np.trunc(scaled + np.copysign(0.5, scaled, dtype=FLOAT64)).astype(int)
    y = np.zeros((len(regions), x.shape[1], *pooled_shape), images.dtype)
    for pooled, image, (left, top, right, bottom) in zip(y, regions[:, 0], corners, strict=True):
        rows, columns = _bins(top, bottom, pooled_shape[0]), _bins(left, right, pooled_shape[1])
        for row, column in np.ndindex(*pooled_shape):
            if (cells := images[int(image), :, rows[row], columns[column]]).size:
                pooled[:, row, column] = cells.max((1, 2))
    return b.constant(y, x.dtype)


def _bins(first: int, last: int, count: int) -> list[slice]:
    """Equal parts of a run of cells, widened to whole ones. Runtimes find the edges in float32."""
    edges = np.arange(count + 1, dtype=FLOAT32) * np.float32(max(last - first + 1, 1) / count)
    starts, stops = ((first + x).clip(0).astype(int) for x in (np.floor(edges), np.ceil(edges)))
    return list(map(slice, starts[:-1], stops[1:]))


@converts("MaxUnpool")
def max_unpool(
    b: Context, x: Node, indices: Node, output_shape: Node | None = None, **geometry: Any
) -> Node:
    window = read_window(x.shape[2:], **geometry)
    axes = zip(x.shape[2:], window.strides, window.size, window.before, window.after, strict=True)
    extents = ((n - 1) * stride + size - first - last for n, stride, size, first, last in axes)
    shape = b.ints(output_shape) if output_shape else (*x.shape[:2], *extents)
    zeros = b.full((math.prod(shape),), 0, x.dtype)
    flat = b.apply(Scatter(None, 0), zeros, b.reshape(indices, (-1,)), b.reshape(x, (-1,)))
    return b.reshape(flat, shape)


@converts("Col2Im")
def columns_to_image(
    b: Context, x: Node, image_shape: Node, block_shape: Node, **geometry: Any
) -> Node:
    extents = tuple(b.ints(image_shape))
    window = read_window(extents, b.ints(block_shape), **geometry)
    size, taps = math.prod(extents), math.prod(window.size)
    # What falls on the padding is added to one spare cell.
    cells = window.slide(np.arange(size).reshape(1, 1, *extents), size).reshape(-1, taps)
    planes = (x.shape[0], x.shape[1] // taps)
    updates = b.reshape(x, (*planes, cells.size))
    zeros = b.full((*planes, size + 1), 0, x.dtype)
    sums = b.apply(Scatter(pw.ADD, 2), zeros, b.constant(cells.T.reshape(1, 1, -1)), updates)
    return b.reshape(b.slice(sums, 2, 0, size), planes + extents)
