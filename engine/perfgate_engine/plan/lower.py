"""Turn a graph into steps."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from perfgate_engine.ir.graph import Control, Graph, Node, upstream
from perfgate_engine.ir.types import (
    BOOL,
    FLOAT32,
    HALVES,
    Array,
    DType,
    distinct_matrices,
    without_repeats,
)
from perfgate_engine.ops.control import Branch, Outcome
from perfgate_engine.ops.linalg import MatMul
from perfgate_engine.ops.movement import Concat, Pad, Reindex
from perfgate_engine.ops.pointwise import Elementwise
from perfgate_engine.options import Options, Precision
from perfgate_engine.plan.blocks import Block
from perfgate_engine.plan.chains import as_chain
from perfgate_engine.plan.fusion import fuse
from perfgate_engine.plan.homes import choose_homes, input_homes, sections
from perfgate_engine.plan.join import join_neighbours, join_steps
from perfgate_engine.plan.layout import (
    choose_orders,
    operand_order,
    order_for_tensor_cores,
    rounds_as_it_reads,
    takes,
)
from perfgate_engine.plan.loops import carry_over, copy_step
from perfgate_engine.plan.memory import Lifetime, plan_arena
from perfgate_engine.plan.pairs import as_pair
from perfgate_engine.plan.placement import has_device_code, is_narrow_product
from perfgate_engine.plan.siblings import join_siblings
from perfgate_engine.plan.steps import Plan, Step, region_step
from perfgate_engine.plan.views import Buffer, Order, View, constant_view, new_view
from perfgate_engine.plan.widths import accounts
from perfgate_engine.plan.widths.analysis import choose_widths
from perfgate_engine.plan.widths.survey import examine
from perfgate_engine.reasons import Reason
from perfgate_engine.targets import PLANNED_FOR


def lower(graph: Graph, options: Options) -> Plan:
    return _Lowering(graph, options).plan()


def find_unfit(
    graph: Graph, options: Options, feeds: Mapping[str, Array], results: Mapping[str, Array]
) -> dict[str, Reason]:
    """The ONNX nodes whose values the plan would narrow, and which these inputs do not allow."""
    lowering = _Lowering(graph, options)
    lowering.plan()
    narrowed = {x: each.widths.needs[x] for each in lowering.with_bodies() for x in each.narrowed()}
    return examine(graph, options, narrowed, feeds, results)


class _Lowering:
    def __init__(self, graph: Graph, options: Options, is_body: bool = False) -> None:
        self.graph, self.options = graph, options
        self.has_kernels = PLANNED_FOR[options.target].runs_kernels
        widths = choose_widths(graph, options, is_body)
        self.fusion = fuse(graph, widths, self.has_kernels)
        self.stored = self.fusion.stored
        self.orders = choose_orders(graph, self.fusion)
        self.regions = {
            node: upstream([node], self.stored) for node in graph.nodes if node in self.stored
        }
        self.widths = widths.through_regions(self.regions, options)
        self.views: dict[Node, View] = {}
        self.variants: dict[tuple[Node, DType, Order], View] = {}
        self.constants: dict[Hashable, Buffer] = {}
        self.steps: list[Step] = []
        """Since the last branch or loop. No step moves past one."""
        self.finished: list[Step] = []
        self.bodies: list[_Lowering] = []
        self.outcomes: dict[Node, list[View]] = {}

    def plan(self) -> Plan:
        graph = self.graph
        inputs = {name: x for name, x in graph.inputs.items() if x.size and x in graph.uses}
        self.views.update({x: new_view(x.dtype, x.shape) for x in inputs.values()})
        outputs = {node: self._output_view(node) for node in graph.outputs.values()}
        self.views.update(input_homes(graph, outputs))
        steps = self._lower(outputs)
        input_views = {name: self.views[node] for name, node in inputs.items()}
        output_views = {name: outputs[node] for name, node in graph.outputs.items()}
        flags = (block.flag for step in steps for block in step.within)
        kept = {view.buffer for view in (*input_views.values(), *output_views.values(), *flags)}
        arena = plan_arena(_lifetimes(steps, kept))
        parts = [(each.graph, each.places(), each.widths) for each in self.with_bodies()]
        narrowed = accounts.narrowed_buffers(parts, steps)
        wide = tuple(values for part in parts for values in accounts.kept_wide(*part))
        return Plan(input_views, output_views, tuple(steps), arena, narrowed, wide)

    def with_bodies(self) -> list["_Lowering"]:
        return [self, *(each for body in self.bodies for each in body.with_bodies())]

    def narrowed(self) -> set[Node]:
        found = {node for node, _ in accounts.narrowed_places(self.places(), self.finished)}
        # A library would hold these in memory too, though a kernel of ours does not.
        results = self.fusion.results.values()
        unstored = {x for result in results for x in (*result[0].inputs, *result) if x.is_computed}
        found |= {x for x in unstored - self.stored if self.widths.narrows(x)}
        for node in reversed(self.graph.nodes):
            # Zeros that pad a value would hide its offset.
            if node in found and isinstance(node.op, Pad | Reindex):
                found.update(x for x in node.inputs if self.widths.needs[x].centred)
        return found

    def _lower(self, outputs: dict[Node, View]) -> list[Step]:
        graph = self.graph
        homes = choose_homes(graph, self.fusion, outputs, self.widths.storage, self._allocate)
        for node in graph.nodes:
            if node not in self.stored:
                continue
            if isinstance(node.op, Control):
                self._control(node, node.op)
            elif isinstance(node.op, Outcome):
                self.views[node] = self.outcomes[node.inputs[0]][node.op.number]
            elif result := self.fusion.results.get(node):
                self._anchored(node, result[0], homes.get(node) or self._allocate(node))
            elif isinstance(node.op, Concat):
                self._concat(node, homes[node])
            else:
                self._region(node, homes.get(node))
            if node in outputs:
                self._copy(node, outputs[node])
        return self._finish()

    def _finish(self, block: Block | None = None, inside: Iterable[Step] = ()) -> list[Step]:
        """All steps so far, and then those of a block."""
        if self.has_kernels:
            self.steps = join_steps(join_siblings(self.steps))
            for join in (as_chain, as_pair):
                self.steps = join_neighbours(self.steps, partial(join, may_hide=self._may_hide))
        self.finished += self.steps
        self.finished += (replace(step, within=(block, *step.within)) for step in inside if block)
        self.steps = []
        return self.finished

    def _control(self, node: Node, op: Control) -> None:
        """Its bodies' steps join ours. A loop's results hold its carried values meanwhile."""
        given = [self.views.get(x) or _constant(x) for x in node.inputs]
        types = [y.type for y in op.bodies[0].outputs.values()]
        results = self.outcomes[node] = [new_view(y.dtype, y.shape) for y in types]
        if isinstance(op, Branch):
            flag = new_view(BOOL, ())
            self.steps.append(copy_step(given[0], flag, node.origins))
            for body, wanted in zip(op.bodies, (True, False), strict=True):
                self._finish(Block(flag, wanted), self._body(node, body, given, results))
            return
        starts = zip(given, results, strict=False)
        self.steps += (copy_step(x, y, node.origins) for x, y in starts if y.buffer.size)
        (body,) = op.bodies
        news = [
            old if x is y or not y.size else new_view(y.dtype, y.shape)
            for old, x, y in zip(results, body.inputs.values(), body.outputs.values(), strict=False)
        ]
        steps = self._body(node, body, [*results, *given[len(results) :]], news)
        changed = [(old, new) for old, new in zip(results, news, strict=True) if old != new]
        self._finish(Block(results[0], repeats=True), carry_over(steps, changed, self.has_kernels))

    def _body(self, node: Node, body: Graph, inputs: list[View], outputs: list[View]) -> list[Step]:
        self.bodies.append(inner := _Lowering(body, self.options, is_body=True))
        pairs = zip(body.inputs.values(), inputs, strict=True)
        inner.views.update((x, view) for x, view in pairs if x in body.uses)
        wanted = [
            (y, view) for y, view in zip(body.outputs.values(), outputs, strict=True) if y.size
        ]
        homes = {y: view for y, view in wanted if y in inner.stored}
        steps = inner._lower(homes)
        sources = (
            (inner.views.get(y) or _constant(y), view) for y, view in wanted if homes.get(y) != view
        )
        return steps + [copy_step(x, y, node.origins) for x, y in sources if x != y]

    def places(self) -> accounts.Places:
        return [*self.views.items(), *((key[0], view) for key, view in self.variants.items())]

    def _may_hide(self, place: View, result: View) -> bool:
        """Whether only one node computes with what lies there, and no survey needs it."""
        held, shown = (next(x for x in self.views if self.views[x] == y) for y in (place, result))
        reader = self.graph.only_reader(held)
        while reader and isinstance(reader.op, Pad | Reindex):
            reader = self.graph.only_reader(reader)
        return reader is not None and self.widths.may_hide([held], shown)

    def _output_view(self, node: Node) -> View:
        if node.value is not None:
            return constant_view(node.value, node.dtype, tuple(range(node.rank)))
        return self.views.get(node) or new_view(node.dtype, node.shape)

    def _allocate(self, node: Node) -> View:
        return new_view(self.widths.storage(node), node.shape, self.orders[node])

    def _region(self, root: Node, home: View | None) -> None:
        region = self.regions[root]
        computed = self._computed(root)
        loads = self._loads(computed)
        if loads and all(isinstance(node.op, Reindex) for node in computed):
            (base,) = loads.values()
            view = base.through(computed)
            if view and view == (home or view):
                self.views[root] = view
                return
        self.views[root] = home or self._allocate(root)
        self.steps.append(region_step(region, loads, self.views[root]))

    def _computed(self, root: Node) -> list[Node]:
        region = self.regions[root]
        return [n for n in region if n.is_computed and (n is root or n not in self.stored)]

    def _loads(self, readers: Iterable[Node]) -> dict[Node, View]:
        return {
            source: self._load(source, reader)
            for reader in readers
            for source in reader.inputs
            if source in self.views or (source.value is not None and source.size > 1)
        }

    def _load(self, node: Node, reader: Node) -> View:
        if node.value is None:
            return self.views[node]
        # A constant is laid out like the values that it meets, and its repeats are not stored.
        order = self.orders[reader if isinstance(reader.op, Elementwise) else node]
        key = (node, self.widths.storage(node), order)
        if (once := without_repeats(node.value)).size < node.size:
            held = constant_view(once, *key[1:])
            return View(held.buffer, node.shape, held.strides)
        return self._variant(*key)

    def _concat(self, node: Node, home: View) -> None:
        self.views[node] = home
        for part, section in sections(node, home):
            self._copy(part, section, origins=node.origins)

    def _copy(self, node: Node, destination: View, origins: tuple[str, ...] = ()) -> None:
        if self.views.get(node) != destination:
            step = region_step([node], {node: self._load(node, node)}, destination)
            self.steps.append(replace(step, origins=origins or step.origins))

    def _anchored(self, root: Node, anchor: Node, output: View) -> None:
        computed = self._computed(root)
        operands = {
            number: self._operand(anchor, number)
            for number, source in enumerate(anchor.inputs)
            if source not in computed
        }
        loads = self._loads(node for node in computed if node is not anchor)
        read = {source for node in computed if node is not anchor for source in node.inputs}
        region = [node for node in self.regions[root] if node in read or node in computed]
        options = self.options
        on_host = self.has_kernels and not has_device_code(anchor)
        tf32 = (
            options.precision is Precision.TF32
            and anchor.dtype == FLOAT32
            and not is_narrow_product(anchor)
            and not options.keeps_fp32(anchor.origins)
        )
        step = region_step(region, loads, output, operands)
        dtype = self.widths.operand(anchor, 0) if anchor.inputs else None
        self.steps.append(replace(step, on_host=on_host, tf32=tf32, operand_dtype=dtype))
        self.views[root] = output

    def _operand(self, node: Node, number: int) -> View:
        source = node.inputs[number]
        dtype = self.widths.operand(node, number)
        view = self.views.get(source)
        has_type = view and (view.dtype == dtype or rounds_as_it_reads(node, number, view))
        if view and has_type and takes(node, number, view):
            return view
        on_tensor_cores = self.has_kernels and dtype in HALVES
        order = (order_for_tensor_cores if on_tensor_cores else operand_order)(node, number)
        weights = source.value if isinstance(node.op, MatMul) else None
        # Weights that the whole batch shares are stored once.
        if weights is not None and (once := distinct_matrices(weights)).size < source.size:
            view = replace(self._shared(constant_view(once, dtype, order)), shape=source.shape)
            if takes(node, number, view):
                return view
        return self._variant(source, dtype, order, node.origins)

    def _variant(
        self, node: Node, dtype: DType, order: Order, origins: tuple[str, ...] = ()
    ) -> View:
        """The node's value in a packed buffer of its own, made once for all its readers."""
        key = (node, dtype, order)
        if key not in self.variants:
            if node.value is not None:
                self.variants[key] = self._shared(constant_view(node.value, dtype, order))
            else:
                self.variants[key] = new_view(dtype, node.shape, order)
                self._copy(node, self.variants[key], origins)
        return self.variants[key]

    def _shared(self, constant: View) -> View:
        """One buffer for the same memory in the same order, as with a table and its transpose."""
        contents = constant.buffer.contents
        assert contents is not None
        key = contents.ctypes.data, contents.shape, contents.strides, contents.dtype, constant.dtype
        return replace(constant, buffer=self.constants.setdefault(key, constant.buffer))


def _constant(node: Node) -> View:
    """In its own type, without its repeats."""
    assert node.value is not None
    held = constant_view(without_repeats(node.value), node.dtype, tuple(range(node.rank)))
    return View(held.buffer, node.shape, held.strides)


def _lifetimes(steps: Sequence[Step], kept: set[Buffer]) -> list[Lifetime]:
    """What a loop finds when it starts must last through all its passes."""
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    starts: dict[Block, int] = {}
    ends = {block: number for number, step in enumerate(steps) for block in step.within}
    for number, step in enumerate(steps):
        loops = [(starts.setdefault(x, number), ends[x]) for x in step.within if x.repeats]
        for view in step.places:
            if view.buffer.contents is None and view.buffer not in kept:
                born = first.setdefault(view.buffer, number)
                last[view.buffer] = max([number, *(end for start, end in loops if born < start)])
    return [Lifetime(buffer, first[buffer], last[buffer]) for buffer in first]
