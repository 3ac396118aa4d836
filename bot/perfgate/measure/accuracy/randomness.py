"""Finds the outputs that a model draws at random, which no two runs agree on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx

from perfgate.measure.accuracy.references import References, Wanted
from perfgate.sides.subjects import Inputs, Subject
from perfgate.system.digests import digest_values
from perfgate.zoo.conditions import reached_from, small_constants, without_functions
from perfgate.zoo.model_file import read_model, walk_nodes

_NOISES = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
_CHOICES = ("Bernoulli", "Multinomial")
_DRAWS = 4


def random_outputs(subject: Subject, inputs: Inputs, references: References) -> set[str]:
    """Raises SideError if the reference broke.

    Noise that is only multiplied may be switched off by a factor of zero, as a voice's is. Then the
    outputs that repeat exactly are not random. Any other draw may repeat by chance, or only on
    these inputs.
    """
    graph = without_functions(read_model(subject.reference_model.path)).graph
    nodes = list(walk_nodes(graph))
    draws = [node for node in nodes if node.op_type in (*_NOISES, *_CHOICES, "Dropout")]
    constants = small_constants(graph) if draws else {}
    if not (draws := [node for node in draws if _is_random(node, constants)]):
        return set()
    feeds, specs = inputs.read(), subject.case.entry.inputs
    given = (name for name, spec in specs.items() if (spec.fill or spec.file) and name in feeds)
    zeros = reached_from(graph, (name for name in given if not feeds[name].all()))
    zeros |= {name for name, values in constants.items() if values and not any(values)}
    scaled = [node for node in draws if _may_be_off(node, graph, zeros)]
    surely = reached_from(
        graph, (out for node in draws if node not in scaled for out in node.output)
    )
    maybe = reached_from(graph, (node.output[0] for node in scaled))
    varying = varying_outputs(subject, inputs, references)
    return {
        name
        for name in references.outputs(subject, inputs)
        for output in [name if name in surely | maybe else name.rpartition("[")[0]]
        if output in surely or (output in maybe and name in varying)
    }


def varying_outputs(subject: Subject, inputs: Inputs, references: References) -> set[str]:
    """Those that differ from run to run. Raises SideError if the reference broke."""
    again = [replace(inputs, sha256=digest_values(inputs.sha256, draw)) for draw in range(_DRAWS)]
    references.compute([Wanted(subject, tuple(again))])
    first, *others = (references.outputs(subject, each) for each in again)
    return {
        name
        for name, values in first.items()
        if not all(np.array_equal(values, each.get(name, [])) for each in others)
    }


def _may_be_off(draw: onnx.NodeProto, graph: onnx.GraphProto, zeros: set[str]) -> bool:
    """Whether it is noise that is only multiplied, and on its way by something that may be zero."""
    noisy = reached_from(graph, draw.output)
    users = {node.op_type for node in walk_nodes(graph) if draw.output[0] in node.input}
    products = (node.input for node in walk_nodes(graph) if node.op_type == "Mul")
    return (
        draw.op_type in _NOISES
        and users == {"Mul"}
        and any(noisy.intersection(each) and zeros.intersection(each) for each in products)
    )


def _is_random(draw: onnx.NodeProto, constants: Mapping[str, Sequence[float]]) -> bool:
    """A Dropout draws only if neither its ratio nor its training mode is zero."""
    if draw.op_type != "Dropout":
        return True
    has_mode = len(draw.input) > 2 and bool(draw.input[2])
    return has_mode and all(any(constants.get(name, [1])) for name in draw.input[1:])
