import numpy as np
import pytest

from perfgate_engine.ir.types import FLOAT16, FLOAT32
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import Attention
from perfgate_engine.passes.fuse_attention import fuse_attention
from tests.engine.passes.expect import assert_becomes, assert_stays


def qkv(b, width=16):
    return b.x(2, 3, 5, width), b.x(2, 3, 7, width), b.x(2, 3, 7, width)


def product(b, q, k):
    return b.matmul(q, b.swap_last_axes(k))


def test_scaled_scores_with_a_bias():
    assert_becomes(
        fuse_attention,
        lambda b: b.attend(*qkv(b), b.x(2, 1, 1, 7)),
        lambda b: b.apply(Attention(0.25), *qkv(b), b.x(2, 1, 1, 7)),
    )


def test_the_form_that_torch_exports_with_scaled_operands_and_a_guard_against_nan():
    def bias(b):
        return b.constant(np.triu(np.full((1, 1, 5, 7), -np.inf)), FLOAT32)

    def before(b):
        q, k, v = qkv(b)
        scores = b.matmul(b.mul(q, 0.5), b.mul(b.swap_last_axes(k), 0.5))
        weights = b.softmax(b.add(scores, bias(b)), -1)
        return b.matmul(b.where(b.map(pw.IS_NAN, weights), 0, weights), v)

    assert_becomes(fuse_attention, before, lambda b: b.apply(Attention(0.25), *qkv(b), bias(b)))


def causal(b):
    return b.constant(np.tril(np.ones((1, 1, 5, 7), bool)))


def masked(b, fill):
    q, k, v = qkv(b)
    return b.matmul(b.softmax(b.where(causal(b), product(b, q, k), fill), -1), v)


def test_a_mask_that_selects_becomes_a_bias():
    assert_becomes(
        fuse_attention,
        lambda b: masked(b, -1e9),
        lambda b: b.apply(
            Attention(1.0), *qkv(b), b.where(causal(b), b.constant(0, FLOAT32), -1e9)
        ),
    )


def test_heads_that_are_folded_into_the_batch():
    def operands(b):
        return [b.x(6, 5, 8), b.x(6, 7, 8), b.x(6, 7, 8), b.x(2, 1, 5, 7)]

    def before(b):
        q, k, v, bias = operands(b)
        scores = b.add(b.reshape(product(b, q, k), (2, 3, 5, 7)), bias)
        return b.matmul(b.softmax(b.reshape(scores, (6, 5, 7)), -1), v)

    def after(b):
        *folded, bias = operands(b)
        heads = (b.reshape(x, (2, 3, -1, 8)) for x in folded)
        return b.reshape(b.apply(Attention(1.0), *heads, bias), (6, 5, 8))

    assert_becomes(fuse_attention, before, after)


def test_a_mask_for_each_window_is_not_repeated_for_each_image():
    def operands(b):
        return [*(b.x(6, 2, 5, 8) for _ in "qkv"), b.x(1, 2, 5, 5), b.x(1, 3, 1, 5, 5)]

    def before(b):
        q, k, v, learned, mask = operands(b)
        windows = b.add(b.reshape(b.add(product(b, q, k), learned), (2, 3, 2, 5, 5)), mask)
        return b.matmul(b.softmax(b.reshape(windows, (6, 2, 5, 5)), -1), v)

    def after(b):
        *heads, learned, mask = operands(b)
        return b.apply(Attention(1.0), *heads, b.reshape(b.add(learned, mask), (3, 2, 5, 5)))

    assert_becomes(fuse_attention, before, after)


def test_biases_that_were_added_in_different_shapes():
    def before(b):
        q, k, v = qkv(b)
        folded = b.reshape(b.add(product(b, q, k), b.x(2, 1, 1, 7)), (6, 5, 7))
        return b.matmul(b.softmax(b.reshape(b.add(folded, b.x(6, 5, 7)), (2, 3, 5, 7)), -1), v)

    def after(b):
        heads = [b.reshape(x, (1, 6, -1, 16)) for x in qkv(b)]
        padding = b.reshape(b.broadcast(b.x(2, 1, 1, 7), (2, 3, 1, 7)), (6, 1, 7))
        bias = b.with_rank(b.add(padding, b.x(6, 5, 7)), 4)
        return b.reshape(b.apply(Attention(1.0), *heads, bias), (2, 3, 5, 16))

    assert_becomes(fuse_attention, before, after)


def test_a_scale_for_each_head_goes_to_the_queries():
    def before(b):
        q, k, v = qkv(b)
        return b.matmul(b.softmax(b.mul(product(b, q, k), b.w(3, 1, 1)), -1), v)

    def after(b):
        q, k, v = qkv(b)
        return b.apply(Attention(1.0), b.mul(q, b.w(3, 1, 1)), k, v)

    assert_becomes(fuse_attention, before, after)


def capped(b, scores):
    return b.mul(b.map(pw.TANH, b.div(scores, 4)), 4)


def test_scores_with_a_soft_cap():
    def before(b):
        q, k, v = qkv(b)
        return b.matmul(b.softmax(b.add(capped(b, b.mul(product(b, q, k), 0.5)), b.x(7)), -1), v)

    def after(b):
        return b.apply(Attention(0.5, cap=4.0), *qkv(b), b.with_rank(b.x(7), 4))

    assert_becomes(fuse_attention, before, after)


def cap_after_the_bias(b):
    q, k, v = qkv(b)
    return b.matmul(b.softmax(capped(b, b.add(product(b, q, k), b.x(7))), -1), v)


def weights_as_an_output(b):
    q, k, v = qkv(b)
    return [weights := b.softmax(product(b, q, k), -1), b.matmul(weights, v)]


def softmax_over_queries(b):
    q, k, v = qkv(b)
    return b.matmul(b.softmax(product(b, q, k), -2), v)


def scale_after_the_bias(b):
    q, k, v = qkv(b)
    return b.matmul(b.softmax(b.mul(b.add(product(b, q, k), b.x(7)), 0.5), -1), v)


def values_of_another_type(b):
    q, k, v = qkv(b)
    return b.matmul(b.cast(b.softmax(product(b, q, k), -1), FLOAT16), b.cast(v, FLOAT16))


@pytest.mark.parametrize(
    "build",
    [
        values_of_another_type,
        weights_as_an_output,
        softmax_over_queries,
        scale_after_the_bias,
        cap_after_the_bias,
        pytest.param(lambda b: masked(b, -5), id="a fill that does not mask"),
        pytest.param(lambda b: b.attend(*qkv(b, width=12)), id="few queries, odd heads"),
    ],
)
def test_it_leaves_alone(build):
    assert_stays(fuse_attention, build)
