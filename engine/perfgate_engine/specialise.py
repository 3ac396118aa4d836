"""Compile a model's stages for the shapes and values that it meets, and remember the latest."""

from collections.abc import Callable, Iterator, Mapping, Reversible, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from perfgate_engine.compiler import plan_graph, unfit_nodes
from perfgate_engine.errors import ModelError
from perfgate_engine.frontend.feeds import feed_types
from perfgate_engine.frontend.host import cut_to_counts, run_on_host
from perfgate_engine.frontend.model import Model, Operation
from perfgate_engine.frontend.stages import Arrivals, Remainder, Stage, next_stage, whole
from perfgate_engine.garbage import collection_paused
from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.graph import origins_of
from perfgate_engine.ir.types import HALVES, Array, TensorType
from perfgate_engine.options import Options
from perfgate_engine.plan.steps import Plan
from perfgate_engine.plan.weights import SharedWeights
from perfgate_engine.reasons import Reason
from perfgate_engine.rounding.check import magnified_nodes
from perfgate_engine.rounding.sample import Sample
from perfgate_engine.summary import PlanSummary, StepSummary, WideValues

MAX_ROUTES = 8
"""Each route may hold its own folded copy of the weights on the host."""


@dataclass(frozen=True, eq=False)
class PlannedStage:
    start: Remainder
    stage: Stage
    plan: Plan
    options: Options

    @property
    def narrows(self) -> bool:
        """Whether it may hold float32 values in 16 bits, be they only constants."""
        return self.options.precision.storage in HALVES

    def lags(self, options: Options) -> bool:
        """Whether a node of it has been found to need float32 since it was planned."""
        if options is self.options:
            return False
        found = options.found_wide.keys() - self.options.found_wide.keys()
        return not self._origins.isdisjoint(found)

    @cached_property
    def _origins(self) -> frozenset[str]:
        return frozenset(origins_of(x for each in self.stage.graph.with_bodies for x in each.nodes))

    @property
    def host_steps(self) -> list[StepSummary]:
        """What the host does after the plan: its operations, then one look at the results."""
        steps = [_host_step(op.full_operator, [op]) for op in self.stage.host_operations]
        if undecided := self.stage.undecided:
            operators = ", ".join(dict.fromkeys(op.full_operator for op in undecided))
            steps.append(_host_step(f"read the values that decide {operators}", undecided))
        return steps


Route = tuple[PlannedStage, ...]
"""The stages that one run goes through. Most models have one."""


class _ValueWanted(Exception):
    """Shapes alone do not settle the first stage."""


class Specialiser:
    def __init__(self, model: Model, options: Options) -> None:
        self.model, self.options = model, options
        self.weights = SharedWeights()
        self._whole = whole(model)
        self._routes: tuple[Route, ...] = ()
        """Oldest first. It is replaced, never changed, since instances on any thread read it."""

    def anticipate(self, types: Mapping[str, TensorType]) -> PlannedStage | None:
        """Compile the first stage, unless it depends on an input's value."""

        def refuse(name: str) -> Array:
            raise _ValueWanted

        try:
            first = self._compile(self._whole, types, refuse)
        except _ValueWanted:
            return None
        self.remember((first,))
        return first

    def first(
        self, feeds: Mapping[str, Array], loaded: Reversible[PlannedStage] = ()
    ) -> PlannedStage:
        """`loaded` are an instance's own stages, which others' shapes may have pushed out."""
        return self._find(self._whole, feed_types(self.model, feeds), feeds, loaded)

    def after(
        self, current: PlannedStage, arrays: dict[str, Array], loaded: Reversible[PlannedStage] = ()
    ) -> PlannedStage:
        """Run the host steps that follow a stage, whose results are in `arrays`, and go on."""
        arrivals = dict(cut_to_counts(current.stage.remainder, arrays))
        for operation in current.stage.host_operations:
            arrivals.update(run_on_host(operation, current.stage, self.model.library, arrays))
        return self._find(current.stage.remainder, arrivals, arrays, loaded)

    def widened(
        self, planned: PlannedStage, feeds: Mapping[str, Array], results: Mapping[str, Array] = {}
    ) -> PlannedStage | None:
        """The stage planned anew, if its plan narrows a value that these feeds do not allow.

        `results` are the outputs in which the plan gave an infinity or a NaN.
        """
        with blaming_feeds():
            found = unfit_nodes(planned.stage.graph, planned.options, feeds, results)
        return self._keeping_wide((planned,), found)[0] if found else None

    def mended(self, route: Route, sample: Sample) -> Route | None:
        """The stages planned anew, if an output of the last is too far off for whatever cause."""
        with blaming_feeds():
            found = magnified_nodes(sample, route[-1].options)
        if not found:
            return None
        self.remember(wider := self._keeping_wide(route, found))
        return wider

    def rehearse(self, feeds: Mapping[str, Array], examines: bool = False) -> Route:
        """The route for these feeds. All stages but the last are evaluated, without a device.

        With `examines`, the feeds also decide which values stay wide.
        """

        def settled(planned: PlannedStage) -> PlannedStage:
            if not (examines and planned.narrows):
                return planned
            wider = self.widened(planned, planned.stage.feeds(arrays))
            return settled(wider) if wider else planned

        arrays, given = dict(feeds), []
        route: Route = (settled(self.first(feeds)),)
        while True:
            stage = route[-1].stage
            given.append(stage.feeds(arrays))
            if examines and route[-1].narrows and self.mended(route, sample_of(route, given)):
                return self.rehearse(feeds, examines)
            if stage.is_last:
                return route
            with blaming_feeds():
                results = evaluate(stage.graph, given[-1])
            for name, node in stage.graph.outputs.items():
                arrays[name] = results[name].astype(node.dtype, copy=False)
            route += (settled(self.after(route[-1], arrays)),)

    def remember(self, route: Route) -> None:
        others = (other for other in self._routes if other != route)
        self._routes = (*others, route)[-MAX_ROUTES:]

    def remembered(self) -> list[PlannedStage]:
        return [planned for route in self._routes for planned in route]

    def _keeping_wide(self, stages: Route, found: Mapping[str, Reason]) -> Route:
        self.options = replace(self.options, found_wide={**found, **self.options.found_wide})
        self._routes = tuple(route for route in self._routes if {*route}.isdisjoint(stages))
        return tuple(self._plan(planned.start, planned.stage) for planned in stages)

    def _find(
        self,
        start: Remainder,
        arrivals: Arrivals,
        arrays: Mapping[str, Array],
        loaded: Reversible[PlannedStage],
    ) -> PlannedStage:
        known = dict.fromkeys([*reversed(self.remembered()), *reversed(loaded)])
        current = (x for x in known if x.start is start and not x.lags(self.options))
        if fitting := [x for x in current if x.stage.fits(arrivals, arrays)]:
            return min(fitting, key=lambda planned: planned.stage.assumptions.room)
        return self._compile(start, arrivals, arrays.__getitem__)

    @collection_paused()
    def _compile(
        self, start: Remainder, arrivals: Arrivals, look_up: Callable[[str], Array]
    ) -> PlannedStage:
        return self._plan(start, next_stage(self.model, start, arrivals, look_up))

    def _plan(self, start: Remainder, stage: Stage) -> PlannedStage:
        options = self.options
        return PlannedStage(start, stage, plan_graph(stage.graph, options), options)


def sample_of(route: Route, feeds: Sequence[Mapping[str, Array]]) -> Sample:
    return Sample([planned.stage.graph for planned in route], feeds)


@collection_paused()
def summarise(route: Sequence[PlannedStage]) -> PlanSummary:
    """Sizes add up, since each stage keeps its own buffers."""
    plans = [planned.plan.summary for planned in route]
    wide: dict[str, tuple[str, ...]] = {}
    for values in (values for plan in plans for values in plan.kept_wide):
        wide[values.reason] = wide.get(values.reason, ()) + values.nodes
    return PlanSummary(
        steps=tuple(step for p in route for step in (*p.plan.summary.steps, *p.host_steps)),
        arena_bytes=sum(plan.arena_bytes for plan in plans),
        peak_live_bytes=sum(plan.peak_live_bytes for plan in plans),
        weight_bytes=sum(plan.weight_bytes for plan in plans),
        kept_wide=tuple(WideValues(*each) for each in wide.items()),
    )


@contextmanager
def blaming_feeds() -> Iterator[None]:
    try:
        yield
    except IndexError as error:
        raise ModelError(
            f"the inputs lead to an index or a size that is out of range: {error}"
        ) from error


def _host_step(description: str, operations: Sequence[Operation]) -> StepSummary:
    names = tuple(dict.fromkeys(operation.name for operation in operations))
    return StepSummary("host", description, names, on_host=True, flops=0, bytes_moved=0)
