"""Files that compute in 16 or 8 bits, where a right engine and the reference differ."""

import numpy as np
from onnx import TensorProto, helper

from tests.e2e import models


def verify(folder, model):
    folder.write("m.onnx", model)
    return folder.perfgate("verify", "m.onnx", "--target", "cpu")


def test_a_file_that_computes_in_float16_gets_that_precisions_limits(folder):
    nodes = [
        helper.make_node("Cast", ["x"], ["narrow"], to=TensorProto.FLOAT16),
        helper.make_node("MatMul", ["narrow", "w"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "w"], ["result"]),
        helper.make_node("Cast", ["result"], ["y"], to=TensorProto.FLOAT),
    ]
    w = np.random.default_rng(0).standard_normal((16, 16)).astype(np.float16)

    assert verify(folder, models.model(nodes, weights={"w": w})).code == 0


def test_products_that_saturate_in_the_reference_are_not_the_engines_fault(folder):
    nodes = [
        helper.make_node("Abs", ["x"], ["size"]),
        helper.make_node("Add", ["size", "lift"], ["large"]),
        helper.make_node("DynamicQuantizeLinear", ["large"], ["bytes", "scale", "zero"]),
        helper.make_node("MatMulInteger", ["bytes", "w", "zero"], ["sums"]),
        helper.make_node("Cast", ["sums"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Mul", ["floats", "scale"], ["y"]),
    ]
    weights = {"lift": np.float32([10]), "w": np.full((16, 16), 127, np.int8)}
    folder.write("m.onnx", models.model(nodes, weights=weights))
    folder.zoo({"name": "m", "source": "m.onnx", "tolerance": {"l2": 1e-4}})

    assert folder.perfgate("verify", "m", "--target", "cpu").code == 0
