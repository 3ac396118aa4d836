"""Specialise the kernel that multiplies a few rows by packed weights."""

import math
from dataclasses import dataclass

from perfgate_engine.codegen.emitter import Emitter
from perfgate_engine.codegen.gemm import has_short_offsets
from perfgate_engine.codegen.result import result_functions
from perfgate_engine.codegen.source import Kernel, specialised
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.index import ZERO, variable
from perfgate_engine.ir.types import BFLOAT16, HALVES, bits
from perfgate_engine.ops.movement import broadcast_source
from perfgate_engine.plan.anchors import BLOCK_UNIT
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_BYTES, VECTOR_HALVES

CHUNK_BITS = 1024
LINE_BYTES = 144
SHARED_BYTES = 96 << 10
"""Leaves room on a processor for the next kernel's early start."""
MAX_STAGES = 4
MAX_ROWS = 512
"""Beyond this, expanding the weights for a library's product is quicker."""


@dataclass(frozen=True)
class PackedTile:
    row_blocks: int
    """Of 8 rows."""
    column_blocks: int
    """Of 16 columns."""
    warps: int

    def __str__(self) -> str:
        return (
            f"packed tiles of {8 * self.row_blocks}x{16 * self.column_blocks} on {self.warps} warps"
        )


def packed_tiles(step: Step) -> list[PackedTile]:
    """Tiles worth timing, the likeliest first. None where the kernel cannot or should not run."""
    assert step.anchor
    (rows, depth), values = step.anchor.inputs[0].shape, weight_parts(step)[0]
    if rows > MAX_ROWS or not reads_packed(step):
        return []
    chunks = -(-depth * bits(values.dtype) // CHUNK_BITS)
    shapes = (
        [(1, 8), (1, 4), (2, 4), (2, 8), (1, 16)] if rows <= 8 else [(2, 8), (2, 4), (4, 4), (4, 8)]
    )
    tiles = (
        PackedTile(min(-(-rows // 8), 4), blocks, min(warps, chunks)) for blocks, warps in shapes
    )
    return list(dict.fromkeys(tiles))


def packed_kernel(step: Step, tile: PackedTile, approximate: bool) -> Kernel:
    x, values = step.inputs[0], weight_parts(step)[0]
    (rows, depth), (columns, _, block) = x.shape, values.shape
    chunk = CHUNK_BITS // bits(values.dtype)
    run = chunk if block == depth else math.gcd(block, chunk)
    stage_bytes = 16 * tile.column_blocks * (LINE_BYTES + 8 * chunk // run)
    steps = -(-depth // (chunk * tile.warps))
    stages = min(steps, MAX_STAGES, max(SHARED_BYTES // (stage_bytes * tile.warps), 1))
    numbers = {
        "Rows": rows,
        "Columns": columns,
        "Depth": depth,
        "XStride": x.strides[0],
        "Bits": bits(values.dtype),
        "BlockDepth": block,
        "RunUnits": run // BLOCK_UNIT,
        "IsBfloat": x.dtype == BFLOAT16,
        "RowBlocks": tile.row_blocks,
        "ColumnBlocks": tile.column_blocks,
        "Warps": tile.warps,
        "Stages": stages,
    }
    pointer = next(name for name, node in step.body.inputs.items() if node is values)
    generated = result_functions(step, lanes=1), grid_function(step)
    types = {"X": x.dtype, "W": values.dtype}
    return Kernel(
        specialised("packed", types, numbers, {"WEIGHTS": pointer}, *generated),
        blocks=-(-rows // (8 * tile.row_blocks)) * -(-columns // (16 * tile.column_blocks)),
        threads=32 * tile.warps,
        shared_bytes=tile.warps * stages * stage_bytes,
        approximate=approximate,
    )


def reads_packed(step: Step) -> bool:
    """Whether both operands lie as the kernels for packed weights take them."""
    x, values = step.inputs[0], step.views[weight_parts(step)[0]]
    in_vectors = (
        x.strides[1] == 1 and x.strides[0] % VECTOR_HALVES == 0 and x.alignment == VECTOR_BYTES
    )
    is_short = has_short_offsets(step)
    return x.dtype in HALVES and in_vectors and is_short and values.is_packed((0, 1, 2))


def weight_parts(step: Step) -> tuple[Node, ...]:
    """The weights' values, scale and zero point."""
    assert step.anchor
    return step.anchor.inputs[1].inputs[0].inputs[0].inputs


def grid_function(step: Step) -> str:
    code, (values, *grid) = Emitter(step, lanes=1), weight_parts(step)
    position = variable("column", values.shape[0]), variable("block", values.shape[1]), ZERO
    scale, zero = (code.value(part, broadcast_source(position, part.shape)) for part in grid)
    code.line(f"return {{(float){scale}, (float){zero}}};")
    return code.function("inline Vector<float, 2> grid_at(int column, int block, PARAMETERS)")
