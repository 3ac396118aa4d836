"""The work before a product of few rows, as functions that each block of its kernel calls.

prefetch_constants(...)    before the wait for the previous kernel
prepare(to, ...)           writes the whole left operand, in rows that are one vector too long
"""

from perfgate_engine.codegen.region import region_function
from perfgate_engine.codegen.schedule import Schedule, schedules
from perfgate_engine.plan.split import operand_piece
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_HALVES, new_view

LINE_BYTES = 128


def held_bytes(step: Step) -> int:
    """What `prepare` writes."""
    assert step.anchor
    rows, depth = step.anchor.inputs[0].shape
    return 2 * rows * (depth + VECTOR_HALVES)


def whole_operand_functions(step: Step, threads: int) -> str:
    """`threads` is a power of two. Where the operand is stored, they copy it."""
    assert step.anchor and step.operand_dtype is not None
    x = step.anchor.inputs[0]
    rows, depth = x.shape
    padded = new_view(step.operand_dtype, (rows, depth + VECTOR_HALVES))
    piece = operand_piece(step, x, padded.section(1, 0, depth))
    lanes = schedules(piece.step, exhaustive=False)[0].lanes
    per_row = threads >> (rows - 1).bit_length() if piece.step.kind == "reduce" else 1
    schedule = Schedule(lanes, per_row, block=threads)
    function, blocks = region_function(piece.step, schedule, "operand")
    names = {node: name for name, node in step.body.inputs.items()}
    arguments = [*(names[node] for node in piece.reads), "to"]
    arguments += ["alarm"] * piece.step.reads_indices
    prefetches = [
        f"  if (threadIdx.x * {LINE_BYTES} < {view.nbytes})"
        f" prefetch_line((const char*){names[node]} + threadIdx.x * {LINE_BYTES});"
        for node, view in zip(piece.reads, piece.step.inputs, strict=True)
        if view.buffer.contents is not None and node.size <= depth
    ]
    lines = [
        function,
        "inline void prepare(X* to, PARAMETERS) {",
        f"  LANES({blocks}) operand(lane, {', '.join(arguments)});",
        "}",
        "inline void prefetch_constants(PARAMETERS) {",
        *prefetches,
        "}",
    ]
    return "\n".join(lines)
