"""Specialise the mma.sync product kernel, which runs on every card."""

from dataclasses import asdict, dataclass, replace

from perfgate_engine.codegen.gemm import Gemm, Geometry, gemm_of, region_functions
from perfgate_engine.codegen.source import Kernel, specialised
from perfgate_engine.ir.index import dot, unflatten, variable
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_HALVES, View
from perfgate_engine.targets import Hardware

# Rough figures of an H100, good enough to rank tiles. The tuner has the last word.
BYTES_PER_CYCLE = 48
MULTIPLY_ADDS_PER_CYCLE = 700
CYCLES_PER_TILE = 60

SHARED_BYTES = 96 << 10
"""Leaves room on a processor for the next kernel's early start."""
QUICK_TILES = 4
MAX_FLOPS = 4e9
MAX_FLOPS_PER_BYTE = 130
"""Past both of these arithmetic is the limit, and the libraries' kernels are faster."""
WIDE_COLUMNS = 64
"""Unless they have groups or fewer columns than this, which leave their wide tiles empty."""


@dataclass(frozen=True)
class ProductTile:
    rows: int
    columns: int
    depth: int
    """In pairs of bytes."""
    row_warps: int
    column_warps: int
    depth_warps: int

    def __str__(self) -> str:
        warps = f"{self.row_warps}x{self.column_warps}x{self.depth_warps}"
        return f"tiles of {self.rows}x{self.columns}x{self.depth} on {warps} warps"


TILES = (
    ProductTile(16, 16, 256, 1, 1, 8),
    ProductTile(16, 32, 256, 1, 1, 8),
    ProductTile(32, 16, 256, 1, 1, 8),
    ProductTile(32, 32, 128, 1, 1, 8),
    ProductTile(32, 64, 128, 1, 2, 4),
    ProductTile(64, 32, 128, 2, 1, 4),
    ProductTile(64, 48, 128, 2, 1, 4),
    ProductTile(64, 64, 64, 2, 2, 2),
    ProductTile(64, 96, 32, 2, 2, 1),
    ProductTile(128, 16, 32, 4, 1, 1),
    ProductTile(128, 32, 32, 4, 1, 1),
    ProductTile(128, 48, 32, 4, 1, 1),
    ProductTile(128, 64, 32, 4, 2, 1),
    ProductTile(128, 96, 32, 4, 2, 1),
)


def product_tiles(step: Step, hardware: Hardware, exhaustive: bool) -> list[ProductTile]:
    """Tiles worth timing, the likeliest first. None where the kernel cannot or should not run."""
    gemm, summary = gemm_of(step), step.summary
    if gemm is None:
        return []
    tiles = dict.fromkeys(_fitted(tile, _depth(gemm)) for tile in TILES)
    ranked = sorted(tiles, key=lambda tile: _cycles(gemm, tile, hardware))
    if exhaustive:
        return ranked
    is_thin = gemm.geometry.Groups > 1 or gemm.geometry.Columns < WIDE_COLUMNS
    if is_thin or summary.flops <= max(MAX_FLOPS, MAX_FLOPS_PER_BYTE * summary.bytes_moved):
        return ranked[:QUICK_TILES]
    # For bytes it is the kernel that always runs, and that checks the others.
    return ranked[: 1 if hardware.has_warpgroups else QUICK_TILES] * (gemm.x.dtype.itemsize == 1)


def product_kernel(step: Step, tile: ProductTile, hardware: Hardware, approximate: bool) -> Kernel:
    gemm = gemm_of(step)
    assert gemm
    geometry = gemm.geometry
    lines, line = (tile.columns, tile.depth) if geometry.ByColumns else (tile.depth, tile.columns)
    stage_bytes = 2 * (tile.rows * (tile.depth + VECTOR_HALVES) + lines * (line + VECTOR_HALVES))
    blocks = _blocks(geometry, tile)
    # With many blocks, others on the same processor hide the latency that deep staging would.
    stages = max(SHARED_BYTES // stage_bytes if blocks <= 2 * hardware.processors else 3, 2)
    stages = min(stages, -(-_depth(gemm) // tile.depth))
    numbers = asdict(geometry) | {
        "TileRows": tile.rows,
        "TileColumns": tile.columns,
        "TileDepth": tile.depth * 2 // gemm.x.dtype.itemsize,
        "RowWarps": tile.row_warps,
        "ColumnWarps": tile.column_warps,
        "DepthWarps": tile.depth_warps,
        "Stages": stages,
        "ConstantWeights": gemm.has_constant_weights,
    }
    macros = {
        name: f"x{number} + {_start(view, geometry)}"
        for name, number, view in zip(
            ("LEFT", "RIGHT"), gemm.numbers, (gemm.x, gemm.w), strict=True
        )
    }
    sum_bytes = 4 * tile.depth_warps * tile.rows * (tile.columns + VECTOR_HALVES)
    return Kernel(
        specialised("product", gemm.types, numbers, macros, *region_functions(step, VECTOR_HALVES)),
        blocks=blocks,
        threads=32 * tile.row_warps * tile.column_warps * tile.depth_warps,
        shared_bytes=max(stages * stage_bytes, sum_bytes),
        approximate=approximate,
    )


def _start(view: View, geometry: Geometry) -> str:
    """The offset of matrix number `batch`."""
    if geometry.Batches == 1:
        return "0"
    position = unflatten(variable("batch", geometry.Batches), view.shape[:-2])
    return f"({dot(position, view.strides[:-2])})"


def _depth(gemm: Gemm) -> int:
    return gemm.geometry.depth * gemm.x.dtype.itemsize // 2


def _blocks(geometry: Geometry, tile: ProductTile) -> int:
    tiles = -(-geometry.Rows // tile.rows) * -(-geometry.Columns // tile.columns)
    return tiles * geometry.Groups * geometry.Batches


def _fitted(tile: ProductTile, depth: int) -> ProductTile:
    """The tile, no deeper than a short product needs."""
    while tile.depth > 16 and tile.depth // 2 >= depth:
        halved = tile.depth // 2
        tile = replace(tile, depth=halved, depth_warps=min(tile.depth_warps, max(halved // 32, 1)))
    return tile


def _cycles(gemm: Gemm, tile: ProductTile, hardware: Hardware) -> float:
    depth_tiles = -(-_depth(gemm) // tile.depth)
    moved = 2 * (tile.rows + tile.columns) * _depth(gemm)
    moved += 4 * tile.rows * tile.columns * tile.depth_warps
    multiplied = tile.rows * tile.columns * tile.depth * depth_tiles
    block = moved / BYTES_PER_CYCLE + multiplied / MULTIPLY_ADDS_PER_CYCLE
    return -(-_blocks(gemm.geometry, tile) // hardware.processors) * (
        block + CYCLES_PER_TILE * depth_tiles
    )
