"""The product kernels' ways that small cases on a small Hopper do not reach."""

from dataclasses import replace

import numpy as np
import pytest

from perfgate_engine.compiler import plan_graph
from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.types import UINT4
from perfgate_engine.options import Tuning
from perfgate_engine.targets import A100, H100
from tests.engine.emulator import build_for_gpu, build_for_host, emulate
from tests.engine.graphs import assert_agrees, assert_runs, options_for, sketch
from tests.engine.kernel_cases import blocked

on_both = pytest.mark.parametrize(
    "builder",
    [
        pytest.param(build_for_host, marks=pytest.mark.integration),
        pytest.param(build_for_gpu, marks=[pytest.mark.gpu, pytest.mark.sanitized]),
    ],
)


def run_chosen(build, builder, hardware, wanted):
    """Returns the kernels that ran: of each step, those that are `wanted`."""
    (graph, b), options = sketch(build), options_for("cuda", "fp16", tuning=Tuning.EXHAUSTIVE)
    ran = []

    def choose(kernels):
        ran.extend(chosen := wanted(kernels))
        return chosen

    outputs = emulate(plan_graph(graph, options), b.feeds(), options, choose, builder, hardware)
    assert_agrees(outputs, evaluate(graph, b.feeds()), "fp16")
    return ran


def gated(depth, columns):
    def build(b):
        x = b.norm(b.x(1, depth))
        up = b.matmul(x, b.w(depth, columns, scale=depth**-0.5))
        return b.mul(b.relu(b.linear(x, columns)), up)

    return build


@on_both
@pytest.mark.parametrize("hardware", [A100, H100], ids=["A100", "H100"])
def test_streaming_goes_round_its_ring(builder, hardware):
    small = replace(hardware, processors=1, shared_bytes=40 << 10)
    (kernel,) = run_chosen(gated(1056, 24), builder, small, list)
    assert "Turns = 2" in kernel.body and "Matrices = 2" in kernel.body
    assert "Chunk = 32" in kernel.body and "Stages = 5" in kernel.body


@on_both
def test_a_clusters_blocks_split_the_depth(builder):
    def build(b):
        x = b.relu(b.add(b.linear(b.x(9, 256), 64), b.x(9, 64)))
        return b.matmul(x, b.w(64, 8)), b.matmul(b.x(40, 512), blocked(b, 8, 512, 128, UINT4, 8))

    def one_of_each(kernels):
        return list({kernel.cluster: kernel for kernel in kernels if kernel.cluster > 1}.values())

    ran = run_chosen(build, builder, H100, one_of_each)
    assert sorted(kernel.cluster for kernel in ran) == [2, 2, 4]


@pytest.mark.gpu
@pytest.mark.parametrize("tuning", [Tuning.OFF, Tuning.QUICK])
@pytest.mark.parametrize("shape", [(2048, 5632), (5632, 2048), (1024, 32000)])
def test_a_gated_layer_of_a_real_decoders_size(shape, tuning, tmp_path):
    lines = []
    options = options_for("cuda", "fp16", tuning=tuning, cache_dir=tmp_path, on_tuning=lines.append)
    assert_runs(gated(*shape), options)
    assert not [line for line in lines if "result is off" in line]


@on_both
@pytest.mark.parametrize("seed", range(8))
def test_windows_of_any_geometry_after_a_1_x_1_convolution(builder, seed):
    random = np.random.default_rng(seed)
    size, stride, dilation, pad, after = (
        int(random.integers(*ends)) for ends in [(2, 5), (1, 4), (1, 3), (0, 3), (0, 3)]
    )
    channels, filters = (int(random.choice([8, 24, 40, 72])) for _ in range(2))
    image = (size - 1) * dilation + random.integers(2, 16, 2)
    geometry = {"stride": stride, "dilation": dilation, "pad": pad, "after": after}

    def build(b):
        x = b.relu(b.biased(b.conv(b.x(2, channels, *image.tolist()), filters, 1)))
        return b.conv(b.biased(b.conv(x, filters, size, groups=filters, **geometry)), 8, 1)

    def chained(kernels):
        return [kernel for kernel in kernels if "reduce_windows" in kernel.body][::4]

    assert run_chosen(build, builder, replace(H100, processors=2), chained)
