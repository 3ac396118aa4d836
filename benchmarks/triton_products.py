"""A persistent GEMM in Triton with the work after it, as the peer of the engine's own kernels."""

from dataclasses import dataclass

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

DEPTH_BYTES = 128


@dataclass(frozen=True)
class Tile:
    rows: int
    columns: int
    warps: int
    stages: int
    blocks_per_sm: int = 1


TILES = [
    *(Tile(128, 256, 8, stages) for stages in (2, 3)),
    *(Tile(128, 128, warps, stages) for warps in (4, 8) for stages in (4, 5)),
    *(Tile(128, 128, warps, 2, blocks_per_sm=2) for warps in (4, 8)),
    Tile(64, 128, 4, 3, blocks_per_sm=2),
    Tile(64, 64, 4, 5, blocks_per_sm=2),
]
"""None specialises its warps: Triton 3.6 cannot compile that with this kernel's store."""


def linear(
    tile: Tile,
    x: torch.Tensor,
    w: torch.Tensor,
    bias: torch.Tensor,
    residual: torch.Tensor | None,
    scales: tuple[float, float],
) -> torch.Tensor:
    """`x @ w.T + bias`, plus the residual or else through GELU. The result has the type of `x`.

    `scales` dequantise the sums and quantise the result, where that type has 8 bits. The tile
    must divide the result.
    """
    (rows, depth), columns = x.shape, len(w)
    y, step = x.new_empty(rows, columns), DEPTH_BYTES // x.itemsize
    blocks = rows // tile.rows * (columns // tile.columns)
    sms = torch.cuda.get_device_properties(x.device).multi_processor_count
    blocks = min(blocks, sms * tile.blocks_per_sm)
    parts = [(x, tile.rows, step), (w, tile.columns, step), (y, tile.rows, tile.columns)]
    maps = [TensorDescriptor.from_tensor(tensor, block) for tensor, *block in parts]
    sizes = rows, columns, depth, tile.rows, tile.columns, step, blocks
    _linear[(blocks,)](
        *maps,
        bias,
        residual,
        *scales,
        *sizes,
        num_warps=tile.warps,
        num_stages=tile.stages,
    )
    return y


@triton.jit
def _linear(
    x: tl.tensor_descriptor,
    w: tl.tensor_descriptor,
    y: tl.tensor_descriptor,
    bias: tl.tensor,
    residual: tl.tensor,
    scale: float,
    result_scale: float,
    rows: tl.constexpr,
    columns: tl.constexpr,
    depth: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_columns: tl.constexpr,
    step: tl.constexpr,
    blocks: tl.constexpr,
) -> None:
    across: tl.constexpr = columns // tile_columns
    count: tl.constexpr = rows // tile_rows * across
    sum_type: tl.constexpr = tl.int32 if x.dtype == tl.int8 else tl.float32
    for tile in tl.range(tl.program_id(0), count, blocks, flatten=True):
        row, column = tile // across * tile_rows, tile % across * tile_columns
        sums = tl.zeros((tile_rows, tile_columns), sum_type)
        for k in range(0, depth, step):
            sums = tl.dot(x.load([row, k]), w.load([column, k]).T, sums, out_dtype=sum_type)
        own_columns = column + tl.arange(0, tile_columns)[None, :]
        z = sums.to(tl.float32) * scale + tl.load(bias + own_columns)
        if residual is not None:
            own_rows = row + tl.arange(0, tile_rows)[:, None]
            z += tl.load(residual + own_rows * columns + own_columns)
        else:
            z *= 0.5 + 0.5 * _ptx(z * (0.7978846 + 0.03567741 * z * z), "tanh.approx.f32 $0, $1;")
        if x.dtype == tl.int8:
            z = tl.clamp(_ptx(z * (1 / result_scale), "cvt.rni.f32.f32 $0, $1;"), -128, 127)
        elif x.dtype == tl.float8e4nv:
            z *= 1 / result_scale
        y.store([row, column], z.to(y.dtype))


@triton.jit
def _ptx(x: tl.tensor, instruction: tl.constexpr) -> tl.tensor:
    return tl.inline_asm_elementwise(instruction, "=f,f", [x], tl.float32, is_pure=True, pack=1)
