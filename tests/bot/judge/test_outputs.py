"""Comparing arrays: what passes, what fails, and that errors are always numbers."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from perfgate.judge import compare_outputs, violations
from perfgate.records import Comparison, OutputRule
from tests.bot.runs import RULES
from tests.fuzzing import seeded

NAN, INF = float("nan"), float("inf")
BOXES = np.array(
    [[10, 20, 110, 220, 0.9, 3], [300, 40, 400, 90, 0.7, 1], [500, 500, 640, 620, 0.6, 1]]
)
BORDERLINE = np.array([[200, 300, 260, 380, 0.2501, 2]])


def faults(actual, expected, compare="tensor", **limits):
    rules = replace(RULES, outputs=(OutputRule(name="y", compare=compare),), **limits)
    return violations(compare_outputs({"y": actual}, {"y": expected}, rules), rules)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def test_errors_are_relative_l2_and_worst_over_largest():
    (error,) = compare_outputs({"y": np.array([3.0, 4.5])}, {"y": np.array([3.0, 4.0])}, RULES)
    assert (error.l2, error.worst, error.mismatch) == (pytest.approx(0.1), 0.125, None)


def test_zeros_do_not_pass_for_tiny_values():
    tiny = noise(100) * 1e-4
    assert faults(np.zeros(100), tiny) == ["output y has L2 error 1 (limit 0.0001)"]


def test_every_output_is_compared():
    expected = {name: noise(8) for name in "abc"}
    errors = compare_outputs({**expected, "a": -expected["a"]}, expected, RULES)
    assert violations(errors, RULES) == ["output a has L2 error 2 (limit 0.0001)"]


def test_one_bad_element_fails_though_the_whole_is_close():
    expected = np.ones(1_000_000)
    actual = expected.copy()
    actual[7] += 0.01
    assert "worst-element" in faults(actual, expected)[0]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_values_does_not_matter(scale):
    assert not faults(noise(9) * scale * (1 + 1e-6), noise(9) * scale)
    assert faults(noise(9) * scale * 1.01, noise(9) * scale)


@pytest.mark.parametrize("compare", list(Comparison))
@pytest.mark.parametrize(
    "value",
    [
        np.zeros((0, 4), np.float32),
        np.zeros((2, 0), np.float32),
        np.zeros(0, np.int64),
        np.float32(2.5),
        np.zeros((2, 3)),
        np.array([True, False]),
        np.array(7),
        np.array([NAN, INF, -INF, 1.0]),
        np.array(["cat", "dog"], dtype=object),
        np.array([1 + 2j]),
        noise(3).astype(ml_dtypes.bfloat16),
    ],
    ids=repr,
)
def test_any_output_agrees_with_itself(value, compare):
    assert faults(value.copy(), value, compare) == []


@pytest.mark.parametrize(
    ("actual", "expected", "fault"),
    [
        (np.ones((2, 3)), np.ones((3, 2)), "has shape [2, 3], expected [3, 2]"),
        (np.ones(1), np.float64(1), "has shape [1], expected []"),
        (np.ones(2, np.float16), np.ones(2, np.float32), "has type float16, expected float32"),
        (None, np.ones(2), "is missing"),
        (np.array([NAN, 1]), np.ones(2), "NaN or infinity"),
        (np.array([INF, 1]), np.ones(2), "NaN or infinity"),
        (np.array([0.0, 1]), np.array([-INF, 1]), "lacks an infinity"),
        (np.array([NAN, 2]), np.array([NAN, 1]), "L2 error 1"),
        (np.full(4, 0.01), np.zeros(4), "L2 error 0.01"),
        (np.float32(1), np.float32(2), "L2 error 0.5"),
        (np.array([True, True]), np.array([True, False]), "mismatch share 0.5"),
        (np.array([2**60]), np.array([2**60 + 1]), "mismatch share 1"),
        (np.array(["cat"]), np.array(["dog"], dtype=object), "mismatch share 1"),
    ],
)
def test_a_wrong_output_says_what_is_wrong(actual, expected, fault):
    assert fault in faults(actual, expected)[0]


def test_mismatch_allows_a_share_of_integers_but_never_a_nan():
    expected = np.arange(100)
    actual = np.where(expected < 2, -1, expected)
    assert not faults(actual, expected, mismatch=0.02)
    assert faults(actual, expected, mismatch=0.01)
    assert faults(np.array([NAN, 1]), np.ones(2), mismatch=1)


def test_an_ignored_output_may_be_anything():
    assert not faults(None, np.ones(3), "ignore")


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)], ids=["channels second", "channels last"])
def test_zero_scores_beside_coordinates_fail(axes):
    rng = np.random.default_rng(0)
    expected = np.concatenate(
        [rng.uniform(0, 640, (1, 4, 500)), rng.uniform(0, 0.03, (1, 80, 500))], 1
    )
    broken = expected.copy()
    broken[:, 4:] = 0
    expected, broken = expected.transpose(axes), broken.transpose(axes)
    half = {"l2": 2e-2, "worst": 0.1}
    for compare in ("tensor", "channels"):
        assert faults(broken, expected, compare, **half)
        assert not faults(expected.astype(np.float16).astype(float), expected, compare, **half)


def test_a_dead_channel_is_judged_on_the_scale_of_the_whole():
    expected = np.stack([noise(50) * 100, np.zeros(50)], axis=1)
    assert not faults(expected + 1e-4, expected, "channels")
    assert faults(expected + np.array([0, 1]), expected, "channels")


def test_topk_ignores_values_and_near_ties_but_not_the_ranking():
    expected = np.array([[9, 7, 6.99999, 5, 4, 1, 0, -3]])
    assert not faults(expected * 1.5, expected, "topk")
    assert not faults(expected[:, [0, 2, 1, 3, 4, 5, 7, 6]], expected, "topk")
    assert faults(expected[:, [1, 0, 2, 3, 4, 5, 6, 7]], expected, "topk")
    assert faults(np.zeros((4, 100)), noise(4, 100), "topk")


@pytest.mark.parametrize("shape", [(2, 100, 1, 1), (100, 1), (1, 1), ()], ids=str)
def test_topk_does_not_pass_anything_where_the_last_axis_has_one_value(shape):
    expected = noise(*shape)
    assert faults(-expected, expected, "topk")
    assert not faults(expected * (1 + 1e-6), expected, "topk")


def test_topk_with_mismatch_allows_a_share_of_rows():
    expected = noise(10, 20)
    actual = np.concatenate([-expected[:1], expected[1:]])
    assert faults(actual, expected, "topk")
    assert not faults(actual, expected, "topk", mismatch=0.1)


@pytest.mark.parametrize("leading", [(), (1,)])
def test_a_borderline_box_may_come_and_go(leading):
    fewer, more = BOXES, np.concatenate([BORDERLINE, BOXES[::-1]])
    fewer, more = fewer.reshape(*leading, -1, 6), more.reshape(*leading, -1, 6)
    assert faults(more, fewer, "tensor")
    assert not faults(more, fewer, "boxes")
    assert not faults(fewer, more, "boxes")


@pytest.mark.parametrize(
    "actual",
    [
        BOXES[1:],
        BOXES[:1],
        BOXES[:0],
        BOXES + np.array([5, 0, 5, 0, 0, 0]),
        BOXES * np.array([1, 1, 1, 1, 0, 1]),
        BOXES + np.array([0, 0, 0, 0, 0, 1]),
        BOXES[:, :4],
        BOXES * NAN,
    ],
    ids=["best lost", "two lost", "none", "moved", "no scores", "other class", "narrow", "NaN"],
)
def test_boxes_that_really_differ_fail(actual):
    assert faults(actual, BOXES, "boxes")


def test_separate_coordinates_scores_and_labels_may_each_gain_the_box():
    more = np.concatenate([BOXES, BORDERLINE])
    assert not faults(more[:, :4], BOXES[:, :4], "boxes")
    assert not faults(more[:, 4], BOXES[:, 4], "boxes")
    assert not faults(more[:, 5].astype(int), BOXES[:, 5].astype(int), "boxes")


@pytest.mark.filterwarnings("error")
@seeded(150)
@given(st.data(), arrays.array_shapes(min_dims=0, min_side=0), st.sampled_from(Comparison))
def test_any_two_arrays_give_finite_errors(data, shape, compare):
    actual, expected = (data.draw(arrays.arrays(np.float64, shape)) for _ in range(2))
    assert len(faults(actual, expected, compare)) <= 1


HALF = {"l2": 2e-2, "worst": 0.1, "epsilon": 2**-11}


def halved(values):
    return values.astype(np.float16).astype(float)


@pytest.mark.parametrize("compare", ["tensor", "channels", "topk"])
@pytest.mark.parametrize("mask", [-1e4, -1e9, -3.4e38])
@pytest.mark.parametrize("masked", [0.1, 0.9])
def test_a_mask_hides_no_error(compare, mask, masked):
    logits = noise(4, 100)
    masks = np.where(np.random.default_rng(1).random(logits.shape) < masked, mask, 0)

    assert faults(masks - logits, masks + logits, compare)
    assert faults(logits, masks + logits, compare)
    assert not faults(masks + logits * (1 + 1e-6), masks + logits, compare)
    assert not faults(np.where(masks, -INF, logits), masks + logits, compare)


@pytest.mark.parametrize("compare", ["tensor", "topk"])
def test_an_offset_hides_no_error_and_its_rounding_is_none(compare):
    logits, offsets = 3 * noise(16, 1000), -73 + 10 * noise(16, 1, seed=1)
    loose = {"l2": 0.05, "worst": 0.25}

    assert faults(
        offsets + logits + 2 * noise(16, 1000, seed=2), offsets + logits, compare, **loose
    )
    assert not faults(offsets + 1.01 * logits, offsets + logits, compare, **loose)
    assert not faults(halved(offsets + logits), offsets + logits, compare, **HALF)


def test_what_all_inputs_share_hides_no_output_that_ignores_them():
    shared, rules = 100 * noise(1000), replace(RULES, **HALF)
    first, second = ({"y": shared + noise(1000, seed=seed)} for seed in (1, 2))

    def found(actual, earlier):
        return violations(compare_outputs(actual, second, rules, (earlier, first)), rules)

    assert "in how it follows the inputs" in found(first, first)[0]
    assert not found({"y": halved(second["y"])}, {"y": halved(first["y"])})


@pytest.mark.parametrize("shape", [(1, 2), (1, 10), (8, 10), (1, 1000), (2, 64, 7, 7)], ids=str)
def test_ordinary_rounding_shows_in_no_detail(shape):
    for seed in range(50):
        logits = 3 * noise(*shape, seed=seed)
        rounded = logits + 3e-3 * noise(*shape, seed=seed + 100)
        for ending in (np.tanh, np.exp, lambda x: np.maximum(x + 1, 0) + 0.1):
            assert not faults(halved(ending(rounded / 2)), ending(logits / 2), **HALF)


def test_an_output_of_only_nan_never_agrees():
    assert "only NaN" in faults(np.full(3, NAN), np.full(3, NAN))[0]


def detector_faults(actual, expected):
    def parts(rows):
        masks = np.broadcast_to(rows[:, :1, None], (len(rows), 6, 6))
        return {
            "labels": rows[:, 5].astype(int),
            "scores": rows[:, 4],
            "masks": masks,
            "boxes": rows[:, :4],
        }

    outputs = tuple(OutputRule(name=name, compare="boxes") for name in parts(expected))
    rules = replace(RULES, outputs=outputs)
    return violations(compare_outputs(parts(actual), parts(expected), rules), rules)


@pytest.mark.parametrize("column", [4, 5])
def test_a_detectors_outputs_are_matched_together(column):
    rotated = BOXES.copy()
    rotated[:, column] = np.roll(BOXES[:, column], 1)

    assert detector_faults(rotated, BOXES)
    assert detector_faults(BOXES[1:], BOXES)
    assert not detector_faults(np.concatenate([BORDERLINE, BOXES[::-1]]), BOXES)


@pytest.mark.parametrize("filler", [0, -1])
def test_padding_is_no_detection(filler):
    def padded(*rows):
        return np.concatenate([*rows, np.full((10 - sum(map(len, rows)), 6), filler)])

    assert not faults(padded(BOXES), padded(BOXES, BORDERLINE), "boxes")
    assert faults(padded(BOXES[1:]), padded(BOXES), "boxes")


@pytest.mark.parametrize("scale", [1, 1 / 640], ids=["pixels", "normalised"])
@pytest.mark.parametrize(
    "columns",
    [[5, 4, 0, 1, 2, 3], [6, 5, 4, 0, 1, 2, 3], [6, 0, 1, 2, 3, 5, 4], [6, 5, 0, 1, 2, 3, 4]],
    ids=str,
)
def test_a_row_may_start_with_its_image_label_or_score(columns, scale):
    def laid_out(rows, labels=(70, 70, 70, 70)):
        rows = (rows + np.array([0.5] * 4 + [0, 0])) * np.array([scale] * 4 + [1, 1])
        rows[:, 5] += labels[: len(rows)]
        return np.pad(rows, ((0, 0), (0, 1)))[:, columns]

    expected = laid_out(BOXES)
    assert not faults(laid_out(np.concatenate([BOXES, BORDERLINE])), expected, "boxes", **HALF)
    assert faults(expected[1:], expected, "boxes", **HALF)
    assert faults(laid_out(BOXES, labels=(71, 70, 70)), expected, "boxes", **HALF)


def images(*lists):
    return np.stack([np.pad(rows, ((0, 5 - len(rows)), (0, 0))) for rows in lists])


def test_what_is_borderline_is_learnt_from_all_images():
    low = np.concatenate([BOXES, BORDERLINE])

    assert faults(images(BOXES[:2], low), images(BOXES, low), "boxes")
    assert not faults(images(BOXES[:0], low), images(BORDERLINE, low), "boxes")


@pytest.mark.parametrize("shape", [(1,), (1, 1)], ids=str)
@pytest.mark.parametrize(("count", "is_wrong"), [(4, False), (3, True), (0, True), (5, True)])
def test_a_count_of_detections_follows_its_own_rows(shape, count, is_wrong):
    actual = {"count": np.full(shape, count), "y": images(np.concatenate([BOXES, BORDERLINE]))}
    expected = {"count": np.full(shape, 3), "y": images(BOXES)}
    rules = replace(RULES, outputs=tuple(OutputRule(name=x, compare="boxes") for x in expected))

    assert bool(violations(compare_outputs(actual, expected, rules), rules)) == is_wrong


def test_topk_knows_a_near_tie_between_two_classes_by_the_other_rows():
    expected = np.concatenate([3 * noise(20, 2), [[0.101, 0.1]]])
    actual = np.concatenate([expected[:-1], [[0.1, 0.101]]])

    assert not faults(actual, expected, "topk", **HALF)
    assert faults(np.concatenate([expected[:1, ::-1], expected[1:]]), expected, "topk", **HALF)


def test_bytes_may_round_the_other_way_only_in_coarse_arithmetic():
    expected = np.random.default_rng(0).integers(1, 255, 2000).astype(np.uint8)
    flipped = expected + (np.arange(2000) < 10).astype(np.uint8)

    assert faults(flipped, expected)
    assert not faults(flipped, expected, **HALF)
    assert faults(expected[::-1], expected, **HALF)
