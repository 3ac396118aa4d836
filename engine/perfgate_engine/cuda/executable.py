"""A plan loaded on the GPU, and replayed as a CUDA graph."""

import itertools
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from perfgate_engine.codegen.services import jitter_kernel, spread_kernel
from perfgate_engine.cpu.step import run_step
from perfgate_engine.cuda.bench import GpuBench, Workspace
from perfgate_engine.cuda.buffers import Buffers
from perfgate_engine.cuda.conditionals import BranchingRecording
from perfgate_engine.cuda.device import Memory, exclusive, open_device
from perfgate_engine.cuda.families import families_of, in_turn
from perfgate_engine.cuda.machine import describe_machine
from perfgate_engine.cuda.modules import ALARM_BYTES, open_modules
from perfgate_engine.cuda.spreads import Spreads
from perfgate_engine.ir.types import FLOAT32, HALVES, Array
from perfgate_engine.options import Options
from perfgate_engine.plan.blocks import Course
from perfgate_engine.plan.steps import Narrowed, Plan, Step
from perfgate_engine.plan.views import View
from perfgate_engine.plan.weights import SharedWeights
from perfgate_engine.plan.widths.survey import Spread, has_quiet_row
from perfgate_engine.summary import StepTime
from perfgate_engine.tuning.arena import fastest_shift, shifts_to_try
from perfgate_engine.tuning.candidates import Call, Family
from perfgate_engine.tuning.timing import Work
from perfgate_engine.tuning.tuner import Tuner

PROFILE_RUNS = 21

LARGE_OUTPUT_BYTES = 1 << 19
"""The host looks through a smaller output in less time than it takes to ask the device."""


class CudaExecutable:
    @exclusive
    def __init__(
        self, plan: Plan, options: Options, feeds: Mapping[str, Array], weights: SharedWeights
    ) -> None:
        self._plan, self._device = plan, open_device()
        modules, tuner = open_modules(options.cache_dir), Tuner(options, describe_machine())
        calls: dict[str, Call] = {}
        problems, families = _candidates(plan, options, calls)
        self._sources = [family.code for each in families.values() for family in each]
        # Kernels compile in the background while the weights go up.
        for problem, step in problems.items():
            tuner.prepare(step, families[problem])
        self._watched = _large_floats(plan.outputs) if plan.narrowed else {}
        for view in self._watched.values():
            modules.prepare(spread_kernel(view.dtype))
        self._spreads = Spreads(len(self._watched), modules)
        shifts = shifts_to_try(plan, options)
        self._buffers = Buffers(plan, modules, max(shifts), weights)
        self._modules, self._alarm = modules, Memory(ALARM_BYTES)
        self._reads_indices = any(step.reads_indices for step in problems.values())
        self.write(feeds)
        for problem, step in problems.items():
            tuner.build(step, families[problem])
        self._choose_calls(calls, tuner, families)
        self._kernels = {
            problem: f"{call.name} {call.detail}".strip() for problem, call in calls.items()
        }
        self._workspace = Memory(max((call.workspace_bytes for call in calls.values()), default=0))
        if len(shifts) > 1:
            options.before_timing()
        self._works = self._bind(calls, self._choose_shift(calls, shifts))
        self._device.fill(self._alarm.address, ALARM_BYTES, 0)
        with modules.sounding(self._alarm):
            self._replay = self._recorded(plan.course)

    def _recorded(self, course: Course) -> list[Work]:
        """Host steps cut the plan into several graphs. Most plans are one."""

        def needs_host(part: int | Course) -> bool:
            numbers = part.numbers if isinstance(part, Course) else [part]
            return any(self._plan.steps[number].on_host for number in numbers)

        replay: list[Work] = []
        for on_host, parts in itertools.groupby(course.parts, needs_host):
            stretch = Course(None, tuple(parts))
            if on_host:
                replay.append(partial(self._step_through, stretch))
            elif stretch.is_straight:
                replay.append(self._device.record([self._works[n] for n in stretch.numbers]))
            else:
                address = self._buffers.address
                replay.append(BranchingRecording(stretch, self._works, address, self._modules))
        return replay

    def _step_through(self, course: Course) -> None:
        with self._modules.sounding(self._alarm):
            for number in course.walk(self._flag):
                self._works[number]()

    def _trace(self) -> list[int]:
        with self._modules.sounding(self._alarm):
            return self._plan.course.trace(lambda number: self._works[number](), self._flag)

    def _flag(self, view: View) -> bool:
        self._check_alarm()
        return bool(self._buffers.read(view))

    def _check_alarm(self) -> None:
        if self._reads_indices:
            self._device.download(self._alarm.address, alarm := np.zeros(ALARM_BYTES, np.uint8))
            if alarm.any():
                raise IndexError("a gather or a scatter met one that lies outside its tensor")

    def _choose_calls(
        self, calls: dict[str, Call], tuner: Tuner, families: Mapping[str, Sequence[Family]]
    ) -> None:
        """Add one for each problem. The plan runs once on the way, so tuning sees real values."""
        workspace, results, handed_on = Workspace(), Workspace(), Workspace()

        def run(step: Step, addresses: Sequence[int]) -> None:
            if step.problem not in calls:
                scratch = handed_on.reserve(sum(view.nbytes for view in step.handed_on))
                for part in zip(step.chain, step.chain_addresses(addresses, scratch), strict=True):
                    run(*part)
                bench = partial(GpuBench, step, addresses, self._modules, workspace, results)
                where = f"{len(calls) + 1} of {len(families)}"
                calls[step.problem] = tuner.choose(step, families[step.problem], bench, where)
            call = calls[step.problem]
            call.launch(addresses, workspace.reserve(call.workspace_bytes))

        for step in self._plan.steps:
            if not step.on_host:
                run(step, self._addresses(step))
                continue
            # Both sides of a branch run here, and one may meet indices that are not meant for it.
            with suppress(IndexError) if step.within else nullcontext():
                _run_on_host(step, self._buffers)
        self._device.synchronize()

    def _choose_shift(self, calls: Mapping[str, Call], shifts: Sequence[int]) -> int:
        if len(shifts) == 1:
            return shifts[0]
        device = self._device
        graphs = {shift: device.record(self._bind(calls, shift)) for shift in shifts}
        return fastest_shift({shift: partial(device.time_ms, graphs[shift]) for shift in shifts})

    def _bind(self, calls: Mapping[str, Call], shift: int) -> list[Work]:
        """Each step's work, with the arena moved by `shift`."""
        self._buffers.shift_arena(shift)
        return [self._work(step, calls, self._workspace.address) for step in self._plan.steps]

    def _addresses(self, step: Step) -> list[int]:
        return [self._buffers.address(view) for view in step.places]

    def _work(self, step: Step, calls: Mapping[str, Call], workspace: int) -> Work:
        if step.on_host:
            return partial(_run_on_host, step, self._buffers)
        return partial(calls[step.problem].launch, self._addresses(step), workspace)

    @exclusive
    def write(self, feeds: Mapping[str, Array]) -> None:
        if self._reads_indices:
            self._device.fill(self._alarm.address, ALARM_BYTES, 0)
        for name, view in self._plan.inputs.items():
            self._buffers.write(view, feeds[name])

    @exclusive
    def launch(self) -> None:
        for work in self._replay:
            work()

    @exclusive
    def synchronize(self) -> None:
        self._device.synchronize()

    @exclusive
    def read(self) -> dict[str, Array]:
        self._check_alarm()
        return {name: self._buffers.read(view) for name, view in self._plan.outputs.items()}

    @exclusive
    def known_finite(self) -> set[str]:
        if not self._watched:
            return set()
        for view in self._watched.values():
            self._spreads.measure(view.dtype, self._buffers.address(view), view.span)
        found = zip(self._watched, self._spreads.take(), strict=True)
        return {name for name, spread in found if spread.all_finite}

    @exclusive
    def inputs(self) -> dict[str, Array]:
        return {name: self._buffers.read(view) for name, view in self._plan.inputs.items()}

    @exclusive
    def survey(self) -> list[tuple[Narrowed, Spread]]:
        run = self._trace()
        looks = self._plan.looks(run)
        measured = [narrowed for due in looks for narrowed in due]
        spreads, quiet = Spreads(len(measured), self._modules), []
        for number, due in zip(run, looks, strict=True):
            self._works[number]()
            for buffer in (narrowed.buffer for narrowed in due):
                spreads.measure(buffer.dtype, self._buffers.start(buffer), buffer.size)
            quiet += [has_quiet_row(narrowed, self._buffers.read_any) for narrowed in due]
        found = zip(measured, spreads.take(), quiet, strict=True)
        return [(x, replace(spread, has_quiet_row=is_quiet)) for x, spread, is_quiet in found]

    @exclusive
    def jitter(self) -> None:
        run = self._trace()
        for number, due in zip(run, self._plan.looks(run), strict=True):
            self._works[number]()
            for buffer in (x.buffer for x in due if x.buffer.dtype in HALVES):
                kernel = self._modules.load(jitter_kernel(buffer.dtype))
                kernel([self._buffers.start(buffer), buffer.size, number])

    @exclusive
    def profile(self) -> tuple[StepTime, ...]:
        run, times = self._trace(), np.zeros(len(self._works))
        for on_host, stretch in itertools.groupby(run, lambda n: self._plan.steps[n].on_host):
            numbers = list(stretch)
            works = [self._works[number] for number in numbers]
            # Replaying one stretch of several overwrites its own inputs in the arena, so each is
            # timed once in its turn unless it is the whole run.
            runs = PROFILE_RUNS if numbers == run else 1
            each = _time_on_host(works) if on_host else self._device.time_each_ms(works, runs)
            np.add.at(times, numbers, np.median(each, axis=0))
        passes = Counter(run)
        return tuple(
            StepTime(
                step.summary_of(passes[n]), float(times[n]), self._kernels.get(step.problem, "")
            )
            for n, step in enumerate(self._plan.steps)
        )

    def choices(self) -> tuple[str, ...]:
        return (*self._kernels.values(), *self._sources)

    @exclusive
    def close(self) -> None:
        self._replay, self._works = [], []
        self._buffers.free()
        self._workspace.free()


@exclusive
def prepare_kernels(plan: Plan, options: Options, threads: int) -> int:
    """See `Program.prepare`."""
    tuner, (problems, families) = Tuner(options, describe_machine()), _candidates(plan, options, {})
    untuned = [each for each, step in problems.items() if tuner.must_search(step, families[each])]
    if threads:
        with open_modules(options.cache_dir).compiling(threads):
            for problem in untuned:
                tuner.prepare(problems[problem], families[problem])
    return len(untuned)


def _candidates(
    plan: Plan, options: Options, calls: Mapping[str, Call]
) -> tuple[dict[str, Step], dict[str, list[Family]]]:
    """A step for each problem, and its families. Those of a chain wait for their parts' `calls`."""
    on_device = (step for step in plan.steps if not step.on_host)
    problems = {each.problem: each for step in on_device for each in (*step.chain, step)}
    families = {problem: families_of(step, options) for problem, step in problems.items()}
    for problem, step in problems.items():
        families[problem] += [in_turn(step, families, calls)] if step.chain else []
    return problems, families


def _large_floats(views: Mapping[str, View]) -> dict[str, View]:
    return {
        name: view
        for name, view in views.items()
        if view.dtype in (FLOAT32, *HALVES) and view.nbytes >= LARGE_OUTPUT_BYTES
    }


def _run_on_host(step: Step, buffers: Buffers) -> None:
    output = np.empty(step.output.shape, step.output.dtype)
    run_step(step, [buffers.read(view) for view in step.inputs], [output])
    buffers.write(step.output, output)


def _time_on_host(works: Sequence[Work]) -> Array:
    times = [time.perf_counter()]
    for work in works:
        work()
        times.append(time.perf_counter())
    return np.asarray(np.diff([times]) * 1e3)
