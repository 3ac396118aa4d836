"""Recognise `x[mask] = number`, which torch exports with a list of the mask's places.

    ScatterND(x, Transpose(NonZero(mask)), Reshape(Expand(number)))  ->  FillWhere(x, mask, number)

Sound because every place gets the same number, however many there are. As exported, it would take
several kernels, and room for as many indices as the mask has elements.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from perfgate_engine.frontend.model import INTERNAL, Operation
from perfgate_engine.ir.types import Array

_KEEP_THE_VALUE = ("Reshape", "Expand")
_KEEP_THE_SIZE = ("Cast", "CastLike", "Identity")


def recognise_masked_writes(
    operations: Sequence[Operation], constants: Mapping[str, Array]
) -> tuple[Operation, ...]:
    """The operations must be in order. Those that nothing reads any more are left in."""
    producers = {op.outputs[0]: op for op in operations if op.outputs and not op.domain}

    def source(name: str, *operators: str) -> str | None:
        """The first input of what makes the value, if that is one of these operators."""
        op = producers.get(name)
        return op.inputs[0] if op and op.operator in operators and op.inputs else None

    def origin(name: str, operators: Sequence[str]) -> str:
        while earlier := source(name, *operators):
            name = earlier
        return name

    def is_one_number(name: str) -> bool:
        name = origin(name, _KEEP_THE_SIZE)
        if (op := producers.get(name)) and op.operator == "Constant":
            return [np.asarray(value).size for value in op.attributes.values()] == [1]
        return name in constants and constants[name].size == 1

    def recognised(op: Operation) -> Operation:
        overwrites = op.attributes in ({}, {"reduction": "none"})
        if op.full_operator != "ScatterND" or len(op.inputs) != 3 or not overwrites:
            return op
        x, indices, updates = op.inputs
        places, number = source(indices, "Transpose"), origin(updates, _KEEP_THE_VALUE)
        mask = places and source(places, "NonZero")
        if not mask or not is_one_number(number):
            return op
        if producers[indices].attributes.get("perm", [1, 0]) != [1, 0]:
            return op
        inputs = (x, mask, number)
        return replace(op, domain=INTERNAL, operator="FillWhere", inputs=inputs, attributes={})

    return tuple(map(recognised, operations))
