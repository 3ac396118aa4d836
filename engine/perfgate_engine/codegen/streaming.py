"""Specialise the kernel that multiplies a few rows by weights of 16 or 4 bits."""

import math

from perfgate_engine.codegen.gemm import has_short_offsets
from perfgate_engine.codegen.operand import held_bytes, whole_operand_functions
from perfgate_engine.codegen.packed import grid_function, weight_parts
from perfgate_engine.codegen.result import result_functions
from perfgate_engine.codegen.source import Kernel, specialised, template
from perfgate_engine.ir.types import BFLOAT16, HALVES, UINT4
from perfgate_engine.plan.anchors import BLOCK_UNIT, streams_nibbles
from perfgate_engine.plan.siblings import streamed_weights
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_HALVES
from perfgate_engine.targets import Hardware

CHUNKS = (256, 128, 64, 32)
"""The 16-bit words of a column that a warp takes at a time. Longer copies are quicker."""
MIN_STAGES = 3
MIN_COLUMNS = 8
MAX_OUTPUTS = 512
"""Of one block. Each warp has its part of their sums in shared memory."""
MAX_SCALES = 4096
"""Of one block, which holds them all."""
STATIC_BYTES = 5 << 10
"""Of shared memory, for the driver and for a norm's reductions."""


def streaming_warps(step: Step) -> tuple[int, ...]:
    """The sizes of a block worth timing. None where the kernel cannot run."""
    assert step.anchor
    if step.operand_dtype not in HALVES or not has_short_offsets(step):
        return ()
    if not step.anchor.inputs[1].is_computed:
        return (8,) if streamed_weights(step) else ()
    values = weight_parts(step)[0]
    is_taken = streams_nibbles(step.anchor, values) and step.views[values].is_packed((0, 1, 2))
    return (16, 8) if is_taken else ()


def streaming_kernel(step: Step, warps: int, hardware: Hardware, approximate: bool) -> Kernel:
    assert step.anchor and step.operand_dtype is not None
    x, weights = step.anchor.inputs
    (rows, depth), columns, matrices = x.shape, weights.shape[1], len(step.anchors)
    is_packed = weights.is_computed
    sources = weight_parts(step)[:1] if is_packed else [y.inputs[1] for y in step.anchors]
    length, scales = (depth // 4, sources[0].shape[1]) if is_packed else (depth, 0)

    widest = min(MAX_OUTPUTS // (rows * matrices), max(MAX_SCALES // max(scales, 1), 1))
    blocks = _blocks(columns, widest, hardware)
    share = -(-columns // blocks)
    turns = -(-share // 16)
    lines = -(-share // turns)
    other_bytes = held_bytes(step) + turns * lines * (4 * warps * matrices * rows + 8 * scales) + 16
    # A deep ring gains more than room for the next kernel's early start: 9% on a 7B decoder.
    room = hardware.shared_bytes - STATIC_BYTES - other_bytes
    chunk = _chunk(length, warps, room // (2 * lines))
    stage_bytes = 2 * lines * (warps * chunk + VECTOR_HALVES)
    stages = min(matrices * turns * -(-length // (warps * chunk)), room // stage_bytes)
    numbers = {
        "Rows": rows,
        "Columns": columns,
        "Depth": depth,
        "Bits": 4 if is_packed else 16,
        "Scales": scales,
        "Matrices": matrices,
        "Blocks": blocks,
        "Turns": turns,
        "Lines": lines,
        "Warps": warps,
        "Chunk": chunk,
        "Stages": stages,
    }
    names = {node: name for name, node in step.body.inputs.items()}
    *others, last = (f"(const X*){names[source]}" for source in sources)
    choice = "".join(f"(n) == {number} ? {name} : " for number, name in enumerate(others))
    macros = {
        "MATRIX(n)": f"({choice}{last})",
        "PACKED": str(int(is_packed)),
        "IN_BULK": str(int(hardware.has_warpgroups and not is_packed)),
    }
    types = {"X": step.operand_dtype}
    generated = [result_functions(step, lanes=1), whole_operand_functions(step, 32 * warps)]
    if is_packed:
        block, types["W"] = depth // scales, UINT4
        numbers |= {"BlockDepth": block, "RunUnits": math.gcd(block // BLOCK_UNIT, 4)}
        numbers["IsBfloat"] = step.operand_dtype == BFLOAT16
        generated += [grid_function(step), template("unpack")]
    return Kernel(
        specialised("streaming", types, numbers, macros, *generated),
        blocks=blocks,
        threads=32 * warps,
        shared_bytes=stages * stage_bytes + other_bytes,
        approximate=approximate,
    )


def _blocks(columns: int, widest: int, hardware: Hardware) -> int:
    """Equally many for each SM. One that is left empty would get two of the next kernel's."""
    least = -(-columns // widest)
    even = -(-least // hardware.processors) * hardware.processors
    return max(min(even, columns // MIN_COLUMNS), least)


def _chunk(length: int, warps: int, room: int) -> int:
    """The longest that leaves no warp idle, and enough stages in a ring whose lines have `room`."""
    most = min(-(-length // warps), room // (MIN_STAGES * warps))
    return next((chunk for chunk in CHUNKS if chunk <= most), CHUNKS[-1])
