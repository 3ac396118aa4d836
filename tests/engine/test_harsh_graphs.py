import numpy as np
import pytest

import perfgate_engine as pe
from perfgate_engine.frontend.load import load_model
from perfgate_engine.specialise import Specialiser
from tests.engine.emulator import emulate
from tests.engine.frontend.harness import on_each_target, reference
from tests.engine.graphs import options_for
from tests.engine.harsh_graphs import harsh_model, quantised_model

# Of an output's norm, or of unit elements where a sum has cancelled to less than that. A value that
# rounds the other way is off by a whole step of 0.04.
QUANTISED_IN_FP16 = 2e-2
KINDS = pytest.mark.parametrize(
    ("make", "precision", "limit"),
    [
        pytest.param(harsh_model, "fp16", 5e-3, id="harsh-fp16"),
        pytest.param(harsh_model, "bf16", 4e-2, id="harsh-bf16"),
        pytest.param(quantised_model, "fp32", 5e-3, id="quantised-fp32"),
        pytest.param(quantised_model, "fp16", QUANTISED_IN_FP16, id="quantised-fp16"),
    ],
)


def assert_near_reference(outputs, model, feeds, limit):
    expected = reference(model, feeds)
    assert outputs
    for name, output in outputs.items():
        scale = max(np.linalg.norm(expected[name]), output.size**0.5)
        assert np.linalg.norm(output - expected[name]) <= limit * scale, model.graph.name


@on_each_target
@KINDS
def test_they_agree_with_onnx_runtime(target, make, precision, limit):
    for model, feeds in map(make, range(30 if target == "cpu" else 6)):
        outputs = pe.compile(model, target, precision, tuning="off").run(feeds)
        assert_near_reference(outputs, model, feeds, limit)


@KINDS
def test_so_do_their_plans_for_cuda(make, precision, limit):
    options = options_for("cuda", precision)
    for model, feeds in map(make, range(100, 130)):
        (planned,) = Specialiser(load_model(model), options).rehearse(feeds, examines=True)
        outputs = emulate(planned.plan, feeds, options, choose=lambda kernels: [])
        assert_near_reference(outputs, model, feeds, limit)


@pytest.mark.parametrize("seed", range(200, 203))
def test_kernels_of_quantised_graphs_under_emulation(seed):
    (model, feeds), options = quantised_model(seed), options_for("cuda", "fp16")
    plan = Specialiser(load_model(model), options).first(feeds).plan
    outputs = emulate(plan, feeds, options, choose=lambda kernels: kernels[-1:])
    assert_near_reference(outputs, model, feeds, QUANTISED_IN_FP16)
