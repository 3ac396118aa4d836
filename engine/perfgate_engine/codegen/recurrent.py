"""Specialise the recurrent kernel for a step, and say how it may be spread over the card."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product

from perfgate_engine.codegen.source import Kernel, computed_type, literal, specialised
from perfgate_engine.ir.graph import Graph
from perfgate_engine.ir.types import HALVES
from perfgate_engine.ops.pointwise import Pointwise
from perfgate_engine.ops.recurrent import Phase, Recurrence
from perfgate_engine.plan.steps import Step
from perfgate_engine.targets import Hardware

TILE_LINES = 16
CHUNK_BYTES = 64
UNIT_MULTIPLE = 8
"""A block's units fill whole vectors."""
MAX_ROWS = 128
REGISTERS, THREAD_REGISTERS, SPARE_REGISTERS = 1 << 16, 255, 36
"""Of an SM; the most that a thread can have; what it needs for addresses and the cell's work."""
QUICK_TEAMS, EXHAUSTIVE_TEAMS = 6, 16


@dataclass(frozen=True)
class Layer:
    steps: int
    batch: int
    directions: int
    gates: int
    hidden: int
    phases: int
    states: int
    itemsize: int
    on_tensor_cores: bool

    @staticmethod
    def of(step: Step) -> "Layer":
        (x, _, _, *states), op = step.inputs, step.root.op
        assert isinstance(op, Recurrence)
        steps, batch, directions, gates, hidden = x.shape
        sizes = steps, batch, directions, gates, hidden, len(op.phases), len(states)
        return Layer(*sizes, x.dtype.itemsize, x.dtype in HALVES or step.tf32)


@dataclass(frozen=True)
class Team:
    """The blocks that take some rows through time together."""

    layer: Layer
    units: int
    """Of each block."""
    rows: int
    tile_warps: int
    splits: int
    """A block's warps share out its lines of weights in so many parts, and their depth."""

    @property
    def blocks(self) -> int:
        return _parts(self.layer.hidden, self.units)

    @property
    def jobs(self) -> int:
        return self.layer.directions * _parts(self.layer.batch, self.rows)

    @property
    def has_mail(self) -> bool:
        return self.blocks > 1 and self.layer.steps * self.layer.phases > 1

    @property
    def warps(self) -> int:
        return self.tile_warps * self.splits

    @property
    def warp_tiles(self) -> int:
        return _parts(self.layer.gates * self.units, TILE_LINES * self.tile_warps)

    @property
    def warp_chunks(self) -> int:
        return _parts(self.layer.hidden * self.layer.itemsize, CHUNK_BYTES * self.splits)

    @property
    def cells(self) -> int:
        return _parts(self.units * self.rows, 32 * self.warps)

    @property
    def ahead(self) -> int:
        """Steps whose inputs are fetched at once. A step of one cell is shorter than a load."""
        return 4 if self.cells == 1 else 1

    @property
    def shared_bytes(self) -> int:
        sums = self.splits * (self.tile_warps * self.warp_tiles * TILE_LINES + 4)
        return self.rows * ((self.splits * self.warp_chunks | 1) * CHUNK_BYTES + 4 * sums)

    @property
    def chunks_in_registers(self) -> int:
        """How many chunks of its weights a warp has room for."""
        layer = self.layer
        sums = 4 * _parts(self.rows, 8) if layer.on_tensor_cores else 2 * self.rows
        used = self.warp_tiles * sums + self.cells * (
            2 * self.ahead * layer.gates + layer.states + 4
        )
        room = min(THREAD_REGISTERS, REGISTERS // (32 * self.warps) // 8 * 8) - SPARE_REGISTERS
        return (room - used) // (8 * self.warp_tiles)

    @property
    def is_resident(self) -> bool:
        return self.warp_chunks <= self.chunks_in_registers

    def count(self, hardware: Hardware) -> int:
        """Blocks that wait for each other must all be on the card at once."""
        return min(self.jobs, hardware.processors // self.blocks)

    def cycles(self, hardware: Hardware) -> float:
        """A rough time of one step, to choose what tuning tries."""
        layer, turns = self.layer, _parts(self.warps, 4)
        pieces = self.warp_tiles * self.warp_chunks
        if layer.on_tensor_cores:
            reads = self.warp_chunks * _parts(self.rows, 8)
            multiply = max(36 * self.warp_chunks, 10 * turns * self.warp_tiles * reads)
            multiply += self.warps * reads * min(4, _parts(self.rows, 2))
        else:
            issued = self.rows * (8 * pieces + 4 * self.warp_chunks + 12 * self.warp_tiles)
            multiply = turns * issued + 16 * self.warp_chunks
        stream = (300 + 32 * self.warps * pieces) / (layer.steps if self.is_resident else 1)
        busy = _parts(min(self.units * self.rows, 32 * self.warps), 128)
        update = self.cells * (120 + busy * (80 + 3 * self.splits * layer.gates))
        mail = self.rows * layer.hidden * layer.itemsize
        exchange = 800 + 10 * min(self.blocks, 32) + mail / 32 if self.has_mail else 0
        each = multiply + stream + update + exchange + 4 * self.warps
        return each * _parts(self.jobs, self.count(hardware))

    def __str__(self) -> str:
        held = "held" if self.is_resident else "streamed"
        warps = f"{self.tile_warps} x {self.splits} warps"
        return f"{self.rows} rows on {self.blocks} blocks of {warps}, weights {held}"


def recurrent_teams(step: Step, hardware: Hardware, exhaustive: bool) -> list[Team]:
    """The likeliest first."""
    found = sorted(_teams(Layer.of(step), hardware), key=lambda team: team.cycles(hardware))
    best: dict[tuple[int, ...], Team] = {}
    for team in found:
        best.setdefault((team.units, team.warps if exhaustive else _parts(team.warps, 4)), team)
    return [*best.values()][: EXHAUSTIVE_TEAMS if exhaustive else QUICK_TEAMS]


def _teams(layer: Layer, hardware: Hardware) -> Iterator[Team]:
    shares = (1 << power for power in range(hardware.processors.bit_length()))
    sizes = {_parts(layer.hidden, n * UNIT_MULTIPLE) * UNIT_MULTIPLE for n in shares}
    for units, tile_warps, splits in product(sorted(sizes), range(1, 17), (1, 2, 4, 8, 16)):
        tiles = _parts(layer.gates * units, TILE_LINES)
        if tile_warps > tiles or tile_warps * splits > 16:
            continue
        at_once = max(1, hardware.processors // _parts(layer.hidden, units) // layer.directions)
        rows = min(_parts(layer.batch, at_once), MAX_ROWS)
        for fewer in sorted({_parts(rows, 1 << power) for power in range(8)}, reverse=True):
            team = Team(layer, units, fewer, tile_warps, splits)
            if team.shared_bytes <= hardware.shared_bytes and team.chunks_in_registers > 0:
                yield team
                if team.is_resident:
                    break


def recurrent_kernel(step: Step, team: Team, hardware: Hardware, approximate: bool) -> Kernel:
    layer = team.layer
    numbers = {
        "OnTensorCores": layer.on_tensor_cores,
        "Teams": team.count(hardware),
        "Blocks": team.blocks,
        "Units": team.units,
        "Rows": team.rows,
        "Warps": team.warps,
        "Splits": team.splits,
        "WarpTiles": team.warp_tiles,
        "WarpChunks": team.warp_chunks,
        "Ahead": team.ahead,
        "Resident": team.is_resident,
    }
    letters = team.jobs * layer.steps * layer.phases if team.has_mail else 0
    macros = {"MAIL_PARAMETER": ", T* mail" if team.has_mail else ""}
    no_mail = [] if team.has_mail else ["constexpr T* mail = nullptr;"]
    return Kernel(
        layer_source("recurrent", step, numbers, macros, *no_mail),
        blocks=team.count(hardware) * team.blocks,
        threads=32 * team.warps,
        shared_bytes=team.shared_bytes,
        approximate=approximate,
        workspace_bytes=math.prod((letters, team.rows, team.blocks, team.units, layer.itemsize)),
        is_cooperative=team.has_mail,
    )


def layer_source(
    name: str, step: Step, numbers: Mapping[str, int], macros: Mapping[str, str], *more: str
) -> str:
    """A hand-written kernel, behind the layer's types, sizes and cells."""
    op, layer = step.root.op, Layer.of(step)
    assert isinstance(op, Recurrence)
    x, _, lengths, *states = step.inputs
    sizes = {
        "Steps": layer.steps,
        "Batch": layer.batch,
        "Directions": layer.directions,
        "Gates": layer.gates,
        "Hidden": layer.hidden,
        "States": layer.states,
        "Kept": op.kept,
        "Phases": layer.phases,
        "Backwards": _bits(op.backwards),
        "PerRow": _bits(state.shape[0] > 1 for state in states),
    }
    pointers = {
        "STATE_PARAMETERS": "".join(f"const T* state{n}, " for n in range(len(states))),
        "STATE_POINTERS": ", ".join(f"state{n}" for n in range(len(states))),
    }
    return specialised(
        name,
        {"T": x.dtype, "Length": lengths.dtype},
        {**sizes, **numbers},
        {**pointers, **macros},
        _by_phase("multiplied", (phase.state for phase in op.phases)),
        _by_phase("first_gate", (phase.gates.start for phase in op.phases)),
        _by_phase("end_gate", (phase.gates.stop for phase in op.phases)),
        *_update(op),
        *more,
    )


def _by_phase(name: str, numbers: Iterable[int]) -> str:
    cases = "".join(f"phase == {phase} ? {number} : " for phase, number in enumerate(numbers))
    return f"constexpr int {name}(int phase) {{ return {cases}0; }}"


def _update(op: Recurrence) -> Iterator[str]:
    yield "inline void update(int direction, int phase, const float* x, const float* sums,"
    yield "                   const float* states, float* next) {"
    for number, phase in enumerate(op.phases):
        bodies = [" ".join(_statements(phase, cell)) for cell in phase.cells]
        first, last = bodies[0], bodies[-1]
        both = first if first == last else f"if (direction == 0) {{ {first} }} else {{ {last} }}"
        yield f"  if (phase == {number}) {{ {both} }}"
    yield "}"


def _statements(phase: Phase, cell: Graph) -> Iterator[str]:
    given = [f"{array}[{gate}]" for array in ("x", "sums") for gate in phase.gates]
    given += [f"states[{number}]" for number in range(len(cell.outputs))]
    names = dict(zip(cell.inputs.values(), given, strict=True))
    for number, node in enumerate(cell.nodes):
        if node.scalar is not None:
            names[node] = literal(node.scalar, node.dtype)
        elif isinstance(node.op, Pointwise):
            names[node] = f"v{number}"
            expression = node.op.c.format(*(names[source] for source in node.inputs))
            yield f"const {computed_type(node.dtype)} v{number} = {expression};"
    for number, node in enumerate(cell.outputs.values()):
        yield f"next[{number}] = {names[node]};"


def _bits(flags: Iterable[bool]) -> int:
    return sum(flag << place for place, flag in enumerate(flags))


def _parts(count: int, size: int) -> int:
    return -(-count // size)
