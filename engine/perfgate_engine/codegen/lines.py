"""Specialise the kernels that work along one axis of a packed [outer, extent, inner] tensor."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from perfgate_engine.codegen.emitter import INT_LIMIT
from perfgate_engine.codegen.schedule import power_of_two
from perfgate_engine.codegen.source import MAX_THREADS, WARP, Kernel, specialised
from perfgate_engine.ir.index import dot, unflatten, variable
from perfgate_engine.ir.types import FLOAT64, INT64, DType, compute_dtype
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.indexing import Accumulate, Append, Scatter, TopIndices
from perfgate_engine.ops.reduce import identity
from perfgate_engine.plan.placement import AlongLines
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_BYTES

THREADS = 128
BUSY_BLOCKS = 128

SCATTER_THREADS = 1 << 16
"""Each of them reads all indices of its line, so more would only repeat that."""
MAX_UPDATES_IN_TURN = 1 << 14
"""With more, it is not worth timing a kernel that goes through them one by one."""
ATOMIC_ELEMENTS = 4
"""Of a thread."""
BUSY_PLACES, MAX_COPIES = 1 << 16, 64
"""Fewer places are held in several copies, since updates of one address wait for each other."""
SPARE_PLACES = 1 << 25
"""Atomic updates hold each place in 8 bytes. Few updates justify no more places than these."""

APPENDED_VECTORS = 16
"""Of a thread. Most have nothing to do, and should not be many."""

LONG_SCAN = 1 << 16
"""From here on, reading all that comes before a stretch takes longer than a launch."""

MAX_COUNTED_EXTENT = 128
"""Counting ranks takes the square of a line's length at worst."""
MAX_HELD_BYTES = 128
"""Of keys, in the registers of one thread."""


@dataclass(frozen=True)
class _Lines:
    dtype: DType
    outer: int
    extent: int
    inner: int

    @property
    def columns(self) -> int:
        """The neighbouring lines that one warp takes."""
        return min(power_of_two(self.inner), WARP)

    @property
    def bands(self) -> int:
        return self.outer * -(-self.inner // self.columns)

    def kernel(
        self,
        name: str,
        blocks: int,
        threads: int,
        numbers: Mapping[str, float],
        macros: Mapping[str, str] = {},
        **types: DType,
    ) -> Kernel:
        shape = {"Outer": self.outer, "Extent": self.extent, "Inner": self.inner}
        types = {"T": self.dtype, "Wide": compute_dtype(self.dtype), **types}
        body = specialised(name, types, {**shape, "Threads": threads, **numbers}, macros)
        return Kernel(body, blocks, threads)


def line_kernels(step: Step, op: AlongLines) -> dict[str, Callable[[], Kernel]]:
    """By label, the likeliest first."""
    x = step.inputs[0]
    outer, inner = math.prod(x.shape[: op.axis]), math.prod(x.shape[op.axis + 1 :])
    lines = _Lines(x.dtype, outer, x.shape[op.axis], inner)
    match op:
        case TopIndices():
            counts = (power_of_two(max(lines.extent / turns, op.count)) for turns in (4, 16))
            selections: dict[str, Callable[[], Kernel]] = {
                f"radix selection on {threads} threads": partial(_select, lines, op, threads)
                for threads in (min(max(count, WARP), MAX_THREADS) for count in counts)
            }
            if lines.extent > MAX_COUNTED_EXTENT:
                return selections
            return {**selections, "counting ranks": partial(_count, lines, op)}
        case Accumulate():
            return _scans(lines, op)
        case Scatter():
            return _scatters(lines, op, step)
        case Append():
            return {"by vectors": partial(_append, replace(lines, extent=op.capacity), op, step)}


def _scans(lines: _Lines, op: Accumulate) -> dict[str, Callable[[], Kernel]]:
    is_long = lines.extent * min(lines.inner, WARP) >= LONG_SCAN and lines.bands < BUSY_BLOCKS
    return {
        f"runs of {run}, {most} threads at most" + ", after their totals" * (launches > 1): partial(
            _scan, lines, op, run, most, launches
        )
        for launches in ((2, 1) if is_long else (1,))
        for run, most in ((4, MAX_THREADS), (8, 256))
    }


def _scatters(lines: _Lines, op: Scatter, step: Step) -> dict[str, Callable[[], Kernel]]:
    data, indices, updates = step.inputs
    count = updates.shape[op.axis]
    in_turn: dict[str, Callable[[], Kernel]] = {}
    if count > WARP and op.is_shared(indices.shape) and lines.extent < INT_LIMIT:
        in_turn["by warps"] = partial(_scatter, lines, op, step, True)
    in_turn["by threads"] = partial(_scatter, lines, op, step, False)
    is_many = count > MAX_UPDATES_IN_TURN
    has_room = is_many or math.prod(data.shape) <= SPARE_PLACES
    fits = lines.dtype.itemsize < FLOAT64.itemsize or lines.dtype == INT64
    if op.combine not in (pw.ADD, pw.MAX, pw.MIN) or not (count > WARP and has_room and fits):
        return in_turn
    at_once = {"atomically": partial(_scatter_atomically, lines, op, step)}
    if is_many:
        return dict(at_once)
    return {**at_once, **in_turn} if op.has_many(indices.shape) else {**in_turn, **at_once}


def _count(lines: _Lines, op: TopIndices) -> Kernel:
    blocks = -(-lines.outer * lines.inner * lines.extent // THREADS)
    return lines.kernel("top_count", blocks, THREADS, {"Count": op.count, "Largest": op.largest})


def _select(lines: _Lines, op: TopIndices, threads: int) -> Kernel:
    bits = np.dtype(f"u{max(lines.dtype.itemsize, 4)}")
    # Room for twice the count ends most selections after two bytes.
    ranks = min(max(power_of_two(min(2 * op.count, lines.extent)), WARP), threads)
    numbers = {
        "Count": op.count,
        "Largest": op.largest,
        "Sorted": ranks,
        "IndexBytes": -(-lines.extent.bit_length() // 8),
        "Holds": lines.extent * bits.itemsize <= MAX_HELD_BYTES * threads,
    }
    blocks = lines.outer * lines.inner * -(-op.count // ranks)
    return lines.kernel("top_select", blocks, threads, numbers, Bits=bits)


def _scan(lines: _Lines, op: Accumulate, run: int, most_threads: int, launches: int) -> Kernel:
    columns, bands = lines.columns, lines.bands
    threads = min(max(columns * power_of_two(lines.extent / run), WARP), most_threads)
    blocks = BUSY_BLOCKS * (2 * MAX_THREADS // most_threads if launches > 1 else 1)
    tile = threads // columns * run
    stretch = tile * -(-lines.extent // (tile * max(blocks // bands, 1)))
    stretches = -(-lines.extent // stretch)
    numbers = {"Columns": columns, "Run": run, "Stretch": stretch, "Stretches": stretches}
    numbers |= {"Identity": int(identity(op.combine, lines.dtype)), "Launches": launches}
    macros = {
        "COMBINE(a, b)": op.combine.c.format("a", "b"),
        "SUMS_PARAMETER": ", Wide* workspace" * (launches > 1),
        "SUMS": "workspace" if launches > 1 else "(Wide*)nullptr",
    }
    first, *later = (
        lines.kernel("accumulate", bands * stretches, threads, {**numbers, "Launch": n}, macros)
        for n in range(launches)
    )
    sum_bytes = bands * stretches * columns * compute_dtype(lines.dtype).itemsize
    return replace(first, then=later[0], workspace_bytes=sum_bytes) if later else first


def _scatter(lines: _Lines, op: Scatter, step: Step, by_warps: bool) -> Kernel:
    _, indices, updates = step.inputs
    # The threads of one owner, and the places that it takes in a turn.
    threads = -(-lines.inner // lines.columns) * WARP if by_warps else lines.inner
    places = WARP // lines.columns if by_warps else 1
    owners = max(1, min(-(-lines.extent // places), SCATTER_THREADS // (lines.outer * threads)))
    macros = {
        "COMBINE(a, b)": op.combine.c.format("a", "b") if op.combine else "b",
        "INDEX_OFFSET": _index_offset(lines, op, step),
    }
    numbers = {"Owners": owners, "Updates": updates.shape[op.axis], "Columns": lines.columns}
    name, blocks = "scatter" + "_warps" * by_warps, -(-lines.outer * threads * owners // THREADS)
    return lines.kernel(name, blocks, THREADS, numbers, macros, I=indices.dtype)


def _scatter_atomically(lines: _Lines, op: Scatter, step: Step) -> Kernel:
    data, indices, updates = step.inputs
    places, count = math.prod(data.shape), updates.shape[op.axis]
    copies = max(min(BUSY_PLACES // places, count // (WARP * lines.extent), MAX_COPIES), 1)
    numbers = {"Adds": op.combine is pw.ADD, "Smallest": op.combine is pw.MIN}
    sizes = {"Updates": count, "Copies": copies}

    def launch(number: int, elements: int) -> Kernel:
        each = ATOMIC_ELEMENTS if elements > BUSY_PLACES else 1
        own = {**numbers, **sizes, "Launch": number, "Count": elements, "Each": each}
        blocks, macros = -(-elements // (THREADS * each)), {"INDEX_OFFSET": offset}
        return lines.kernel("scatter_atomics", blocks, THREADS, own, macros, I=indices.dtype)

    offset = _index_offset(lines, op, step)
    update = replace(launch(1, math.prod(updates.shape)), then=launch(2, places))
    held = copies * places
    return replace(launch(0, held), workspace_bytes=held * INT64.itemsize, then=update)


def _append(lines: _Lines, op: Append, step: Step) -> Kernel:
    past, added, firsts = step.inputs
    vectors = lines.extent * lines.inner * lines.dtype.itemsize // VECTOR_BYTES
    pieces = -(-vectors // (THREADS * APPENDED_VECTORS))
    numbers = {"Heads": past.shape[1], "Pieces": pieces, "Each": APPENDED_VECTORS}
    numbers |= {"FirstBatch": firsts.shape[0] > 1, "Clears": op.clears}
    for name, view in ("Past", past), ("Added", added):
        strides = zip(("Batch", "Head", "Line"), view.strides, strict=False)
        numbers |= {name: view.shape[2], **{name + axis: stride for axis, stride in strides}}
    return lines.kernel("append", lines.outer * pieces, THREADS, numbers)


def _index_offset(lines: _Lines, op: Scatter, step: Step) -> str:
    data, indices, updates = step.inputs
    position = (
        *unflatten(variable("outer", lines.outer), data.shape[: op.axis]),
        variable("update", updates.shape[op.axis]),
        *unflatten(variable("inner", lines.inner), data.shape[op.axis + 1 :]),
    )
    return dot(position, indices.strides).text
