"""Specialise the wgmma product kernel, which is Hopper's."""

import math
from dataclasses import asdict, dataclass, replace
from itertools import product

from perfgate_engine.codegen.gemm import Gemm, Geometry, gemm_of, region_functions
from perfgate_engine.codegen.source import Im2col, Kernel, TensorMap, specialised
from perfgate_engine.ir.types import BFLOAT16, FLOAT8, FLOAT16, INT8, UINT8, DType, is_float
from perfgate_engine.plan.anchors import streams_weights
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_BYTES
from perfgate_engine.targets import Hardware

PTX_TYPES = {FLOAT16: "f16", BFLOAT16: "bf16", FLOAT8: "e4m3", INT8: "s8", UINT8: "u8"}

REGISTERS = {1: (0, 255), 2: (40, 232), 3: (32, 160), 4: (24, 112)}
"""For a thread of the producer and of a consumer, by the number of consuming warpgroups."""
WORKING_REGISTERS = 72
"""What a consumer needs besides its sums and the loads that it starts early."""

SWIZZLE_PERIOD = 1024
BARRIER_BYTES = 512
MAX_STAGES = 16
MAX_STRIDE = 8
MAX_REACH = 128 - MAX_STRIDE
"""TMA's limits on a convolution's stride, and on its padding and span."""

MIN_STAGES = 3

QUICK_TILES = 5
# Measured on an H200, and good enough to rank tiles. The tuner has the last word.
CYCLES_PER_LINE = 1.9
LINE_BYTES_PER_CYCLE = 128
CYCLES_PER_STEP = 220
"""The least that a step takes, however little it does."""
CYCLES_PER_SPLIT = 400
MAIL_BYTES_PER_CYCLE = 20
MAX_PARTS = 4
SPLITS = (2, 4)
QUICK_SPLITS = 2


@dataclass(frozen=True)
class WarpgroupTile:
    teams: int
    team_groups: int
    """The warpgroups that share a tile, one below the other."""
    row_blocks: int
    """Of 64 rows, for each warpgroup."""
    columns: int
    cells: int = 1
    """Of a window's line, that one step multiplies by the same copy of the pixels."""
    parts: int = 1
    """Lines of channels in one step."""
    splits: int = 1
    """The blocks that share the depth."""

    @property
    def mail_bytes(self) -> int:
        return 4 * self.rows * self.columns * (self.splits > 1)

    @property
    def rows(self) -> int:
        return 64 * self.row_blocks * self.team_groups

    @property
    def consumers(self) -> int:
        return self.teams * self.team_groups

    def __str__(self) -> str:
        cells = f", {self.cells}x{self.parts} a step" if self.cells * self.parts > 1 else ""
        split = f", split in {self.splits}" if self.splits > 1 else ""
        groups = f"{self.teams}x{self.team_groups}"
        return f"wgmma tiles of {self.rows}x{self.columns} on {groups} warpgroups{cells}{split}"


TILES = (
    WarpgroupTile(2, 1, 2, 128),
    WarpgroupTile(1, 2, 1, 256),
    WarpgroupTile(2, 1, 1, 256),
    WarpgroupTile(1, 2, 2, 128),
    WarpgroupTile(2, 2, 1, 128),
    WarpgroupTile(3, 1, 1, 128),
    WarpgroupTile(3, 1, 2, 64),
    WarpgroupTile(2, 1, 4, 64),
    WarpgroupTile(2, 1, 1, 64),
    WarpgroupTile(1, 2, 1, 128),
    WarpgroupTile(1, 1, 1, 128),
    WarpgroupTile(1, 1, 1, 64),
    WarpgroupTile(1, 1, 1, 32),
    WarpgroupTile(1, 1, 1, 16),
)


@dataclass(frozen=True)
class _Staging:
    """How a tile's operands pass through shared memory. Rooms are in bytes, for one step."""

    line_bytes: int
    x_lines: int
    steps: int
    tiles: int
    blocks: int
    x_room: int
    w_room: int
    stages: int
    keeps_weights: bool

    @property
    def turns(self) -> int:
        return -(-self.tiles // self.blocks)

    @property
    def nbytes(self) -> int:
        held = self.steps if self.keeps_weights else self.stages
        return self.stages * self.x_room + held * self.w_room + SWIZZLE_PERIOD + BARRIER_BYTES


def warpgroup_tiles(step: Step, hardware: Hardware, exhaustive: bool) -> list[WarpgroupTile]:
    """Tiles worth timing, the likeliest first. None where the kernel cannot or should not run."""
    gemm = gemm_of(step)
    if not hardware.has_warpgroups or gemm is None or not _suits_tma(gemm.geometry):
        return []
    if step.anchor and streams_weights(step.anchor):
        return []
    g = _with_joined_cells(gemm.geometry)
    work, cycles = len(step.body.nodes), {}
    for cells, tile in product(dict.fromkeys((1, g.WindowWidth if g.StrideX == 1 else 1)), TILES):
        tile = replace(_fitted(tile, g.Columns, 4 * _lanes(step, g, tile)), cells=cells)
        tile = replace(tile, teams=min(tile.teams, _staging(gemm, g, tile, hardware).turns))
        for variant in _with_parts(gemm, g, tile, hardware):
            cycles[variant] = _cycles(variant, _staging(gemm, g, variant, hardware), work)
        for split in _split(gemm, g, tile, hardware, _lanes(step, g, tile)):
            cycles[split] = _cycles(split, _staging(gemm, g, split, hardware), work)
    ranked = sorted(cycles, key=cycles.__getitem__)
    spare = [tile for tile in ranked if tile.splits > 1][QUICK_SPLITS:]
    return ranked if exhaustive else [tile for tile in ranked if tile not in spare][:QUICK_TILES]


def warpgroup_kernel(
    step: Step, tile: WarpgroupTile, hardware: Hardware, approximate: bool
) -> Kernel:
    gemm = gemm_of(step)
    assert gemm
    geometry = _with_joined_cells(gemm.geometry)
    lanes, staging = _lanes(step, geometry, tile), _staging(gemm, geometry, tile, hardware)
    producer, consumer = REGISTERS[tile.consumers]
    spare = consumer - tile.row_blocks * tile.columns // 2 - WORKING_REGISTERS
    threads = 128 * tile.consumers + (128 if producer else 64)
    numbers = asdict(geometry) | {
        "Teams": tile.teams,
        "TeamGroups": tile.team_groups,
        "RowBlocks": tile.row_blocks,
        "TileColumns": tile.columns,
        "StepCells": tile.cells,
        "StepParts": tile.parts,
        "Splits": tile.splits,
        "XLines": staging.x_lines,
        "LineBytes": staging.line_bytes,
        "Stages": staging.stages,
        "XRoom": staging.x_room,
        "WRoom": staging.w_room,
        "KeepsWeights": staging.keeps_weights,
        "RowsOutside": staging.keeps_weights or geometry.Rows >= geometry.Columns,
        "Blocks": staging.blocks,
        "Threads": threads,
        "ProducerRegisters": producer,
        "ConsumerRegisters": consumer,
        "SpareBytes": 4 * max(spare, 8),
        "IsMatrix": _is_matrix(geometry),
        "ConstantWeights": gemm.has_constant_weights,
    }
    macros = instruction(gemm.x.dtype, gemm.w.dtype, tile.columns)
    macros["CLUSTER"] = cluster_attribute(tile.splits)
    return Kernel(
        specialised("warpgroup", gemm.types, numbers, macros, *region_functions(step, lanes)),
        blocks=staging.blocks * tile.splits,
        threads=threads,
        shared_bytes=staging.nbytes + tile.mail_bytes,
        cluster=tile.splits,
        approximate=approximate,
        maps=(
            _x_map(gemm, geometry, (staging.line_bytes, staging.x_lines), tile.cells),
            weights_map(gemm.numbers[1], gemm, (staging.line_bytes, tile.columns), lanes),
        ),
    )


def cluster_attribute(blocks: int) -> str:
    return f"__cluster_dims__({blocks}, 1, 1)" if blocks > 1 else ""


def _with_parts(
    gemm: Gemm, g: Geometry, tile: WarpgroupTile, hardware: Hardware
) -> list[WarpgroupTile]:
    """The tile if it fits. A small one also with the deepest steps that fit."""
    pixel_bytes = g.Channels * gemm.x.dtype.itemsize
    lines = -(-pixel_bytes // _line_bytes(pixel_bytes))
    most = MAX_PARTS if tile.rows * tile.columns <= 64 * 64 else 1
    fitting = []
    for parts in (n for n in range(1, most + 1) if lines % n == 0):
        staging = _staging(gemm, g, replace(tile, parts=parts), hardware)
        if staging.stages >= min(MIN_STAGES, staging.steps * staging.turns):
            fitting.append(replace(tile, parts=parts))
    return fitting[:1] + fitting[1:][-1:]


def _split(
    gemm: Gemm, g: Geometry, tile: WarpgroupTile, hardware: Hardware, lanes: int
) -> list[WarpgroupTile]:
    """The tile with its depth split, in each way that gives a block an SM and whole pieces."""
    if tile.consumers > 1 or tile.row_blocks > 1 or lanes % 4:
        return []
    whole, pieces = _staging(gemm, g, tile, hardware), tile.columns // (2 * lanes)
    counts = (n for n in SPLITS if pieces % n == 0 and whole.tiles * n <= hardware.processors)
    return [
        variant
        for count in counts
        for variant in _with_parts(gemm, g, replace(tile, splits=count), hardware)
        if whole.steps % (count * variant.parts) == 0
    ]


def _suits_tma(g: Geometry) -> bool:
    spans = (g.WindowWidth - 1) * g.DilationX, (g.WindowHeight - 1) * g.DilationY
    in_reach = max(g.StrideX, g.StrideY) <= MAX_STRIDE and max(*spans, g.PadX, g.PadY) <= MAX_REACH
    return in_reach and g.ByColumns and g.Groups == g.Batches == 1 and min(g.XPixel, g.WStride) > 0


def _is_matrix(g: Geometry) -> bool:
    return g.WindowHeight == g.WindowWidth == g.StrideY == g.StrideX == 1 and not (g.PadY or g.PadX)


def _with_joined_cells(g: Geometry) -> Geometry:
    """A window's line as one cell, where its pixels lie end to end. TMA is slow on short lines."""
    if g.PadX or g.DilationX > 1 or g.XPixel != g.Channels or g.WindowHeight == 1:
        return g
    return replace(g, Channels=g.Channels * g.WindowWidth, WindowWidth=1)


def result_lanes(step: Step, columns: int) -> int:
    """A whole vector of the result, if four such runs divide the columns."""
    return math.gcd(max(VECTOR_BYTES // step.output.dtype.itemsize, 2), columns // 4)


def _lanes(step: Step, geometry: Geometry, tile: WarpgroupTile) -> int:
    return result_lanes(step, math.gcd(geometry.Columns, tile.columns))


def _line_bytes(pixel_bytes: int) -> int:
    """The longest of which little lies beyond a pixel's end."""
    return next((n for n in (128, 64) if -pixel_bytes % n <= pixel_bytes // 3), 32)


def _fitted(tile: WarpgroupTile, columns: int, unit: int) -> WarpgroupTile:
    """As narrow as it can be without more tiles. wgmma takes integers in multiples of 16."""
    unit, count = max(unit, 16), -(-columns // tile.columns)
    return replace(tile, columns=-(-columns // (count * unit)) * unit)


def _staging(gemm: Gemm, g: Geometry, tile: WarpgroupTile, hardware: Hardware) -> _Staging:
    pixel_bytes, overhang = g.Channels * gemm.x.dtype.itemsize, (tile.cells - 1) * g.DilationX
    line = _line_bytes(pixel_bytes)
    steps = g.WindowHeight * g.WindowWidth // tile.cells * -(-pixel_bytes // line) // tile.parts
    steps = max(steps // tile.splits, 1)
    across = -(-g.Columns // tile.columns)
    rows = g.Rows // g.OutWidth * (g.OutWidth + overhang)
    tiles, x_lines = across * -(-rows // tile.rows), min(tile.rows + overhang, rows)
    x_room, w_room = (
        -(-lines * line // SWIZZLE_PERIOD) * SWIZZLE_PERIOD * tile.parts
        for lines in (tile.rows + overhang, tile.cells * tile.columns)
    )
    # A block of one warpgroup leaves room on its SM for the next kernel's early start.
    room = hardware.shared_bytes // (1 + (tile.consumers == 1)) - SWIZZLE_PERIOD - 2 * BARRIER_BYTES
    room -= tile.mail_bytes
    blocks = min(tiles, hardware.processors)
    turns = -(-tiles // blocks)
    # A block keeps its weights only if all its tiles lie in the same columns.
    in_columns, left = blocks - blocks % across, room - steps * w_room
    keeps = (
        turns > 1 and in_columns * turns >= tiles and left >= max(room // 4, MIN_STAGES * x_room)
    )
    stages = min(left // x_room if keeps else room // (x_room + w_room), MAX_STAGES, steps * turns)
    return _Staging(
        line, x_lines, steps, tiles, in_columns if keeps else blocks, x_room, w_room, stages, keeps
    )


def _cycles(tile: WarpgroupTile, staging: _Staging, work: int) -> float:
    """`work` counts the nodes of the region. Each element of the result goes through most."""
    lines = staging.x_lines + (0 if staging.keeps_weights else tile.cells * tile.columns)
    loading = lines * (CYCLES_PER_LINE + staging.line_bytes / LINE_BYTES_PER_CYCLE)
    # A narrow wgmma waits for shared memory, not for the tensor cores.
    each = max(tile.columns / 2, 16 + tile.columns / 4)
    multiplying = tile.cells * tile.rows // 64 * staging.line_bytes // 32 * each
    loading, multiplying = tile.parts * loading, tile.parts * multiplying
    multiplying = max(multiplying, CYCLES_PER_STEP + multiplying / 2)
    loading, multiplying = staging.steps * loading, staging.steps * multiplying
    result = tile.rows * tile.columns * work / 128
    alone = result * (1 + 1 / tile.team_groups) / tile.splits
    alone += CYCLES_PER_SPLIT * (tile.splits > 1) + tile.mail_bytes / MAIL_BYTES_PER_CYCLE
    turn = max(loading, multiplying, result, (multiplying + alone) / tile.teams)
    return (staging.turns - 1) * turn + max(loading, multiplying) + alone


def _x_map(gemm: Gemm, g: Geometry, box: tuple[int, int], cells: int) -> TensorMap:
    overhang = (cells - 1) * g.DilationX
    number, itemsize = gemm.numbers[0], gemm.x.dtype.itemsize
    channels, pixel = g.Channels * itemsize, g.XPixel * itemsize
    if _is_matrix(g):
        return TensorMap(number, (channels, g.Rows), (pixel,), box)
    # Joined cells reach into the pixels to their right.
    width = g.Width - max(g.Channels // g.XPixel - 1, 0)
    last = (g.OutWidth - 1) * g.StrideX - g.PadX, (g.OutHeight - 1) * g.StrideY - g.PadY
    upper = last[0] + overhang - (width - 1), last[1] - (g.Height - 1)
    return TensorMap(
        number,
        (channels, width, g.Height, g.Rows // (g.OutHeight * g.OutWidth)),
        (pixel, g.Width * pixel, g.Height * g.Width * pixel),
        box,
        Im2col((-g.PadX, -g.PadY), upper, (g.StrideX, g.StrideY)),
    )


def weights_map(number: int, gemm: Gemm, box: tuple[int, int], lanes: int) -> TensorMap:
    """Line 8 * pair + 2 * thread + i of a run holds its column lanes * thread + 2 * pair + i."""
    g, itemsize = gemm.geometry, gemm.w.dtype.itemsize
    line, run, within = g.WStride * itemsize, 4 * lanes, (2, 4, lanes // 2)
    return TensorMap(
        number,
        (g.depth * itemsize, *within, g.Columns // run),
        (line, lanes * line, 2 * line, run * line),
        (box[0], *within, box[1] // run),
    )


def instruction(x: DType, w: DType, columns: int, in_registers: bool = False) -> dict[str, str]:
    """The macros for one wgmma. Its left operand lies in shared memory, or `in_registers`."""
    count, is_whole = columns // 2, not is_float(x)
    sums, constraint = ("s32", "+r") if is_whole else ("f32", "+f")
    name = f"m64n{columns}k{32 // x.itemsize}.{sums}.{PTX_TYPES[x]}.{PTX_TYPES[w]}"
    # Floats take a sign for each operand, and 16 bits in shared memory whether they are transposed.
    options = ", 1, 1" * (not is_whole) + ", 0" * (2 - in_registers) * (x.itemsize == 2)
    left, right = f"%{count}", count + 1
    if in_registers:
        left, right = _registers(range(count, count + 4)), count + 4
    operands = f"{_registers(range(count))}, {left}, %{right}, keep{options}"
    keep = f".reg .pred keep; setp.ne.b32 keep, %{right + 1}, 0;"
    return {
        "WGMMA": f'"{{ {keep} wgmma.mma_async.sync.aligned.{name} {operands}; }}"',
        "WGMMA_SUMS(s)": ", ".join(f'"{constraint}"(s[{number}])' for number in range(count)),
    }


def _registers(numbers: range) -> str:
    return f"{{{', '.join(f'%{number}' for number in numbers)}}}"
