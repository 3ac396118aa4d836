"""`logits`, `cosine` and masks."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import entropy

from perfgate.judge import compare_outputs, violations
from perfgate.records import Comparison, Doubt, OutputRule
from tests.bot.runs import RULES

RANDOM = np.random.default_rng(0)
VALUES = (3 * RANDOM.standard_normal((4, 10, 32))).astype(np.float32)
NOISE = RANDOM.standard_normal(VALUES.shape).astype(np.float32)
MASK = (np.arange(10) < np.array([[2], [5], [10], [7]])).astype(np.int64)


def compared(compare, actual, expected=VALUES, feeds=None, mask=None, **limits):
    rule = OutputRule(name="y", compare=Comparison(compare), mask=mask)
    rules = replace(RULES, outputs=(rule,), **limits)
    (error,) = compare_outputs({"y": actual}, {"y": expected}, rules, feeds=feeds)
    return error, violations([error], rules)


def test_kl_is_scipys_and_no_shared_offset_dilutes_it():
    error, wrong = compared("logits", VALUES + NOISE - 100, VALUES - 100)

    right = entropy(softmax(VALUES, axis=-1), softmax(VALUES + NOISE, axis=-1), axis=-1).mean()
    assert error.kl == pytest.approx(right, rel=1e-3)
    assert error.mismatch == np.mean(VALUES.argmax(-1) != (VALUES + NOISE).argmax(-1))
    assert wrong == [f"output y has KL divergence {right:.3g} (limit 0.02)"]
    assert compared("logits", VALUES + 0.1 * NOISE + 5)[1] == []


def test_probabilities_have_the_divergence_of_their_logits():
    ours, theirs = softmax(VALUES + NOISE, axis=-1), softmax(VALUES, axis=-1)
    logits, _ = compared("logits", VALUES + NOISE)

    assert compared("logits", ours, theirs)[0].kl == pytest.approx(logits.kl, rel=1e-3)


def test_a_single_logit_is_a_choice_between_two():
    assert compared("logits", -VALUES[:, 0, :1], VALUES[:, 0, :1])[0].mismatch == 1


def test_flat_logits_that_pick_other_classes_fail_although_their_divergence_is_small():
    error, wrong = compared("logits", -VALUES / 100, VALUES / 100)

    assert error.kl < 0.02 and "another top class in 100.00%" in wrong[0]


def test_cosine_ignores_length_and_sees_one_lost_row_among_many():
    assert compared("cosine", 3 * VALUES)[0].cosine == pytest.approx(1)
    assert "mean cosine 0.9" in compared("cosine", VALUES + NOISE)[1][0]
    rows = np.tile(VALUES, (100, 1, 1))
    spoiled = rows.copy()
    spoiled[77] = 0
    error, wrong = compared("cosine", spoiled, rows)
    assert error.cosine > 0.99 and "a cosine under 0.5" in wrong[0]


@pytest.mark.parametrize("compare", ["tensor", "channels", "topk", "logits", "cosine"])
@pytest.mark.parametrize(("name", "mask"), [("attention_mask", None), ("valid", "valid")])
def test_padding_is_left_out_and_real_tokens_are_not(compare, name, mask):
    real = MASK[..., None] == 1

    def wrong(actual, feeds):
        return compared(compare, actual, feeds=feeds, mask=mask)[1]

    assert not wrong(np.where(real, VALUES, np.nan), {name: MASK})
    assert wrong(np.where(real, -VALUES, VALUES), {name: MASK})
    assert wrong(np.where(real, VALUES, -VALUES), {})


def test_an_attention_mask_of_another_shape_or_an_additive_one_masks_nothing():
    spoiled = np.where(MASK[..., None], VALUES, 0)
    for mask in (MASK[:, :5], (MASK - 1) * 1e4, -1e4 * MASK):
        assert compared("tensor", spoiled, feeds={"attention_mask": mask})[1]


def test_a_named_mask_that_does_not_fit_or_hides_all_is_no_pass():
    _, wrong = compared("tensor", VALUES, feeds={"m": MASK[:, :5]}, mask="m")
    assert wrong == ["output y has shape [4, 10, 32], and its mask m has [4, 5]"]
    assert compared("tensor", VALUES, feeds={"m": 0 * MASK}, mask="m")[0].doubt is Doubt.EMPTY
