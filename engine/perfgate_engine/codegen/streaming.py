"""Specialise the kernel that multiplies a few rows by 16-bit weights."""

from collections.abc import Sequence

from perfgate_engine.codegen.operand import held_bytes, whole_operand_functions
from perfgate_engine.codegen.result import result_functions
from perfgate_engine.codegen.source import Kernel, specialised
from perfgate_engine.ir.graph import Node
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_HALVES
from perfgate_engine.targets import Hardware

WARPS = 8
THREADS = 32 * WARPS
CHUNKS = (256, 128, 64, 32)
"""The depth that a warp takes at a time. Longer copies are quicker."""
MIN_STAGES = 3
MIN_COLUMNS = 8
MAX_OUTPUTS = 512
"""Of one block. Each warp has its part of their sums in shared memory."""
STATIC_BYTES = 5 << 10
"""Of shared memory, for the driver and for a norm's reductions."""


def streaming_kernel(step: Step, hardware: Hardware, approximate: bool) -> Kernel:
    assert step.anchor
    x, weights = step.anchor.inputs
    (rows, depth), columns, matrices = x.shape, weights.shape[1], len(step.anchors)
    blocks = _blocks(columns, MAX_OUTPUTS // (rows * matrices), hardware)
    share = -(-columns // blocks)
    turns = -(-share // 16)
    lines = -(-share // turns)
    other_bytes = held_bytes(step) + 4 * WARPS * matrices * rows * turns * lines
    # A deep ring gains more than room for the next kernel's early start: 9% on a 7B decoder.
    room = hardware.shared_bytes - STATIC_BYTES - other_bytes
    chunk = _chunk(depth, room // (2 * lines))
    stage_bytes = 2 * lines * (WARPS * chunk + VECTOR_HALVES)
    stages = min(matrices * turns * -(-depth // (WARPS * chunk)), room // stage_bytes)
    numbers = {
        "Rows": rows,
        "Columns": columns,
        "Depth": depth,
        "Matrices": matrices,
        "Blocks": blocks,
        "Turns": turns,
        "Lines": lines,
        "Warps": WARPS,
        "Chunk": chunk,
        "Stages": stages,
    }
    macros = matrix_macro(step, [product.inputs[1] for product in step.anchors])
    macros["IN_BULK"] = str(int(hardware.has_warpgroups))
    generated = result_functions(step, lanes=1), whole_operand_functions(step, THREADS)
    return Kernel(
        specialised("streaming", {"X": step.views[weights].dtype}, numbers, macros, *generated),
        blocks=blocks,
        threads=THREADS,
        shared_bytes=stages * stage_bytes + other_bytes,
        approximate=approximate,
    )


def matrix_macro(step: Step, weights: Sequence[Node]) -> dict[str, str]:
    """`MATRIX(n)` points to one of these inputs."""
    names = {node: name for name, node in step.body.inputs.items()}
    *others, last = map(names.__getitem__, weights)
    choice = "".join(f"(n) == {number} ? {name} : " for number, name in enumerate(others))
    return {"MATRIX(n)": f"({choice}{last})"}


def _blocks(columns: int, widest: int, hardware: Hardware) -> int:
    """Equally many for each SM. One that is left empty would get two of the next kernel's."""
    waves = -(-columns // (widest * hardware.processors))
    return min(waves * hardware.processors, columns // MIN_COLUMNS)


def _chunk(depth: int, room: int) -> int:
    """The longest that leaves no warp idle, and enough stages in a ring whose lines have `room`."""
    most = min(-(-depth // WARPS), room // (MIN_STAGES * WARPS))
    return next((chunk for chunk in CHUNKS if chunk <= most), CHUNKS[-1])
