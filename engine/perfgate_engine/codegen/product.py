"""Specialise the tensor core product kernel for a convolution or a matrix product."""

import math
from dataclasses import asdict, dataclass, replace

from perfgate_engine.codegen.emitter import INT_LIMIT
from perfgate_engine.codegen.source import Kernel, specialised
from perfgate_engine.ir.types import HALVES
from perfgate_engine.ops.epilogue import Activation
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.window import Conv
from perfgate_engine.plan.layout import as_pixels
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_BYTES, VECTOR_HALVES, View

ACTIVATIONS = {
    None: "v",
    Activation.RELU: "maximum(v, 0.f)",
    Activation.RELU6: "minimum(maximum(v, 0.f), 6.f)",
    Activation.GELU_TANH: "gelu_tanh(v)",
}

# Rough figures of an H100, good enough to rank tiles. The tuner has the last word.
PROCESSORS = 132
BYTES_PER_CYCLE = 48
MULTIPLY_ADDS_PER_CYCLE = 700
CYCLES_PER_TILE = 60

SHARED_BYTES = 96 << 10
"""Leaves room on a processor for the next kernel's early start."""
QUICK_TILES = 4
MAX_FLOPS = 4e9
MAX_FLOPS_PER_BYTE = 130
"""Past both of these arithmetic is the limit, and the libraries' kernels are faster."""


@dataclass(frozen=True)
class ProductTile:
    rows: int
    columns: int
    depth: int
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


@dataclass(frozen=True)
class _Geometry:
    """The kernel's constants, under its names. A matrix product is an image of one line."""

    Rows: int
    Columns: int
    Channels: int
    Width: int
    OutWidth: int
    XPixel: int
    WStride: int
    ByColumns: bool = True
    Groups: int = 1
    Height: int = 1
    OutHeight: int = 1
    WindowHeight: int = 1
    WindowWidth: int = 1
    StrideY: int = 1
    StrideX: int = 1
    DilationY: int = 1
    DilationX: int = 1
    PadY: int = 0
    PadX: int = 0

    @property
    def depth(self) -> int:
        return self.WindowHeight * self.WindowWidth * self.Channels

    def blocks(self, tile: ProductTile) -> int:
        return -(-self.Rows // tile.rows) * -(-self.Columns // tile.columns) * self.Groups


def product_tiles(step: Step, exhaustive: bool) -> list[ProductTile]:
    """Tiles worth timing, the likeliest first. None where the kernel cannot or should not run."""
    geometry, summary = _geometry(step), step.summary
    if geometry is None:
        return []
    if not exhaustive and summary.flops > max(MAX_FLOPS, MAX_FLOPS_PER_BYTE * summary.bytes_moved):
        return []
    tiles = dict.fromkeys(_fitted(tile, geometry.depth) for tile in TILES)
    ranked = sorted(tiles, key=lambda tile: _cycles(geometry, tile))
    return ranked if exhaustive else ranked[:QUICK_TILES]


def product_kernel(step: Step, tile: ProductTile, fast_math: bool) -> Kernel:
    op, geometry = step.root.op, _geometry(step)
    assert geometry and isinstance(op, Conv | MatMul)
    bias, residual = op.epilogue.operands(step.inputs)
    lines, line = (tile.columns, tile.depth) if geometry.ByColumns else (tile.depth, tile.columns)
    stage_bytes = 2 * (tile.rows * (tile.depth + VECTOR_HALVES) + lines * (line + VECTOR_HALVES))
    blocks = geometry.blocks(tile)
    # With many blocks, others on the same processor hide the latency that deep staging would.
    stages = max(SHARED_BYTES // stage_bytes if blocks <= 2 * PROCESSORS else 3, 2)
    stages = min(stages, -(-geometry.depth // tile.depth))
    numbers = asdict(geometry) | {
        "TileRows": tile.rows,
        "TileColumns": tile.columns,
        "TileDepth": tile.depth,
        "RowWarps": tile.row_warps,
        "ColumnWarps": tile.column_warps,
        "DepthWarps": tile.depth_warps,
        "Stages": stages,
        "ConstantWeights": step.inputs[1].buffer.contents is not None,
        "YPixel": _pixel_stride(step, step.output),
        "ResidualPixel": _pixel_stride(step, residual or step.output),
    }
    addends = [name for name, view in (("bias", bias), ("residual", residual)) if view]
    macros = {f"HAS_{name.upper()}": "" for name in addends}
    macros["ADDEND_PARAMETERS"] = "".join(f"const T* {name}, " for name in addends)
    macros["ACTIVATE(v)"] = ACTIVATIONS[op.epilogue.activation]
    sum_bytes = 4 * tile.depth_warps * tile.rows * (tile.columns + VECTOR_HALVES)
    return Kernel(
        specialised("product", {"T": step.output.dtype}, numbers, macros),
        blocks=blocks,
        threads=32 * tile.row_warps * tile.column_warps * tile.depth_warps,
        shared_bytes=max(stages * stage_bytes, sum_bytes),
        approximate=fast_math,
    )


def _geometry(step: Step) -> _Geometry | None:
    op, views = step.root.op, (*step.inputs, step.output)
    if step.output.dtype not in HALVES or any(view.span >= INT_LIMIT for view in views):
        return None
    x, w = step.inputs[:2]
    if isinstance(op, MatMul) and len(x.shape) == 2 and x.strides[1] == 1:
        rows, depth = x.shape
        by_columns = w.strides[0] == 1
        found = _Geometry(
            rows, w.shape[1], depth, rows, rows, x.strides[0], max(w.strides), by_columns
        )
    elif isinstance(op, Conv) and op.window.rank <= 2:
        found = _conv_geometry(op, x, w, step.output)
    else:
        return None
    _, residual = op.epilogue.operands(step.inputs)
    pixels = (_pixel_stride(step, view) for view in (step.output, residual) if view)
    whole = math.gcd(found.Columns, found.Channels, found.XPixel, found.WStride, *pixels)
    aligned = all(view.alignment == VECTOR_BYTES for view in views)
    return found if aligned and whole % VECTOR_HALVES == 0 else None


def _conv_geometry(op: Conv, x: View, w: View, y: View) -> _Geometry:
    window = op.window
    geometry = _Geometry(
        Rows=math.prod(y.shape) // y.shape[1],
        Columns=w.shape[0] // op.groups,
        Channels=w.shape[1],
        Width=x.shape[-1],
        OutWidth=y.shape[-1],
        XPixel=x.shape[1],
        WStride=math.prod(w.shape[1:]),
        Groups=op.groups,
        WindowWidth=window.size[-1],
        StrideX=window.strides[-1],
        DilationX=window.dilations[-1],
        PadX=window.before[-1],
    )
    if window.rank == 1:
        return geometry
    return replace(
        geometry,
        Height=x.shape[2],
        OutHeight=y.shape[2],
        WindowHeight=window.size[0],
        StrideY=window.strides[0],
        DilationY=window.dilations[0],
        PadY=window.before[0],
    )


def _pixel_stride(step: Step, view: View) -> int:
    matrix = as_pixels(view) if isinstance(step.root.op, Conv) else view
    assert matrix
    return matrix.strides[-2]


def _fitted(tile: ProductTile, depth: int) -> ProductTile:
    """The tile, no deeper than a short product needs."""
    while tile.depth > 16 and tile.depth // 2 >= depth:
        halved = tile.depth // 2
        tile = replace(tile, depth=halved, depth_warps=min(tile.depth_warps, max(halved // 32, 1)))
    return tile


def _cycles(geometry: _Geometry, tile: ProductTile) -> float:
    depth_tiles = -(-geometry.depth // tile.depth)
    moved = 2 * (tile.rows + tile.columns) * geometry.depth
    moved += 4 * tile.rows * tile.columns * tile.depth_warps
    multiplied = tile.rows * tile.columns * tile.depth * depth_tiles
    block = moved / BYTES_PER_CYCLE + multiplied / MULTIPLY_ADDS_PER_CYCLE
    return -(-geometry.blocks(tile) // PROCESSORS) * (block + CYCLES_PER_TILE * depth_tiles)
