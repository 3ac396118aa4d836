"""Give tensor cores whole tiles of a convolution that has few channels or few filters.

    conv(x[1], w[36, 1, 256])    ->  conv(unfold(x)[256], w[36, 256, 1])
    conv(x[32], w[3, 32, 9, 9])  ->  the sum of 9 shifted parts of conv(x[32], w[27, 32, 9, 1])
    conv(x[1], w[1, 1, 256])     ->  sum(unfold(x) * w)

The first two move the window's last axis into the channels or into the filters, which only
regroups the sum. The kernel that unfolds, or that adds up, replaces one that would pad the channels
or cut off the padded filters. With few of both, tensor cores have nothing to gain.
"""

from functools import reduce

from perfgate_engine.ir.graph import Node
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.window import Conv, Window
from perfgate_engine.passes.rewrite import Rewriter
from perfgate_engine.plan.placement import is_narrow_product

FEW_CHANNELS = 2
FEW_FILTERS = 4
LONG_WINDOW = 7
"""From here on, an image's three or four channels are few too."""
MAX_SPREAD_FILTERS = 64
MAX_UNFOLDED_SIZE = 1 << 27

MIN_MULTIPLY_ADDS = 1 << 20
SLOW_WINDOW = 32
"""Below both of these, any kernel takes the time of a launch."""


def thin_convolutions(b: Rewriter, node: Node) -> Node | None:
    conv = node.op
    if not isinstance(conv, Conv) or conv.groups > 1 or is_narrow_product(node):
        return None
    (x, w), window = node.inputs, conv.window
    filters, channels, taps = *w.shape[:2], window.size[-1]
    is_small = node.size * w.size // filters < MIN_MULTIPLY_ADDS and taps < SLOW_WINDOW
    if w.value is None or taps == 1 or is_small:
        return None
    if filters * channels <= FEW_CHANNELS:
        return _as_sum(b, node, window)
    has_few_channels = channels <= (2 * FEW_CHANNELS if taps >= LONG_WINDOW else FEW_CHANNELS)
    if has_few_channels and x.size // x.shape[-1] * node.shape[-1] * taps <= MAX_UNFOLDED_SIZE:
        return _into_channels(b, x, w, window)
    if filters <= FEW_FILTERS and window.strides[-1] == 1 and filters * taps <= MAX_SPREAD_FILTERS:
        return _into_filters(b, node, window)
    return None


def _as_sum(b: Rewriter, node: Node, window: Window) -> Node:
    x, w = node.inputs
    windows = b.unfold(x, window)
    windows = b.reshape(windows, (x.shape[0], 1, *windows.shape[1:]))
    taps = b.reshape(w, (1, *w.shape[:2], *(1,) * window.rank, *window.size))
    summed = [2, *range(windows.rank - window.rank, windows.rank)]
    return b.reshape(b.reduce(pw.ADD, b.mul(windows, taps), summed), node.shape)


def _into_channels(b: Rewriter, x: Node, w: Node, window: Window) -> Node:
    others, last = _parted(window)
    windows = b.reshape(b.unfold(x, last), (*x.shape[:-1], -1, window.size[-1]))

    def folded(y: Node) -> Node:
        y = b.transpose(y, (0, -1, *range(1, y.rank - 1)))
        return b.reshape(y, (y.shape[0], -1, *y.shape[3:]))

    return b.apply(Conv(others), folded(windows), folded(b.reshape(w, (*w.shape[:-1], 1, -1))))


def _into_filters(b: Rewriter, node: Node, window: Window) -> Node:
    (x, w), (others, last) = node.inputs, _parted(window)
    filters, taps = w.shape[0], window.size[-1]
    by_tap = b.reshape(b.transpose(w, (-1, *range(w.rank - 1))), (-1, *w.shape[1:-1], 1))
    parts = b.apply(last.padding(0), b.apply(Conv(others), x, by_tap))

    def part(tap: int) -> Node:
        own, start = b.slice(parts, 1, tap * filters, (tap + 1) * filters), tap * last.dilations[-1]
        return b.slice(own, -1, start, start + node.shape[-1])

    return reduce(b.add, map(part, range(taps)))


def _parted(window: Window) -> tuple[Window, Window]:
    """One that leaves the last axis alone, and one that leaves all others alone."""
    fields = (window.size, window.strides, window.dilations, window.before, window.after)
    pairs = list(zip(fields, (1, 1, 1, 0, 0), strict=True))
    others = Window(*((*field[:-1], plain) for field, plain in pairs))
    last = Window(*((*(plain,) * (window.rank - 1), field[-1]) for field, plain in pairs))
    return others, last
