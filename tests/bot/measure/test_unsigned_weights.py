"""With its weights as uint8, ONNX Runtime gives the exact integer result on any processor."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from perfgate.measure.accuracy.unsigned_weights import write_unsigned

X = np.full((1, 64), 255, np.uint8)
W = np.tile(np.array([127, -128, 3], np.int8), (64, 1))


def product(folder, **weights):
    zero_points = ["", "zero"] if "zero" in weights else []
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w", *zero_points], ["y"])],
        "product",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, X.shape)],
        [helper.make_tensor_value_info("y", TensorProto.INT32, None)],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, folder / "signed.onnx")
    return folder / "signed.onnx"


@pytest.mark.parametrize("zero", [None, np.int8(-5), np.array([1, 0, -128], np.int8)])
def test_the_result_is_exact(tmp_path, zero):
    source = product(tmp_path, w=W, **({} if zero is None else {"zero": np.asarray(zero)}))

    assert write_unsigned(source, tmp_path / "unsigned.onnx")

    (y,) = onnxruntime.InferenceSession(tmp_path / "unsigned.onnx").run(None, {"x": X})
    assert np.array_equal(y, X.astype(int) @ (W.astype(int) - (0 if zero is None else zero)))


def test_weights_that_are_unsigned_already_need_no_second_file(tmp_path):
    assert not write_unsigned(product(tmp_path, w=W.view(np.uint8)), tmp_path / "unsigned.onnx")
