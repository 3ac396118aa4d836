"""The table of converters, by domain, operator and first opset.

A converter takes the context, then the node's inputs in order, then its attributes by name. A
setting that moved from an attribute to an input is thus one parameter. An attribute that the
converter does not name is refused, never ignored.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter, signature
from typing import TypeVar

from perfgate_engine.errors import UnsupportedError
from perfgate_engine.frontend.context import Closure, Context, Value
from perfgate_engine.frontend.model import Operation
from perfgate_engine.ir.graph import Node
from perfgate_engine.ir.types import HALVES

MICROSOFT = "com.microsoft"
MACHINE_LEARNING = "ai.onnx.ml"

Result = Value | Sequence[Value | None] | Closure
"""One output, several, or a subgraph whose outputs are the operation's."""

F = TypeVar("F", bound=Callable[..., Result])
T = TypeVar("T")


@dataclass(frozen=True)
class Converter:
    function: Callable[..., Result]
    since: int
    in_fp32: bool
    """Whether 16-bit inputs are widened for it, and its float results narrowed again."""

    @cached_property
    def _parameters(self) -> dict[str, Parameter]:
        _, *parameters = signature(self.function).parameters.values()
        return {parameter.name: parameter for parameter in parameters}

    def convert(
        self, b: Context, inputs: Sequence[Value | None], attributes: Mapping[str, object]
    ) -> Result:
        half = next((x.dtype for x in inputs if isinstance(x, Node) and x.dtype in HALVES), None)
        if not self.in_fp32 or half is None:
            return self._call(b, inputs, attributes)
        wide = [b.widen(x) if isinstance(x, Node) else x for x in inputs]
        result = self._call(b, wide, attributes)
        assert isinstance(result, Node) and isinstance(inputs[0], Node)
        return b.cast(result, inputs[0].dtype)

    def _call(
        self, b: Context, inputs: Sequence[Value | None], attributes: Mapping[str, object]
    ) -> Result:
        if not self._names(Parameter.VAR_KEYWORD):
            refuse_attributes(name for name in attributes if name not in self._parameters)
        for name in self._names(Parameter.VAR_POSITIONAL):
            if self._parameters[name].annotation is Node and not (inputs and all(inputs)):
                raise ValueError("an input is missing")
            return self.function(b, *inputs, **attributes)
        names = self._names(Parameter.POSITIONAL_OR_KEYWORD)
        if any(inputs[len(names) :]):
            raise UnsupportedError(f"more than {len(names)} inputs are not supported")
        arguments = {**attributes, **{n: x for n, x in zip(names, inputs, strict=False) if x}}
        for name in names + self._names(Parameter.KEYWORD_ONLY):
            if self._parameters[name].default is Parameter.empty and name not in arguments:
                raise ValueError(f"the input or attribute {name!r} is missing")
        return self.function(b, **arguments)

    def _names(self, kind: object) -> list[str]:
        return [name for name, parameter in self._parameters.items() if parameter.kind is kind]


CONVERTERS: defaultdict[tuple[str, str], list[Converter]] = defaultdict(list)
"""By domain and operator, oldest first."""


def converts(
    *operators: str, since: int = 1, domain: str = "", in_fp32: bool = False
) -> Callable[[F], F]:
    """Register a converter. It serves from opset `since` until a later one takes over."""

    def register(function: F) -> F:
        for operator in operators:
            versions = CONVERTERS[domain, operator]
            versions.append(Converter(function, since, in_fp32))
            versions.sort(key=lambda converter: converter.since)
        return function

    return register


def find_converter(operation: Operation) -> Converter | None:
    versions = CONVERTERS.get((operation.domain, operation.operator), [])
    return next((c for c in reversed(versions) if c.since <= operation.opset), None)


def choose(attribute: str, value: str, /, **meanings: T) -> T:
    """What an attribute's value stands for. Values that are not listed are refused."""
    return meanings[require(attribute, value, *meanings)]


def require(attribute: str, value: T, *supported: T) -> T:
    if value not in supported:
        raise UnsupportedError(f"{attribute}={value!r} is not supported")
    return value


def refuse_attributes(names: Iterable[str]) -> None:
    for name in names:
        raise UnsupportedError(f"attribute {name!r} is not supported")
