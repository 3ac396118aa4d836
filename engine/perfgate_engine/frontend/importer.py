"""Convert operations one by one, and set aside those that must wait for data."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from perfgate_engine.errors import ModelError, UnsupportedError
from perfgate_engine.frontend.bounds import check_numeric
from perfgate_engine.frontend.context import (
    Closure,
    Context,
    Counted,
    CountedList,
    NeedsHost,
    NodeList,
    NotKnownYet,
    Value,
    nodes_of,
)
from perfgate_engine.frontend.functions import function_body, local_function
from perfgate_engine.frontend.model import Body, Operation
from perfgate_engine.frontend.registry import Result, convert, find_converter
from perfgate_engine.ir.graph import Node

MAX_NESTING = 100
"""Functions and branches inside each other. Only a function that calls itself gets this deep."""

# Joins the names of nested scopes. No exporter puts it in a name.
_INSIDE = "\x1f"


@dataclass
class Leftovers:
    """The operations that could not be converted yet, and those that were."""

    converted: list[Operation] = field(default_factory=list)
    for_host: list[Operation] = field(default_factory=list)
    undecided: list[Operation] = field(default_factory=list)
    """Those that need to see the value of an input first."""
    waiting: list[Operation] = field(default_factory=list)
    """The undecided ones and all that follow from either kind, in order."""


def convert_all(b: Context, operations: Sequence[Operation], values: dict[str, Value]) -> Leftovers:
    """Add to `values` the results of every operation that can be converted now."""
    left = Leftovers()
    stack = list(reversed(operations))
    while stack:
        operation = stack.pop()
        if not all(name in values for name in operation.reads):
            left.waiting.append(operation)
            continue
        try:
            with _blaming(operation):
                result = _convert(b, operation, values)
                if isinstance(result, Closure):
                    stack.extend(reversed(_inline(operation, result, values)))
                else:
                    values.update(_name_results(operation, result))
                    left.converted.append(operation)
        except NeedsHost:
            left.for_host.append(operation)
        except NotKnownYet:
            if fixed := _with_counts_assumed(b, operation, values):
                values.update(fixed)
                stack.append(operation)
            else:
                left.undecided.append(operation)
                left.waiting.append(operation)
    return left


def _with_counts_assumed(
    b: Context, operation: Operation, values: Mapping[str, Value]
) -> dict[str, Value]:
    """What it reads, cut to the counts that inputs give. That spares a host step."""
    fixed: dict[str, Value] = {}
    for name in operation.reads:
        x = values[name]
        if isinstance(x, Counted) and all(map(b.is_bookkeeping, nodes_of(x)[1:])):
            data = x.data
            for axis, extent in enumerate(x.extents):
                data = b.slice(data, axis, 0, b.integer(b.sizes.node(extent)))
            rows = (b.pick(data, 0, number) for number in range(data.shape[0]))
            fixed[name] = NodeList(tuple(rows)) if isinstance(x, CountedList) else data
    return fixed


def call(b: Context, closure: Closure, inputs: Iterable[Value]) -> list[Value]:
    """The outputs of a subgraph. Raises NeedsHost if anything in it must wait for data."""
    values = {**closure.values, **dict(zip(closure.body.inputs, inputs, strict=True))}
    # A fresh builder lets the host forget each pass of a loop.
    inner = Context(b.library, None) if b.on_host else b
    caller = b.origins, b.opset, b.output_count
    try:
        left = convert_all(inner, closure.body.operations, values)
    finally:
        b.origins, b.opset, b.output_count = caller
    if left.for_host or left.waiting:
        raise NeedsHost
    outputs = [values[name] for name in closure.body.outputs]
    return [_settle(inner, value) for value in outputs] if b.on_host else outputs


def _settle(b: Context, value: Value) -> Value:
    """As constants, even where it was too large for the builder to fold."""
    if isinstance(value, NodeList):
        items = tuple(b.constant(b.known(x), x.dtype) for x in value.items)
        return NodeList(items) if items else value
    assert isinstance(value, Node)
    return value if value.value is not None else b.constant(b.known(value), value.dtype)


def _convert(b: Context, operation: Operation, values: Mapping[str, Value]) -> Result:
    b.origins, b.opset, b.output_count = (operation.name,), operation.opset, len(operation.outputs)
    b.converted += 1
    inputs = [values[name] if name else None for name in operation.inputs]
    for x in inputs:
        if isinstance(x, Node):
            check_numeric(x.dtype)
    captured = {inner: values[outer] for inner, outer in operation.captures.items()}
    converter = find_converter(operation)
    if converter is None or local_function(operation, b.library):
        if any(isinstance(x, Counted) for x in inputs) and not local_function(operation, b.library):
            # ONNX may write an operator's body for the shapes that it is given.
            raise NotKnownYet
        types = [x.type if isinstance(x, Node) else None for x in inputs]
        body = function_body(operation, types, b.library)
        given = {name: x for name, x in zip(body.inputs, inputs, strict=False) if x}
        return Closure(body, {**captured, **given})
    attributes = {
        name: _close(b, value, captured) if isinstance(value, Body) else value
        for name, value in operation.attributes.items()
    }
    result = convert(b, operation.operator, converter, inputs, attributes)
    return b.sizes.settled(result, inputs) if isinstance(result, Node) else result


def _close(b: Context, body: Body, captured: Mapping[str, Value]) -> Closure:
    constants = {name: b.constant(array) for name, array in body.constants.items()}
    outer = {name: captured[name] for name in body.captures if name in captured}
    return Closure(body, {**outer, **constants})


def _name_results(operation: Operation, result: Value | Sequence[Value | None]) -> dict[str, Value]:
    results = [result] if isinstance(result, Value) else result
    named = {name: x for name, x in zip(operation.outputs, results, strict=False) if name and x}
    if not all(isinstance(x, Value) for x in named.values()):
        raise ValueError("an attribute has the wrong type")
    for number, name in enumerate(operation.outputs):
        if name and name not in named:
            raise UnsupportedError(f"output {number} is not supported")
    return named


def _inline(caller: Operation, closure: Closure, values: dict[str, Value]) -> list[Operation]:
    """The operations that stand for the caller. The closure's values are added to `values`."""
    body, scope = closure.body, next(filter(None, caller.outputs)) + _INSIDE
    if scope.count(_INSIDE) > MAX_NESTING:
        raise ValueError(f"functions and branches are nested more than {MAX_NESTING} deep")
    if len(body.outputs) < len(caller.outputs):
        raise ValueError(f"its body has only {len(body.outputs)} outputs")
    unwanted = body.outputs[len(caller.outputs) :]
    for name in body.captures:
        if name not in closure.values and name not in unwanted:
            raise ValueError(f"its body needs {name!r}, which nothing defines")
    absent = {"", *body.inputs} - closure.values.keys()

    def scoped(names: Iterable[str]) -> tuple[str, ...]:
        return tuple("" if name in absent else scope + name for name in names)

    values.update(zip(scoped(closure.values), closure.values.values(), strict=True))
    inside = [
        replace(
            operation,
            inputs=scoped(operation.inputs),
            outputs=scoped(operation.outputs),
            captures={
                inner: scope + outer
                for inner, outer in operation.captures.items()
                if outer not in absent
            },
        )
        for operation in body.operations
    ]
    copy = replace(caller, domain="", operator="Identity", attributes={}, captures={})
    results = zip(scoped(body.outputs), caller.outputs, strict=False)
    return inside + [replace(copy, inputs=(own,), outputs=(name,)) for own, name in results if name]


@contextmanager
def _blaming(operation: Operation) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise UnsupportedError(f"{operation}: {error}") from error
    # The model is not checked beforehand, so this is how wrong types, ranks and axes show.
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise ModelError(f"{operation}: {error}") from error
