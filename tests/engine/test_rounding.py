"""An output that 16 bits leave too far off is noticed and mended, whatever the cause."""

from unittest import mock

import numpy as np
import onnx
import pytest

import perfgate_engine as pe
from perfgate.judge.rules import L2_LIMITS
from perfgate_engine import compiler
from perfgate_engine.reasons import Reason
from perfgate_engine.rounding import check, sample
from perfgate_engine.specialise import Specialiser
from tests.engine.frontend.harness import on_each_target, reference
from tests.engine.hard_in_16_bits import LOWEST, built, unit_rows
from tests.engine.jitter import JitteringExecutable
from tests.engine.test_widths import halves, reasons

SOBEL = np.outer([1, 2, 1], [1, 0, -1])[None, None]


def voice(m):
    """Harmonics of 120 Hz up to 4 kHz, as 16-bit PCM. The bands above them are nearly silent."""
    harmonics, times = np.arange(1, 33)[:, None], np.arange(2000) / 16_000
    waves = np.sin(2 * np.pi * 120 * harmonics * times + m.normal(32, 1)) / harmonics**2
    return np.round(waves.sum(0) * 10_000) / 32_768


def log_of_bands(m, power):
    bands = np.maximum(0, 1 - abs(np.arange(201) - np.arange(40)[:, None] * 5) / 5)
    return m.Log(m.Max(m.MatMul(bands, power), 1e-10))


def log_mel_by_convolutions(m):
    x, angles = m.fed(voice(m)[None, None]), np.outer(range(201), range(400)) * np.pi / 200
    bases = (wave(angles) * np.hanning(400) for wave in (np.cos, np.sin))
    real, imaginary = (m.Conv(x, basis[:, None], strides=[160]) for basis in bases)
    return log_of_bands(m, m.Add(m.Mul(real, real), m.Mul(imaginary, imaginary)))


def log_mel_by_stft(m):
    x, hop = m.fed(voice(m)[None, :, None]), m.fixed(160, np.int64)
    parts = m.STFT(x, hop, np.hanning(400), m.fixed(400, np.int64))
    power = m.ReduceSum(m.Mul(parts, parts), m.fixed([-1], np.int64), keepdims=0)
    return log_of_bands(m, m.Transpose(power, perm=[0, 2, 1]))


def squares(m, points):
    return m.ReduceSum(m.Mul(points, points), m.fixed([1], np.int64))


def distances_as_a_sum(m, points=None):
    points = points or m.x(64, 3, offset=20)
    products, sizes = m.MatMul(points, m.Transpose(points)), squares(m, points)
    return m.Add(m.Add(m.Mul(products, -2), sizes), m.Transpose(sizes))


def distances_as_one_product(m):
    a, b, ones = m.x(64, 3, offset=20), m.x(64, 3, offset=20), np.ones((64, 1))
    left = m.Concat(m.Mul(a, -2), squares(m, a), ones, axis=1)
    return m.MatMul(left, m.Transpose(m.Concat(b, ones, squares(m, b), axis=1)))


def heights(m):
    return m.x(1, 1, 32, 32, scale=0.5, offset=2000)


def edges_after_a_pool(m):
    return m.Conv(m.AveragePool(heights(m), kernel_shape=[2, 2], strides=[2, 2]), SOBEL)


def edges_after_a_blur(m):
    return m.Conv(m.Conv(heights(m), np.outer([1, 2, 1], [1, 2, 1])[None, None] / 16), SOBEL)


def edges_after_a_host_step(m):
    pooled = m.AveragePool(heights(m), kernel_shape=[2, 2], strides=[2, 2])
    rows = m.Unique(m.fed([3, 1, 2, 3, 0, 7], np.int64))
    return m.Conv(m.Gather(pooled, rows, axis=2), SOBEL)


def bias_that_a_norm_takes_from_each_channel(m):
    y = m.Conv(m.x(1, 8, 16, 16, scale=0.001), m.normal(16, 8, 3, 3) / 8, m.normal(16))
    return m.InstanceNormalization(y, np.ones(16), np.zeros(16))


def doubt_of_a_confident_class(m):
    p = m.Softmax(m.Add(m.dense(m.x(16, 32), 32, 4), [10, 0, 0, 0]))
    return m.Sub(1, m.Gather(p, m.fixed(0, np.int64), axis=1))


def cosine_distances_between_embeddings(m):
    x = m.Gather(1 + m.normal(50, 64) / 50, m.fed(np.arange(16), np.int64))
    x = unit_rows(m, m.dense(x, 64, 64))
    return m.Sub(1, m.MatMul(x, m.Transpose(x)))


def distances_in_a_branch(m):
    points = m.x(64, 3, offset=20)
    return m.either(points, lambda: distances_as_a_sum(m, points), lambda: m.dense(points, 3, 64))


MAGNIFYING = [
    log_mel_by_convolutions,
    distances_as_a_sum,
    distances_as_one_product,
    distances_in_a_branch,
    edges_after_a_pool,
    edges_after_a_blur,
    edges_after_a_host_step,
    bias_that_a_norm_takes_from_each_channel,
    doubt_of_a_confident_class,
    cosine_distances_between_embeddings,
]


@pytest.fixture
def large(monkeypatch):
    """No model counts as small, and the CPU estimates as a GPU does."""
    monkeypatch.setattr(check, "SMALL_BYTES", -1)
    monkeypatch.setattr(compiler, "CpuExecutable", JitteringExecutable)


def assert_is_mended(build, target, precision):
    model, feeds = built(build)
    (y,) = pe.compile(model, target, precision, tuning="off").run(feeds).values()
    (wanted,) = reference(model, feeds).values()
    assert np.linalg.norm(y - wanted) <= L2_LIMITS[precision] * np.linalg.norm(wanted)


def test_the_limits_are_the_gates():
    assert all(limit == L2_LIMITS[str(x)] for x, limit in check.LIMITS.items())


@on_each_target
@halves
@pytest.mark.parametrize("build", [*MAGNIFYING, log_mel_by_stft])
def test_a_small_model_is_held_to_float32(target, precision, build):
    assert_is_mended(build, target, precision)


@on_each_target
@halves
@pytest.mark.parametrize("build", MAGNIFYING)
def test_a_large_one_is_where_a_jitter_moves_its_output(large, target, precision, build):
    assert_is_mended(build, target, precision)


@on_each_target
@halves
def test_the_host_does_not_compute_a_large_model_that_a_jitter_leaves_alone(
    large, target, precision
):
    def masked_layers(m):
        scores = m.Add(m.dense(m.Relu(m.dense(m.x(64, 64), 64, 64)), 64, 64), np.tri(64).T * LOWEST)
        return m.dense(m.Softmax(scores), 64, 8)

    with mock.patch.object(sample, "evaluate", side_effect=AssertionError):
        assert_is_mended(masked_layers, target, precision)


@halves
def test_the_layers_before_and_after_the_cause_stay_narrow(precision):
    def layers(m):
        logits = m.dense(m.Relu(m.dense(m.x(16, 32), 32, 32)), 32, 64, scale=0.3)
        p = m.Softmax(m.Add(m.Reshape(logits, m.fixed([16, 16, 4], np.int64)), [10, 0, 0, 0]))
        doubts = m.Sub(1, m.Gather(p, m.fixed(0, np.int64), axis=2))
        return m.dense(m.Relu(m.dense(doubts, 16, 64)), 64, 8)

    model, feeds = built(layers)
    wide = reasons(pe.dry_run(model, "cuda", precision, feeds=feeds))
    assert wide[Reason.MAGNIFIED] and not any("MatMul" in x for each in wide.values() for x in each)
    assert_is_mended(layers, "cpu", precision)


@pytest.mark.parametrize("build", MAGNIFYING)
def test_the_nodes_that_a_dry_run_names_spare_the_search(build):
    model, feeds = built(build)
    names = sum(reasons(pe.dry_run(model, "cpu", "fp16", feeds=feeds)).values(), ())
    with mock.patch.object(Specialiser, "mended", side_effect=AssertionError):
        assert pe.compile(model, "cpu", "fp16", fp32_nodes=names).run(feeds)


@pytest.mark.parametrize("mask", [-np.inf, LOWEST, -1e9, 1e4])
def test_a_mask_hides_no_error_in_what_it_leaves(mask):
    diagonal = np.eye(64, dtype=bool)
    model, feeds = built(lambda m: m.Where(m.fixed(diagonal, bool), mask, distances_as_a_sum(m)))
    (y,), (wanted,) = (
        pe.compile(model, "cpu", "fp16").run(feeds).values(),
        reference(model, feeds).values(),
    )
    np.testing.assert_allclose(y[~diagonal], wanted[~diagonal], atol=0.01)


@on_each_target
def test_an_output_that_has_underflowed_to_zero_is_computed_on_the_host(large, target):
    def chance_of_a_rare_class(m):
        p = m.Softmax(m.Add(m.dense(m.x(16, 32), 32, 4), [0, 0, 0, -24]))
        p = m.MatMul(p, np.eye(4))
        return m.Gather(p, m.fixed(3, np.int64), axis=1)

    assert_is_mended(chance_of_a_rare_class, target, "fp16")


def test_an_output_that_is_noise_in_float32_too_widens_nothing():
    def mean_of_a_norm(m):
        x = m.LayerNormalization(m.dense(m.Relu(m.dense(m.x(16, 64), 64, 64)), 64, 64), np.ones(64))
        return m.ReduceMean(x, m.fixed([1], np.int64))

    model, feeds = built(mean_of_a_norm)
    assert Reason.MAGNIFIED not in reasons(pe.compile(model, "cpu", "fp16").load(feeds).plan)


def test_a_loop_is_no_small_model_however_small_its_body(monkeypatch):
    monkeypatch.setattr(compiler, "CpuExecutable", JitteringExecutable)
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21]>
        passes (int64 n, float[8, 8] x, float[8, 8] w) => (float[8, 8] y) {
            y = Loop(n, , x) <body = pass (int64 i, bool go, float[8, 8] a) => (on, c) {
                on = Identity(go)
                b = MatMul(a, w)
                c = Sigmoid(b)
            }>
        }""")
    x, w = np.random.default_rng(0).standard_normal((2, 8, 8), np.float32)
    with mock.patch.object(sample, "evaluate", side_effect=AssertionError):
        assert pe.compile(model, "cpu", "fp16").run({"n": np.array(1000), "x": x, "w": w / 4})


@pytest.mark.parametrize(
    "choice",
    [
        lambda m, x: m.DequantizeLinear(m.QuantizeLinear(x, 0.1), 0.1),
        lambda m, x: m.Gather(m.normal(64, 8), m.ArgMax(x)),
        lambda m, x: m.Add(x, m.RandomNormalLike(x)),
    ],
)
def test_what_follows_a_choice_or_a_random_number_is_not_judged(choice):
    model, feeds = built(lambda m: choice(m, m.dense(m.x(64, 64), 64, 64)))
    with mock.patch.dict(check.LIMITS, dict.fromkeys(check.LIMITS, 0)):
        assert Reason.MAGNIFIED not in reasons(pe.compile(model, "cpu", "fp16").load(feeds).plan)


def test_a_choice_among_whole_numbers_is_none_that_a_rounding_changes():
    def of_the_last_token(m):
        last = m.ArgMax(m.fed(np.arange(16), np.int64))
        return m.Gather(doubt_of_a_confident_class(m), last)

    assert_is_mended(of_the_last_token, "cpu", "bf16")


@on_each_target
def test_an_index_that_only_the_jitter_puts_out_of_range_is_no_error(large, target):
    def looked_up(m):
        # So deep a product stays narrow. Each of its results is 7, and rounds to that.
        places = m.MatMul(m.fed(np.ones((128, 128))), np.full((128, 128), 7 / 128))
        places = m.Cast(m.Ceil(m.MatMul(places, np.eye(128))), to=onnx.TensorProto.INT64)
        return m.Gather(m.normal(8), places)

    assert_is_mended(looked_up, target, "fp16")


def test_a_dry_run_names_no_product_that_runs_in_16_bits():
    model, _ = built(log_mel_by_convolutions)
    wide = reasons(pe.dry_run(model, "cuda", "fp16"))[Reason.NEAR_ZERO]
    assert {name.rstrip("0123456789") for name in wide} == {"Mul", "Add", "MatMul"}


@on_each_target
def test_stages_that_were_widened_together_serve_later_calls(target):
    model, feeds = built(edges_after_a_host_step)
    instance = pe.compile(model, target, "bf16", tuning="off").load(feeds)
    assert len(instance.profile()) == len(instance.plan.steps)
    for rows in [3, 1, 2, 3, 0, 7], [5, 5, 5, 6, 7, 8], [0, 1, 2, 3, 4, 5]:
        instance.write(feeds := {"x0": feeds["x0"][..., ::-1], "x1": np.int64(rows)})
        (y,), (wanted,) = instance.outputs().values(), reference(model, feeds).values()
        np.testing.assert_allclose(y, wanted, atol=0.01)


@on_each_target
@halves
@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    "decide",
    [
        lambda m, edges: m.Greater(edges, 0),
        lambda m, edges: m.Greater(m.Add(edges, -1), 0),
        lambda m, edges: m.Cast(m.Greater(edges, 0), to=onnx.TensorProto.UINT8),
    ],
)
def test_a_mask_is_held_to_float32_too(request, target, precision, is_large, decide):
    if is_large:
        request.getfixturevalue("large")
    model, feeds = built(lambda m: decide(m, edges_after_a_pool(m)))
    (y,) = pe.compile(model, target, precision, tuning="off").run(feeds).values()
    (wanted,) = reference(model, feeds).values()
    assert np.count_nonzero(y != wanted) <= 1 < np.count_nonzero(wanted)


@halves
@pytest.mark.parametrize("rows", [1024, 4])
def test_a_mask_that_ordinary_rounding_changes_here_and_there_widens_nothing(precision, rows):
    def with_a_score_on_the_threshold(m):
        x, w = m.normal(rows, 8), m.normal(8, 4)
        x[0], w[:, 0] = [1.0001, -1, *[0] * 6], 1
        return m.Greater(m.MatMul(m.fed(x), w), 0)

    model, feeds = built(with_a_score_on_the_threshold)
    instance = pe.compile(model, "cpu", precision).load(feeds)
    (y,), (wanted,) = instance.outputs().values(), reference(model, feeds).values()
    assert (y != wanted).any()
    assert Reason.MAGNIFIED not in reasons(instance.plan)


@on_each_target
def test_a_cause_that_one_shape_shows_is_mended_in_those_that_ran_before(target):
    model, feeds = built(edges_after_a_pool)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    program, x = pe.compile(model, target, "fp16", tuning="off"), feeds["x0"]
    for feeds in ({"x0": batch} for batch in (x * 0, np.concatenate([x, x]), x)):
        (y,), (wanted,) = program.run(feeds).values(), reference(model, feeds).values()
        np.testing.assert_allclose(y, wanted, atol=0.01)
