"""Finds the outputs that a model draws at random, which no two runs agree on."""

from dataclasses import replace

import numpy as np
import onnx

from perfgate.measure.accuracy.references import References, Wanted
from perfgate.sides.subjects import Inputs, Subject
from perfgate.system.digests import digest_values
from perfgate.zoo.conditions import reached_from, without_functions
from perfgate.zoo.model_file import read_model, walk_nodes

_NOISES = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
_CHOICES = ("Bernoulli", "Multinomial")
_DRAWS = 4


def random_outputs(subject: Subject, inputs: Inputs, references: References) -> set[str]:
    """Raises SideError if the reference broke.

    Noise that is only multiplied may be switched off by a factor of zero, as a voice's is. Then the
    outputs that repeat exactly are not random. Any other draw may repeat by chance.
    """
    graph = without_functions(read_model(subject.reference_model.path)).graph
    nodes = list(walk_nodes(graph))
    draws = [node for node in nodes if _is_random(node, graph)]
    if not draws:
        return set()
    scaled = [
        node
        for node in draws
        if node.op_type in _NOISES
        and {user.op_type for user in nodes if node.output[0] in user.input} == {"Mul"}
    ]
    surely = reached_from(
        graph, (out for node in draws if node not in scaled for out in node.output)
    )
    maybe = reached_from(graph, (node.output[0] for node in scaled))
    again = [replace(inputs, sha256=digest_values(inputs.sha256, draw)) for draw in range(_DRAWS)]
    references.compute([Wanted(subject, tuple(again))])
    first, *others = (references.outputs(subject, each) for each in again)
    return {
        name
        for name, values in first.items()
        for output in [name if name in surely | maybe else name.rpartition("[")[0]]
        if output in surely
        or (
            output in maybe
            and not all(np.array_equal(values, each.get(name, [])) for each in others)
        )
    }


def _is_random(node: onnx.NodeProto, graph: onnx.GraphProto) -> bool:
    if node.op_type == "Dropout" and len(node.input) > 2 and node.input[2]:
        flags = [tensor for tensor in graph.initializer if tensor.name == node.input[2]]
        flags += [
            each.attribute[0].t
            for each in graph.node
            if each.op_type == "Constant" and each.output[0] == node.input[2]
        ]
        return not flags or bool(onnx.numpy_helper.to_array(flags[0]).any())
    return node.op_type in (*_NOISES, *_CHOICES)
