"""Specialise the wgmma kernel that multiplies many rows by weights of 4 bits."""

import math
from dataclasses import dataclass

from perfgate_engine.codegen.packed import grid_function, reads_packed
from perfgate_engine.codegen.result import result_functions
from perfgate_engine.codegen.source import Kernel, TensorMap, specialised
from perfgate_engine.codegen.warpgroup import SWIZZLE_PERIOD, cluster_attribute, instruction
from perfgate_engine.ir.types import BFLOAT16, UINT4
from perfgate_engine.plan.anchors import weight_parts
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_HALVES
from perfgate_engine.targets import Hardware

MIN_ROWS = 17
"""Fewer are always quicker on mma.sync, whose warps share the depth."""
LINE_BYTES = 128
MAX_STAGES = 6
QUICK_TILES = 3
SHAPES = ((1, 1), (2, 1), (1, 2))
"""Warpgroups and splits."""
# Measured on an H200, and good enough to rank tiles.
CYCLES_PER_WGMMA = 55
CYCLES_PER_ROW = 0.35
CYCLES_PER_BLOCK = 1500


@dataclass(frozen=True)
class NibbleTile:
    rows: int
    groups: int
    """Warpgroups, of 64 columns each."""
    splits: int = 1
    """The blocks that share the depth."""

    @property
    def depth(self) -> int:
        """Of a step."""
        return 256 if self.rows <= 64 else 128

    def __str__(self) -> str:
        split = f", split in {self.splits}" if self.splits > 1 else ""
        return f"packed wgmma tiles of {self.rows}x{64 * self.groups}{split}"


def nibble_tiles(step: Step, hardware: Hardware, exhaustive: bool) -> list[NibbleTile]:
    """Tiles worth timing, the likeliest first. None where the kernel cannot or should not run."""
    assert step.anchor
    rows, columns = step.anchor.shape
    fits = weight_parts(step.anchors[0])[0].dtype == UINT4 and columns % VECTOR_HALVES == 0
    if not (hardware.has_warpgroups and fits and rows >= MIN_ROWS and reads_packed(step)):
        return []

    depth = step.anchor.inputs[0].shape[1]

    def cycles(tile: NibbleTile) -> float:
        each = tile.groups * (CYCLES_PER_WGMMA + tile.rows * CYCLES_PER_ROW)
        block = depth / 16 / tile.splits * each + CYCLES_PER_BLOCK * tile.splits
        return -(-_blocks(step, tile) // hardware.processors) * block

    heights = {16 * -(-rows // (16 * -(-rows // most))) for most in (32, 64, 128, 256)}
    tiles = (NibbleTile(height, *shape) for height in sorted(heights) for shape in SHAPES)
    even = (tile for tile in tiles if -(-depth // tile.depth) % tile.splits == 0)
    return sorted(even, key=cycles)[: None if exhaustive else QUICK_TILES]


def nibble_kernel(step: Step, tile: NibbleTile, hardware: Hardware, approximate: bool) -> Kernel:
    x, values = step.inputs[0], weight_parts(step.anchors[0])[0]
    (rows, depth), (columns, _, block) = x.shape, values.shape
    step_depth, tile_columns = tile.depth, 64 * tile.groups
    run = step_depth if block == depth else math.gcd(block, step_depth)
    held = 2 * tile.rows * step_depth + tile_columns * (step_depth // 2 + 8 * step_depth // run)
    stage_bytes = -(-held // SWIZZLE_PERIOD) * SWIZZLE_PERIOD
    spare = 2 * SWIZZLE_PERIOD
    steps = -(-depth // step_depth) // tile.splits
    stages = min((hardware.shared_bytes - spare) // stage_bytes, MAX_STAGES, steps)
    mail_bytes = 4 * 64 * (16 if tile.splits == 1 else tile.rows // 2 + 8)
    ending_bytes = 4 * tile.groups * tile.rows * (64 + 4) + mail_bytes
    shared_bytes = max(stages * stage_bytes, ending_bytes) + spare
    shared_bytes += -shared_bytes % SWIZZLE_PERIOD
    numbers = {
        "Rows": rows,
        "Columns": columns,
        "Depth": depth,
        "BlockDepth": block,
        "RunDepth": run,
        "IsBfloat": x.dtype == BFLOAT16,
        "TileRows": tile.rows,
        "Groups": tile.groups,
        "Splits": tile.splits,
        "StepDepth": step_depth,
        "Stages": stages,
        "SharedBytes": shared_bytes,
    }
    generated = result_functions(step, VECTOR_HALVES), grid_function(step)
    weights = list(step.views).index(values)
    macros = instruction(x.dtype, x.dtype, tile.rows, in_registers=True)
    macros["CLUSTER"] = cluster_attribute(tile.splits)
    return Kernel(
        specialised("nibbles", {"X": x.dtype}, numbers, macros, *generated),
        blocks=_blocks(step, tile),
        threads=128 * (tile.groups + 1),
        shared_bytes=shared_bytes,
        approximate=approximate,
        cluster=tile.splits,
        maps=(
            TensorMap(0, (2 * depth, rows), (2 * x.strides[0],), (LINE_BYTES, tile.rows)),
            TensorMap(
                weights, (depth // 2, columns), (depth // 2,), (step_depth // 2, tile_columns)
            ),
        ),
    )


def _blocks(step: Step, tile: NibbleTile) -> int:
    assert step.anchor
    rows, columns = step.anchor.shape
    return -(-rows // tile.rows) * -(-columns // (64 * tile.groups)) * tile.splits
