"""Convolve an image before its pixels are repeated, with a filter for each phase of the repeats.

    conv(repeat(x, 2), w[f, c, 3, 3])  ->  interleave(conv(x, w[4 * f, c, 2, 2]))

Taps that fall on repeats of one pixel become one tap, whose weight is their sum. Here that leaves
16 products of every 36, and the enlarged input is never stored.
"""

import math

import numpy as np

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.index import variable
from perfgate_engine.ir.types import Array, Shape
from perfgate_engine.ops.movement import Broadcast, Reshape
from perfgate_engine.ops.window import Conv, Window
from perfgate_engine.passes.rewrite import Rewriter

MIN_MULTIPLY_ADDS = 1 << 30
"""A smaller convolution gains less than the larger weights cost."""


def convolve_before_repeating(b: Rewriter, node: Node) -> Node | None:
    conv = node.op
    if not isinstance(conv, Conv) or conv.groups > 1 or (w := node.inputs[1].value) is None:
        return None
    window, rank = conv.window, conv.window.rank
    pads = zip(window.before + window.after, window.size * 2, strict=True)
    if max(window.strides + window.dilations) > 1 or any(pad >= size for pad, size in pads):
        return None
    if node.size * w[0].size < MIN_MULTIPLY_ADDS or w.dtype != np.float32:
        return None
    if not (found := _repeated(b, node.inputs[0])):
        return None
    x, times = found
    filters, ones = _phase_filters(w, times), (1,) * rank
    taps = filters.shape[2:]
    reach = tuple(count - 1 for count in taps)
    y = b.apply(Conv(Window(taps, ones, ones, reach, reach)), x, b.constant(filters))
    places = y.shape[2:]
    y = b.reshape(y, (y.shape[0], *times, -1, *places))
    pairs = (n for axis in range(rank) for n in (2 + rank + axis, 1 + axis))
    y = b.transpose(y, (0, 1 + rank, *pairs))
    y = b.reshape(y, (*node.shape[:2], *map(math.prod, zip(places, times, strict=True))))
    for axis, (size, before) in enumerate(zip(window.size, window.before, strict=True), 2):
        y = b.slice(y, axis, size - 1 - before, size - 1 - before + node.shape[axis])
    return y


def _repeated(b: Rewriter, enlarged: Node) -> tuple[Node, Shape] | None:
    """The image whose pixels it repeats, and how often along each axis."""
    own = tuple(variable(str(axis), extent) for axis, extent in enumerate(enlarged.shape))
    x, position, found = enlarged, own, None
    while isinstance(x.op, Reshape | Broadcast) and b.is_private(x):
        position, x = x.op.source(position, x.inputs[0].shape), x.inputs[0]
        if x.rank == enlarged.rank and x.shape[:2] == enlarged.shape[:2] and x.size < enlarged.size:
            times = tuple(new // old for new, old in zip(enlarged.shape, x.shape, strict=True))
            divided = tuple(index // max(n, 1) for index, n in zip(own, times, strict=True))
            if position == divided and x.size * math.prod(times) == enlarged.size:
                found = x, times[2:]
    return found


def _phase_filters(w: Array, times: Shape) -> Array:
    """A phase is where a window's last tap falls among the repeats of a pixel."""
    rank = len(times)
    for size, count in zip(w.shape[2:], times, strict=True):
        pixels = (np.arange(count)[:, None] + np.arange(1 - size, 1)) // count
        falls_on = pixels[..., None] == np.arange(pixels.min(), 1)
        w = np.tensordot(w, falls_on.astype(w.dtype), (2, 1))
    phases, taps = range(2, 2 + 2 * rank, 2), range(3, 3 + 2 * rank, 2)
    w = w.transpose(*phases, 0, 1, *taps)
    return w.reshape(-1, *w.shape[rank + 1 :])
