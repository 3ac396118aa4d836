"""The edges of attention: queries that see no key, padding, and settings with no one meaning."""

from functools import partial

import numpy as np
import pytest

import perfgate_engine as pe
from perfgate_engine.frontend.load import load_model
from perfgate_engine.reasons import Reason
from perfgate_engine.specialise import Specialiser
from tests.engine.emulator import emulate
from tests.engine.frontend.harness import (
    Fixed,
    assert_same,
    check_model,
    normal,
    on_each_target,
    one_node,
    reference,
)
from tests.engine.graphs import assert_agrees, options_for
from tests.engine.hard_in_16_bits import LOWEST, Model

LENGTH, HEADS, HIDDEN = 5, 2, 32
LEFT_PADDING = np.array([[0, 0, 1, 1, 1], [0, 0, 0, 0, 0]], np.int32)
microsoft = partial(one_node, domain="com.microsoft", num_heads=HEADS)


def values(seed, *shape, dtype=np.float32):
    return normal(np.random.default_rng(seed), *shape).astype(dtype)


def multi_head(*rest, keys=LENGTH, dtype=np.float32, hidden=HIDDEN, **settings):
    q, k, v = (values(i, 2, n, hidden, dtype=dtype) for i, n in enumerate((LENGTH, keys, keys)))
    return microsoft("MultiHeadAttention", q, k, v, None, *rest, **settings)


def group_query(*rest, lengths=(LENGTH,), total=LENGTH, keys=LENGTH, past=(None, None), **settings):
    qkv = (values(i, len(lengths), n, HIDDEN) for i, n in enumerate((LENGTH, keys, keys)))
    counts = np.array(lengths, np.int32) - 1, np.int32(total)
    settings = {"kv_num_heads": HEADS, "outputs": 3, **settings}
    return microsoft("GroupQueryAttention", *qkv, *past, *counts, *rest, **settings)


def standard(*rest, queries=LENGTH, opset=23, **settings):
    qkv = (values(i, 1, HEADS, n, 16) for i, n in enumerate((queries, LENGTH, LENGTH)))
    return one_node("Attention", *qkv, *rest, opset=opset, **settings)


def hiding_a_query(fill, keys=LENGTH):
    bias = values(3, 1, 1, LENGTH, LENGTH)
    bias[..., 1, :keys] = fill
    return bias


def run(target, model, feeds, precision="fp32"):
    return pe.compile(model, target, precision, tuning="off").run(feeds)


def check_in_fp16(target, model, feeds):
    assert_agrees(run(target, model, feeds, "fp16"), reference(model, feeds), "fp16")


@on_each_target
@pytest.mark.parametrize("hidden", [HIDDEN, 24], ids=["one step", "several steps"])
@pytest.mark.parametrize("fill", [-1e4, -1e9])
@pytest.mark.parametrize("given", [np.asarray, Fixed])
def test_a_float16_query_that_sees_no_key_keeps_its_bias(target, hidden, fill, given):
    masks = given(LEFT_PADDING), given(values(3, 2, HEADS, LENGTH, LENGTH, dtype=np.float16))
    form = multi_head(*masks, dtype=np.float16, hidden=hidden, mask_filter_value=fill)
    check_in_fp16(target, *form)


def plain_float16(change):
    m = Model()
    q, k, v = (m.x(1, 2, 8, 16, dtype=np.float16) for _ in "qkv")
    mask = m.fed(np.where(np.tri(8, k=-2), 0, np.full((1, 2, 1, 1), -1e4)), np.float16)
    scores = change(m, m.MatMul(q, m.Transpose(k, perm=[0, 1, 3, 2])), mask)
    return m.finish(m.MatMul(m.Softmax(scores), v))


def scaled_after_the_mask(m, scores, mask):
    return m.Div(m.Add(scores, mask), m.fixed(4, np.float16))


def mask_joined_to_a_bias(m, scores, mask):
    scaled = m.Div(scores, m.fixed(4, np.float16))
    return m.Add(scaled, m.Add(m.x(8, 8, dtype=np.float16), mask))


each_sum = pytest.mark.parametrize("change", [scaled_after_the_mask, mask_joined_to_a_bias])


@on_each_target
@each_sum
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_float16_model_keeps_what_it_adds_to_a_mask(target, change, precision):
    model, feeds = plain_float16(change)
    assert_agrees(run(target, model, feeds, precision), reference(model, feeds))


@each_sum
def test_so_do_its_kernels_and_the_plan_says_why(change):
    (model, feeds), options = plain_float16(change), options_for("cuda", "fp16")
    plan = Specialiser(load_model(model), options).first(feeds).plan
    assert [each.reason for each in plan.kept_wide] == [Reason.MASKED]
    assert_agrees(emulate(plan, feeds, options), reference(model, feeds))


def test_a_sum_of_masks_alone_stays_in_16_bits():
    model, _ = multi_head(LEFT_PADDING, dtype=np.float16, unidirectional=1)
    assert not pe.dry_run(model, "cuda", "fp16").kept_wide


@on_each_target
@pytest.mark.parametrize(
    "form",
    [
        pytest.param(multi_head(keys=7, unidirectional=1), id="more keys than queries"),
        pytest.param(
            multi_head(
                None, None, *values(3, 2, 2, HEADS, 3, 16), keys=7, unidirectional=1, outputs=3
            ),
            id="more new keys than queries",
        ),
        pytest.param(
            multi_head(LEFT_PADDING, unidirectional=1, mask_filter_value=LOWEST),
            id="padding as low as later keys",
        ),
        pytest.param(
            multi_head(None, hiding_a_query(LOWEST, keys=2), unidirectional=1),
            id="a bias as low as later keys",
        ),
        pytest.param(
            microsoft(
                "Attention",
                values(0, 2, LENGTH, 8),
                Fixed(values(1, 8, 3 * HIDDEN) / 3),
                Fixed(values(2, 3 * HIDDEN)),
                np.array([[0], [1]], np.int32),
                mask_filter_value=-1e9,
            ),
            id="a mask of one column",
        ),
        pytest.param(
            group_query(
                *values(3, 2, 12, 8),
                np.array([[4, 0, 1, 2, 3], [0, 1, 2, 3, 4]]),
                lengths=(LENGTH, LENGTH),
                do_rotary=1,
            ),
            id="the positions of a first prompt",
        ),
        pytest.param(
            group_query(None, None, None, hiding_a_query(-np.inf)), id="a bias of minus infinity"
        ),
    ],
)
def test_it_agrees_with_onnx_runtime(target, form):
    check_model(target, *form)
    check_in_fp16(target, *form)


@on_each_target
@pytest.mark.parametrize("settings", [{}, {"local_window_size": 2, "softcap": 2.0}])
@pytest.mark.parametrize("lengths", [(2,), (2, LENGTH)])
def test_padding_leaves_a_prompt_and_its_cache_as_they_are(target, lengths, settings):
    """The results of the padding itself are unspecified."""
    form = group_query(lengths=lengths, **settings)
    actual, expected = run(target, *form), reference(*form)
    assert np.isfinite(actual["y0"]).all()
    is_real = np.arange(LENGTH) < np.array(lengths)[:, None]
    assert_same(*({**each, "y0": each["y0"][is_real]} for each in (actual, expected)))


@pytest.mark.parametrize(
    "form",
    [
        partial(standard, hiding_a_query(LOWEST)),
        partial(standard, None, *values(3, 2, 1, HEADS, 3, 16), queries=1, is_causal=1, outputs=3),
    ],
)
def test_attention_means_the_same_in_each_opset(form):
    """ONNX Runtime follows ONNX's text here only from opset 25 on."""
    assert_same(run("cpu", *form(opset=23)), reference(*form(opset=25)))


PAST = tuple(values(3, 2, 1, HEADS, 3, 16))


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        (multi_head(None, None, *values(3, 2, 2, HEADS, 3, 16)), "without the present outputs"),
        (group_query(past=PAST, lengths=(8,), total=8, outputs=1), "without the present outputs"),
        (group_query(past=PAST, keys=0), "number of new keys"),
        (group_query(softcap=-1.0), "negative softcap"),
        (group_query(smooth_softmax=2), "smooth_softmax=2"),
        (multi_head(unidirectional=2), "unidirectional=2"),
        (standard(scale=0.0), "not positive"),
    ],
)
def test_it_refuses(form, cause):
    with pytest.raises(pe.UnsupportedError, match=cause):
        run("cpu", *form)


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        (standard(None, PAST[0]), "must be given together"),
        (multi_head(LEFT_PADDING[:, :1]), "1 columns for 5 keys"),
        (group_query(do_rotary=1), "needs the tables"),
        (group_query(total=7), "no past"),
    ],
)
def test_it_names_what_is_missing(form, cause):
    with pytest.raises(pe.ModelError, match=cause):
        run("cpu", *form)
