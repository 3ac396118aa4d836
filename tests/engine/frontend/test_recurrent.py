"""RNN, GRU and LSTM in all directions, with every optional input."""

import numpy as np
import pytest
from onnx import numpy_helper

from tests.engine.frontend.harness import (
    Fixed,
    check,
    check_model,
    draws,
    normal,
    on_each_target,
    parse,
    pick,
)

STEPS, BATCH, FEATURES, HIDDEN = 4, 3, 5, 6
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
OTHER_ACTIVATIONS = {
    "RNN": {"activations": ["LeakyRelu"], "activation_alpha": [0.2]},
    "GRU": {
        "activations": ["HardSigmoid", "Softsign"],
        "activation_alpha": [0.3],
        "activation_beta": [0.4],
    },
    "LSTM": {"activations": ["Sigmoid", "Relu", "Softsign"]},
}


@on_each_target
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("operator", GATES)
def test_recurrent_layers(target, operator, direction):
    count, width = 1 + (direction == "bidirectional"), GATES[operator] * HIDDEN
    for random in draws(6):
        weights = [Fixed(normal(random, count, width, n) / 2) for n in (FEATURES, HIDDEN)]
        optional = [
            Fixed(normal(random, count, 2 * width)),
            random.integers(0, STEPS + 1, BATCH).astype(np.int32),
            normal(random, count, BATCH, HIDDEN),
        ]
        settings = {"hidden_size": HIDDEN, "direction": direction, "outputs": 2}
        settings |= pick(random, {}, {"clip": 0.7})
        if random.random() < 0.4:
            settings |= {key: value * count for key, value in OTHER_ACTIVATIONS[operator].items()}
        if operator == "GRU":
            settings["linear_before_reset"] = pick(random, 0, 1)
        if operator == "LSTM":
            optional += [normal(random, count, BATCH, HIDDEN), normal(random, count, 3 * HIDDEN)]
            settings |= {"outputs": 3, "input_forget": pick(random, 0, 1)}
        given = [pick(random, None, operand) for operand in optional]
        check(
            target, operator, normal(random, STEPS, BATCH, FEATURES), *weights, *given, **settings
        )


@on_each_target
@pytest.mark.parametrize("sign", [1, -1])
def test_a_wide_layer_in_a_branch_that_data_decides(target, sign):
    """On a GPU its blocks wait for each other, inside a conditional node of the CUDA graph."""
    model = parse("""branch (float[5, 2, 256] x) => (float[5, 1, 2, 256] y) {
        total = ReduceSum <keepdims = 0> (x)
        zero = Constant <value = float {0}> ()
        positive = Greater (total, zero)
        y = If (positive) <
            then_branch = a () => (float[5, 1, 2, 256] f) { f = GRU <hidden_size = 256> (x, w, w) },
            else_branch = b () => (float[5, 1, 2, 256] r) {
                r = GRU <hidden_size = 256, direction = "reverse"> (x, w, w)
            }>
    }""")
    (random,) = draws(1)
    model.graph.initializer.append(numpy_helper.from_array(normal(random, 1, 768, 256) / 16, "w"))
    check_model(target, model, {"x": normal(random, 5, 2, 256) + np.float32(sign)})
