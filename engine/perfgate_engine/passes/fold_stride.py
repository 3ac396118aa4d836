"""Give a strided convolution of an image more channels and no stride.

    conv(x[3, 224, 224], w[3, 7, 7], stride 2)  ->  conv(x[12, 115, 115], w[12, 4, 4], stride 1)

Each block of stride-by-stride pixels becomes one pixel, in the input and in the weights alike, and
the weights are padded with zeros to whole blocks. Tensor cores read channels in runs of 16 bytes,
which three channels leave mostly empty. The rearranging costs nothing extra, because a model's
input has to be copied to channels-last anyway.
"""

from dataclasses import replace

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import Shape
from perfgate_engine.ops.window import Conv, Window
from perfgate_engine.passes.rewrite import Rewriter

MAX_CHANNELS = 4


def fold_stride(b: Rewriter, node: Node) -> Node | None:
    conv = node.op
    if not isinstance(conv, Conv) or conv.groups > 1 or node.rank != 4:
        return None
    x, w = node.inputs
    window = conv.window
    if x.shape[1] > MAX_CHANNELS or min(window.strides) == 1 or max(window.dilations) > 1:
        return None
    if w.value is None or any(n < s for n, s in zip(window.size, window.strides, strict=True)):
        return None
    size = tuple(-(-n // s) for n, s in zip(window.size, window.strides, strict=True))
    blocks = tuple(places + n - 1 for places, n in zip(node.shape[2:], size, strict=True))
    x = _to_blocks(b, b.apply(window.padding(0), x), blocks, window.strides)
    w = _to_blocks(b, w, size, window.strides)
    plain = Window(size, strides=(1, 1), dilations=(1, 1), before=(0, 0), after=(0, 0))
    return b.apply(replace(conv, window=plain), x, w)


def _to_blocks(b: Rewriter, x: Node, counts: Shape, block: Shape) -> Node:
    """[n, c, h, w], cut or padded to whole blocks, as [n, block pixels * c, *counts]."""
    height, width = (count * extent for count, extent in zip(counts, block, strict=True))
    x = b.slice(b.slice(x, 2, 0, height), 3, 0, width)
    x = b.pad(x, (0, 0, 0, 0), (0, 0, height - x.shape[2], width - x.shape[3]))
    x = b.reshape(x, (*x.shape[:2], counts[0], block[0], counts[1], block[1]))
    return b.reshape(b.transpose(x, (0, 3, 1, 5, 2, 4)), (x.shape[0], -1, *counts))
