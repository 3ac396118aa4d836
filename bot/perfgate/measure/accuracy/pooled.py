"""Keeps the usual mask off outputs that have its shape by chance, as a pooled vector may."""

from dataclasses import replace

import onnx

from perfgate.judge.padding import NO_MASK, USUAL_MASK
from perfgate.records import OutputRule, Rules


def sparing_pooled(rules: Rules, model: onnx.ModelProto) -> Rules:
    """An output has no value for each token if its second axis is fixed and the mask's is free."""
    mask = next((each for each in model.graph.input if each.name == USUAL_MASK), None)
    if mask is None or _is_fixed(mask) is not False:
        return rules
    pooled = (each.name for each in model.graph.output if _is_fixed(each))
    spared = tuple(
        OutputRule(name=name, compare=rules.comparison(name), mask=NO_MASK)
        for name in pooled
        if rules.mask(name) is None
    )
    return replace(rules, outputs=(*spared, *rules.outputs))


def _is_fixed(value: onnx.ValueInfoProto) -> bool | None:
    """Of the second axis. None if the model declares none."""
    dims = value.type.tensor_type.shape.dim
    return dims[1].dim_value > 0 if len(dims) > 1 else None
