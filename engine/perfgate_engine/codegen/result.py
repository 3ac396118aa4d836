"""A region's result graph and operand graph, as functions that its anchor's kernel calls.

    fetch(ByColumn&, vector, ...)          what is the same for all rows, such as a bias
    fetch(ByElement&, row, vector, ...)    the rest, such as a residual
    finish(sums, by_column, by_element, row, vector, ...)

`vector` numbers runs of `Lanes` columns. Loads are apart from arithmetic so that the kernel can
start them early.
"""

import math

from perfgate_engine.codegen.emitter import Emitter, Guard, varies
from perfgate_engine.codegen.source import computed_type, stored_type
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.index import ZERO, Position, dot, unflatten, variable
from perfgate_engine.ir.types import UINT4
from perfgate_engine.ops.movement import Reshape
from perfgate_engine.plan.placement import channel_axis
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import VECTOR_HALVES

WORD_BYTES = 4


def result_functions(step: Step, lanes: int, prefix: str = "") -> str:
    """With the macros PARAMETERS and ARGUMENTS, for the step's inputs and its outputs.

    Where the step has several products, `sums` holds those of one after those of the other.
    `prefix` goes before `Lanes` and the structs' names, for a kernel that has two regions.
    """
    anchor, code = step.anchor, _FetchingEmitter(step, lanes)
    assert anchor
    axis = channel_axis(anchor)
    others = anchor.shape[:axis] + anchor.shape[axis + 1 :]
    row = unflatten(variable("row", math.prod(others)), others)
    column = variable("vector", anchor.shape[axis] // lanes) * lanes + code.lane
    for number, product in enumerate(step.anchors):
        code.reduced[product] = f"sums[{code.lane + number * lanes}]"
    for name, root in step.body.outputs.items():
        position = Reshape(anchor.shape).source((*row[:axis], column, *row[axis:]), root.shape)
        code.store(name, code.value(root, position), position)

    sums = f"const {computed_type(anchor.dtype)} (&sums)[{lanes * len(step.anchors)}]"
    fetched = f"const {prefix}ByColumn& by_column, const {prefix}ByElement& by_element"
    names = [*step.body.inputs, *step.body.outputs, *["alarm"] * step.reads_indices]
    lines = [
        f"#define PARAMETERS {code.parameters}",
        f"#define ARGUMENTS {', '.join(names)}",
        f"constexpr int {prefix}Lanes = {lanes};",
        *code.by_column.definition(f"{prefix}ByColumn", "int vector"),
        *code.by_element.definition(f"{prefix}ByElement", "int row, int vector"),
        code.function(f"inline void finish({sums}, {fetched}, int row, int vector, PARAMETERS)"),
    ]
    return "\n".join(lines)


def operand_functions(step: Step, source: Node) -> str:
    """`prepare` turns a vector of the input `source` into one of the left operand, in place."""
    assert step.anchor
    operand, code = step.anchor.inputs[0], _FetchingEmitter(step, VECTOR_HALVES)
    if operand is not source:
        channel = variable("vector", operand.shape[1] // code.lanes) * code.lanes + code.lane
        code.reduced[source] = "values[lane]"
        code.line(f"float values[{code.lanes}];")
        code.line(f"load<{code.lanes}>(values, at);")
        value = code.value(operand, (ZERO, channel, *[ZERO] * (operand.rank - 2)))
        code.for_lanes(f"values[lane] = {value};")
        code.line(f"store<{code.lanes}>(at, values);")
    lines = [
        f"constexpr bool Prepares = {int(operand is not source)};",
        *code.by_column.definition("ByChannel", "int vector"),
        code.function(
            "inline void prepare(X* at, const ByChannel& by_column, int vector, PARAMETERS)"
        ),
    ]
    return "\n".join(lines)


class _Fetched:
    """A struct of loaded values, and the function that fills it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._members: list[str] = []
        self._loads: list[str] = []

    def add(self, c_type: str, load: str) -> str:
        """`load` fills `{}`. Returns the member, as `finish` sees it."""
        member = f"m{len(self._members)}"
        self._members.append(f"{c_type} {member};")
        self._loads.append("  " + load.format(f"to.{member}"))
        return f"{self.name}.{member}"

    def definition(self, struct: str, place: str) -> list[str]:
        head = f"inline void fetch({struct}& to, {place}, PARAMETERS) {{"
        return [f"struct {struct} {{ {' '.join(self._members)} }};", head, *self._loads, "}"]


class _FetchingEmitter(Emitter):
    def __init__(self, step: Step, lanes: int) -> None:
        super().__init__(step, lanes)
        self.by_column, self.by_element = _Fetched("by_column"), _Fetched("by_element")

    def _load(self, node: Node, position: Position, guard: Guard, fill: float) -> str:
        view, pointer = self.views[node], self._pointers[node]
        offset, size = dot(position, view.strides), view.dtype.itemsize
        names = {x.name for x in offset.variables}
        if guard or view.dtype == UINT4 or not names <= {"row", "vector", "lane"}:
            return super()._load(node, position, guard, fill)
        fetched = self.by_element if "row" in names else self.by_column
        stored, computed = stored_type(view.dtype), computed_type(node.dtype)
        if not varies(offset.text):
            return self.define(
                computed, f"widen({fetched.add(stored, f'{{}} = {pointer}[{offset}];')})"
            )
        first = self._first_of_run(offset)
        if first is None or not size <= WORD_BYTES <= self._width(view, first) * size:
            return super()._load(node, position, guard, fill)
        load = f"fetch<{self._width(view, first)}>({{}}, {pointer} + ({first}));"
        name, member = self.fresh("v"), fetched.add(f"Raw<{stored}, {self.lanes}>", load)
        self.line(f"{computed} {name}[{self.lanes}];")
        self.line(f"unpack({name}, {member});")
        return f"{name}[lane]"
