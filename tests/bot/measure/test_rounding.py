"""Which files compute in 16 bits."""

import onnx.parser
import pytest

from perfgate.measure.accuracy.rounding import half_float_of


def model(signature, body):
    return onnx.parser.parse_model(f'<opset_import: ["" : 18]> m {signature} {{ {body} }}')


@pytest.mark.parametrize(
    ("signature", "body", "expected"),
    [
        ("(float16[2] x) => (float16[2] y)", "y = Tanh (x)", "fp16"),
        ("(float[2] x) => (bfloat16[2] y)", "y = Cast <to = 16> (x)", "bf16"),
        ("(float16[2] x) => (bfloat16[2] y)", "t = Tanh (x) y = Cast <to = 16> (t)", "bf16"),
        ("(float[2] x) => (float[2] y)", "y = Tanh (x)", None),
        ("(float[2] x) => (float[2] y)", "unused = Cast <to = 16> (x) y = Tanh (x)", None),
        ("(float16[2] x) => (float[2] y)", "t = Transpose (x) y = Cast <to = 1> (t)", None),
        ("(float16[2] x) => (float16[2] y)", "t = Transpose (x) y = Tanh (t)", "fp16"),
        ("(float16[2] x) => (float[2] y)", "t = Cast <to = 1> (x) y = Tanh (t)", None),
        (
            "(int64[2] x) => (float[2] y) <float16[2] w = {1, 2}>",
            "t = Gather (w, x) y = Cast <to = 1> (t)",
            None,
        ),
    ],
)
def test_computing_in_16_bits_counts_and_storing_does_not(signature, body, expected):
    assert half_float_of(model(signature, body)) == expected
