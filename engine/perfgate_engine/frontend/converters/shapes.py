"""Operators that rearrange, cut, join or pad tensors."""

import math

import numpy as np

from perfgate_engine.builder import axis_of
from perfgate_engine.frontend.bounds import check_tensor
from perfgate_engine.frontend.context import Context, Float, Int, Ints, Value
from perfgate_engine.frontend.registry import choose, converts, require
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import BOOL, INT64, Array
from perfgate_engine.ops import pointwise as pw

_TO_THE_END = (2**31 - 1, 2**63 - 1)


@converts("Identity", takes_counts=True)
def identity(b: Context, x: Value) -> Value:
    return x


@converts("Reshape")
def reshape(b: Context, x: Node, shape: Ints, *, allowzero: int = 0) -> Node:
    extents = [n or (0 if allowzero else x.shape[axis]) for axis, n in enumerate(b.ints(shape))]
    if -1 in extents and 0 in extents and not allowzero:
        # ONNX Runtime infers the extent from the axes that are not empty.
        free = math.prod(filter(None, x.shape)) // -math.prod(filter(None, extents))
        extents[extents.index(-1)] = free
    return b.reshape(x, extents)


@converts("Flatten")
def flatten(b: Context, x: Node, *, axis: int = 1) -> Node:
    if abs(axis) > x.rank:
        raise ValueError(f"{x.type} has no axis {axis}")
    return b.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@converts("Squeeze")
def squeeze(b: Context, x: Node, axes: Ints = ()) -> Node:
    return b.squeeze(x, b.ints(axes) or [axis for axis, n in enumerate(x.shape) if n == 1])


@converts("Unsqueeze")
def unsqueeze(b: Context, x: Node, axes: Ints) -> Node:
    return b.reshape(x, np.expand_dims(np.broadcast_to(0, x.shape), tuple(b.ints(axes))).shape)


@converts("Transpose")
def transpose(b: Context, x: Node, *, perm: Ints | None = None) -> Node:
    return b.transpose(x, reversed(range(x.rank)) if perm is None else b.ints(perm))


@converts("Expand")
def expand(b: Context, x: Node, shape: Node) -> Node:
    extents = tuple(b.ints(shape))
    check_tensor(extents)
    return b.broadcast(x, np.broadcast_shapes(x.shape, extents))


@converts("Tile", since=6)
def tile(b: Context, x: Node, repeats: Node) -> Node:
    pairs = list(zip(b.ints(repeats), x.shape, strict=True))
    spread = b.reshape(x, (n for extent in x.shape for n in (1, extent)))
    return b.reshape(
        b.broadcast(spread, (n for pair in pairs for n in pair)), map(math.prod, pairs)
    )


@converts("Concat", since=4)
def concat(b: Context, *parts: Node, axis: int) -> Node:
    return b.concat(parts, axis)


@converts("Split", since=2)
def split(
    b: Context, x: Node, split: Ints = (), *, axis: int = 0, num_outputs: int = 0
) -> list[Node]:
    extent, count = x.shape[axis_of(x, axis)], num_outputs or b.output_count
    size = -(-extent // count)
    return b.split(x, axis, b.ints(split) or [*[size] * (count - 1), extent - size * (count - 1)])


@converts("Slice")
def slice_of(
    b: Context, x: Node, starts: Ints, ends: Ints, axes: Ints = (), steps: Ints = ()
) -> Node:
    firsts = b.ints(starts)
    chosen, strides = b.axes(x, axes) or range(len(firsts)), b.ints(steps) or [1] * len(firsts)
    for axis, start, end, step in zip(chosen, firsts, b.ints(ends), strides, strict=True):
        # Unlike Python, ONNX moves a start that lies before the axis onto it, in both directions.
        start = max(start, -x.shape[axis])
        x = b.slice(x, axis, start, None if end in _TO_THE_END else end, step)
    return x


@converts("Pad", since=2)
def pad(
    b: Context,
    x: Node,
    pads: Ints,
    value: Float = 0,
    axes: Ints = (),
    *,
    mode: str = "constant",
) -> Node:
    require("mode", mode, "constant", "edge", "reflect", "wrap")
    widths = np.zeros((2, x.rank), INT64)
    widths[:, b.axes(x, axes) or slice(None)] = np.reshape(b.ints(pads), (2, -1))
    if mode == "constant":
        return _cropped(b, _surrounded(b, x, widths.clip(0), value), widths)
    x = _cropped(b, x, widths)
    for axis, width in enumerate(widths.clip(0).T):
        if width.any():
            x = b.take(x, np.pad(np.arange(x.shape[axis]), width, mode), axis)  # type: ignore[call-overload]
    return x


def _cropped(b: Context, x: Node, widths: Array) -> Node:
    """Negative padding removes cells."""
    for axis, (before, after) in enumerate(widths.T.tolist()):
        x = b.slice(x, axis, max(-before, 0), after if after < 0 else None)
    return x


def _surrounded(b: Context, x: Node, widths: Array, value: Float) -> Node:
    before, after = widths
    if isinstance(value, Node) and value.value is None:
        inside = b.pad(b.full(x.shape, True, BOOL), before, after)
        return b.where(inside, b.pad(x, before, after), b.reshape(value, ()))
    fill = b.known(value)
    return b.pad(x, before, after, fill.item() if fill.size else 0)


@converts("DepthToSpace")
def depth_to_space(b: Context, x: Node, *, blocksize: int, mode: str = "DCR") -> Node:
    batch, channels, height, width = x.shape
    depth, block = channels // blocksize**2, (blocksize, blocksize)
    parts, order = choose(
        "mode",
        mode,
        DCR=((*block, depth), (0, 3, 4, 1, 5, 2)),
        CRD=((depth, *block), (0, 1, 4, 2, 5, 3)),
    )
    blocks = b.transpose(b.reshape(x, (batch, *parts, height, width)), order)
    return b.reshape(blocks, (batch, depth, height * blocksize, width * blocksize))


@converts("SpaceToDepth")
def space_to_depth(b: Context, x: Node, *, blocksize: int, mode: str = "DCR") -> Node:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = b.reshape(x, (batch, channels, rows, blocksize, columns, blocksize))
    order = choose("mode", mode, DCR=(0, 3, 5, 1, 2, 4), CRD=(0, 1, 3, 5, 2, 4))
    return b.reshape(b.transpose(blocks, order), (batch, channels * blocksize**2, rows, columns))


@converts("Trilu")
def trilu(b: Context, x: Node, k: Int = 0, *, upper: int = 1) -> Node:
    diagonal = b.reshape(k, ()) if isinstance(k, Node) else k
    rows, columns = b.positions(x.shape[-2], 0, 2), b.positions(x.shape[-1], 1, 2)
    edge = b.add(rows, diagonal)
    return b.where(b.map(pw.LESS_EQUAL, *((edge, columns) if upper else (columns, edge))), x, 0)
