"""Specialise the wgmma kernel for two products in a row."""

from dataclasses import dataclass, replace

from perfgate_engine.codegen.emitter import Emitter
from perfgate_engine.codegen.gemm import Gemm, gemm_of
from perfgate_engine.codegen.result import result_functions
from perfgate_engine.codegen.source import Kernel, TensorMap, specialised
from perfgate_engine.codegen.warpgroup import (
    REGISTERS,
    SWIZZLE_PERIOD,
    instruction,
    result_lanes,
    weights_map,
)
from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ops.movement import Reshape
from perfgate_engine.plan.pairs import CHUNK
from perfgate_engine.plan.placement import channel_axis
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_HALVES, View
from perfgate_engine.targets import Hardware

LINE_BYTES = 2 * CHUNK
SPARE_BYTES = 4 * SWIZZLE_PERIOD
"""For aligning the start, and for the barriers behind each of three rings."""
MIN_STAGES = 2
MAX_STAGES = 4
WORKING_REGISTERS = 80
"""What a consumer needs besides the second product's sums."""
GROUPS = (3, 2)
"""Four were no quicker, and neither was loading a residual two chunks early."""


@dataclass(frozen=True)
class PairTile:
    groups: int
    """Warpgroups, of 64 rows each."""
    x_stages: int

    @property
    def rows(self) -> int:
        return 64 * self.groups

    def __str__(self) -> str:
        return f"both products in wgmma tiles of {self.rows} rows"


def pair_tiles(step: Step, hardware: Hardware) -> list[PairTile]:
    """Tiles worth timing, the likeliest first. None where the kernel cannot run."""
    first, second = map(gemm_of, step.chain)
    if not (hardware.has_warpgroups and first and second and all(map(_suits_tma, (first, second)))):
        return []
    least = min(MIN_STAGES, first.geometry.Columns // CHUNK)

    def fits(tile: PairTile) -> bool:
        has_room = _stages(first, second, tile, hardware) >= least
        return has_room and _spare_registers(second, tile) >= 0

    def busiest(tile: PairTile) -> int:
        return -(-first.geometry.Rows // (tile.rows * hardware.processors)) * tile.rows

    deepest = (next(filter(fits, (PairTile(n, 2), PairTile(n, 1))), None) for n in GROUPS)
    return sorted(filter(None, deepest), key=busiest)


def pair_kernel(step: Step, tile: PairTile, hardware: Hardware, approximate: bool) -> Kernel:
    first, second = map(gemm_of, step.chain)
    assert first and second
    g, columns = first.geometry, second.geometry.Columns
    stages, lanes = _stages(first, second, tile, hardware), result_lanes(step.chain[1], columns)
    blocks = min(-(-g.Rows // tile.rows), hardware.processors)
    shared_bytes = _rows_bytes(first, tile) + stages * _stage_bytes(first, second) + SPARE_BYTES
    producer, consumer = REGISTERS[tile.groups]
    numbers = {
        "Rows": g.Rows,
        "Depth": g.Channels,
        "Between": g.Columns,
        "Columns": columns,
        "Groups": tile.groups,
        "XStages": tile.x_stages,
        "Stages": stages,
        "Blocks": blocks,
        "SharedBytes": shared_bytes,
        "ProducerRegisters": producer,
        "ConsumerRegisters": consumer,
        "SpareBytes": 4 * (_spare_registers(second, tile) + CHUNK // 2),
    }
    making = _making(step)
    x, w = first.x.dtype, first.w.dtype
    macros = _places(step, making) | instruction(x, w, CHUNK)
    macros |= {f"NEXT_{name}": text for name, text in instruction(x, w, columns).items()}
    generated = (
        result_functions(making, VECTOR_HALVES),
        "#undef PARAMETERS\n#undef ARGUMENTS",
        result_functions(step.chain[1], lanes, prefix="Next"),
    )
    number, x_box = step.inputs.index, (LINE_BYTES, tile.rows)
    return Kernel(
        specialised("pair", first.types, numbers, macros, *generated),
        blocks=blocks,
        threads=128 * (tile.groups + 1),
        shared_bytes=shared_bytes,
        approximate=approximate,
        maps=(
            TensorMap(number(first.x), (2 * g.Channels, g.Rows), (2 * g.XPixel,), x_box),
            weights_map(number(first.w), first, (LINE_BYTES, CHUNK), VECTOR_HALVES),
            weights_map(number(second.w), second, (LINE_BYTES, columns), lanes),
        ),
    )


def _suits_tma(gemm: Gemm) -> bool:
    return gemm.geometry.ByColumns and min(gemm.geometry.XPixel, gemm.geometry.WStride) > 0


def _making(step: Step) -> Step:
    """The first region. It writes one row to `held`, and its own output only if the pair does."""
    first = step.chain[0]
    assert first.anchor
    shape, axis = first.anchor.shape, channel_axis(first.anchor)
    row = View(
        replace(first.output.buffer), shape, tuple(int(a == axis) for a in range(len(shape)))
    )
    results = {"held": (Node(Reshape(shape), (first.root,), first.anchor.type), row)}
    if not step.handed_on:
        results["y"] = first.root, first.output
    body = Graph(first.body.inputs, {name: root for name, (root, _) in results.items()})
    return replace(first, body=body, outputs=tuple(view for _, view in results.values()))


def _places(step: Step, making: Step) -> dict[str, str]:
    """The kernel's parameters, and which of them each region's functions take."""
    parameters = [*step.body.inputs, *step.body.outputs]
    names, second = dict(zip(step.places, parameters, strict=True)), step.chain[1]

    def arguments(part: Step, given: list[str]) -> str:
        return ", ".join(given + ["alarm"] * part.reads_indices)

    return {
        "STEP_PARAMETERS": Emitter(step, lanes=1).parameters,
        "STEP_ARGUMENTS": arguments(step, parameters),
        "FIRST_PLACES(held)": arguments(making, [names.get(x, "held") for x in making.places]),
        "SECOND_PLACES": arguments(second, [names.get(x, "nullptr") for x in second.places]),
    }


def _spare_registers(second: Gemm, tile: PairTile) -> int:
    used = second.geometry.Columns // 2 + WORKING_REGISTERS
    return REGISTERS[tile.groups][1] - used


def _parts(first: Gemm) -> int:
    """The lines that a row of x takes."""
    return -(-2 * first.geometry.Channels // LINE_BYTES)


def _rows_bytes(first: Gemm, tile: PairTile) -> int:
    """For x, and for a chunk of the value between."""
    return (tile.x_stages * _parts(first) + 1) * tile.rows * LINE_BYTES


def _stage_bytes(first: Gemm, second: Gemm) -> int:
    return (_parts(first) * CHUNK + second.geometry.Columns) * LINE_BYTES


def _stages(first: Gemm, second: Gemm, tile: PairTile, hardware: Hardware) -> int:
    """One for each chunk if all the weights fit."""
    room = hardware.shared_bytes - SPARE_BYTES - _rows_bytes(first, tile)
    fitting, chunks = room // _stage_bytes(first, second), first.geometry.Columns // CHUNK
    return chunks if fitting >= chunks else min(fitting, MAX_STAGES)
