"""Specialise the kernel that multiplies a few rows by packed weights."""

import math
from dataclasses import dataclass

from perfgate_engine.codegen.emitter import Emitter
from perfgate_engine.codegen.gemm import has_short_offsets
from perfgate_engine.codegen.result import result_functions
from perfgate_engine.codegen.source import Kernel, specialised
from perfgate_engine.codegen.streaming import matrix_macro
from perfgate_engine.ir.index import ZERO, variable
from perfgate_engine.ir.types import BFLOAT16, HALVES, bits
from perfgate_engine.ops.movement import broadcast_source
from perfgate_engine.plan.anchors import BLOCK_UNIT, weight_parts
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_BYTES, VECTOR_HALVES

CHUNK_BITS = 1024
LINE_BYTES = 144
SHARED_BYTES = 96 << 10
"""Leaves room on a processor for the next kernel's early start."""
MAX_STAGES = 4
MAX_BLOCKS = 32
"""Of 16 columns, that the warps of a block hold at once."""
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
    (rows, depth), values = step.anchor.inputs[0].shape, weight_parts(step.anchors[0])[0]
    if rows > MAX_ROWS or not reads_packed(step):
        return []
    chunks = -(-depth * bits(values.dtype) // CHUNK_BITS)
    shapes = (
        [(1, 8), (1, 4), (2, 4), (2, 8), (1, 16)] if rows <= 8 else [(2, 8), (2, 4), (4, 4), (4, 8)]
    )
    tiles = (
        PackedTile(min(-(-rows // 8), 4), blocks, min(warps, chunks)) for blocks, warps in shapes
    )
    return [
        t
        for t in dict.fromkeys(tiles)
        if len(step.anchors) * t.column_blocks * t.warps <= MAX_BLOCKS
    ]


def packed_kernel(step: Step, tile: PackedTile, approximate: bool) -> Kernel:
    x, values = step.inputs[0], weight_parts(step.anchors[0])[0]
    (rows, depth), (columns, _, block) = x.shape, values.shape
    chunk = CHUNK_BITS // bits(values.dtype)
    run = chunk if block == depth else math.gcd(block, chunk)
    matrices = len(step.anchors)
    stage_bytes = 16 * matrices * tile.column_blocks * (LINE_BYTES + 8 * chunk // run)
    steps = -(-depth // (chunk * tile.warps))
    stages = min(steps, MAX_STAGES, max(SHARED_BYTES // (stage_bytes * tile.warps), 1))
    numbers = {
        "Rows": rows,
        "Columns": columns,
        "Depth": depth,
        "Matrices": matrices,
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
    macros = matrix_macro(step, [weight_parts(product)[0] for product in step.anchors])
    generated = result_functions(step, lanes=1), grid_function(step)
    types = {"X": x.dtype, "W": values.dtype}
    return Kernel(
        specialised("packed", types, numbers, macros, *generated),
        blocks=-(-rows // (8 * tile.row_blocks)) * -(-columns // (16 * tile.column_blocks)),
        threads=32 * tile.warps,
        shared_bytes=tile.warps * stages * stage_bytes,
        approximate=approximate,
    )


def reads_packed(step: Step) -> bool:
    """Whether both operands lie as the kernels for packed weights take them."""
    x, values = step.inputs[0], step.views[weight_parts(step.anchors[0])[0]]
    in_vectors = (
        x.strides[1] == 1 and x.strides[0] % VECTOR_HALVES == 0 and x.alignment == VECTOR_BYTES
    )
    is_short = has_short_offsets(step)
    return x.dtype in HALVES and in_vectors and is_short and values.is_packed((0, 1, 2))


def grid_function(step: Step) -> str:
    code, (columns, blocks, _) = Emitter(step, lanes=1), weight_parts(step.anchors[0])[0].shape
    position = variable("column", columns), variable("block", blocks), ZERO
    for number in range(len(step.anchors)):
        with code.block(f"if (matrix == {number})" if number + 1 < len(step.anchors) else ""):
            _, *grid = weight_parts(step.anchors[number])
            scale, zero = (code.value(x, broadcast_source(position, x.shape)) for x in grid)
            code.line(f"return {{(float){scale}, (float){zero}}};")
    place = "int matrix, int column, int block"
    return code.function(f"inline Vector<float, 2> grid_at({place}, PARAMETERS)")
