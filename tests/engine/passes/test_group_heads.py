import pytest

from perfgate_engine.ops.linalg import Attention
from perfgate_engine.passes.group_heads import group_heads
from tests.engine.passes.expect import assert_becomes, assert_stays


def attention(b, prepare_keys, prepare_values=None, shape=(2, 2, 7, 8)):
    q, k, v = b.x(2, 6, 5, 8), b.x(*shape), b.x(*shape)
    return b.apply(Attention(0.5), q, prepare_keys(b, k), (prepare_values or prepare_keys)(b, v))


def as_it_is(b, x):
    return x


def repeated(b, x):
    return b.repeated(x, 3)


def repeated_and_turned_twice(b, x):
    """As torch exports the keys of `scaled_dot_product_attention`."""
    turned = b.reshape(b.swap_last_axes(b.reshape(repeated(b, x), (12, 7, 8))), (2, 6, 8, 7))
    return b.swap_last_axes(turned)


@pytest.mark.parametrize("prepare", [repeated, repeated_and_turned_twice])
def test_repeats_of_each_head_go(prepare):
    assert_becomes(
        group_heads, lambda b: attention(b, prepare, repeated), lambda b: attention(b, as_it_is)
    )


def test_one_head_that_is_broadcast():
    assert_becomes(
        group_heads,
        lambda b: attention(b, lambda b, x: b.broadcast(x, (2, 6, 7, 8)), shape=(2, 1, 7, 8)),
        lambda b: attention(b, as_it_is, shape=(2, 1, 7, 8)),
    )


def test_repeats_from_before_the_heads_moved_to_the_front():
    def moved(b, x):
        return b.transpose(x, (0, 2, 1, 3))

    def repeated_first(b, x):
        spread = b.broadcast(b.reshape(x, (2, 7, 2, 1, 8)), (2, 7, 2, 3, 8))
        return moved(b, b.reshape(spread, (2, 7, 6, 8)))

    assert_becomes(
        group_heads,
        lambda b: attention(b, repeated_first, shape=(2, 7, 2, 8)),
        lambda b: attention(b, moved, shape=(2, 7, 2, 8)),
    )


def tiled(b, x):
    return b.reshape(b.broadcast(b.reshape(x, (2, 1, 2, 7, 8)), (2, 3, 2, 7, 8)), (2, 6, 7, 8))


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(lambda b: attention(b, tiled), id="heads that take turns"),
        pytest.param(lambda b: attention(b, repeated, tiled), id="only the keys"),
        pytest.param(
            lambda b: attention(b, lambda b, x: b.broadcast(x, (2, 6, 7, 8)), shape=(1, 6, 7, 8)),
            id="a broadcast over the batch",
        ),
    ],
)
def test_it_leaves_alone(build):
    assert_stays(group_heads, build)
