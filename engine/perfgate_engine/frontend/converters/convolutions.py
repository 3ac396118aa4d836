"""Convolution and transposed convolution."""

import math
from collections.abc import Sequence
from typing import Any

from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.converters.windows import read_window, with_total_padding
from perfgate_engine.frontend.registry import converts
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import Shape
from perfgate_engine.ops.window import Conv, Window


def filter_window(x: Node, w: Node, geometry: dict[str, Any]) -> Window:
    """The kernel's shape may be left to the filters."""
    return read_window(x.shape[2:], **{"kernel_shape": w.shape[2:], **geometry})


def add_bias(b: Context, y: Node, bias: Node | None) -> Node:
    return b.add(y, b.along(bias, 1, y.rank)) if bias else y


@converts("Conv")
def conv(
    b: Context, x: Node, w: Node, bias: Node | None = None, *, group: int = 1, **geometry: Any
) -> Node:
    return add_bias(b, b.apply(Conv(filter_window(x, w, geometry), group), x, w), bias)


@converts("ConvTranspose")
def conv_transpose(
    b: Context,
    x: Node,
    w: Node,
    bias: Node | None = None,
    *,
    group: int = 1,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    **geometry: Any,
) -> Node:
    window, extents = filter_window(x, w, geometry), x.shape[2:]
    spare = output_padding or [0] * window.rank
    axes = zip(extents, window.strides, window.spans, spare, strict=True)
    full = [(n - 1) * stride + span + extra for n, stride, span, extra in axes]
    auto_pad = geometry.get("auto_pad", "")
    if output_shape or auto_pad.startswith("SAME"):
        scaled = map(math.prod, zip(extents, window.strides, strict=True))
        wanted = output_shape[-window.rank :] or list(map(min, scaled, full))
        totals = [max(n - kept, 0) for n, kept in zip(full, wanted, strict=True)]
        window = with_total_padding(window, totals, auto_pad == "SAME_UPPER")
    else:
        wanted = [n - sum(pads) for n, *pads in zip(full, window.before, window.after, strict=True)]
    if min(wanted) < 1:
        raise ValueError("its padding leaves nothing of the result")
    return _sub_pixel_conv(b, x, w, bias, window, group, tuple(wanted))


def _sub_pixel_conv(
    b: Context, x: Node, w: Node, bias: Node | None, window: Window, groups: int, extents: Shape
) -> Node:
    """With stride s, `y[q * s + r] = sum(x[q - j] * w[j * s + r] for j)`: a filter for each r.

    The filters of one r are neighbours, so that they stay together in a channels-last result.
    """
    filters = _phase_filters(b, w, window, groups)
    rank, taps = window.rank, filters.shape[2:]
    firsts, before, after = [], [], []
    for axis, stride in enumerate(window.strides):
        start = window.before[axis]
        skipped = min(start // stride, taps[axis] - 1)
        firsts.append(start - skipped * stride)
        before.append(taps[axis] - 1 - skipped)
        after.append(max(-(-(start + extents[axis]) // stride) - x.shape[2 + axis], 0))
    ones = (1,) * rank
    y = b.apply(Conv(Window(taps, ones, ones, tuple(before), tuple(after)), groups), x, filters)
    planes, places = (x.shape[0], w.shape[1] * groups), y.shape[2:]
    if bias:
        by_phase = (groups, math.prod(window.strides), w.shape[1])
        y = add_bias(b, y, b.broadcast(b.reshape(bias, (groups, 1, -1)), by_phase))
    y = b.reshape(y, (x.shape[0], groups, *window.strides, w.shape[1], *places))
    pairs = (n for axis in range(rank) for n in (3 + rank + axis, 2 + axis))
    y = b.transpose(y, (0, 1, 2 + rank, *pairs))
    y = b.reshape(y, (*planes, *map(math.prod, zip(places, window.strides, strict=True))))
    for axis, (first, extent) in enumerate(zip(firsts, extents, strict=True), 2):
        y = b.slice(y, axis, first, first + extent)
    return y


def _phase_filters(b: Context, w: Node, window: Window, groups: int) -> Node:
    """[channels, filters / groups, *size] to [phases * filters, channels / groups, *taps]."""
    rank = window.rank
    spread = b.reshape(w, (*w.shape[:2], *(n for size in window.size for n in (size, 1))))
    gaps = (0, 0, *(n for dilation in window.dilations for n in (0, dilation - 1)))
    spread = b.pad(spread, [0] * spread.rank, gaps)
    w = b.reshape(
        spread, (*w.shape[:2], *map(math.prod, zip(window.size, window.dilations, strict=True)))
    )
    taps = [-(-span // stride) for span, stride in zip(window.spans, window.strides, strict=True)]
    pairs = list(zip(taps, window.strides, strict=True))
    for axis, span in enumerate(window.spans, 2):
        w = b.slice(w, axis, 0, span)
    missing = (math.prod(pair) - span for pair, span in zip(pairs, window.spans, strict=True))
    w = b.pad(w, [0] * w.rank, (0, 0, *missing))
    channels = w.shape[0] // groups
    w = b.reshape(w, (groups, channels, w.shape[1], *(n for pair in pairs for n in pair)))
    tap_axes, phase_axes = range(3, 3 + 2 * rank, 2), range(4, 4 + 2 * rank, 2)
    for axis in tap_axes:
        w = b.slice(w, axis, None, None, -1)
    return b.reshape(b.transpose(w, (0, *phase_axes, 2, 1, *tap_axes)), (-1, channels, *taps))
