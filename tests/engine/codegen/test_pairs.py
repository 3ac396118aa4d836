"""Two products in a row as one step: when it is planned, and what its kernel computes."""

from dataclasses import replace

import pytest

from perfgate_engine.codegen.kernels import kernel_choices
from perfgate_engine.codegen.nvrtc import compile_source
from perfgate_engine.ir.types import INT64
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.movement import Gather
from perfgate_engine.options import Tuning
from perfgate_engine.plan import pairs
from perfgate_engine.targets import A100, H100
from tests.engine.codegen.test_products import on_both, run_chosen
from tests.engine.emulator import build_for_host
from tests.engine.graphs import assert_runs, options_for, plan_of


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(pairs, "MIN_BYTES", 0)


def bottleneck(image=(2, 9, 16), widths=(16, 128, 24), size=1):
    def build(b):
        x = b.conv(b.x(image[0], 8, *image[1:]), widths[0], 3, pad=1)
        residual = b.conv(x, widths[1], 3, pad=1)
        wide = b.relu(b.add(residual, b.biased(b.conv(x, widths[1], 1))))
        narrow = b.relu(b.biased(b.conv(wide, widths[2], size)))
        return [b.conv(y, 8, 3) for y in (narrow, wide)]

    return build


def mlp(rows=70, widths=(72, 192, 32), also=lambda b, hidden, y: y):
    def build(b):
        hidden = b.map(pw.GELU, b.linear(b.x(2, rows, widths[0]), widths[1]))
        return also(b, hidden, b.add(b.linear(hidden, widths[2]), b.x(2, rows, widths[2])))

    return build


def looked_up(b):
    def rows(width):
        return b.apply(Gather(0), b.w(8, width), b.x(20, dtype=INT64))

    return b.mul(b.linear(b.mul(b.linear(b.x(20, 8), 64), rows(64)), 8), rows(8))


def pairs_of(build, target="cuda", precision="fp16"):
    return [step for step in plan_of(build, target, precision).steps if pairs.is_pair(step)]


def of_pairs(kernels):
    return [kernel for kernel in kernels if "NextLanes" in kernel.body]


def test_only_a_value_too_large_for_the_cache_makes_a_pair():
    assert pairs_of(mlp(200_000)) and not pairs_of(mlp(2000))


def test_the_value_between_is_stored_only_for_other_readers(any_size):
    (stored,), (hidden,) = pairs_of(bottleneck()), pairs_of(mlp())
    (returned,) = pairs_of(mlp(also=lambda b, hidden, y: [y, b.relu(b.swap_last_axes(hidden))]))
    assert [len(step.outputs) for step in (stored, hidden, returned)] == [2, 1, 2]
    assert "by [128x16x1x1]" in stored.summary.description
    assert "by [24x128x1x1]" in stored.summary.description


@pytest.mark.parametrize(
    "build",
    [
        bottleneck(size=3),
        mlp(widths=(72, 200, 32)),
        mlp(widths=(264, 320, 32)),
        mlp(widths=(128, 64, 32)),
        mlp(widths=(32, 1088, 32)),
        mlp(widths=(32, 64, 64), also=lambda b, hidden, y: b.mul(y, hidden)),
    ],
    ids=["a window", "a ragged chunk", "too deep", "narrow between", "too wide", "read twice"],
)
def test_other_products_stay_apart(any_size, build):
    assert not pairs_of(build)


def test_so_do_those_in_32_bits_or_on_the_cpu(any_size):
    assert not pairs_of(mlp(), precision="tf32") and not pairs_of(mlp(), target="cpu")


def test_only_hopper_has_the_kernel(any_size):
    (step,), options = pairs_of(mlp()), options_for("cuda", "fp16")
    make, *_ = kernel_choices(step, options, H100).values()
    assert compile_source(make().source(), 90) and not kernel_choices(step, options, A100)


def test_the_likeliest_tile_under_emulation(any_size):
    assert run_chosen(mlp(9), build_for_host, H100, lambda kernels: of_pairs(kernels)[:1])


@on_both
@pytest.mark.parametrize("build", [bottleneck(), mlp(), looked_up], ids=["conv", "mlp", "gather"])
def test_each_tile_of_a_pair(any_size, builder, build):
    assert run_chosen(build, builder, replace(H100, processors=1), of_pairs)


@on_both
def test_a_pairs_weights_go_round_their_rings(any_size, builder):
    small = replace(H100, processors=1, shared_bytes=100 << 10)
    ran = run_chosen(bottleneck(widths=(16, 384, 24)), builder, small, of_pairs)
    assert ran and not any("int Stages = 6" in kernel.body for kernel in ran)


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "tuning"), [("fp16", Tuning.QUICK), ("bf16", Tuning.OFF)])
@pytest.mark.parametrize(
    "build",
    [bottleneck((23, 28, 28), (256, 512, 256)), mlp(24_001, (96, 384, 96))],
    ids=["conv", "mlp"],
)
def test_pairs_of_real_sizes(any_size, build, precision, tuning, tmp_path):
    lines = []
    options = options_for(
        "cuda", precision, tuning=tuning, cache_dir=tmp_path, on_tuning=lines.append
    )
    assert pairs_of(build, precision=precision)
    assert_runs(build, options)
    assert not [line for line in lines if "result is off" in line]
