"""Lifetimes in, arena offsets out.

Buffers are placed from the largest to the smallest, each in the tightest gap that is free for its
whole life: "greedy by size" in Pisarchyk and Lee, Efficient Memory Management for Deep Neural Net
Inference (2020). Where that leaves holes, a second order is tried, by size times length of life.
Then the buffers that stick out go first.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from perfgate_engine.plan.views import Buffer

ALIGNMENT_BYTES = 256
"""cuBLASLt assumes this much of its operands unless told otherwise."""

RETRIES = 3
WASTE_TO_RETRY = 1.05

PERIOD_STEPS = 64
"""Placed buffers are listed by period, so that a new one is compared with those near it alone."""


@dataclass(frozen=True)
class Lifetime:
    """The first and the last step that touch a buffer."""

    buffer: Buffer
    first: int
    last: int

    @property
    def nbytes(self) -> int:
        return aligned(self.buffer.nbytes)


@dataclass(frozen=True)
class Arena:
    offsets: Mapping[Buffer, int]
    nbytes: int
    peak_live_bytes: int


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT_BYTES) * ALIGNMENT_BYTES


def plan_arena(lifetimes: Sequence[Lifetime]) -> Arena:
    peak = _peak_live_bytes(lifetimes)
    order = sorted(lifetimes, key=lambda life: -life.nbytes)
    arenas = [latest := _place(order, peak)]
    if latest.nbytes > peak:
        arenas.append(_place(sorted(order, key=lambda x: -x.nbytes * (x.last - x.first + 1)), peak))
    for _ in range(RETRIES):
        if min(arena.nbytes for arena in arenas) <= WASTE_TO_RETRY * peak:
            break
        order.sort(key=lambda life: latest.offsets[life.buffer] + life.nbytes <= peak)
        arenas.append(latest := _place(order, peak))
    return min(arenas, key=lambda arena: arena.nbytes)


def _place(lifetimes: Sequence[Lifetime], peak_live_bytes: int) -> Arena:
    firsts, lasts, starts, ends = np.zeros((4, len(lifetimes)), np.int64)
    born: defaultdict[int, list[int]] = defaultdict(list)
    inherited: defaultdict[int, list[int]] = defaultdict(list)
    for count, life in enumerate(lifetimes):
        periods = range(life.first // PERIOD_STEPS, life.last // PERIOD_STEPS + 1)
        near = np.fromiter(chain(inherited[periods[0]], *(born[p] for p in periods)), np.intp)
        alive = near[(firsts[near] <= life.last) & (lasts[near] >= life.first)]
        alive = alive[np.argsort(starts[alive])]
        gap_starts = np.concatenate([[0], np.maximum.accumulate(ends[alive])])
        gaps = starts[alive] - gap_starts[:-1]
        fitting = np.flatnonzero(gaps >= life.nbytes)
        start = gap_starts[fitting[gaps[fitting].argmin()] if fitting.size else -1]
        firsts[count], lasts[count] = life.first, life.last
        starts[count], ends[count] = start, start + life.nbytes
        born[periods[0]].append(count)
        for period in periods[1:]:
            inherited[period].append(count)
    offsets = {life.buffer: int(start) for life, start in zip(lifetimes, starts, strict=True)}
    return Arena(offsets, int(ends.max(initial=0)), peak_live_bytes)


def _peak_live_bytes(lifetimes: Sequence[Lifetime]) -> int:
    changes = np.zeros(max((life.last for life in lifetimes), default=0) + 2, np.int64)
    for life in lifetimes:
        changes[life.first] += life.nbytes
        changes[life.last + 1] -= life.nbytes
    return int(changes.cumsum().max())
