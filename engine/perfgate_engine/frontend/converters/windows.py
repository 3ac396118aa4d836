"""The geometry that convolutions and pools share."""

from collections.abc import Sequence
from dataclasses import replace

from perfgate_engine.frontend.registry import refuse_attributes, require
from perfgate_engine.ir.types import Shape
from perfgate_engine.ops.window import Window


def read_window(
    extents: Shape,
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    **unknown: object,
) -> Window:
    """The window that ONNX's attributes describe, over spatial axes of these extents."""
    refuse_attributes(unknown)
    require("auto_pad", auto_pad, "", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    rank = len(extents)
    ones, widths = (1,) * rank, tuple(pads) or (0,) * 2 * rank
    window = Window(
        tuple(kernel_shape),
        tuple(strides) or ones,
        tuple(dilations) or ones,
        widths[:rank],
        widths[rank:],
    )
    steps = (window.size, window.strides, window.dilations)
    if not rank or {*map(len, steps), len(window.after)} != {rank}:
        raise ValueError(f"its window does not have the input's {rank} spatial axes")
    if min(map(min, steps)) < 1 or min(widths) < 0:
        raise ValueError("its sizes, strides and dilations must be positive, and no pad negative")
    if auto_pad == "VALID":
        return window.unpadded
    if auto_pad.startswith("SAME"):
        axes = zip(extents, window.strides, window.spans, strict=True)
        totals = [max((n - 1) // stride * stride + span - n, 0) for n, stride, span in axes]
        return with_total_padding(window, totals, auto_pad == "SAME_UPPER")
    return window


def with_total_padding(window: Window, totals: Sequence[int], odd_cell_last: bool) -> Window:
    before = tuple(total // 2 if odd_cell_last else total - total // 2 for total in totals)
    after = tuple(total - first for total, first in zip(totals, before, strict=True))
    return replace(window, before=before, after=after)


def rounded_up(window: Window, extents: Shape) -> Window:
    """Padded further, for one more place where cells are left over and it starts on the input."""
    after = []
    axes = zip(extents, window.before, window.after, window.spans, window.strides, strict=True)
    for n, first, last, span, stride in axes:
        start = -(-(first + n + last - span) // stride) * stride
        after.append(start + span - first - n if start < first + n else last)
    return replace(window, after=tuple(map(max, after, window.after)))
