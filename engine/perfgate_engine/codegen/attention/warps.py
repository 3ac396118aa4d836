"""Specialise the mma.sync attention kernel, which also splits a long cache across the card."""

from dataclasses import dataclass, replace

from perfgate_engine.codegen.attention.problem import Problem, even_tile, padded
from perfgate_engine.codegen.source import Kernel
from perfgate_engine.ir.types import FLOAT32
from perfgate_engine.plan.views import VECTOR_HALVES
from perfgate_engine.targets import Hardware

WARP_ROWS = 16
MERGE_THREADS = 128
PARTS_A_THREAD = 4
MAX_SPLITS = 64
MIN_SPLIT_KEYS = 64
MAX_WARPS = 12
FRAGMENT_COLUMNS = 320
"""The keys of a tile and the width of a head that a thread has registers for, together."""


@dataclass(frozen=True)
class WarpTile:
    row_warps: int
    warp_keys: int
    key_warps: int = 1
    stages: int = 2
    splits: int = 1
    """The blocks that divide one row's keys."""

    @property
    def rows(self) -> int:
        return self.row_warps * WARP_ROWS

    @property
    def keys(self) -> int:
        return self.key_warps * self.warp_keys

    def __str__(self) -> str:
        keys = f"{self.key_warps}x" * (self.key_warps > 1) + f"{self.warp_keys} keys"
        splits = f", split {self.splits} ways" * (self.splits > 1)
        return f"{self.rows} queries by {keys} in {self.stages} stages{splits}"


def warp_tiles(problem: Problem, hardware: Hardware, exhaustive: bool) -> list[WarpTile]:
    """Tiles worth timing, the likeliest first."""
    sizes = [(4, 64), (8, 64), (4, 128), (2, 128), (4, 32), (7, 112)]
    if exhaustive:
        sizes += [(warps, keys) for warps in (1, 2, 4, 8) for keys in (32, 48, 64, 96, 128)]
    by_rows = [WarpTile(*size) for size in sizes]
    by_keys = _dividing_keys(problem, hardware, exhaustive)
    tiles = (by_keys or by_rows) if problem.has_few_rows else by_rows + by_keys
    return list(dict.fromkeys(filter(None, (_fitted(problem, tile, hardware) for tile in tiles))))


def warp_kernel(problem: Problem, tile: WarpTile) -> Kernel:
    numbers = {
        "PaddedWidth": padded(problem.width),
        "PaddedValueWidth": padded(problem.value_width),
        "RowWarps": tile.row_warps,
        "KeyWarps": tile.key_warps,
        "WarpKeys": tile.warp_keys,
        "Stages": tile.stages,
        "Splits": tile.splits,
    }
    kernel = Kernel(
        problem.source("warps", problem.group, numbers),
        blocks=problem.row_blocks(tile.rows, problem.group) * tile.splits,
        threads=tile.row_warps * tile.key_warps * 32,
        shared_bytes=_shared_bytes(problem, tile),
    )
    if tile.splits == 1:
        return kernel
    workspace_bytes = problem.row_blocks(1, 1) * tile.splits * _part_bytes(problem)
    return replace(kernel, workspace_bytes=workspace_bytes, then=_merge(problem, tile.splits))


def _merge(problem: Problem, splits: int) -> Kernel:
    team = 1 << ((splits - 1) // PARTS_A_THREAD).bit_length()
    threads = problem.row_blocks(1, 1) * problem.value_width // 4 * team
    numbers = {"Splits": splits, "Team": team, "Threads": MERGE_THREADS}
    source = problem.source("merge", problem.group, numbers)
    return Kernel(source, blocks=-(-threads // MERGE_THREADS), threads=MERGE_THREADS)


def _dividing_keys(problem: Problem, hardware: Hardware, exhaustive: bool) -> list[WarpTile]:
    """Where the rows leave warps or SMs idle, tiles that give those a share of the keys."""
    row_warps = min(-(-problem.queries * problem.group // WARP_ROWS), 4)
    blocks = problem.row_blocks(row_warps * WARP_ROWS, problem.group)
    if problem.keys <= 32 or (row_warps > 2 and blocks > hardware.processors // 2):
        return []
    most = min(max(problem.keys // MIN_SPLIT_KEYS, 1), MAX_SPLITS)
    once, twice, often = (min(max(n * hardware.processors // blocks, 1), most) for n in (1, 2, 4))
    key_warps = 4 if row_warps <= 2 else 2
    streaming = [
        WarpTile(row_warps, 16, key_warps, 3, twice),
        WarpTile(row_warps, 16, key_warps * 2, 3, once),
        WarpTile(row_warps, 16, key_warps, 4, once),
        WarpTile(row_warps, 16, key_warps * 2, 2, max(once // 2, 1)),
    ]
    if exhaustive:
        streaming += [
            WarpTile(row_warps, keys, warps, stages, splits)
            for keys, warps, stages in [(16, 2, 3), (16, key_warps, 2), (32, key_warps, 3)]
            for splits in (once, twice, often)
        ]
    # A short cache is read all at once, and needs no second kernel.
    warps = min(MAX_WARPS // row_warps, -(-problem.keys // 16))
    at_once = [WarpTile(row_warps, min(padded(-(-problem.keys // warps)), 64), warps)]
    if row_warps > 1:
        at_once.append(WarpTile(1, 32, 4))
    return at_once + streaming if problem.keys <= 512 else streaming + at_once


def _fitted(problem: Problem, tile: WarpTile, hardware: Hardware) -> WarpTile | None:
    """No larger than the problem, the registers and shared memory allow."""
    row_warps = min(tile.row_warps, -(-problem.queries * problem.group // WARP_ROWS))
    keys = -(-problem.keys // (8 * tile.splits)) * 8
    longest = min(tile.warp_keys, (FRAGMENT_COLUMNS - problem.value_width) // 16 * 16)
    warp_keys = even_tile(-(-keys // tile.key_warps), longest)
    key_warps = min(tile.key_warps, -(-keys // warp_keys))
    stages = min(tile.stages, -(-keys // (key_warps * warp_keys)))
    tile = WarpTile(row_warps, warp_keys, key_warps, stages, tile.splits)
    if _shared_bytes(problem, tile) <= hardware.shared_bytes:
        return tile
    if stages > 2:
        return _fitted(problem, replace(tile, stages=stages - 1), hardware)
    if warp_keys > 16:
        return _fitted(problem, replace(tile, warp_keys=warp_keys - 16, stages=2), hardware)
    fewer_warps = replace(tile, key_warps=key_warps // 2, stages=2)
    return _fitted(problem, fewer_warps, hardware) if key_warps > 1 else None


def _shared_bytes(problem: Problem, tile: WarpTile) -> int:
    key_line, value_line = (padded(n) + VECTOR_HALVES for n in (problem.width, problem.value_width))
    key_bytes = key_line * problem.k.dtype.itemsize + value_line * problem.v.dtype.itemsize
    held = tile.rows * key_line * problem.q.dtype.itemsize + tile.stages * tile.keys * key_bytes
    parts = tile.key_warps * min(tile.rows, problem.queries * problem.group)
    is_merged = tile.key_warps * tile.splits > 1
    return max(held, parts * _part_bytes(problem) * is_merged)


def _part_bytes(problem: Problem) -> int:
    return (problem.value_width + 4) * FLOAT32.itemsize
