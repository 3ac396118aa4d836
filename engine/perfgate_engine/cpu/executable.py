"""A plan loaded on the CPU."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from perfgate_engine.cpu.step import as_array, run_step, stored_contents
from perfgate_engine.ir.types import HALVES, Array, widen
from perfgate_engine.plan.steps import Narrowed, Plan
from perfgate_engine.plan.views import Buffer, View
from perfgate_engine.plan.weights import SharedWeights
from perfgate_engine.plan.widths.survey import Spread, has_quiet_row
from perfgate_engine.summary import StepTime

PROFILE_RUNS = 5

MAX_WIDENED_WEIGHT_BYTES = 512 << 20
"""Larger 16-bit weights stay narrow, and each step widens its own: time is traded for memory."""


class CpuExecutable:
    def __init__(self, plan: Plan, weights: SharedWeights) -> None:
        self._plan = plan
        arena = np.empty(plan.arena.nbytes, np.uint8)
        self._weights = weights.load(plan.buffers, lambda new: {x: _weight(plan, x) for x in new})
        elements = {buffer: loaded.place for buffer, loaded in self._weights.items()}
        elements |= {x: _allocate(plan, x, arena) for x in plan.buffers if x not in elements}

        def array(view: View) -> Array:
            return as_array(view, elements[view.buffer])

        self._inputs = {name: array(view) for name, view in plan.inputs.items()}
        self._outputs = {name: array(view) for name, view in plan.outputs.items()}
        self._elements = elements
        self._calls = [(s, [*map(array, s.inputs)], [*map(array, s.outputs)]) for s in plan.steps]

    def write(self, feeds: Mapping[str, Array]) -> None:
        for name, array in self._inputs.items():
            np.copyto(array, feeds[name])

    def launch(self) -> None:
        for number in self._walk():
            run_step(*self._calls[number])

    def synchronize(self) -> None:
        """Nothing to wait for: `launch` returns when the work is done."""

    def read(self) -> dict[str, Array]:
        return {
            name: self._outputs[name].astype(view.dtype, order="C")
            for name, view in self._plan.outputs.items()
        }

    def known_finite(self) -> set[str]:
        return set()

    def inputs(self) -> dict[str, Array]:
        return {name: array.copy() for name, array in self._inputs.items()}

    def survey(self) -> list[tuple[Narrowed, Spread]]:
        run = self._plan.course.trace(lambda number: run_step(*self._calls[number]), self._flag)
        found = []
        for number, due in zip(run, self._plan.looks(run), strict=True):
            run_step(*self._calls[number])
            found += [(each, self._spread(each)) for each in due]
        return found

    def profile(self) -> tuple[StepTime, ...]:
        seconds = np.zeros((PROFILE_RUNS, len(self._calls)))
        for each in seconds:
            passes: Counter[int] = Counter()
            for number in self._walk():
                start = time.perf_counter()
                run_step(*self._calls[number])
                each[number] += time.perf_counter() - start
                passes[number] += 1
        ms = (np.median(seconds, axis=0) * 1e3).tolist()
        return tuple(
            StepTime(x.summary_of(passes[n]), ms[n]) for n, x in enumerate(self._plan.steps)
        )

    def choices(self) -> tuple[str, ...]:
        return ()

    def close(self) -> None:
        self._inputs, self._outputs, self._calls, self._elements = {}, {}, [], {}
        self._weights = {}

    def _spread(self, narrowed: Narrowed) -> Spread:
        elements = self._elements[narrowed.buffer]
        is_quiet = has_quiet_row(narrowed, lambda view: as_array(view, elements))
        return replace(Spread.of(elements), has_quiet_row=is_quiet)

    def _walk(self) -> Iterator[int]:
        return self._plan.course.walk(self._flag)

    def _flag(self, view: View) -> bool:
        return bool(self._elements[view.buffer][0])


def _weight(plan: Plan, buffer: Buffer) -> Array:
    """Weights are rounded once and held wide, since NumPy computes on no 16-bit type."""
    contents = stored_contents(buffer)
    has_room = plan.summary.weight_bytes <= MAX_WIDENED_WEIGHT_BYTES
    return widen(contents) if buffer.dtype in HALVES and has_room else contents


def _allocate(plan: Plan, buffer: Buffer, arena: Array) -> Array:
    if buffer in plan.arena.offsets:
        start = plan.arena.offsets[buffer]
        return arena[start : start + buffer.nbytes].view(buffer.dtype)
    return np.empty(buffer.size, buffer.dtype)
