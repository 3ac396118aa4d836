"""A program loaded on its target, with buffers of its own."""

import time

import numpy as np

from perfgate_engine.compiler import Executable, load_plan
from perfgate_engine.fingerprint import fingerprint_of
from perfgate_engine.finite import Excuses, Flaws, flaws_of
from perfgate_engine.frontend.feeds import Feeds, Outputs, check_feeds
from perfgate_engine.frontend.host import read_outputs
from perfgate_engine.ir.types import Array
from perfgate_engine.plan.widths.survey import looks_wrong
from perfgate_engine.rounding.check import is_too_far_off
from perfgate_engine.specialise import (
    PlannedStage,
    Route,
    Specialiser,
    blaming_feeds,
    sample_of,
    summarise,
)
from perfgate_engine.summary import Fingerprint, PlanSummary, StepTime


class Instance:
    """Made by `Program.load`. It is for one thread at a time."""

    def __init__(self, specialiser: Specialiser) -> None:
        self._specialiser = specialiser
        self._executables: dict[PlannedStage, Executable] = {}
        self._route: Route = ()
        self._feeds: dict[str, Array] = {}
        self._arrays: dict[str, Array] = {}
        """The feeds, and the results of all stages but the last."""
        self._has_run = False
        self._doubts = False
        """Whether stages that are loaded already must look at their values again."""
        self._excuses = Excuses()
        """They last until a call's outputs are finite."""

    @property
    def plan(self) -> PlanSummary:
        """Where the steps depend on data, those of the latest run."""
        return summarise(self._route)

    def write(self, feeds: Feeds) -> None:
        """Replace the inputs. New shapes are compiled for."""
        arrays = check_feeds(self._specialiser.model, feeds)
        (first,) = self._write(self._specialiser.first(arrays, self._executables), arrays)
        # Later stages and outputs may read these after the caller has reused its arrays.
        self._feeds = {
            name: x.copy() for name, x in arrays.items() if name in first.stage.handed_on
        }
        self._arrays, self._route, self._has_run = self._feeds, (first,), False
        if first.stage.is_last:
            self._keep_route()

    def launch(self) -> None:
        """Start one run. It may return before the work ends, but waits for each host step."""
        last = self._current()
        with blaming_feeds():
            if len(self._route) == 1 and last.stage.is_last:
                self._executables[last].launch()
            else:
                self._run_stages()
        self._has_run = True

    def synchronize(self) -> None:
        """Wait for the runs that were started."""
        self._executables[self._current()].synchronize()

    def outputs(self) -> Outputs:
        """Copies of the latest run's outputs, in the graph's order."""
        if not self._has_run:
            self.launch()
        outputs = self._read()
        narrows = any(planned.plan.narrowed for planned in self._route)
        if not (narrows and (flaws := self._flaws(outputs))):
            self._excuses.clear()
        elif not self._excuses.cover(flaws, self._inputs):
            outputs = self._run_in_doubt()
            self._excuses.add(self._flaws(outputs), self._inputs())
        return outputs

    def profile(self) -> tuple[StepTime, ...]:
        """The time of each step. Host steps that run together share theirs equally."""
        self.launch()
        pauses_ms = self._run_stages()
        times: list[StepTime] = []
        for planned, pause_ms in zip(self._route, [*pauses_ms, 0], strict=True):
            with blaming_feeds():
                times += self._executables[planned].profile()
            host_steps = planned.host_steps
            times += [StepTime(step, pause_ms / len(host_steps)) for step in host_steps]
        return tuple(times)

    def fingerprint(self) -> Fingerprint:
        """What compiling decided. With the code that runs it, that settles the speed."""
        stages = [(planned.plan, self._executables[planned]) for planned in self._route]
        return fingerprint_of(stages, self._specialiser.options.target)

    def close(self) -> None:
        """Free the buffers."""
        for executable in self._executables.values():
            executable.close()
        self._executables, self._feeds, self._arrays, self._route = {}, {}, {}, ()

    def _current(self) -> PlannedStage:
        if not self._route:
            raise RuntimeError("this instance is closed")
        return self._route[-1]

    def _read(self) -> Outputs:
        self.synchronize()
        last = self._current()
        with blaming_feeds():
            fresh = self._executables[last].read()
        return read_outputs(self._specialiser.model.body.outputs, last.stage, self._arrays, fresh)

    def _inputs(self) -> dict[str, Array]:
        """Those that any stage reads."""
        return self._feeds | self._executables[self._route[0]].inputs()

    def _flaws(self, outputs: Outputs) -> Flaws:
        finite = self._executables[self._current()].known_finite()
        return flaws_of({name: x for name, x in outputs.items() if name not in finite})

    def _run_in_doubt(self) -> Outputs:
        """Run again, and widen what these inputs spoil and the loaded ones did not."""
        first = self._route[0]
        self._doubts = True
        try:
            self._route = self._write(first, self._given(first))
            with blaming_feeds():
                self._run_stages()
        finally:
            self._doubts = False
        return self._read()

    def _run_stages(self) -> list[float]:
        """Returns how long the device waited for the host after each stage but the last."""
        arrays, route, pauses_ms = dict(self._feeds), self._route[:1], []
        executable = self._executables[route[0]]
        executable.launch()
        while not route[-1].stage.is_last:
            executable.synchronize()
            start = time.perf_counter()
            arrays.update(executable.read())
            following = self._specialiser.after(route[-1], arrays, self._executables)
            route = self._write(following, arrays, route)
            executable = self._executables[route[-1]]
            pauses_ms.append((time.perf_counter() - start) * 1e3)
            executable.launch()
        self._arrays, self._route = arrays, route
        self._keep_route()
        return pauses_ms

    def _write(self, planned: PlannedStage, arrays: dict[str, Array], earlier: Route = ()) -> Route:
        """Give a stage its inputs. Returns the route up to it, or to a wider plan of it.

        Where earlier stages must be wider too, the route starts again with the first.
        """
        feeds, is_loaded = planned.stage.feeds(arrays), planned in self._executables
        route = (*earlier, planned)
        with blaming_feeds():
            if is_loaded:
                self._executables[planned].write(feeds)
            else:
                weights = self._specialiser.weights
                self._executables[planned] = load_plan(
                    planned.plan, planned.options, feeds, weights
                )
            if not planned.narrows or (is_loaded and not self._doubts):
                return route
            executable = self._executables[planned]
            spoilt = _spoilt_results(executable) if self._doubts else {}
            is_suspect = bool(spoilt) or looks_wrong(executable.survey())
        # A known cause comes first, since it widens less and is quicker to find.
        if is_suspect and (wider := self._specialiser.widened(planned, feeds, spoilt)):
            return self._write(wider, arrays, earlier)
        given = [*map(self._given, earlier), feeds]
        sample, plans = sample_of(route, given), [each.plan for each in route]
        with blaming_feeds():
            is_off = is_too_far_off(sample, plans, executable, planned.options.precision)
        if is_off and (mended := self._specialiser.mended(route, sample)):
            return self._write(mended[0], given[0])
        return route

    def _given(self, planned: PlannedStage) -> dict[str, Array]:
        """A loaded stage's inputs, with zeros for those that it does not read."""
        types = planned.stage.graph.inputs.items()
        unread = {name: np.zeros(x.shape, x.dtype) for name, x in types}
        return unread | self._executables[planned].inputs()

    def _keep_route(self) -> None:
        """Make this the newest route, and free the stages of those that have been forgotten."""
        self._specialiser.remember(self._route)
        kept = {*self._route, *self._specialiser.remembered()}
        for planned in [planned for planned in self._executables if planned not in kept]:
            self._executables.pop(planned).close()


def _spoilt_results(executable: Executable) -> dict[str, Array]:
    """Run it. Returns the outputs that hold an infinity or a NaN."""
    executable.launch()
    results = executable.read()
    return {name: results[name] for name, _ in flaws_of(results)}
