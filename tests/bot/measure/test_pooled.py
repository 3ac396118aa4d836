"""The usual mask hides only what has a value for each token."""

import numpy as np
import onnx

from perfgate.judge import compare_outputs, violations
from perfgate.measure.accuracy.pooled import sparing_pooled
from tests.bot.runs import RULES

MODEL = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 17]>
    g (int64[N, S] attention_mask) => (float[N, 8] pooled, float[N, S] starts) {}""")


def test_a_pooled_vector_as_wide_as_the_sequence_is_compared_whole():
    mask = (np.arange(8) < 3).astype(np.int64)[None]
    expected = dict.fromkeys(("pooled", "starts"), np.ones((1, 8)))
    actual = {name: values * mask for name, values in expected.items()}
    rules = sparing_pooled(RULES, MODEL)

    errors = compare_outputs(actual, expected, rules, feeds={"attention_mask": mask})

    assert [found.split()[1] for found in violations(errors, rules)] == ["pooled"]
