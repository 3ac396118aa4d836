"""A row says what it computes in, where its id does not."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from perfgate.measure.number_types import computes_in
from tests.bot.zoo.samples import case_of
from tests.e2e.models import dense, model

node, SCALE = helper.make_node, np.array(0.05, np.float32)


def quantised(dtype, *, activations=True):
    rounding = [
        node("QuantizeLinear", ["x", "s", "z"], ["q"]),
        node("DequantizeLinear", ["q", "s", "z"], ["d"]),
    ]
    nodes = [
        *rounding * activations,
        node("DequantizeLinear", ["w", "s", "z"], ["v"]),
        node("MatMul", ["d" if activations else "x", "v"], ["y"]),
    ]
    return model(
        nodes, weights={"w": np.eye(16, dtype=dtype), "s": SCALE, "z": np.zeros((), dtype)}
    )


IN_FP16 = [
    node("Cast", ["x"], ["h"], to=TensorProto.FLOAT16),
    node("MatMulNBits", ["h", "w", "s"], ["y"], domain="com.microsoft"),
]


@pytest.mark.parametrize(
    ("file", "keys", "expected"),
    [
        (dense(), "precision: fp16", ()),
        (dense(), "precision: fp16, backend: onnxruntime", ("fp32",)),
        (quantised(np.uint8), "precision: fp16", ("int8",)),
        (quantised(ml_dtypes.float8_e4m3fn), "", ("fp8",)),
        (quantised(ml_dtypes.int4, activations=False), "", ("int4 weights",)),
        (model([node("DynamicQuantizeLinear", ["x"], ["y", "s", "z"])]), "", ("int8",)),
        (model(IN_FP16), "", ("int4 weights", "fp16")),
        (model(IN_FP16), "precision: fp16", ("int4 weights",)),
    ],
)
def test_it_names_what_the_id_leaves_out(file, keys, expected):
    assert computes_in(case_of(keys), file) == expected
