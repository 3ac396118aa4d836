"""Specialise the wgmma attention kernel, which is Hopper's."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from perfgate_engine.codegen.attention.problem import Problem, even_tile
from perfgate_engine.codegen.source import Kernel, TensorMap
from perfgate_engine.codegen.warpgroup import BARRIER_BYTES, PTX_TYPES, REGISTERS, SWIZZLE_PERIOD
from perfgate_engine.plan.layout import FEW_ROWS
from perfgate_engine.plan.views import VECTOR_BYTES, View
from perfgate_engine.targets import Hardware

GROUP_ROWS = 64
MAX_STAGES = 4
WORKING_REGISTERS, LOOP_REGISTERS = 32, 24
"""What a thread needs besides its scores, weights, biases and results, and more for a loop."""

RESIDENT_REGISTERS = {1: 255, 2: 168, 3: 128}
"""For a thread, by the number of blocks of one warpgroup and one more warp that share an SM."""

WORTH_A_KEPT_BIAS = 1.15
"""How many times fewer blocks may run, so that each meets the same bias in every turn."""

RESERVED_BYTES = 1024
"""Of an SM's shared memory, for each block."""


@dataclass(frozen=True)
class GroupTile:
    groups: int
    keys: int
    resident: int = 1
    """The blocks that share an SM."""

    @property
    def rows(self) -> int:
        return self.groups * GROUP_ROWS

    def __str__(self) -> str:
        return f"wgmma, {self.rows} queries by {self.keys} keys, {self.resident} to an SM"


TILES = (GroupTile(2, 128), GroupTile(3, 128), GroupTile(1, 128, 2), GroupTile(1, 64, 3))
SINGLE_TILES = (GroupTile(1, 256, 3), GroupTile(1, 256, 2), GroupTile(2, 256))
"""Tried where they hold all keys at once."""
MORE_TILES = (
    GroupTile(2, 176),
    GroupTile(2, 96),
    GroupTile(2, 64),
    GroupTile(3, 64),
    GroupTile(1, 64, 2),
    GroupTile(1, 208),
)


def group_tiles(problem: Problem, hardware: Hardware, exhaustive: bool) -> list[GroupTile]:
    """Tiles worth timing, the likeliest first. None where the kernel cannot or should not run."""
    has_lines = all(view.strides[2] for view in (problem.q, problem.k, problem.v))
    fills_tiles = min(problem.queries, problem.keys) > FEW_ROWS
    if not (hardware.has_warpgroups and has_lines and fills_tiles):
        return []

    def fitting(tiles: Iterable[GroupTile]) -> list[GroupTile]:
        return list(filter(None, (_fitted(problem, tile, hardware) for tile in tiles)))

    single = [tile for tile in fitting(SINGLE_TILES) if tile.keys >= problem.keys]
    tiles = single + fitting(TILES + MORE_TILES) if exhaustive else single or fitting(TILES)
    return list(dict.fromkeys(tiles))


def group_kernel(problem: Problem, tile: GroupTile, hardware: Hardware) -> Kernel:
    line = _line_bytes(problem)
    query_stages, stages = _stages(problem, tile, hardware)
    query_bytes, tile_bytes = _slot_bytes(problem, tile)
    producer, consumer = REGISTERS[tile.groups]
    blocks = _blocks(problem, tile, hardware)
    threads = 128 * tile.groups + (128 if producer else 32)
    numbers = {
        "Groups": tile.groups,
        "TileKeys": tile.keys,
        "LineBytes": line,
        "QueryStages": query_stages,
        "Stages": stages,
        "Blocks": blocks,
        "Threads": threads,
        "Resident": tile.resident,
        "ProducerRegisters": producer,
        "ConsumerRegisters": consumer,
    }
    boxes = [(problem.q, tile.rows), (problem.k, tile.keys), (problem.v, tile.keys)]
    held = query_stages * query_bytes + stages * tile_bytes
    return Kernel(
        problem.source("warpgroups", 1, numbers, _instructions(problem, tile)),
        blocks=blocks,
        threads=threads,
        shared_bytes=held + SWIZZLE_PERIOD + BARRIER_BYTES,
        maps=tuple(_map(n, view, line, lines) for n, (view, lines) in enumerate(boxes)),
    )


def _fitted(problem: Problem, tile: GroupTile, hardware: Hardware) -> GroupTile | None:
    """With as many of its keys as registers and shared memory hold, unless that is too few."""
    groups = min(tile.groups, -(-problem.queries // GROUP_ROWS))
    registers = REGISTERS[groups][1] if groups > 1 else RESIDENT_REGISTERS[tile.resident]
    for longest in range(tile.keys, 32, -16):
        tile = replace(tile, groups=groups, keys=even_tile(problem.keys, longest))
        least_stages = 1 + (tile.keys < problem.keys)
        has_room = _stages(problem, tile, hardware)[1] >= least_stages
        if has_room and _registers(problem, tile) <= registers:
            return tile
    return None


def _registers(problem: Problem, tile: GroupTile) -> int:
    bias = problem.bias
    biases = tile.keys // 16 * bias.dtype.itemsize * (1 + bool(bias.strides[2])) if bias else 0
    scores, weights, results = tile.keys // 2, tile.keys // 4, problem.value_width // 2
    if tile.keys >= problem.keys:
        return max(scores, results) + weights + biases + WORKING_REGISTERS
    return scores + biases + weights + results + WORKING_REGISTERS + LOOP_REGISTERS


def _blocks(problem: Problem, tile: GroupTile, hardware: Hardware) -> int:
    """With a whole number of the bias's periods, each block keeps its part in registers."""
    work, most = problem.row_blocks(tile.rows, 1), hardware.processors * tile.resident
    period = work // problem.q.shape[0] * (problem.bias or problem.q).shape[0]
    whole = most // period * period
    is_as_quick = whole * WORTH_A_KEPT_BIAS >= most and problem.keys <= tile.keys
    return min(work, whole if is_as_quick else most)


def _turns(problem: Problem, tile: GroupTile, hardware: Hardware) -> int:
    return -(-problem.row_blocks(tile.rows, 1) // _blocks(problem, tile, hardware))


def _line_bytes(problem: Problem) -> int:
    """The longer line, unless the shorter wastes less."""
    return 128 if all(-n % 64 < 32 for n in (problem.width, problem.value_width)) else 64


def _slot_bytes(problem: Problem, tile: GroupTile) -> tuple[int, int]:
    """Of a block of queries, and of a tile of keys with its values."""
    line = _line_bytes(problem)
    key, value = (-(-2 * n // line) * line for n in (problem.width, problem.value_width))
    return tile.rows * key, tile.keys * (key + value)


def _stages(problem: Problem, tile: GroupTile, hardware: Hardware) -> tuple[int, int]:
    """For queries, and for keys and values. Both rings reach about equally far ahead."""
    room = (hardware.shared_bytes + RESERVED_BYTES) // tile.resident - RESERVED_BYTES
    room -= SWIZZLE_PERIOD + BARRIER_BYTES
    query_bytes, tile_bytes = _slot_bytes(problem, tile)
    tiles, turns = -(-problem.keys // tile.keys), _turns(problem, tile, hardware)
    for stages in range(min(MAX_STAGES, tiles * turns), 0, -1):
        wanted = min(max(stages // tiles, 2), turns)
        query_stages = min((room - stages * tile_bytes) // query_bytes, wanted)
        if query_stages >= (wanted if stages > 2 else 1):
            return query_stages, stages
    return 0, 0


def _map(number: int, view: View, line_bytes: int, lines: int) -> TensorMap:
    """An axis that is broadcast has one element, which the kernel asks for every time."""
    size, axes = view.dtype.itemsize, (2, 1, 0)
    extents = (view.shape[axis] if view.strides[axis] else 1 for axis in axes)
    strides = (view.strides[axis] * size or VECTOR_BYTES for axis in axes)
    box = (line_bytes, lines, 1, 1)
    return TensorMap(number, (view.shape[3] * size, *extents), tuple(strides), box, reads_on=False)


def _instructions(problem: Problem, tile: GroupTile) -> dict[str, str]:
    """Scores have both operands in shared memory. Values lie transposed, and meet registers."""
    kind = PTX_TYPES[problem.q.dtype]

    def spelled(name: str, columns: int, rest: str) -> dict[str, str]:
        count = columns // 2
        sums = ", ".join(f"%{number}" for number in range(count))
        operands = rest.format(*(f"%{count + number}" for number in range(6)))
        wgmma = f"wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{kind}.{kind}"
        keep = f".reg .pred keep; setp.ne.b32 keep, %{count}, 0;"
        return {
            f"WGMMA_{name}": f'"{{ {keep} {wgmma} {{{sums}}}, {operands}; }}"',
            f"{name}(s)": ", ".join(f'"+f"(s[{n // 4}][{n % 4}])' for n in range(count)),
        }

    scores = spelled("SCORES", tile.keys, "{1}, {2}, keep, 1, 1, 0, 0")
    return scores | spelled(
        "VALUES", problem.value_width, "{{{2}, {3}, {4}, {5}}}, {1}, keep, 1, 1, 1"
    )
