"""Stop suppression at the last box that the model reads, as in torchvision's `nms(...)[:100]`.

    Slice(rows(NonMaxSuppression(max_boxes)), :n)  ->  the same with Min(max_boxes, n)

`rows` is any work that treats each row alone, also through the outputs of an `If`. Sound because
boxes are listed class by class, best first, so no class gives more than n of the first n.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat

import numpy as np

from perfgate_engine.frontend.model import Body, Operation
from perfgate_engine.ir.types import INT64, Array

_KEEP_THE_NUMBERS = ("Identity", "Reshape", "Squeeze", "Unsqueeze")

# Names the operations that are added. No exporter puts it in a name.
_ADDED = "\x1d"


def limit_kept_boxes(
    operations: Sequence[Operation],
    constants: Mapping[str, Array],
    outputs: Iterable[tuple[str, float]],
) -> tuple[Operation, ...]:
    """The operations must be in order. Each output comes with how many of its rows are read."""
    if not any(op.full_operator in ("NonMaxSuppression", "If") for op in operations):
        return tuple(operations)
    numbers = _Numbers(operations, constants)
    read: dict[str, float] = {}

    def note(pairs: Iterable[tuple[str, float]]) -> None:
        for name, rows in pairs:
            read[name] = max(read.get(name, 0), rows)

    note(outputs)
    backwards: list[Operation] = []
    for op in reversed(operations):
        wanted = [read.get(name, 0) for name in op.outputs]
        passed_on = _rows_read(op, wanted[0], numbers) if wanted else {}
        note((name, passed_on.get(number, math.inf)) for number, name in enumerate(op.inputs))
        note((name, math.inf) for name in op.captures.values())
        backwards += reversed(_limited(op, wanted))
    return tuple(reversed(backwards))


class _Numbers:
    """The settings that the model spells out."""

    def __init__(self, operations: Sequence[Operation], constants: Mapping[str, Array]) -> None:
        self._producers = {op.outputs[0]: op for op in operations if op.outputs and not op.domain}
        self._constants = constants

    def one(
        self, op: Operation, number: int, attribute: str, default: int | None = None
    ) -> int | None:
        """An input or attribute, if it is known to be one whole number."""
        value = op.attributes.get(attribute, default)
        if name := "".join(op.inputs[number : number + 1]):
            while (source := self._producers.get(name)) and source.operator in _KEEP_THE_NUMBERS:
                name = "".join(source.inputs[:1])
            value = self._constants.get(name)
            if source and source.operator == "Constant":
                value = next(iter(source.attributes.values()), None)
        array = np.asarray(value)
        return int(array.item()) if array.size == 1 and array.dtype.kind == "i" else None


def _rows_read(op: Operation, rows: float, numbers: _Numbers) -> dict[int, float]:
    """By the number of an input: how many of its rows make so many of the result's."""
    match op.full_operator:
        case "Identity" | "Cast":
            return {0: rows}
        case "Squeeze" | "Unsqueeze" if (numbers.one(op, 1, "axes") or 0) > 0:
            return {0: rows}
        case "Gather" if op.attributes.get("axis") == 1:
            return {0: rows}
        case "Slice" if numbers.one(op, 4, "steps", 1) == 1:
            start, end = numbers.one(op, 1, "starts"), numbers.one(op, 2, "ends")
            if (axis := numbers.one(op, 3, "axes", 0)) and axis > 0:
                return {0: rows}
            if axis == 0 and start is not None and end is not None and min(start, end) >= 0:
                return {0: min(end, start + rows)}
    return {}


def _limited(op: Operation, wanted: Sequence[float]) -> list[Operation]:
    if min(wanted, default=math.inf) == math.inf:
        return [op]
    if op.full_operator == "If":

        def limited(body: Body) -> Body:
            outputs = zip(body.outputs, chain(wanted, repeat(math.inf)), strict=False)
            return replace(
                body, operations=limit_kept_boxes(body.operations, body.constants, outputs)
            )

        bodies = {name: limited(x) for name, x in op.attributes.items() if isinstance(x, Body)}
        return [replace(op, attributes={**op.attributes, **bodies})]
    if op.full_operator != "NonMaxSuppression" or not any(op.inputs[2:3]):
        return [op]
    rows, most = op.outputs[0] + _ADDED, op.outputs[0] + 2 * _ADDED
    value = {"value": np.array(wanted[0], INT64)}
    return [
        replace(op, operator="Constant", inputs=(), outputs=(rows,), attributes=value),
        replace(op, operator="Min", inputs=(op.inputs[2], rows), outputs=(most,), attributes={}),
        replace(op, inputs=(*op.inputs[:2], most, *op.inputs[3:])),
    ]
