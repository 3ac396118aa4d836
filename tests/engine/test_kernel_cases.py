from dataclasses import replace

import numpy as np
import pytest

from perfgate_engine.codegen.kernels import kernel_choices
from perfgate_engine.codegen.nvrtc import compile_source
from perfgate_engine.compiler import plan_graph
from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.types import FLOAT32, INT8, UINT8
from perfgate_engine.ops.window import Conv
from perfgate_engine.options import Tuning
from perfgate_engine.targets import H100
from tests.engine.emulator import build_for_gpu, emulate
from tests.engine.graphs import assert_agrees, assert_runs, options_for, plan_of, sketch, window
from tests.engine.kernel_cases import CASES

SMALL_HOPPER = replace(H100, processors=2)
"""With so few SMs, small cases take several turns on each."""

every_case = pytest.mark.parametrize(
    ("build", "precision"),
    [
        pytest.param(build, precision, id=f"{name}-{precision}")
        for name, (build, precisions) in CASES.items()
        for precision in precisions
    ],
)
narrowest = pytest.mark.parametrize(
    ("build", "precision"),
    [pytest.param(build, precisions[-1], id=name) for name, (build, precisions) in CASES.items()],
)


@every_case
def test_on_the_cpu(build, precision):
    assert_runs(build, options_for("cpu", precision))


def check_under_emulation(build, precision, choose=list, **more):
    (graph, b), options = sketch(build), options_for("cuda", precision, **more)
    outputs = emulate(plan_graph(graph, options), b.feeds(), options, choose, hardware=SMALL_HOPPER)
    assert_agrees(outputs, evaluate(graph, b.feeds()), precision)


def on_warpgroups(kernels):
    return [kernel for kernel in kernels if kernel.maps]


@pytest.mark.integration
@narrowest
def test_every_kernel_without_warpgroups_under_emulation(build, precision):
    check_under_emulation(build, precision, lambda kernels: [k for k in kernels if not k.maps])


@pytest.mark.integration
@narrowest
def test_every_kernel_on_warpgroups_under_emulation(build, precision):
    check_under_emulation(build, precision, on_warpgroups, tuning=Tuning.EXHAUSTIVE)


def test_exhaustive_schedules_cover_lines_of_odd_length_under_emulation():
    (graph, b), options = sketch(lambda b: b.relu(b.x(4, 6))), options_for(tuning=Tuning.EXHAUSTIVE)
    assert_agrees(
        emulate(plan_graph(graph, options), b.feeds(), options), evaluate(graph, b.feeds())
    )


@narrowest
def test_nvrtc_compiles_the_kernels(build, precision):
    for step in {step.problem: step for step in plan_of(build, "cuda", precision).steps}.values():
        for make in list(kernel_choices(step, options_for()).values())[:1]:
            assert compile_source(make().source(), 90).startswith(b"\x7fELF")


@pytest.mark.gpu
@pytest.mark.sanitized
@every_case
@pytest.mark.parametrize("tuning", [Tuning.QUICK, Tuning.EXHAUSTIVE])
def test_every_candidate_kernel_on_the_gpu(build, precision, tuning):
    from perfgate_engine.cuda.device import open_device

    few = replace(open_device().hardware, processors=2)
    (graph, b), options = sketch(build), options_for("cuda", precision, tuning=tuning)
    outputs = emulate(
        plan_graph(graph, options), b.feeds(), options, build=build_for_gpu, hardware=few
    )
    assert_agrees(outputs, evaluate(graph, b.feeds()), precision)


@pytest.mark.gpu
@every_case
@pytest.mark.parametrize("tuning", [Tuning.OFF, Tuning.QUICK])
def test_on_the_gpu(build, precision, tuning, tmp_path):
    lines = []
    options = options_for(
        "cuda", precision, tuning=tuning, cache_dir=tmp_path, on_tuning=lines.append
    )
    assert_runs(build, options)
    assert not [line for line in lines if "result is off" in line]


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["pools_channels_first", "pools_channels_last"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_cudnn_pooling_on_the_gpu(name, precision):
    assert_runs(CASES[name][0], options_for("cuda", precision, cudnn_pooling=True))


@pytest.mark.integration
@pytest.mark.parametrize("seed", range(24))
def test_convolutions_of_any_geometry_on_warpgroups_under_emulation(seed):
    random = np.random.default_rng(seed)
    size, stride, dilation, pad = (
        int(random.integers(*ends)) for ends in [(1, 5), (1, 4), (1, 3), (0, 3)]
    )
    channels, filters = (int(random.choice([16, 32, 48, 80, 144])) for _ in range(2))
    image = ((size - 1) * dilation + random.integers(1, 9, random.integers(1, 3))).tolist()
    geometry = {
        "stride": stride if seed % 3 else 1,
        "dilation": dilation,
        "pad": pad * (seed % 4 > 0),
    }

    def build(b):
        x = b.x(3, channels, *image, dtype=UINT8 if seed % 2 else FLOAT32, low=0, high=256)
        shape = (filters, channels, *[size] * len(image))
        weights = b.constant(b.rng.integers(-99, 99, shape), INT8) if seed % 2 else b.w(*shape)
        return b.apply(Conv(window(x, size, **geometry)), x, weights)

    check_under_emulation(build, "fp16", on_warpgroups)
