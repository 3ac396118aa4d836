"""Specialise the kernel that multiplies a few rows by 16-bit weights."""

from perfgate_engine.codegen.region import region_function
from perfgate_engine.codegen.result import result_functions
from perfgate_engine.codegen.schedule import Schedule, schedules
from perfgate_engine.codegen.source import Kernel, specialised
from perfgate_engine.plan.split import operand_piece
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_HALVES, new_view
from perfgate_engine.targets import Hardware

WARPS = 8
THREADS = 32 * WARPS
CHUNK = 128
ROOM = 2
BULK = True
"""The depth that a warp takes at a time."""
MIN_COLUMNS = 8
MAX_OUTPUTS = 512
"""Of one block. Each warp has its part of their sums in shared memory."""
STATIC_BYTES = 3 << 10
"""Of shared memory, for the driver and for a norm's reductions."""


def streaming_kernel(step: Step, hardware: Hardware, approximate: bool) -> Kernel:
    assert step.anchor
    x, weights = step.anchor.inputs
    (rows, depth), columns, matrices = x.shape, weights.shape[1], len(step.anchors)
    blocks = _blocks(columns, MAX_OUTPUTS // (rows * matrices), hardware)
    share = -(-columns // blocks)
    turns = -(-share // 16)
    lines = -(-share // turns)
    steps = matrices * turns * -(-depth // (WARPS * CHUNK))
    stage_bytes = 2 * lines * (WARPS * CHUNK + VECTOR_HALVES)
    held_bytes = rows * (2 * (depth + VECTOR_HALVES) + 4 * WARPS * matrices * turns * lines)
    # Half of an SM's leaves room for the next kernel's early start.
    room = hardware.shared_bytes // (ROOM if 4 * held_bytes < hardware.shared_bytes else 1)
    stages = min(steps, max((room - STATIC_BYTES - held_bytes) // stage_bytes, 1))
    numbers = {
        "Rows": rows,
        "Columns": columns,
        "Depth": depth,
        "Matrices": matrices,
        "Blocks": blocks,
        "Turns": turns,
        "Lines": lines,
        "Warps": WARPS,
        "Chunk": CHUNK,
        "Stages": stages,
    }
    names = {node: name for name, node in step.body.inputs.items()}
    *others, last = (names[product.inputs[1]] for product in step.anchors)
    choice = "".join(f"(n) == {number} ? {name} : " for number, name in enumerate(others))
    types, macros = {"X": step.views[weights].dtype}, {"MATRIX(n)": f"({choice}{last})"}
    macros["IN_BULK"] = str(int(hardware.has_warpgroups and BULK))
    generated = result_functions(step, lanes=1), _operand_functions(step)
    return Kernel(
        specialised("streaming", types, numbers, macros, *generated),
        blocks=blocks,
        threads=THREADS,
        shared_bytes=stages * stage_bytes + held_bytes,
        approximate=approximate,
    )


def _blocks(columns: int, widest: int, hardware: Hardware) -> int:
    """Equally many for each SM. One that is left empty would get two of the next kernel's."""
    waves = -(-columns // (widest * hardware.processors))
    return min(waves * hardware.processors, columns // MIN_COLUMNS)


def _operand_functions(step: Step) -> str:
    """`prepare` has one block copy or compute the whole left operand."""
    assert step.anchor
    x, weights = step.anchor.inputs
    rows, depth = x.shape
    padded = new_view(step.views[weights].dtype, (rows, depth + VECTOR_HALVES))
    piece = operand_piece(step, x, padded.section(1, 0, depth))
    lanes = schedules(piece.step, exhaustive=False)[0].lanes
    per_row = THREADS >> (rows - 1).bit_length() if x.is_computed else 1
    function, blocks = region_function(piece.step, Schedule(lanes, per_row, 1, THREADS), "operand")
    names = {node: name for name, node in step.body.inputs.items()}
    arguments = [*(names[node] for node in piece.reads), "to"]
    arguments += ["alarm"] * piece.step.reads_indices
    constants = [
        f"  prefetch_bytes({names[node]}, {view.nbytes});"
        for node, view in zip(piece.reads, piece.step.inputs, strict=True)
        if view.buffer.contents is not None and node.size <= depth
    ]
    lines = [
        function,
        "inline void prepare(X* to, PARAMETERS) {",
        f"  LANES({blocks}) operand(lane, {', '.join(arguments)});",
        "}",
        "inline void prefetch_bytes(const void* from, int count) {",
        f"  for (int at = threadIdx.x * 128; at < count; at += {THREADS * 128})",
        "    prefetch_line((const char*)from + at);",
        "}",
        "inline void prefetch_constants(PARAMETERS) {",
        *constants,
        "}",
    ]
    return "\n".join(lines)
