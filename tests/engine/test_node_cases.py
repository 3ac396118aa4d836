"""ONNX's own node cases, through the standard backend interface."""

import warnings
from collections import defaultdict
from functools import partial

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

import perfgate_engine as pe
from tests.engine.frontend.harness import reference

RELEASE = onnx.__version__.rpartition(".")[0]
PASSING_AT_LEAST = {"1.24": 2174}
"""By onnx release, since each brings its own cases."""
PASSING_SHARE = 0.9
"""For any other release."""
ON_DEVICE_SHARE = 0.9

COIN_FLIPS = {
    f"test_bernoulli{kind}{form}" for kind in ("", "_double", "_seed") for form in ("", "_expanded")
}
NOISY_TRANSFORMS = {"test_dft_inverse", "test_dft_inverse_opset19"}
AGAINST_ONNX_RUNTIME = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
}
"""It counts cells beyond the padding in the divisor, as neither ONNX Runtime nor torch does."""
CORRECTED = set()
"""onnx 1.24 changed what these expect to what the engine gives."""
if RELEASE == "1.23":
    AGAINST_ONNX_RUNTIME, CORRECTED = (
        set(),
        {
            "test_maxunpool_export_with_output_shape",
            "test_resize_downsample_scales_cubic_align_corners",
            "test_resize_downsample_scales_linear_align_corners",
        },
    )
AT_FAULT = COIN_FLIPS | NOISY_TRANSFORMS | AGAINST_ONNX_RUNTIME | CORRECTED
"""Cases that a right result does not pass. A test below shows that for each kind."""


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def flat(values):
    """A sequence becomes its length and its items, since ONNX's comparison skips the length."""
    return [
        np.asarray(as_array(x))
        for value in values
        for x in ([len(value), *value] if isinstance(value, list) else [value])
    ]


def feeds_of(case):
    names = [value.name for value in case.model.graph.input]
    return dict(zip(names, map(as_array, case.data_sets[0][0]), strict=False))


def outcome(case, device):
    """Passed, unsupported, wrong, or any other error's text."""
    try:
        prepared = pe.backend.prepare(case.model, device, tuning="off")
        for inputs, expected in case.data_sets:
            outputs = prepared.run([*map(as_array, inputs)])
            Runner.assert_similar_outputs(flat(expected), flat(outputs), case.rtol, case.atol)
    except pe.UnsupportedError:
        return "unsupported"
    except AssertionError:
        return "wrong"
    except Exception as error:
        return repr(error)
    return "passed"


@pytest.fixture(scope="module")
def on_cpu():
    """The cases, by their outcome on the CPU."""
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    outcomes = defaultdict(list)
    for case in cases:
        outcomes[outcome(case, "CPU")].append(case)
    return outcomes


def test_the_count_of_passing_cases_holds(on_cpu):
    total = sum(map(len, on_cpu.values()))
    assert len(on_cpu["passed"]) >= PASSING_AT_LEAST.get(RELEASE, PASSING_SHARE * total)


def test_only_cases_that_are_at_fault_fail(on_cpu):
    # Ten coin flips sometimes come out as expected.
    assert {case.name for case in on_cpu["wrong"]} | COIN_FLIPS == AT_FAULT


def at_fault(on_cpu, names):
    """(model, feeds, the expected output, a test of closeness) for each case."""
    cases = [case for case in on_cpu["wrong"] + on_cpu["passed"] if case.name in names]
    assert len(cases) == len(names)
    for case in cases:
        (expected,) = flat(case.data_sets[0][1])
        is_close = partial(np.allclose, rtol=case.rtol, atol=case.atol)
        yield case.model, feeds_of(case), expected, is_close


def test_the_coin_flips_expect_one_draw_which_onnxs_own_evaluator_misses_too(on_cpu):
    for model, feeds, expected, is_close in at_fault(on_cpu, COIN_FLIPS):
        draws = (ReferenceEvaluator(model).run(None, feeds)[0] for _ in range(20))
        assert not all(is_close(draw, expected) for draw in draws)


def test_the_inverse_transforms_expect_the_rounding_errors_of_a_float32_fft(on_cpu):
    for model, feeds, expected, is_close in at_fault(on_cpu, NOISY_TRANSFORMS):
        exact = np.fft.ifft(feeds["x"].astype(np.float64) @ [1, 1j], axis=1)
        exact = np.stack([exact.real, exact.imag], -1)
        assert not is_close(exact, expected)
        assert is_close(pe.compile(model).run(feeds)["y"], exact)


def test_onnx_runtime_sides_with_the_engine_on_the_pooling(on_cpu):
    for model, feeds, expected, is_close in at_fault(on_cpu, AGAINST_ONNX_RUNTIME):
        theirs = reference(model, feeds)["y"]
        assert not is_close(theirs, expected)
        assert is_close(pe.compile(model).run(feeds)["y"], theirs)


def test_every_other_case_is_refused_as_unsupported(on_cpu):
    errors = on_cpu.keys() - {"passed", "wrong", "unsupported"}
    assert {case.name: error for error in errors for case in on_cpu[error]} == {}


@pytest.mark.integration
def test_nine_in_ten_passing_cases_need_no_host_step_on_a_gpu(on_cpu):
    def host_steps(case):
        return pe.dry_run(case.model, "cuda", feeds=feeds_of(case)).host_steps

    assert np.mean([host_steps(case) == 0 for case in on_cpu["passed"]]) >= ON_DEVICE_SHARE


@pytest.mark.gpu
@pytest.mark.parametrize("part", range(8))
def test_what_passes_on_the_cpu_passes_on_a_gpu(on_cpu, part):
    """In parts, so that several processes can share the compiling."""
    cases = [case for case in on_cpu["passed"] if case.name not in AT_FAULT][part::8]
    outcomes = {case.name: outcome(case, "CUDA") for case in cases}
    assert {name: result for name, result in outcomes.items() if result != "passed"} == {}
