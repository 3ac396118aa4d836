import pytest

from perfgate_engine.ops import pointwise as pw
from perfgate_engine.passes.pool_after_narrowing import pool_after_narrowing
from tests.engine.passes.expect import assert_becomes, assert_stays


def pooled(b, combine=pw.ADD, stride=1):
    return b.pool(combine, b.x(2, 8, 5, 4), 3, pad=1, stride=stride)


def test_the_convolution_goes_first():
    assert_becomes(
        pool_after_narrowing,
        lambda b: b.conv(pooled(b), 4, 1),
        lambda b: b.pool(pw.ADD, b.conv(b.x(2, 8, 5, 4), 4, 1), 3, pad=1),
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda b: b.conv(pooled(b, pw.MAX), 4, 1),
        lambda b: b.conv(pooled(b, stride=2), 4, 1),
        lambda b: b.conv(pooled(b), 4, 3, pad=1),
        lambda b: b.conv(pooled(b), 8, 1),
        lambda b: [b.conv(x := pooled(b), 4, 1), x],
    ],
    ids=["a maximum", "a stride", "a window", "as many channels", "another reader"],
)
def test_other_pools_stay_first(build):
    assert_stays(pool_after_narrowing, build)
