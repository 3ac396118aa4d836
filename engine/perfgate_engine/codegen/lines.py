"""Specialise the kernels that work along one axis of a packed [outer, extent, inner] tensor."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from perfgate_engine.codegen.emitter import INT_LIMIT
from perfgate_engine.codegen.schedule import power_of_two
from perfgate_engine.codegen.source import MAX_THREADS, WARP, Kernel, specialised
from perfgate_engine.ir.index import dot, unflatten, variable
from perfgate_engine.ir.types import DType, compute_dtype
from perfgate_engine.ops.indexing import Accumulate, Scatter, TopIndices
from perfgate_engine.ops.reduce import identity
from perfgate_engine.plan.placement import AlongLines
from perfgate_engine.plan.steps import Step

THREADS = 128
BUSY_BLOCKS = 128

SCATTER_THREADS = 1 << 16
"""Each of them reads all indices of its line, so more would only repeat that."""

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
            return {
                f"runs of {run}, {most} threads at most": partial(_scan, lines, op, run, most)
                for run, most in ((4, MAX_THREADS), (8, 256))
            }
        case Scatter():
            by_threads = {"by threads": partial(_scatter, lines, op, step, False)}
            indices = step.inputs[1]
            is_shared = math.prod(indices.shape[op.axis + 1 :]) == 1 and lines.extent < INT_LIMIT
            if not is_shared or indices.shape[op.axis] <= WARP:
                return dict(by_threads)
            return {"by warps": partial(_scatter, lines, op, step, True), **by_threads}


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


def _scan(lines: _Lines, op: Accumulate, run: int, most_threads: int) -> Kernel:
    columns = min(power_of_two(lines.inner), WARP)
    threads = min(max(columns * power_of_two(lines.extent / run), WARP), most_threads)
    tile, bands = threads // columns * run, lines.outer * -(-lines.inner // columns)
    stretch = tile * -(-lines.extent // (tile * max(BUSY_BLOCKS // bands, 1)))
    stretches = -(-lines.extent // stretch)
    numbers = {"Columns": columns, "Run": run, "Stretch": stretch, "Stretches": stretches}
    numbers["Identity"] = int(identity(op.combine, lines.dtype))
    macros = {"COMBINE(a, b)": op.combine.c.format("a", "b")}
    return lines.kernel("accumulate", bands * stretches, threads, numbers, macros)


def _scatter(lines: _Lines, op: Scatter, step: Step, by_warps: bool) -> Kernel:
    data, indices, updates = step.inputs
    columns = min(power_of_two(lines.inner), WARP)
    # The threads of one owner, and the places that it takes in a turn.
    threads = -(-lines.inner // columns) * WARP if by_warps else lines.inner
    places = WARP // columns if by_warps else 1
    owners = max(1, min(-(-lines.extent // places), SCATTER_THREADS // (lines.outer * threads)))
    position = (
        *unflatten(variable("outer", lines.outer), data.shape[: op.axis]),
        variable("update", updates.shape[op.axis]),
        *unflatten(variable("inner", lines.inner), data.shape[op.axis + 1 :]),
    )
    macros = {
        "COMBINE(a, b)": op.combine.c.format("a", "b") if op.combine else "b",
        "INDEX_OFFSET": dot(position, indices.strides).text,
    }
    numbers = {"Owners": owners, "Updates": updates.shape[op.axis], "Columns": columns}
    name, blocks = "scatter" + "_warps" * by_warps, -(-lines.outer * threads * owners // THREADS)
    return lines.kernel(name, blocks, THREADS, numbers, macros, I=indices.dtype)
