"""Specialise the attention kernel for a step."""

from dataclasses import dataclass

from perfgate_engine.codegen.source import Kernel, specialised, stored_type
from perfgate_engine.ops.linalg import Attention
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_HALVES

WARP_QUERIES = 16


@dataclass(frozen=True)
class AttentionTile:
    warps: int
    keys: int

    def __str__(self) -> str:
        return f"{self.warps * WARP_QUERIES} queries by {self.keys} keys"


def attention_tiles(step: Step, exhaustive: bool) -> list[AttentionTile]:
    """Tiles worth timing, the likeliest first."""
    queries, keys = (view.shape[2] for view in step.inputs[:2])
    choices = [(4, 64), (8, 64), (4, 128), (2, 128), (4, 32), (7, 112)]
    if exhaustive:
        choices += [(warps, tile) for warps in (1, 2, 4, 8) for tile in (32, 48, 64, 96, 128)]
    tiles = (
        AttentionTile(min(warps, -(-queries // WARP_QUERIES)), min(tile, _padded(keys)))
        for warps, tile in choices
    )
    return list(dict.fromkeys(tiles))


def attention_kernel(step: Step, tile: AttentionTile) -> Kernel:
    op = step.root.op
    assert isinstance(op, Attention)
    q, k, v, *bias = step.inputs
    batch, heads, queries, width = q.shape
    keys, value_width = v.shape[2:]
    stages = 1 + (keys > tile.keys)
    numbers: dict[str, float] = {
        "Scale": float(op.scale),
        "Heads": heads,
        "Queries": queries,
        "Keys": keys,
        "Width": width,
        "ValueWidth": value_width,
        "PaddedWidth": _padded(width),
        "PaddedValueWidth": _padded(value_width),
        "Warps": tile.warps,
        "TileKeys": tile.keys,
        "Stages": stages,
    }
    for name, view in zip(
        ("Q", "K", "V", "Y", "Bias"), (q, k, v, step.output, *bias), strict=False
    ):
        axes = zip(("Batch", "Head", "Line"), view.strides, strict=False)
        numbers |= {name + axis: stride for axis, stride in axes}
    macros = {"BIAS_PARAMETER": ""}
    for view in bias:
        macros = {"HAS_BIAS": "", "BIAS_PARAMETER": f"const {stored_type(view.dtype)}* bias,"}
        aligned = view.alignment // view.dtype.itemsize
        even = not any(n % 2 for n in (keys, aligned, *view.strides[:3]))
        numbers |= {"BiasKey": view.strides[3], "BiasInPairs": even and view.strides[3] == 1}

    block_queries = tile.warps * WARP_QUERIES
    key_line, value_line = _padded(width) + VECTOR_HALVES, _padded(value_width) + VECTOR_HALVES
    held = block_queries * max(key_line, value_line) + stages * tile.keys * (key_line + value_line)
    return Kernel(
        specialised("attention", {"T": q.dtype}, numbers, macros),
        blocks=batch * heads * -(-queries // block_queries),
        threads=tile.warps * 32,
        shared_bytes=held * q.dtype.itemsize,
    )


def _padded(extent: int) -> int:
    """Tensor cores multiply 16 deep."""
    return -(-extent // 16) * 16
