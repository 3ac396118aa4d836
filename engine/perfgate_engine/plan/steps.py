"""The plan: a list of steps over views, and where each buffer lives."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.text import format_graph
from perfgate_engine.ops.indexing import Scatter
from perfgate_engine.ops.linalg import Attention, MatMul
from perfgate_engine.ops.movement import Gather, GatherElements, Reindex
from perfgate_engine.ops.pointwise import Cast, Pointwise
from perfgate_engine.ops.reduce import Reduction
from perfgate_engine.ops.window import Conv, Pool, Unfold
from perfgate_engine.plan.memory import Arena
from perfgate_engine.plan.views import Buffer, View
from perfgate_engine.plan.widths.needs import Need
from perfgate_engine.summary import PlanSummary, StepSummary, WideValues


@dataclass(frozen=True, eq=False)
class Step:
    """Read the body's inputs from `inputs`, in order, and store its one output in `output`."""

    body: Graph
    inputs: tuple[View, ...]
    output: View
    origins: tuple[str, ...]
    fused: bool
    """Whether the body is a region for one generated kernel, rather than a single operation."""
    on_host: bool = False
    tf32: bool = False
    """Whether a product may round its float32 operands to 10 bits of mantissa."""

    @property
    def root(self) -> Node:
        (root,) = self.body.outputs.values()
        return root

    @property
    def reads_indices(self) -> bool:
        """Whether it can meet an index that lies outside its tensor."""
        return any(isinstance(x.op, Gather | GatherElements | Scatter) for x in self.body.nodes)

    @cached_property
    def problem(self) -> str:
        """Steps with equal problems differ only in their addresses."""
        layouts = [view.layout for view in (*self.inputs, self.output)]
        return "\n".join([format_graph(self.body), *layouts, f"tf32={self.tf32}"])

    @property
    def kind(self) -> str:
        ops = [node.op for node in self.body.nodes if node.is_computed]
        if not self.fused:
            return type(self.root.op).__name__.lower()
        if any(isinstance(op, Unfold) for op in ops):
            return "window"
        if any(isinstance(op, Reduction) for op in ops):
            return "reduce"
        return "copy" if all(isinstance(op, Reindex) for op in ops) else "pointwise"

    @cached_property
    def summary(self) -> StepSummary:
        return StepSummary(
            kind=self.kind,
            description=self._describe(),
            nodes=self.origins,
            on_host=self.on_host,
            flops=sum(map(_flops, self.body.nodes)),
            bytes_moved=sum(view.nbytes for view in (*self.inputs, self.output)),
        )

    def _describe(self) -> str:
        op = self.root.op
        result = f"{self.output.dtype.name}[{_times(self.output.shape)}]"
        if isinstance(op, Conv | MatMul):
            weights = _times(self.inputs[1].shape)
            epilogue = (
                f", {op.epilogue!r}" if len(self.inputs) > 2 or op.epilogue.activation else ""
            )
            return f"{self.kind} by [{weights}]{epilogue} -> {result}"
        names = dict.fromkeys(_name(node) for node in self.body.nodes if node.is_computed)
        return f"{', '.join(names) or 'copy'} -> {result}"


@dataclass(frozen=True)
class Narrowed:
    """A buffer that holds float32 values in 16 bits."""

    buffer: Buffer
    need: Need
    step: int
    """The number of the last step that writes to it."""


@dataclass(frozen=True, eq=False)
class Plan:
    inputs: Mapping[str, View]
    """Inputs that no output depends on are left out."""
    outputs: Mapping[str, View]
    steps: tuple[Step, ...]
    arena: Arena
    narrowed: tuple[Narrowed, ...] = ()
    """In the order in which they are finished."""
    kept_wide: tuple[WideValues, ...] = ()

    @cached_property
    def buffers(self) -> tuple[Buffer, ...]:
        views = [*self.inputs.values(), *self.outputs.values()]
        views += [view for step in self.steps for view in (*step.inputs, step.output)]
        return tuple(dict.fromkeys(view.buffer for view in views))

    @cached_property
    def summary(self) -> PlanSummary:
        return PlanSummary(
            steps=tuple(step.summary for step in self.steps),
            arena_bytes=self.arena.nbytes,
            peak_live_bytes=self.arena.peak_live_bytes,
            weight_bytes=sum(b.nbytes for b in self.buffers if b.contents is not None),
            kept_wide=self.kept_wide,
        )


def _flops(node: Node) -> int:
    match node.op:
        case Conv():
            return 2 * node.size * math.prod(node.inputs[1].shape[1:])
        case MatMul():
            return 2 * node.size * node.inputs[0].shape[-1]
        case Attention():
            q, k = node.inputs[:2]
            return 2 * (q.size + node.size) * k.shape[2]
        case Pool(window=window):
            return node.size * math.prod(window.size)
        case Pointwise():
            return node.size
    return node.inputs[0].size if isinstance(node.op, Reduction) else 0


def _name(node: Node) -> str:
    op = node.op
    if isinstance(op, Pointwise | Cast):
        return repr(op)
    kind = type(op).__name__.lower()
    return f"{kind} {op.combine.name}" if isinstance(op, Reduction | Pool) else kind


def _times(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
