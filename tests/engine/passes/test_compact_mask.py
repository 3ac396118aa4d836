import numpy as np
import pytest

from perfgate_engine.ir.types import BFLOAT16, FLOAT32, INT64
from perfgate_engine.ops.linalg import Attention
from perfgate_engine.passes.compact_mask import BELOW_INFINITY, compact_mask
from tests.engine.graphs import plan_of
from tests.engine.passes.expect import assert_becomes, assert_stays


def attend(b, bias):
    return b.apply(Attention(0.25), *(b.x(2, 1, 16, 16) for _ in range(3)), bias)


def padding(b, fill):
    return b.mul(b.cast(b.x(2, 1, 1, 16, dtype=INT64, low=0, high=2), FLOAT32), fill)


def causal(b, fill):
    return b.constant(np.where(np.tri(16), 0, fill)[None, None], FLOAT32)


def test_a_computed_mask_is_held_in_bfloat16():
    assert_becomes(
        compact_mask,
        lambda b: attend(b, padding(b, -3.4e38)),
        lambda b: attend(b, b.cast(b.mul(padding(b, -3.4e38), BELOW_INFINITY), BFLOAT16)),
    )


def test_layers_share_one_constant_mask_in_16_bits():
    def build(b):
        mask = b.constant(np.where(np.eye(16)[::-1], -3.4e38, 0)[None, None], FLOAT32)
        return b.add(attend(b, mask), attend(b, mask))

    assert plan_of(build, "cuda", "fp16").summary.weight_bytes == 16 * 16 * 2


@pytest.mark.parametrize(
    "bias",
    [
        pytest.param(lambda b: padding(b, -1e4), id="a fill that scores show through"),
        pytest.param(lambda b: b.mul(b.x(2, 1, 1, 16), -3.4e38), id="any share of a fill"),
        pytest.param(lambda b: b.add(padding(b, -3.4e38), b.x(16)), id="a mask and a bias"),
    ],
)
def test_it_leaves_alone(bias):
    assert_stays(compact_mask, lambda b: attend(b, bias(b)))
