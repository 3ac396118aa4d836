"""Specialise the wgmma kernel that multiplies many rows by weights of 4 bits."""

import math
from dataclasses import dataclass

from perfgate_engine.codegen.packed import grid_function, reads_packed, weight_parts
from perfgate_engine.codegen.result import result_functions
from perfgate_engine.codegen.source import Kernel, TensorMap, specialised
from perfgate_engine.codegen.warpgroup import PTX_TYPES, SWIZZLE_PERIOD
from perfgate_engine.ir.types import BFLOAT16, UINT4, DType
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_HALVES
from perfgate_engine.targets import Hardware

MIN_ROWS = 17
"""Fewer are always quicker on mma.sync, whose warps share the depth."""
LINE_BYTES = 128
MAX_STAGES = 6
QUICK_TILES = 3


@dataclass(frozen=True)
class NibbleTile:
    rows: int
    groups: int
    """Warpgroups, of 64 columns each."""

    def __str__(self) -> str:
        return f"packed wgmma tiles of {self.rows}x{64 * self.groups}"


def nibble_tiles(step: Step, hardware: Hardware, exhaustive: bool) -> list[NibbleTile]:
    """Tiles worth timing, the likeliest first. None where the kernel cannot or should not run."""
    assert step.anchor
    rows, columns = step.anchor.shape
    fits = weight_parts(step)[0].dtype == UINT4 and columns % VECTOR_HALVES == 0
    if not (hardware.has_warpgroups and fits and rows >= MIN_ROWS and reads_packed(step)):
        return []

    def cycles(tile: NibbleTile) -> float:
        """For 64 of the depth: loading x, multiplying or unpacking, whichever takes longest."""
        each = max(3 * tile.rows + 70 * tile.groups, (2 * tile.rows + 50) * tile.groups, 250)
        return -(-_blocks(step, tile) // hardware.processors) * each

    heights = {16 * -(-rows // (16 * -(-rows // most))) for most in (32, 64, 128, 256)}
    tiles = (NibbleTile(height, groups) for height in sorted(heights) for groups in (1, 2))
    return sorted(tiles, key=cycles)[: None if exhaustive else QUICK_TILES]


def nibble_kernel(step: Step, tile: NibbleTile, hardware: Hardware, approximate: bool) -> Kernel:
    x, values = step.inputs[0], weight_parts(step)[0]
    (rows, depth), (columns, _, block) = x.shape, values.shape
    step_depth, tile_columns = 256 if tile.rows <= 64 else 128, 64 * tile.groups
    run = step_depth if block == depth else math.gcd(block, step_depth)
    held = 2 * tile.rows * step_depth + tile_columns * (step_depth // 2 + 8 * step_depth // run)
    stage_bytes = -(-held // SWIZZLE_PERIOD) * SWIZZLE_PERIOD
    spare = 2 * SWIZZLE_PERIOD
    stages = min(
        (hardware.shared_bytes - spare) // stage_bytes, MAX_STAGES, -(-depth // step_depth)
    )
    shared_bytes = max(stages * stage_bytes, 4 * tile.groups * tile.rows * 68) + spare
    shared_bytes = -(-shared_bytes // SWIZZLE_PERIOD) * SWIZZLE_PERIOD
    numbers = {
        "Rows": rows,
        "Columns": columns,
        "Depth": depth,
        "BlockDepth": block,
        "RunDepth": run,
        "IsBfloat": x.dtype == BFLOAT16,
        "TileRows": tile.rows,
        "Groups": tile.groups,
        "StepDepth": step_depth,
        "Stages": stages,
        "SharedBytes": shared_bytes,
    }
    generated = result_functions(step, VECTOR_HALVES), grid_function(step)
    weights = list(step.views).index(values)
    return Kernel(
        specialised("nibbles", {"X": x.dtype}, numbers, _instruction(x.dtype, tile), *generated),
        blocks=_blocks(step, tile),
        threads=128 * (tile.groups + 1),
        shared_bytes=shared_bytes,
        approximate=approximate,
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
    return -(-rows // tile.rows) * -(-columns // (64 * tile.groups))


def _instruction(dtype: DType, tile: NibbleTile) -> dict[str, str]:
    count = tile.rows // 2
    name = f"m64n{tile.rows}k16.f32.{PTX_TYPES[dtype]}.{PTX_TYPES[dtype]}"
    sums, words = (
        ", ".join(f"%{n}" for n in each) for each in (range(count), range(count, count + 4))
    )
    operands = f"{{{sums}}}, {{{words}}}, %{count + 4}, keep, 1, 1, 0"
    keep = f".reg .pred keep; setp.ne.b32 keep, %{count + 5}, 0;"
    return {
        "WGMMA": f'"{{ {keep} wgmma.mma_async.sync.aligned.{name} {operands}; }}"',
        "WGMMA_SUMS(s)": ", ".join(f'"+f"(s[{number}])' for number in range(count)),
    }
