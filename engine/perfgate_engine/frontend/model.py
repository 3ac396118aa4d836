"""An ONNX model as plain records."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx

from perfgate_engine.ir.types import Array, DType

INTERNAL = "perfgate"
"""The domain of an operation that stands for several of the model's."""


@dataclass(frozen=True, eq=False, slots=True)
class Operation:
    """One ONNX node. An empty name among the inputs or outputs stands for one that is left out."""

    name: str
    domain: str
    operator: str
    opset: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, object]
    captures: Mapping[str, str]
    """The outer values that its subgraphs read: from their name inside to their name here."""
    proto: onnx.NodeProto

    @property
    def reads(self) -> tuple[str, ...]:
        return (*filter(None, self.inputs), *self.captures.values())

    @property
    def full_operator(self) -> str:
        return f"{self.domain}.{self.operator}" if self.domain else self.operator

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.full_operator}, opset {self.opset})"


@dataclass(frozen=True, eq=False)
class Body:
    """A graph, a subgraph or a function."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    constants: Mapping[str, Array]
    operations: tuple[Operation, ...]
    """Those that an output needs, each after the ones that it reads."""
    captures: tuple[str, ...]
    """The names that it reads without defining them."""
    declared_outputs: tuple["Declaration | None", ...] = ()
    """All there is to go by for the outputs of a loop that never runs."""
    declared_inputs: tuple["Declaration | None", ...] = ()
    """They say whether a loop's pass number and condition are scalars, or vectors of one."""

    def all_operations(self) -> Iterator[Operation]:
        """Those of its subgraphs too."""
        for operation in self.operations:
            yield operation
            for value in operation.attributes.values():
                if isinstance(value, Body):
                    yield from value.all_operations()


@dataclass(frozen=True)
class Declaration:
    """What a model says about a tensor. An extent that is not a number is free."""

    dtype: DType
    shape: tuple[int | str, ...] | None
    is_sequence: bool = False
    """Of such tensors."""
    is_optional: bool = False

    def __str__(self) -> str:
        extents = "" if self.shape is None else f"[{','.join(map(str, self.shape))}]"
        return "a list of " * self.is_sequence + self.dtype.name + extents


@dataclass(frozen=True, eq=False)
class Library:
    """What is needed to read a function's body once it is called."""

    opsets: Mapping[str, int]
    functions: Mapping[tuple[str, str, str], onnx.FunctionProto]
    """The model's own, by domain, name and overload."""
    path: Path | None


@dataclass(frozen=True, eq=False)
class Model:
    body: Body
    inputs: Mapping[str, Declaration]
    """Those that are also among the body's constants need no feed."""
    library: Library
