"""Make one step of a 1 x 1 convolution and the depthwise convolution or pooling after it.

The value between them is often a network's largest. One kernel can hand it on through shared
memory, at the price of computing the edges of its tiles twice. Tuning decides whether that pays.
"""

from dataclasses import replace

from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import HALVES, Shape
from perfgate_engine.ops.movement import Pad, Reshape
from perfgate_engine.ops.pointwise import Elementwise
from perfgate_engine.ops.reduce import Reduce
from perfgate_engine.ops.window import Conv, Unfold, Window
from perfgate_engine.plan.fusion import Rows
from perfgate_engine.plan.join import MayHide, one_step, rows_of, storing_only
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_HALVES, View, channels_last

MAX_CHANNELS = 192
"""Of the convolution's input. A warp holds 32 of its filters in registers."""
MAX_SPAN = 7


def as_chain(conv: Step, windows: Step, may_hide: MayHide) -> Step | None:
    fits = _is_pointwise_conv(conv) and window_over(windows, conv.output)
    if not (fits and may_hide(conv.output, windows.output)):
        return None
    between = {x: conv.root for x, view in windows.views.items() if view == conv.output}
    return storing_only(windows, replace(one_step(conv, windows, between), chain=(conv, windows)))


def window_over(step: Step, image: View) -> Window | None:
    """The window, if the step stores one value for each and reads the image in no other way."""
    x = next((x for x, view in step.views.items() if view == image), None)
    if x is None or step.kind != "window" or len(step.outputs) > 1:
        return None
    reader, pad = step.body.only_reader(x), Pad((0,) * x.rank, (0,) * x.rank, 0)
    if reader and isinstance(reader.op, Pad):
        pad, reader = reader.op, step.body.only_reader(reader)
    before, after = pad.before, pad.after
    if not reader or not isinstance(reader.op, Unfold) or any(before[:2] + after[:2]):
        return None
    window, later = reader.op.window, {reader}
    for node in step.body.nodes:
        if later.intersection(node.inputs):
            if not _keeps_places(node, reader.shape[:4]):
                return None
            later.add(node)
    rows = rows_of(step)
    is_by_place = rows == Rows(reader.shape, (4, 5)) and step.root.shape == reader.shape[:4]
    fits = max(window.spans) <= MAX_SPAN
    return replace(window, before=before[2:], after=after[2:]) if is_by_place and fits else None


def _keeps_places(node: Node, places: Shape) -> bool:
    return isinstance(node.op, Elementwise | Reduce | Reshape) and node.shape[:4] == places


def _is_pointwise_conv(step: Step) -> bool:
    conv = step.anchor
    if not conv or not isinstance(conv.op, Conv) or step.chain or step.on_host:
        return False
    x, weights = conv.inputs
    if not conv.op.is_matrix_product or conv.rank != 4 or x.is_computed or weights.is_computed:
        return False
    views = step.views[x], step.views[weights], step.output
    return (
        all(v.dtype in HALVES and v.shape[1] % VECTOR_HALVES == 0 for v in views)
        and all(v.is_packed(channels_last(4)) for v in (step.views[x], step.output))
        and step.output.buffer.size == step.root.size
        and x.shape[1] <= MAX_CHANNELS
    )
