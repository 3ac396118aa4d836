"""Join regions that go over the same elements into one with several outputs.

    y = norm(x);  q = quantise(y)        one kernel writes y and q
    low = min(x); high = max(x)          one kernel reads x once

A region moves up to the one that writes its input, or that reduces the same input in the same way.
It then has that input in registers.

Small pointwise steps that do not depend on each other share a launch, each on blocks of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from perfgate_engine.ir.graph import Graph, Input, Node
from perfgate_engine.ops.movement import Reshape
from perfgate_engine.ops.pointwise import Elementwise
from perfgate_engine.ops.reduce import Reduction
from perfgate_engine.plan.fusion import MAX_DEPTH, Rows
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import Buffer, View

MAX_OUTPUTS = 6
MAX_DISTANCE = 8
"""In steps. Moving up lengthens the life of a result."""

BUSY_ROWS = 128
SMALL_SIZE = 1 << 14
"""Pointwise work joins a reduction only if that fills the device, or nothing would."""

MAX_PARTS = 8
MAX_PART_SIZE = 1 << 20
"""A larger step takes longer than its launch, and gains more from being tuned by itself."""

MayHide = Callable[[View, View], bool]
"""Whether the first place can go, if the second is made from it."""


def join_neighbours(steps: Sequence[Step], join: Callable[[Step, Step], Step | None]) -> list[Step]:
    joined: list[Step] = []
    for step in steps:
        if joined and (both := join(joined[-1], step)):
            joined[-1] = both
        else:
            joined.append(step)
    return joined


def storing_only(last: Step, both: Step) -> Step:
    """Two joined steps, without the store of the value between them."""
    *_, root = both.body.outputs.values()
    return replace(both, body=Graph(both.body.inputs, {"y": root}), outputs=last.outputs)


def join_steps(steps: Sequence[Step]) -> list[Step]:
    return _share_launches(_share_elements(steps))


def _share_launches(steps: Sequence[Step]) -> list[Step]:
    """A small step moves down to the next one, if its results are not needed before that ends."""
    joined: list[Step] = []
    for step in steps:
        read = {view.buffer for view in step.inputs}
        for distance, earlier in enumerate(joined[: -MAX_DISTANCE - 1 : -1] * _is_small(step)):
            is_needed = any(view.buffer in read for view in earlier.outputs)
            if _is_small(earlier) and not is_needed and len(earlier.parts) < MAX_PARTS:
                del joined[-1 - distance]
                parts = (*(earlier.parts or [earlier]), step)
                step = replace(one_step(earlier, step, {}), parts=parts)
                break
            read.update(view.buffer for view in earlier.inputs)
        joined.append(step)
    return joined


def _is_small(step: Step) -> bool:
    is_plain = step.kind in ("copy", "pointwise")
    return is_plain and all(y.size <= MAX_PART_SIZE for y in step.body.outputs.values())


def _share_elements(steps: Sequence[Step]) -> list[Step]:
    joined: list[Step] = []
    written: dict[Buffer, int] = {}
    for step in steps:
        ready = max((written.get(view.buffer, 0) for view in step.inputs), default=0)
        place = len(joined)
        for earlier in range(max(ready, place - MAX_DISTANCE), place):
            if both := _joined(joined[earlier], step):
                joined[earlier], place = both, earlier
                break
        else:
            joined.append(step)
        for view in step.outputs:
            written[view.buffer] = max(written.get(view.buffer, 0), place)
    return joined


def _joined(first: Step, second: Step) -> Step | None:
    if first.anchor or second.anchor or first.kind in ("copy", "window") or second.kind == "window":
        return None
    work = sum(node.is_computed for step in (first, second) for node in step.body.nodes)
    if work > MAX_DEPTH or len(first.outputs) == MAX_OUTPUTS:
        return None
    results = dict(zip(first.outputs, first.body.outputs.values(), strict=True))
    buffers = {view.buffer for view in results}
    passed = {x: results.get(view) for x, view in second.views.items() if view.buffer in buffers}
    if any(result is None or result.type != x.type for x, result in passed.items()):
        return None
    copies = {x: result for x, result in passed.items() if result}
    return one_step(first, second, copies) if _go_together(first, second, set(copies)) else None


def rows_of(step: Step) -> Rows | None:
    return next((Rows.of(x) for x in step.body.nodes if isinstance(x.op, Reduction)), None)


def _go_together(first: Step, second: Step, passed: set[Node]) -> bool:
    """Whether one thread can do the work of both, reading `passed` where it has just made it."""
    own, other = rows_of(first), rows_of(second)
    if not passed:
        return bool(own and own == other and set(first.inputs) & set(second.inputs))
    rows = own or other or Rows(first.root.shape, ())
    if other not in (None, rows) or not (own or _can_sweep(first, rows)):
        return False
    if any(
        y.shape == second.output.shape and y.order != second.output.order for y in first.outputs
    ):
        return False
    for node in second.body.nodes:
        for source in passed.intersection(node.inputs):
            if not _stays_in_row(node, source, rows):
                return False
            passed.add(node)
    return second.root.shape == rows.shape or (bool(rows.axes) and second.root.size == rows.count)


def _can_sweep(pointwise: Step, rows: Rows) -> bool:
    if pointwise.root.shape != rows.shape:
        return False
    order = [axis for axis in pointwise.output.order if rows.shape[axis] > 1]
    along = set(order[len(order) - len(rows.axes) :]) == set(rows.axes)
    return not rows.axes or (
        along and (rows.count >= BUSY_ROWS or pointwise.root.size <= SMALL_SIZE)
    )


def _stays_in_row(node: Node, source: Node, rows: Rows) -> bool:
    if source.size == node.size == rows.count and rows.axes:
        return isinstance(node.op, Elementwise | Reshape)
    if isinstance(node.op, Reduction):
        return source.shape == rows.shape
    whole = isinstance(node.op, Elementwise) and node.shape == rows.shape
    return whole and source.shape in (rows.shape, rows.reduced)


def one_step(first: Step, second: Step, copies: dict[Node, Node]) -> Step:
    views = dict(first.views)
    for x, view in second.views.items():
        if x not in copies:
            same = (own for own in first.views if views[own] == view and own.type == x.type)
            copies[x] = next(same, None) or Node(Input(f"x{len(views)}", x.type), (), x.type)
            views[copies[x]] = view
    for node in second.body.nodes:
        if node not in copies:
            copies[node] = Node(node.op, tuple(copies[x] for x in node.inputs), node.type)
    inputs = {f"x{number}": x for number, x in enumerate(views)}
    added = enumerate(second.body.outputs.values(), len(first.outputs))
    outputs = {**first.body.outputs, **{f"y{number}": copies[y] for number, y in added}}
    return replace(
        first,
        body=Graph(inputs, outputs),
        inputs=tuple(views.values()),
        outputs=(*first.outputs, *second.outputs),
        origins=tuple(dict.fromkeys(first.origins + second.origins)),
    )
