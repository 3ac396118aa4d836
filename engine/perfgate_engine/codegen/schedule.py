"""The ways in which a region's work can be spread over threads."""

import itertools
import math
from dataclasses import dataclass

from perfgate_engine.codegen.emitter import Emitter
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.index import ZERO, Index, Variable, variable
from perfgate_engine.ops.reduce import Reduction
from perfgate_engine.plan.fusion import Rows
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_BYTES, Order, order_of

MAX_LANES = 8
SECTOR_ELEMENTS = 16
MAX_LINE = 32
LARGE_WINDOW = 25
BUSY_THREADS = 1 << 16
"""About a quarter of the threads that a large GPU holds: with fewer, latency decides."""

ELEMENTS_PER_THREAD = 32
"""Of a row, at most, by default. They stay in registers from one reduction to the next."""


@dataclass(frozen=True)
class Space:
    """What a kernel iterates over. Without a reduction, each element is a row of length 1."""

    rows: Rows
    kept: Order
    """The axes that number the rows, from the slowest in memory to the fastest."""
    swept: Order
    """The reduced axes, likewise."""
    along: bool
    """Whether a row's elements are adjacent in memory. If not, neighbouring rows' are."""

    @property
    def tiled_axis(self) -> int | None:
        """The axis along which one thread may take several rows."""
        return self.kept[-2] if len(self.kept) > 1 and not self.along else None

    @property
    def line(self) -> int:
        """The cells of a window that one turn of a loop over its lines takes."""
        extent = self.rows.shape[self.swept[-1]]
        part = max(cells for cells in range(1, MAX_LINE + 1) if extent % cells == 0)
        return part if part > 2 or extent > 4 * MAX_LINE else extent


@dataclass(frozen=True)
class Patch:
    """For a transpose: a warp takes a few threads' width of several lines of the result.

    Its loads then use whole sectors, as its stores do.
    """

    axis: int
    """Along which the input's elements are adjacent."""
    width: int


@dataclass(frozen=True)
class Schedule:
    lanes: int
    """Adjacent elements that a thread loads at once."""
    threads_per_row: int = 1
    rows_per_thread: int = 1
    """Overlapping windows share their loads. It need not divide the axis."""
    block: int = 128
    patch: Patch | None = None
    by_lines: bool = False
    """Whether it loops over a window's lines, so that large windows fit in registers."""

    def __str__(self) -> str:
        patch = f", patches {self.patch.width} wide" if self.patch else ""
        lines = ", line by line" * self.by_lines
        return (
            f"{self.lanes} lanes, {self.threads_per_row} threads a row, "
            f"{self.rows_per_thread} rows a thread, blocks of {self.block}{patch}{lines}"
        )


def space_of(step: Step) -> Space:
    reduction = next((node for node in step.body.nodes if isinstance(node.op, Reduction)), None)
    rows = Rows.of(reduction) if reduction else Rows(step.root.shape, ())
    order = (
        order_of(_strides_read(step, reduction.inputs[0])[0]) if reduction else step.output.order
    )
    order = tuple(axis for axis in order if rows.shape[axis] > 1)
    kept = tuple(axis for axis in order if axis not in rows.axes)
    swept = tuple(axis for axis in order if axis in rows.axes)
    along = bool(swept) and order[-1] in swept and (step.kind != "window" or rows.length > 32)
    return Space(rows, kept, swept, along)


def schedules(step: Step, exhaustive: bool) -> list[Schedule]:
    """Schedules worth timing, the likeliest first."""
    space = space_of(step)
    lanes = _lanes(step, space)
    found = _along(space, lanes) if space.along else _across(space, lanes, step.kind == "window")
    if step.kind == "window":
        found = _by_lines(step, space, lanes) + found
    if not space.swept:
        found = _transposing(step, space, lanes) + found
    if exhaustive:
        threads = {schedule.threads_per_row for schedule in found}
        threads |= {min(2 * count, 256) for count in threads if space.swept}
        tiles = _tiles(space, (2, 3, 4, 5, 7, 8) if step.kind == "window" else (2, 4))
        choices = ({lanes, max(lanes // 2, 1)}, threads, {1, *tiles}, {64, 128, 256})
        found += [
            Schedule(width, count, rows, max(block, count))
            for width, count, rows, block in itertools.product(*map(sorted, choices))
            # Vectors that run across the ends of lines would not cover a tile of lines.
            if rows == 1 or (count == 1 and space.rows.shape[space.kept[-1]] % width == 0)
        ]
    return list(dict.fromkeys(found))


def _along(space: Space, lanes: int) -> list[Schedule]:
    vectors = space.rows.length // lanes
    most = min(power_of_two(vectors), 1024)
    threads = min(max(power_of_two(space.rows.length / ELEMENTS_PER_THREAD), 8), 256, most)
    while threads < most and threads * space.rows.count < BUSY_THREADS:
        threads *= 2
    counts = [threads, max(threads // 2, 1), min(threads * 2, most)]
    return [Schedule(lanes, count, block=max(count, 128)) for count in counts]


def _across(space: Space, lanes: int, windowed: bool) -> list[Schedule]:
    rows, length = space.rows.count // lanes, space.rows.length
    if not space.swept:
        return _pointwise(space, lanes)
    threads = 1
    while threads * 16 <= length and threads < 64 and threads * rows < BUSY_THREADS:
        threads *= 2
    found = [Schedule(lanes, threads, block=256 if threads > 1 else 128)]
    if rows * threads < BUSY_THREADS:
        found.append(Schedule(min(lanes, 2), threads, block=found[0].block))
    if windowed and threads == 1:
        found += [Schedule(lanes, 1, count) for count in _tiles(space, (2, 4))]
        found += [Schedule(min(lanes, 4), 1, count) for count in _tiles(space, (4, 7))]
    if length >= 8:
        found.append(Schedule(lanes, min(threads * 4, 64), block=256))
    if length >= 256 and space.rows.count <= 1024:
        found.append(Schedule(1, 128, block=512))
    return found


def _pointwise(space: Space, lanes: int) -> list[Schedule]:
    """A device starts about one block a nanosecond, which is too few for small blocks of bytes."""
    if space.rows.count // lanes < 4 * BUSY_THREADS:
        return [Schedule(lanes)]
    in_lines = space.rows.shape[space.kept[-1]] % lanes == 0
    tiles = _tiles(space, (2, 4)) if in_lines else []
    return [
        Schedule(lanes, block=512),
        Schedule(lanes),
        *(Schedule(lanes, 1, n, 256) for n in tiles),
    ]


def _by_lines(step: Step, space: Space, lanes: int) -> list[Schedule]:
    axis, sweeps = space.tiled_axis, sum(isinstance(x.op, Reduction) for x in step.body.nodes)
    cells = space.rows.length
    if axis is None or sweeps != 1 or cells < LARGE_WINDOW or not 1 < space.line < cells:
        return []
    extent, found = space.rows.shape[axis], []
    for width, most in ((2, 16), (4, 8)):
        count = -(-extent // -(-extent // most))
        if space.rows.count // (count * min(lanes, width)) >= BUSY_THREADS // 8:
            found.append(Schedule(min(lanes, width), 1, count, by_lines=True))
    return found


def _transposing(step: Step, space: Space, lanes: int) -> list[Schedule]:
    """None unless a warp's loads would each go to another sector."""
    shape = space.rows.shape
    if space.rows.count < BUSY_THREADS or len(space.kept) < 2:
        return []
    *_, lines, fastest = space.kept
    lanes = math.gcd(lanes, shape[fastest])
    for strides in _strides_read(step, step.root):
        axis = min(space.kept, key=lambda axis: strides[axis] or math.inf)
        if axis == fastest and strides[fastest] >= SECTOR_ELEMENTS and not strides[lines]:
            axis = lines  # It moves through a gather's indices, which often run in order.
        if axis != fastest and strides[fastest] and (axis != lines or shape[fastest] > 4 * lanes):
            block = 256 if lanes >= 4 else 1024
            return [Schedule(lanes, block=block, patch=Patch(axis, width)) for width in (4, 8)]
    return []


def _tiles(space: Space, counts: tuple[int, ...]) -> list[int]:
    axis = space.tiled_axis
    extent = 1 if axis is None or space.rows.length > 49 else space.rows.shape[axis]
    return [count for count in counts if count <= extent]


def _lanes(step: Step, space: Space) -> int:
    """Enough for a whole vector of the narrowest large tensor, where that divides the work."""
    views = step.places
    most = max(view.nbytes for view in views)
    itemsize = min(view.dtype.itemsize for view in views if view.nbytes * 16 >= most)
    widest = min(MAX_LANES, VECTOR_BYTES // itemsize)
    axes = space.swept if space.along else space.kept
    lanes = math.gcd(widest, space.rows.shape[axes[-1]] if axes else 1)
    if lanes < 4 and not space.swept and step.output.is_packed(step.output.order):
        # Vectors may run across the ends of lines: at least the stores stay whole.
        return math.gcd(4, widest, space.rows.count)
    return lanes


def _strides_read(step: Step, node: Node) -> list[list[int]]:
    """How far the node's axes move in each large tensor that it is made from, the largest first."""
    names = [f"axis{axis}" for axis in range(node.rank)]
    emitter = Emitter(step, lanes=1)
    emitter.value(node, tuple(map(variable, names, node.shape)))
    loads = sorted(emitter.loads, key=lambda load: -load[0].nbytes)
    offsets = [offset for view, offset in loads if 2 * view.nbytes >= loads[0][0].nbytes] or [ZERO]
    return [[math.ceil(_stride(offset, name)) for name in names] for offset in offsets]


def _stride(offset: Index, name: str) -> float:
    """Roughly how far the offset moves with a variable."""
    return sum(
        abs(factor) * (atom.name == name)
        if isinstance(atom, Variable)
        else abs(factor) * _stride(atom.base, name) / atom.divisor
        for atom, factor in offset.terms
    )


def power_of_two(number: float) -> int:
    """The first that is not less."""
    return 1 << max(math.ceil(number) - 1, 0).bit_length()
