"""The kernel for a fused region: pointwise work, reductions, pooling, or all of them together.

A group of threads takes one row. For each reduction in turn it sweeps the row and combines its
threads' results. Then it stores one value, or sweeps once more and stores the whole row. Short
sweeps are unrolled, so that what one has loaded is still in registers for the next.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from perfgate_engine.codegen.emitter import Emitter
from perfgate_engine.codegen.schedule import Patch, Schedule, space_of
from perfgate_engine.codegen.source import Kernel, computed_type, literal
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.index import ZERO, Index, Position, unflatten, variable
from perfgate_engine.ir.types import HALVES, is_float
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.movement import Reshape
from perfgate_engine.ops.quantise import Quantise
from perfgate_engine.ops.reduce import ArgReduce, Reduce, Reduction, identity
from perfgate_engine.options import Options
from perfgate_engine.plan.steps import Step

MAX_UNROLLED_ELEMENTS = 64
"""Of a row, for one thread. A thread has 255 registers."""

STEPPED = (pw.FLOOR, pw.CEIL, pw.ROUND, pw.MOD, pw.FMOD, pw.SIGN)
"""Functions that turn an error in the last place into a large one."""


def may_approximate(step: Step, options: Options) -> bool:
    """Whether errors in the last places of float32 are lost in the rounding of its result."""
    if not options.fast_math or any(map(_is_stepped, step.body.nodes)):
        return False
    if any(isinstance(x.op, Quantise) for x in step.body.nodes):
        # They move a value by a step, now and then. So does narrow storage, far more often.
        return step.anchor is not None or options.precision.storage in HALVES
    return all(y.dtype in HALVES for y in step.outputs)


def _is_stepped(node: Node) -> bool:
    from_floats = any(is_float(source.dtype) for source in node.inputs)
    decides = from_floats and not is_float(node.dtype) and not isinstance(node.op, Quantise)
    return decides or node.op in STEPPED


def region_kernel(step: Step, schedule: Schedule, approximate: bool) -> Kernel:
    writer = _RegionWriter(step, schedule, inside=False)
    bounds, parameters = f"__launch_bounds__({schedule.block})", writer.code.parameters
    return Kernel(
        writer.code.function(f'extern "C" __global__ void {bounds} kernel({parameters})'),
        blocks=writer.blocks,
        threads=schedule.block,
        approximate=approximate,
    )


def region_function(step: Step, schedule: Schedule, name: str) -> tuple[str, int]:
    """A function by which another kernel does one block's work, and the number of blocks."""
    writer = _RegionWriter(step, schedule, inside=True)
    head = f"inline void {name}(unsigned block, {writer.code.parameters})"
    return writer.code.function(head), writer.blocks


def rows_function(step: Step, lanes: int, rows: Sequence[Position], name: str, place: str) -> str:
    """A function that does these rows on one thread. `place` declares their variables."""
    code = _RegionWriter(step, Schedule(lanes), inside=True, given=rows).code
    return code.function(f"inline void {name}({place}, {code.parameters})")


class _RegionWriter:
    def __init__(
        self, step: Step, schedule: Schedule, inside: bool, given: Sequence[Position] = ()
    ) -> None:
        self.schedule, self.space = schedule, space_of(step)
        self.code = code = Emitter(step, schedule.lanes)
        self.block = "block" if inside else "blockIdx.x"
        if not inside:
            code.line("wait_for_previous_kernel();")
        self.groups_per_block = schedule.block // schedule.threads_per_row
        rows, roots = self.space.rows, step.body.outputs
        self.whole = {name: root for name, root in roots.items() if root.size > rows.count}
        self.sweeps = sum(isinstance(x.op, Reduction) for x in step.body.nodes) + bool(self.whole)
        self._results: dict[tuple[Node, Position], str] = {}
        results = []
        self.member = ZERO
        tile = given or self._rows_of_thread()
        for row in tile:
            for node in step.body.nodes:
                if isinstance(node.op, Reduction):
                    code.reduced[node] = self._reduced(node, node.op, row, tile)
            for name, root in roots.items():
                if name not in self.whole:
                    position = Reshape(rows.reduced).source(row, root.shape)
                    results.append((name, code.value(root, position), position))
            if self.whole:
                self._store_row(row)
        # Stores come last, because the compiler cannot move a load above one.
        if results and schedule.threads_per_row > 1:
            code.line(f"if ({self.member} > 0) return;")
        for result in results:
            code.store(*result)

    def _rows_of_thread(self) -> list[Position]:
        """Place the thread. Where work does not divide evenly, the last share is done twice."""
        code, space, schedule = self.code, self.space, self.schedule
        tiled, tile = space.tiled_axis, schedule.rows_per_thread
        extents = [-(-space.rows.shape[a] // (tile if a == tiled else 1)) for a in space.kept]
        lanes = 1 if space.along else schedule.lanes
        if patch := schedule.patch:
            extents[-1] += -extents[-1] % (patch.width * lanes)
        groups = math.prod(extents) // lanes
        self.blocks = -(-groups // self.groups_per_block)

        size, per_block = schedule.threads_per_row, self.groups_per_block
        if space.along:
            group, member = f"threadIdx.x / {size}", f"threadIdx.x % {size}"
        else:
            group, member = f"threadIdx.x % {per_block}", f"threadIdx.x / {per_block}"
        self.member = code.index(member, size)
        unsigned = "unsigned" if code.index_type == "int" else "uint64"
        code.line(f"const {unsigned} group = ({unsigned}){self.block} * {per_block} + {group};")
        if size == 1:
            code.line(f"if (group >= {groups}) return;")
        number = code.index(f"minimum<{unsigned}>(group, {groups - 1})", groups)

        flat = number if space.along else number * lanes + code.lane
        row = dict(zip(space.kept, unflatten(flat, extents), strict=True))
        if patch:
            row = self._in_patch(number, patch)
        rows = [row]
        if tiled is not None and tile > 1:
            start, extent = row[tiled] * tile, space.rows.shape[tiled]
            start = self._at_most(start, extent - tile)
            rows = [{**row, tiled: start + offset} for offset in range(tile)]
        return [tuple(row.get(a, ZERO) for a in range(len(space.rows.shape))) for row in rows]

    def _in_patch(self, number: Index, patch: Patch) -> dict[int, Index]:
        shape, (*slower, fastest) = self.space.rows.shape, self.space.kept
        others, vectors = [a for a in slower if a != patch.axis], shape[fastest] // self.code.lanes
        extents = (-(-vectors // patch.width), shape[patch.axis], patch.width)
        *outer, band, line, own = unflatten(number, (*(shape[a] for a in others), *extents))
        vector = self._at_most(band * patch.width + own, vectors - 1)
        row = {patch.axis: line, fastest: vector * self.code.lanes + self.code.lane}
        return row | dict(zip(others, outer, strict=True))

    def _at_most(self, index: Index, limit: int) -> Index:
        if index.high <= limit:
            return index
        return self.code.index(f"minimum<{self.code.index_type}>({index}, {limit})", limit + 1)

    def _sweep(self, rows: Sequence[Position]) -> Iterator[tuple[int, Position, str | None]]:
        """The thread's share of the rows: which row, where, and when that is no repeat."""
        code, space, threads = self.code, self.space, self.schedule.threads_per_row
        lanes = code.lanes if space.along else 1
        count = space.rows.length // lanes

        def position(row: Position, number: Index) -> Position:
            flat = number * lanes + code.lane if space.along else number
            extents = [space.rows.shape[axis] for axis in space.swept]
            swept = dict(zip(space.swept, unflatten(flat, extents), strict=True))
            return tuple(swept.get(axis, index) for axis, index in enumerate(row))

        if len(rows) > 1:
            name, lines = code.fresh("i"), count // space.line
            code.line("#pragma unroll 1")
            with code.block(f"for (int {name} = 0; {name} < {lines}; {name}++)"):
                for cell, (which, row) in product(range(space.line), enumerate(rows)):
                    yield which, position(row, variable(name, lines) * space.line + cell), None
        elif -(-count // threads) * lanes <= MAX_UNROLLED_ELEMENTS and not self._is_long_column():
            for start in range(0, count, threads):
                number = self.member + start
                fresh = f"{number} < {count}" if number.high >= count else None
                yield 0, position(rows[0], self._at_most(number, count - 1)), fresh
        else:
            name = code.fresh("i")
            code.line("#pragma unroll 4")
            steps = f"{name} = {self.member}; {name} < {count}; {name} += {threads}"
            with code.block(f"for ({code.index_type} {steps})"):
                yield 0, position(rows[0], variable(name, count)), None

    def _is_long_column(self) -> bool:
        """Lanes that lie across rows multiply what a second sweep would have to keep."""
        space, schedule = self.space, self.schedule
        held = space.rows.length * schedule.lanes // schedule.threads_per_row
        return not space.along and self.sweeps > 1 and held > MAX_UNROLLED_ELEMENTS

    def _reduced(
        self, node: Node, op: Reduce | ArgReduce, row: Position, tile: Sequence[Position]
    ) -> str:
        """Windows that go line by line do so together, and share each line's loads."""
        if (node, row) not in self._results:
            rows = tile if self.schedule.by_lines else [row]
            results = zip(rows, self._reduce(node, op, rows), strict=True)
            self._results |= {(node, each): result for each, result in results}
        return self._results[node, row]

    def _reduce(self, node: Node, op: Reduce | ArgReduce, rows: Sequence[Position]) -> list[str]:
        code, (x,) = self.code, node.inputs
        c_type, start = computed_type(x.dtype), literal(identity(op.combine, x.dtype), x.dtype)
        if isinstance(op, ArgReduce):
            c_type = f"Candidate<{c_type}, {code.index_type}>"
            start = f"{{{start}, {-1 if op.last else x.shape[op.axis]}}}"
            combine = f"extreme<{int(op.combine is pw.MAX)}, {int(op.last)}>(a, b)"
        else:
            combine = op.combine.c.format("a", "b")
        function, totals = code.fresh("combine"), [code.fresh("total") for _ in rows]
        signature = f"({c_type} a, {c_type} b) -> {c_type}"
        code.line(f"const auto {function} = []{signature} {{ return {combine}; }};")
        for total in totals:
            code.line(f"{c_type} {total}[{code.lanes}];")
            code.for_lanes(f"{total}[lane] = {start};")
        for which, position, fresh in self._sweep(rows):
            total, value = totals[which], code.value(x, position)
            if isinstance(op, ArgReduce):
                value = f"{{{value}, {position[op.axis]}}}"
            condition = f"if ({fresh}) " if fresh else ""
            code.for_lanes(f"{condition}{total}[lane] = {function}({total}[lane], {value});")
        results = [self._combine_threads(total, c_type, function) for total in totals]
        return [f"((int64){y}.index)" if isinstance(op, ArgReduce) else y for y in results]

    def _combine_threads(self, total: str, c_type: str, function: str) -> str:
        code, schedule, along = self.code, self.schedule, self.space.along
        if along:
            lanes, total = total, code.fresh("total")
            code.line(f"{c_type} {total}[1] = {{{lanes}[0]}};")
            code.for_lanes(f"if (lane) {total}[0] = {function}({total}[0], {lanes}[lane]);")
        if schedule.threads_per_row > 1:
            stride = 1 if along else self.groups_per_block
            shape = f"{schedule.threads_per_row}, {stride}, {schedule.block}"
            code.line(f"combine_threads<{shape}>({total}, {function});")
        return f"{total}[0]" if along or code.lanes == 1 else f"{total}[lane]"

    def _store_row(self, row: Position) -> None:
        for _, position, _ in self._sweep([row]):
            values = {name: self.code.value(root, position) for name, root in self.whole.items()}
            for name, value in values.items():
                self.code.store(name, value, position)
