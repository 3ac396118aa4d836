"""The table of converters, by domain, operator and first opset.

A converter takes the context, then the node's inputs in order, then its attributes by name. A
setting that moved from an attribute to an input is thus one parameter. An attribute that the
converter does not name is refused, never ignored.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import Parameter, signature
from itertools import takewhile
from typing import TypeVar, cast

from perfgate_engine.errors import UnsupportedError
from perfgate_engine.frontend.context import Closure, Context, Counted, NotKnownYet, Value
from perfgate_engine.frontend.model import Operation
from perfgate_engine.frontend.tensors import is_coded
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
    takes_counts: bool = False
    """Whether it takes tensors whose shape depends on data, with no rule in `counted/`."""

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
    *operators: str,
    since: int = 1,
    domain: str = "",
    in_fp32: bool = False,
    takes_counts: bool = False,
) -> Callable[[F], F]:
    """Register a converter. It serves from opset `since` until a later one takes over."""

    def register(function: F) -> F:
        for operator in operators:
            versions = CONVERTERS[domain, operator]
            versions.append(Converter(function, since, in_fp32, takes_counts))
            versions.sort(key=lambda converter: converter.since)
        return function

    return register


def find_converter(operation: Operation) -> Converter | None:
    versions = CONVERTERS.get((operation.domain, operation.operator), [])
    return next((c for c in reversed(versions) if c.since <= operation.opset), None)


@dataclass(frozen=True)
class Plain:
    """An operation's converter with its attributes, for a rule to call on tensors at capacity."""

    b: Context
    converter: Converter
    attributes: Mapping[str, object]

    def __call__(self, *inputs: Value | None) -> list[Node]:
        if any(isinstance(x, Counted) for x in inputs):
            raise NotKnownYet
        result = self.converter.convert(self.b, inputs, self.attributes)
        results = result if isinstance(result, Sequence) else [result]
        return list(takewhile(bool, cast(Sequence[Node], results)))

    def one(self, *inputs: Value | None) -> Node:
        return self(*inputs)[0]


RULES: dict[str, Callable[..., Result]] = {}
"""By operator. A rule is written like a converter, with a `Plain` before the context."""


def counts(*operators: str) -> Callable[[F], F]:
    """Register the rule for inputs that have a count, or for settings that only a run will know."""

    def register(function: F) -> F:
        RULES.update(dict.fromkeys(operators, function))
        return function

    return register


def convert(
    b: Context,
    operator: str,
    converter: Converter,
    inputs: Sequence[Value | None],
    attributes: Mapping[str, object],
) -> Result:
    """By the converter if shapes are known, or else by the operator's rule."""
    if converter.takes_counts or not any(isinstance(x, Counted) for x in inputs):
        with suppress(NotKnownYet):
            return converter.convert(b, inputs, attributes)
    if operator not in RULES or any(isinstance(x, Node) and is_coded(x.dtype) for x in inputs):
        raise NotKnownYet
    rule = partial(RULES[operator], Plain(b, converter, attributes))
    try:
        return Converter(rule, converter.since, False).convert(b, inputs, attributes)
    except (ValueError, LookupError, UnsupportedError):
        # What fails at the capacity may do at the count. If not, it fails again there.
        raise NotKnownYet from None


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
