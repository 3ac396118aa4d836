"""16 bits give float32's result, and keep wide only what they must."""

from unittest import mock

import numpy as np
import onnx
import pytest

import perfgate_engine as pe
from perfgate_engine.cpu.executable import CpuExecutable
from perfgate_engine.frontend.load import load_model
from perfgate_engine.plan.weights import SharedWeights
from perfgate_engine.plan.widths.quiet import MAX_WAYS, Norms
from perfgate_engine.plan.widths.survey import looks_wrong
from perfgate_engine.reasons import Reason
from perfgate_engine.specialise import Specialiser
from tests.engine.emulator import emulate
from tests.engine.frontend.harness import on_each_target, one_node, reference
from tests.engine.graphs import assert_agrees, options_for
from tests.engine.hard_in_16_bits import (
    CASES,
    LOWEST,
    Model,
    built,
    cosines,
    fading_rows,
    twins,
    unit_rows,
)

halves = pytest.mark.parametrize("precision", ["fp16", "bf16"])


def planned_for_cuda(model, feeds, precision):
    plan = Specialiser(load_model(model), options_for("cuda", precision)).first(feeds).plan
    return CpuExecutable(plan, SharedWeights())


def reasons(plan):
    return {values.reason: values.nodes for values in plan.kept_wide}


@on_each_target
@halves
@pytest.mark.parametrize("name", CASES)
def test_hard_models_agree_with_onnx_runtime(target, precision, name):
    model, feeds = built(CASES[name])
    outputs = pe.compile(model, target, precision, tuning="off").run(feeds)
    assert_agrees(outputs, reference(model, feeds), precision)


@halves
def test_so_do_their_plans_for_cuda(precision):
    for name in CASES.keys() - {"overflow_after_a_host_step"}:
        (model, feeds), options = built(CASES[name]), options_for("cuda", precision)
        (planned,) = Specialiser(load_model(model), options).rehearse(feeds, examines=True)
        outputs = emulate(planned.plan, feeds, options, choose=lambda kernels: [])
        assert_agrees(outputs, reference(model, feeds), precision)
        assert Reason.MAGNIFIED not in planned.options.found_wide.values(), "its cause is known"


@pytest.mark.parametrize("name", ["added_mask_of_-3e+38", "fed_mask_of_-3e+38"])
def test_the_attention_kernel_attends_evenly_where_all_is_masked(name):
    (model, feeds), options = built(CASES[name]), options_for("cuda", "fp16")
    plan = Specialiser(load_model(model), options).first(feeds).plan
    assert "attention" in [step.kind for step in plan.steps]
    assert_agrees(emulate(plan, feeds, options), reference(model, feeds), "fp16")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("bias_that_grows_with_position", Reason.EXPONENT),
        ("positions_that_are_compared", Reason.COMPARED),
        ("distances_between_positions", Reason.CANCELLED),
        ("angles_from_a_running_sum", Reason.ANGLE),
        ("scores_that_the_model_casts", Reason.CAST),
        ("moving_sums_from_a_running_sum", Reason.CANCELLED),
        ("product_of_many_factors_near_one", Reason.FACTOR),
        ("large_constants", Reason.LARGE),
        ("one_tiny_factor", Reason.SMALL),
        ("logarithm_of_quiet_and_loud_rows", Reason.NEAR_ZERO),
        ("inverse_of_a_tanh", Reason.NEAR_ONE),
    ],
)
def test_a_dry_run_says_what_the_graph_keeps_wide(name, reason):
    assert reasons(pe.dry_run(built(CASES[name])[0], "cuda", "fp16"))[reason]


def test_a_float16_model_with_few_rows_runs_at_the_default_precision():
    model, feeds = built(
        lambda m: m.MatMul(
            m.Relu(m.x(1, 64, dtype=np.float16)), m.fixed(m.normal(64, 64), np.float16)
        )
    )
    options = options_for("cuda", "fp32")
    plan = Specialiser(load_model(model), options).first(feeds).plan
    assert_agrees(emulate(plan, feeds, options), reference(model, feeds))


def test_only_the_data_shows_an_overflow_and_the_layers_after_it_stay_narrow():
    model, feeds = built(
        lambda m: m.dense(m.LayerNormalization(CASES["large_inputs"](m), np.ones(16)), 16, 4)
    )
    assert not pe.dry_run(model, "cuda", "fp16").kept_wide
    loaded = pe.compile(model, "cpu", "fp16").load(feeds).plan
    for plan in (loaded, pe.dry_run(model, "cuda", "fp16", feeds=feeds)):
        assert reasons(plan) == {Reason.OVERFLOWS: ("MatMul0",)}


@on_each_target
def test_an_overflow_on_later_inputs_is_noticed_too(target):
    model, feeds = built(CASES["large_inputs"])
    instance = pe.compile(model, target, "fp16").load({"x0": feeds["x0"] / 1e6})
    instance.outputs()
    assert not instance.plan.kept_wide
    instance.write(feeds)
    assert_agrees(instance.outputs(), reference(model, feeds), "fp16")
    assert Reason.OVERFLOWS in reasons(instance.plan)


@on_each_target
def test_so_is_one_in_the_last_row_of_a_large_output(target):
    model, feeds = built(
        lambda m: m.LayerNormalization(m.dense(m.x(1 << 14, 16), 16, 16), np.ones(16))
    )
    instance = pe.compile(model, target, "fp16").load(feeds)
    instance.outputs()
    feeds["x0"][-1] *= 1e6
    instance.write(feeds)
    (y,), (wanted,) = instance.outputs().values(), reference(model, feeds).values()
    assert_agrees({"y": y[-1]}, {"y": wanted[-1]}, "fp16")


def filled(fill):
    """A norm's rows, of which those with a flag are replaced."""

    def build(m):
        y = m.LayerNormalization(m.dense(m.x(16, 16), 16, 16), np.ones(16))
        return m.Where(m.Greater(m.fed(np.eye(16, 1)), 0), fill, y)

    return built(build)


@on_each_target
@pytest.mark.parametrize(
    ("fill", "bad_rows", "large_rows"),
    [
        pytest.param(-np.inf, 0, 1, id="beside a mask"),
        pytest.param(np.nan, 0, 4, id="beside a few of the model's own NaNs"),
        pytest.param(0.0, 16, 1, id="after inputs that are NaN"),
    ],
)
def test_so_is_one_in_an_output_that_was_not_finite_before(target, fill, bad_rows, large_rows):
    model, feeds = filled(fill)
    instance = pe.compile(model, target, "fp16").load(feeds)
    instance.write(feeds | {"x0": np.where(np.arange(16)[:, None] < bad_rows, np.nan, feeds["x0"])})
    instance.outputs()
    assert Reason.OVERFLOWS not in reasons(instance.plan)
    feeds["x0"][-large_rows:] *= 1e6
    instance.write(feeds)
    assert_agrees(instance.outputs(), reference(model, feeds), "fp16")


def test_so_is_one_after_a_nan_in_an_input_that_a_later_stage_reads():
    def build(m):
        x, rows = m.x(16, 16), m.Unique(m.fed(np.arange(16), np.int64))
        return m.LayerNormalization(m.dense(m.Gather(x, rows), 16, 16), np.ones(16))

    model, feeds = built(build)
    program = pe.compile(model, "cpu", "fp16")
    program.run(feeds)
    program.run(feeds | {"x0": feeds["x0"] * np.float32("nan")})
    feeds["x0"] *= 1e6
    assert_agrees(program.run(feeds), reference(model, feeds), "fp16")


def test_calls_with_and_without_a_fed_mask_are_examined_once_each():
    def build(m):
        logits = m.Add(m.dense(m.x(4, 16), 16, 16), np.where(np.arange(16), 0, -np.inf))
        return m.Add(logits, m.x(4, 16))

    model, feeds = built(build)
    program, masked = pe.compile(model, "cpu", "fp16"), np.triu(np.full((4, 16), -np.inf, "f"))
    program.run(feeds)
    with mock.patch.object(Specialiser, "widened", return_value=None) as widened:
        for mask in [masked, feeds["x1"]] * 4:
            program.run(feeds | {"x1": mask})
    assert widened.call_count == 1


def test_a_mask_that_changes_is_examined_only_when_it_has_doubled():
    model, feeds = filled(-np.inf)
    program, examined = pe.compile(model, "cpu", "fp16"), []
    for rows in [*range(1, 17), 3, 16]:
        with mock.patch.object(Specialiser, "widened", return_value=None) as widened:
            program.run(feeds | {"x1": np.float32(np.arange(16)[:, None] < rows)})
        examined += [rows] * widened.called
    assert examined == [1, 3, 7, 15]


@on_each_target
@halves
def test_no_nan_comes_back_that_float32_does_not_give(target, precision):
    """No value shows the cause, and the first inputs give no NaN."""
    model, feeds = built(lambda m: m.Sqrt(m.Add(m.Neg(cosines(m)), m.fed(1.0001))))
    instance = pe.compile(model, target, precision, tuning="off").load(
        feeds | {"x1": np.float32(2)}
    )
    instance.outputs()
    assert not instance.plan.kept_wide
    instance.write(feeds)
    assert_agrees(instance.outputs(), reference(model, feeds), precision)


@halves
@pytest.mark.parametrize("name", ["slope_from_a_small_step", "distance_between_twins_as_a_sum"])
def test_a_survey_notices_a_difference_that_cancels(name, precision):
    model, feeds = built(CASES[name])
    executable = planned_for_cuda(model, feeds, precision)
    for other, cancels in ((feeds["x1"], True), (feeds["x1"][::-1], False)):
        executable.write({**feeds, "x1": other})
        assert looks_wrong(executable.survey()) == cancels


def looks_wrong_on_cuda(build):
    model, feeds = built(build)
    executable = planned_for_cuda(model, feeds, "fp16")
    executable.write(feeds)
    return looks_wrong(executable.survey())


@pytest.mark.parametrize("name", [x for x in CASES if x.startswith("quiet") and "table" not in x])
def test_a_survey_notices_a_quiet_row_that_is_scaled_up(name):
    assert looks_wrong_on_cuda(CASES[name])


@pytest.mark.parametrize(
    "name",
    [
        "variances_that_are_only_divided",
        "direction_between_twins_after_a_norm",
        "root_of_a_tiny_difference",
        "direction_between_twins_by_a_power",
        "logarithm_of_a_difference_with_a_fed_floor",
        "slope_from_a_step_that_is_fed",
    ],
)
def test_a_difference_whose_size_is_not_stored_is_examined(name):
    assert looks_wrong_on_cuda(CASES[name])


def test_a_row_that_is_loud_enough_or_that_an_epsilon_drowns_is_not_examined():
    assert not looks_wrong_on_cuda(lambda m: unit_rows(m, fading_rows(m, -3)))
    assert not looks_wrong_on_cuda(lambda m: m.LayerNormalization(fading_rows(m), np.ones(64)))


def test_fed_rows_of_zeros_and_a_gate_of_one_row_are_not_examined():
    def gated(m):
        x = m.dense(m.x(1, 16), 16, 16)
        return m.Add(x, m.Mul(m.Sigmoid(m.dense(x, 16, 1)), m.Sub(m.dense(x, 16, 16), x)))

    assert not looks_wrong_on_cuda(gated)
    assert not looks_wrong_on_cuda(lambda m: m.dense(unit_rows(m, m.fed(np.eye(8, 4))), 4, 4))


def test_the_variance_of_a_long_row_is_not_examined():
    def normed(m):
        x = m.Conv(m.x(1, 1, 32_003), m.normal(64, 1, 5))
        return m.Relu(m.InstanceNormalization(x, np.ones(64), np.zeros(64)))

    assert not looks_wrong_on_cuda(normed)


def test_a_mean_that_is_near_zero_by_chance_is_no_quiet_row():
    def pooled(m):
        return unit_rows(m, m.GlobalAveragePool(m.dense(m.x(512, 64, 4), 4, 4)), axis=1)

    model, feeds = built(pooled)
    assert Reason.QUIET not in reasons(pe.dry_run(model, "cuda", "fp16", feeds=feeds))


def test_the_host_looks_through_no_rows_that_hold_another_norms_result():
    def layers(m):
        x = m.dense(m.x(8, 16), 16, 16)
        for _ in range(3):
            x = m.LayerNormalization(x, np.ones(16), epsilon=1e-12)
            x = m.Add(x, m.dense(m.Relu(m.dense(x, 16, 16)), 16, 16))
        return x

    model, feeds = built(layers)
    plan = Specialiser(load_model(model), options_for("cuda", "fp16")).first(feeds).plan
    assert sum(len(each.rows) for each in plan.narrowed) == 1


def test_the_ways_through_a_stack_of_filters_are_not_all_followed():
    def smoothed(m):
        x, ends_of_taps = m.dense(m.x(4, 64), 64, 64), [(0, -2), (1, -1), (2, 64)]
        for _ in range(8):
            bounds = ([m.fixed([n], np.int64) for n in (*ends, 1)] for ends in ends_of_taps)
            x = m.Mean(*(m.Slice(x, *each) for each in bounds))
        return unit_rows(m, x)

    model, feeds = built(smoothed)
    graph = Specialiser(load_model(model), options_for("cpu", "fp16")).first(feeds).stage.graph
    assert 1 <= len(list(Norms(graph).sources())) <= MAX_WAYS


def test_quiet_probabilities_widen_nothing_before_their_exponential():
    def ensemble(m):
        logits = m.dense(m.Relu(m.dense(m.x(4, 8, 32), 32, 32)), 32, 1000, scale=3)
        return m.Log(m.ReduceMean(m.Softmax(logits), m.fixed([0], np.int64)))

    model, feeds = built(ensemble)
    wide = reasons(pe.dry_run(model, "cuda", "fp16", feeds=feeds))
    assert Reason.QUIET in wide and not [name for name in wide[Reason.QUIET] if "MatMul" in name]


def test_a_tiny_row_does_not_widen_a_table_that_positions_are_added_to():
    def embedded(m):
        words, ids = m.normal(100, 16) * np.logspace(0, -8, 100)[:, None], m.fed([0, 99], np.int64)
        x = m.Add(m.Gather(words, ids), m.Gather(m.normal(100, 16), ids))
        return m.LayerNormalization(x, np.ones(16), epsilon=1e-12)

    assert not pe.dry_run(built(embedded)[0], "cuda", "fp16").kept_wide


def test_what_is_small_beside_the_cancelled_terms_stays_narrow():
    def widths_of_boxes(m):
        centres = m.Add(m.dense(m.x(64, 16), 16, 16), m.x(64, 16, scale=1000))
        return m.Sub(m.Add(centres, m.Exp(m.dense(m.x(64, 16), 16, 16))), centres)

    model, feeds = built(widths_of_boxes)
    wide = reasons(pe.dry_run(model, "cpu", "fp16", feeds=feeds))
    assert wide[Reason.CANCELS] and not any("MatMul" in x for each in wide.values() for x in each)


@pytest.mark.parametrize("name", [name for name in CASES if "in_a_gate" in name])
def test_a_survey_notices_what_a_kernel_rounds_and_never_stores(name):
    (model, feeds), options = built(CASES[name]), options_for("cuda", "fp16")
    plan = Specialiser(load_model(model), options).first(feeds).plan
    executable = CpuExecutable(plan, SharedWeights())
    executable.write(feeds)
    if "overflow" in name:
        # Only a kernel makes an infinity of it.
        assert plan.outputs["LeakyRelu2"].buffer in [each.buffer for each in plan.narrowed]
    else:
        assert any(spread.is_suspect(x.dtype, x.need) for x, spread in executable.survey())


@halves
def test_a_survey_notices_the_offset_of_an_image_whose_channels_are_padded(precision):
    model, feeds = built(CASES["offset_of_an_image_that_a_norm_takes_from_each_channel"])
    executable = planned_for_cuda(model, feeds, precision)
    for image, is_suspect in ((feeds["x0"], True), (feeds["x0"] - 100, False)):
        executable.write({"x0": image})
        assert any(s.is_suspect(x.dtype, x.need) for x, s in executable.survey()) == is_suspect


def test_a_scatter_adds_up_in_float32():
    """A kernel stores a place after each term, and NumPy only once."""
    ones = np.ones(5000, np.float32)
    for dtype in (np.float32, np.float16):
        operands = (ones[:2].astype(dtype), np.zeros(5000, np.int64), ones.astype(dtype))
        model, feeds = one_node("ScatterElements", *operands, reduction="add")
        options = options_for("cuda", "fp16")
        plan = Specialiser(load_model(model), options).first(feeds).plan
        assert emulate(plan, feeds, options)["y0"].tolist() == [dtype(5001), 1]


def test_inputs_that_are_not_finite_widen_nothing():
    model, feeds = built(lambda m: m.dense(m.Relu(m.dense(m.x(8, 16), 16, 16)), 16, 4))
    feeds["x0"][0, 0] = np.nan
    instance = pe.compile(model, "cpu", "fp16").load(feeds)
    (y,) = instance.outputs().values()
    assert np.isnan(y[0]).all() and np.isfinite(y[1:]).all() and not instance.plan.kept_wide


def encoder_layer(m):
    mixed = m.attend(lambda s: m.Add(s, m.Mul(m.Sub(1, m.floats(m.padding())), LOWEST)))
    hidden = m.dense(m.LayerNormalization(mixed, np.ones(16)), 16, 64)
    return m.Softmax(m.dense(m.LeakyRelu(hidden), 64, 8))


def test_roundings_that_a_mean_evens_out_are_not_magnified():
    def variance(m):
        y, rows = m.Add(m.dense(m.x(8, 16), 16, 512), 5), m.fixed([1], np.int64)
        mean = m.ReduceMean(y, rows)
        return m.Sub(m.ReduceMean(m.Mul(y, y), rows), m.Mul(mean, mean))

    model, feeds = built(variance)
    wide = reasons(pe.dry_run(model, "cuda", "fp16", feeds=feeds))
    assert not any("MatMul0" in nodes for nodes in wide.values())
    assert_agrees(pe.compile(model, "cpu", "fp16").run(feeds), reference(model, feeds), "fp16")


@halves
@pytest.mark.parametrize(
    "build",
    [
        encoder_layer,
        pytest.param(lambda m: m.Sin(m.dense(m.x(128, 128), 128, 128)), id="small angles"),
        pytest.param(lambda m: m.ArgMax(m.dense(m.x(128, 128), 128, 128)), id="a choice"),
        pytest.param(
            lambda m: m.dense(m.Clip(m.dense(m.x(8, 16), 16, 16), LOWEST, -LOWEST), 16, 4),
            id="bounds that bound nothing",
        ),
        pytest.param(
            lambda m: m.dense(m.Add(m.x(8, 16), m.Sub(*twins(m))), 16, 4),
            id="a difference that a larger term drowns",
        ),
        pytest.param(
            lambda m: m.MatMul(m.x(8, 4), m.normal(4, 3) * [1, 1e-9, 1]), id="a dead channel"
        ),
        pytest.param(
            lambda m: unit_rows(m, m.dense(m.fed(m.normal(8, 16) * np.eye(8, 1)), 16, 16)),
            id="rows of zeros in a norm",
        ),
        pytest.param(
            lambda m: m.Softmax(m.dense(m.x(2, 4), 4, 50_000, scale=3)), id="a long softmax"
        ),
    ],
)
def test_ordinary_work_stays_narrow(build, precision):
    model, feeds = built(build)
    assert not pe.dry_run(model, "cuda", precision, feeds=feeds).kept_wide


@on_each_target
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    "step",
    [
        lambda m, x: m.QuantizeLinear(x, 6, m.fixed(0, np.int8)),
        lambda m, x: m.Floor(m.Div(x, np.full(8, 7))),
        lambda m, x: m.Cast(m.Relu(m.Div(m.Add(x, np.arange(8)), 3)), to=onnx.TensorProto.INT32),
        lambda m, x: m.GreaterOrEqual(m.Div(x, 6), 2),
    ],
)
def test_a_division_before_a_rounding_stays_a_division(target, precision, step):
    m = Model()
    x = m.MatMul(m.fed(m.rng.integers(-9, 9, (256, 4))), m.rng.integers(-9, 9, (4, 8)))
    model, feeds = m.finish(step(m, x))
    assert_agrees(pe.compile(model, target, precision).run(feeds), reference(model, feeds))
