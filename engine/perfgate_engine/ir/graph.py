"""Nodes and graphs."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from perfgate_engine.ir.types import (
    Array,
    DType,
    Shape,
    TensorType,
    compute_dtype,
    widen,
    without_repeats,
)


class Op(ABC):
    """What a node computes. Subclasses are frozen dataclasses whose fields are the attributes."""

    @abstractmethod
    def infer(self, *inputs: TensorType) -> TensorType:
        """The result's type. Raises ValueError where the inputs do not fit."""

    @abstractmethod
    def evaluate(self, *inputs: Array) -> Array:
        """The result, from inputs in their compute types, which it must not write to."""

    @property
    def allocates(self) -> bool:
        """Whether its result never shares memory with an input."""
        return False

    def evaluate_over(self, spare: Array, *inputs: Array) -> Array:
        """Like `evaluate`, but free to overwrite `spare`, be it an input, of the result's type."""
        return self.evaluate(*inputs)


@dataclass(frozen=True)
class Input(Op):
    name: str
    type: TensorType

    def infer(self, *inputs: TensorType) -> TensorType:
        return self.type

    def evaluate(self, *inputs: Array) -> Array:
        raise KeyError(f"no value was given for input {self.name!r}")


@dataclass(frozen=True, eq=False)
class Constant(Op):
    value: Array

    def infer(self, *inputs: TensorType) -> TensorType:
        return TensorType(self.value.dtype, self.value.shape)

    def evaluate(self, *inputs: Array) -> Array:
        return self.value

    @cached_property
    def peak(self) -> float:
        """The largest size of a finite element."""
        values = widen(without_repeats(self.value))
        peak = max(-float(values.min(initial=0)), float(values.max(initial=0)))
        return peak if np.isfinite(peak) else float(abs(values[np.isfinite(values)]).max(initial=0))

    def __repr__(self) -> str:
        return f"Constant({self.value.item()!r})" if self.value.size == 1 else "Constant"


RunBody = Callable[["Graph", Mapping[str, Array]], Mapping[str, Array]]


class Control(Op):
    """Runs graphs of its own, which all take its inputs. Its value is a list of its results."""

    bodies: tuple["Graph", ...]

    @abstractmethod
    def run(self, run_body: RunBody, *inputs: Array) -> list[Array]:
        """Its results."""

    def infer(self, *inputs: TensorType) -> TensorType:
        return TensorType(np.dtype(object), ())

    def evaluate(self, *inputs: Array) -> Array:
        raise TypeError("a branch or a loop is run, not evaluated")


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """One value. Nodes compare by identity; `Builder` makes equal ones the same object."""

    op: Op
    inputs: tuple["Node", ...] = field(repr=False)
    type: TensorType
    origins: tuple[str, ...] = ()
    """Names of the ONNX nodes that it came from."""

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def size(self) -> int:
        return self.type.size

    @property
    def is_computed(self) -> bool:
        return not isinstance(self.op, Input | Constant)

    @property
    def value(self) -> Array | None:
        """Its contents, if they are known at compile time."""
        return self.op.value if isinstance(self.op, Constant) else None

    @property
    def scalar(self) -> float | None:
        """Its one number, if it is a constant of one element."""
        value = self.value
        return value.item() if value is not None and value.size == 1 else None

    def evaluate(self, *inputs: Array) -> Array:
        """Its result in its compute type."""
        return np.asarray(self.op.evaluate(*inputs)).astype(compute_dtype(self.dtype), copy=False)


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: Mapping[str, Node]
    outputs: Mapping[str, Node]

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Every node that an output needs, each after its inputs."""
        return upstream(self.outputs.values())

    @cached_property
    def uses(self) -> Counter[Node]:
        """How often each node is read, by other nodes or as an output."""
        counts = Counter(source for node in self.nodes for source in node.inputs)
        counts.update(self.outputs.values())
        return counts

    @cached_property
    def readers(self) -> Mapping[Node, Sequence[Node | None]]:
        """One entry for each use of a node. None stands for its use as an output."""
        found: dict[Node, list[Node | None]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for source in node.inputs:
                found[source].append(node)
        for node in self.outputs.values():
            found[node].append(None)
        return found

    @property
    def with_bodies(self) -> list["Graph"]:
        """Itself, and the graphs in its branches and loops at any depth."""
        bodies = (body for x in self.nodes if isinstance(x.op, Control) for body in x.op.bodies)
        return [self, *(graph for body in bodies for graph in body.with_bodies)]

    def only_reader(self, node: Node) -> Node | None:
        readers = self.readers[node]
        return readers[0] if len(readers) == 1 else None


def upstream(roots: Iterable[Node], stop: Container[Node] = ()) -> tuple[Node, ...]:
    """The roots and all that they read, inputs first, without looking behind nodes in `stop`."""
    ordered: dict[Node, None] = {}
    # Real graphs are deeper than the recursion limit.
    stack = [(root, iter(root.inputs)) for root in reversed(list(roots))]
    while stack:
        node, sources = stack[-1]
        source = next((source for source in sources if source not in ordered), None)
        if source is None:
            ordered[node] = None
            stack.pop()
        else:
            stack.append((source, iter(() if source in stop else source.inputs)))
    return tuple(ordered)


def origins_of(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for node in nodes for name in node.origins))
