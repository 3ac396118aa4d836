"""The host's work after a stage: it reads results, and carries out what no device can."""

from collections.abc import Iterable, Mapping

import numpy as np

from perfgate_engine.frontend.context import (
    NOTHING,
    Closure,
    Context,
    Counted,
    CountedList,
    NodeList,
    Tensor,
    Value,
)
from perfgate_engine.frontend.feeds import Outputs, item_name
from perfgate_engine.frontend.importer import call
from perfgate_engine.frontend.model import Body, Library, Operation
from perfgate_engine.frontend.sizes import Size, Sum
from perfgate_engine.frontend.stages import Arrivals, Remainder, Stage
from perfgate_engine.ir.graph import Input
from perfgate_engine.ir.types import Array, TensorType

Contents = Array | list[Array] | None
"""Of a tensor, a sequence or an empty optional."""


def cut_to_counts(remainder: Remainder, arrays: dict[str, Array]) -> Arrivals:
    """The tensors that the rest reads arrive without their padding. Adds to `arrays`."""
    reads = dict.fromkeys(name for operation in remainder.operations for name in operation.reads)
    values = {name: remainder.values.get(name) for name in reads}
    cut = {name: _contents(x, arrays) for name, x in values.items() if isinstance(x, Counted)}
    return _store(cut, arrays)


def run_on_host(
    operation: Operation, stage: Stage, library: Library, arrays: dict[str, Array]
) -> Arrivals:
    """Carry out a host step, by converting it with constants for inputs. Adds to `arrays`."""
    b = Context(library, None)

    def constant(contents: Contents) -> Value:
        if isinstance(contents, list):
            return NodeList(tuple(map(b.constant, contents)))
        return NOTHING if contents is None else b.constant(contents)

    values = stage.remainder.values
    inputs = {name: constant(_contents(values[name], arrays)) for name in operation.reads}
    names = tuple(filter(None, operation.outputs))
    results = call(b, Closure(Body((), names, {}, (operation,), ()), inputs), [])
    pairs = zip(names, results, strict=True)
    return _store({name: _contents(x, arrays) for name, x in pairs}, arrays)


def read_outputs(
    names: Iterable[str], last: Stage, earlier: Mapping[str, Array], fresh: dict[str, Array]
) -> Outputs:
    """The model's outputs, sharing no memory. `fresh`, the last graph's results, is used up."""
    arrays = {**earlier, **fresh}
    outputs: Outputs = {}
    for name in names:
        contents = _contents(last.remainder.values[name], arrays)
        if isinstance(contents, list):
            contents = [np.array(item, order="C") for item in contents]
        elif contents is not None and fresh.pop(name, None) is None:
            contents = np.array(contents, order="C")
        outputs[name] = contents
    return outputs


def _store(results: Mapping[str, Contents], arrays: dict[str, Array]) -> Arrivals:
    def stored(name: str, array: Array) -> TensorType:
        arrays[name] = array
        return TensorType(array.dtype, array.shape)

    def arrival(name: str, x: Contents) -> TensorType | tuple[TensorType, ...] | None:
        if isinstance(x, list):
            return tuple(stored(item_name(name, n), item) for n, item in enumerate(x))
        return None if x is None else stored(name, x)

    return {name: arrival(name, x) for name, x in results.items()}


def _contents(value: Value, arrays: Mapping[str, Array]) -> Contents:
    if isinstance(value, NodeList):
        return None if value is NOTHING else [_read(item, arrays) for item in value.items]
    array = _read(value, arrays)
    return [np.asarray(row) for row in array] if isinstance(value, CountedList) else array


def _read(x: Tensor, arrays: Mapping[str, Array]) -> Array:
    """The contents of a constant, an input or an input's bits as another type, up to any count."""
    if isinstance(x, Counted):
        return _read(x.data, arrays)[tuple(slice(_count(n, arrays)) for n in x.extents)]
    if isinstance(x.op, Input):
        return arrays[x.op.name].view(x.dtype)
    return x.op.evaluate(*(_read(source, arrays) for source in x.inputs))


def _count(handed_over: Size, arrays: Mapping[str, Array]) -> int:
    if not isinstance(handed_over, Sum):
        return handed_over
    (unknown,) = handed_over.terms
    return int(_read(unknown.node, arrays))
