"""Cut a region at its anchor, so that a library can do the product and kernels the rest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from perfgate_engine.ir.graph import Node, upstream
from perfgate_engine.ir.types import INT8
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.plan.anchors import behind_reshapes
from perfgate_engine.plan.layout import OUTPUT, as_matrices, operand_order, takes
from perfgate_engine.plan.library import LibraryCall, library_calls
from perfgate_engine.plan.placement import channel_axis, is_narrow_product
from perfgate_engine.plan.steps import Step, region_step
from perfgate_engine.plan.views import VECTOR_BYTES, View, new_view


@dataclass(frozen=True, eq=False)
class Piece:
    """A kernel for a part of a region."""

    step: Step
    reads: tuple[Node, ...]
    """For each of its inputs, the node of the whole region's body."""


@dataclass(frozen=True)
class Split:
    before: dict[Node, Piece]
    """A kernel for each operand that the region computes."""
    call: LibraryCall
    inputs: list[View]
    """The call's operands, and then its addends with the anchor's rank."""
    result: View
    """Where the library writes, in the anchor's shape."""
    after: Piece | None
    """A kernel for what the library cannot do."""


def splits(step: Step) -> Iterator[Split]:
    """The split in which the library does the most, and then the one with the bare product.

    A library may have no kernel for the first, or a slower one.
    """
    anchor = step.anchor
    assert anchor
    if is_narrow_product(anchor) and not _suits_cublas(step, anchor):
        return
    dtype = step.operand_dtype
    assert dtype is not None
    # Packed weights lie column by column, and are expanded in that order.
    orders = operand_order(anchor, 0), (1, 0)
    operands = [
        new_view(dtype, x.shape, order) if x.is_computed else step.views[x]
        for x, order in zip(anchor.inputs, orders, strict=True)
    ]
    pairs = zip(anchor.inputs, operands, strict=True)
    before = {x: operand_piece(step, x, view) for x, view in pairs if x.is_computed}
    sums = anchor.dtype if dtype == INT8 else dtype
    order = operand_order(anchor, OUTPUT)
    scratch = new_view(sums, anchor.shape, order)

    def split(call: LibraryCall, views: list[View], place: View | None) -> Split:
        if place:
            return Split(before, call, operands + views, place, None)
        held = scratch.reshaped(call.result.shape)
        assert held
        after = _piece(step, step.root, {call.result: held}, step.output)
        return Split(before, call, operands + views, scratch, after)

    calls = [(call, _addends(step, call, scratch)) for call in library_calls(step.body, anchor)]
    call, addends = [(call, views) for call, views in calls if views is not None][-1]
    place = step.output.reshaped(anchor.shape) if call.result is step.root else None
    if place and not (place.dtype == sums and takes(anchor, OUTPUT, place)):
        place = None
    yield split(call, addends, place)
    is_plain = call.result is anchor and (not place or place.is_packed(order))
    if not is_plain and not is_narrow_product(anchor):
        yield split(LibraryCall(anchor, anchor), [], None)


def operand_piece(step: Step, operand: Node, view: View) -> Piece:
    """The part of the body that computes one of the anchor's operands, into `view`."""
    root = behind_reshapes(operand)
    place = view.reshaped(root.shape)
    assert place
    return _piece(step, root, {}, place)


def _suits_cublas(step: Step, anchor: Node) -> bool:
    """Of the 8-bit products, it is given those of two signed matrices."""
    signed = isinstance(anchor.op, MatMul) and anchor.inputs[0].dtype == INT8
    return signed and all(as_matrices(view) for view in step.inputs[:2])


def _addends(step: Step, call: LibraryCall, result: View) -> list[View] | None:
    """None unless each is in memory, in the result's type and in a layout that libraries take."""
    anchor, axis = call.anchor, channel_axis(call.anchor)
    found = []
    for addend in call.addends:
        shape = tuple(
            n if a == axis or addend is call.residual else 1 for a, n in enumerate(anchor.shape)
        )
        view = step.views[addend].reshaped(shape) if addend in step.views else None
        if not view or view.dtype != result.dtype:
            return None
        if addend is call.residual and isinstance(anchor.op, MatMul):
            suits = takes(anchor, OUTPUT, view)
        else:
            suits = view.alignment == VECTOR_BYTES and view.is_packed(operand_order(anchor, OUTPUT))
        if not suits:
            return None
        found.append(view)
    return found


def _piece(step: Step, root: Node, cut: dict[Node, View], output: View) -> Piece:
    """The part of the body from `cut` and the inputs to `root`."""
    region = [root] if root in cut else upstream([root], stop=cut)
    known = {**step.views, **cut}
    loads = {node: known[node] for node in region if node in known}
    return Piece(replace(region_step(region, loads, output), origins=step.origins), tuple(loads))
