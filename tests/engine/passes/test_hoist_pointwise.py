import pytest

from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.passes.hoist_pointwise import hoist_pointwise
from perfgate_engine.passes.rewrite import rewrite
from tests.engine.graphs import assert_agrees, sketch
from tests.engine.passes.expect import assert_becomes, assert_stays


def conv(b):
    return b.conv(b.x(2, 4, 5, 6), 8, 1)


def silu(b, x):
    return b.mul(x, b.map(pw.SIGMOID, x))


def as_tokens(b, x):
    return b.transpose(b.reshape(x, (2, 8, 30)), (0, 2, 1))


def as_pixels(b, x):
    return b.reshape(
        b.transpose(b.reshape(x, (2, 2, 2, 2, 5, 6)), (0, 3, 4, 1, 5, 2)), (2, 2, 10, 12)
    )


def test_an_activation_moves_up_to_the_convolution():
    assert_becomes(
        hoist_pointwise,
        lambda b: silu(b, as_tokens(b, conv(b))),
        lambda b: as_tokens(b, silu(b, conv(b))),
    )


@pytest.mark.parametrize("move", [as_tokens, as_pixels, lambda b, x: b.slice(x, 1, 0, 3)])
def test_a_bias_moves_with_it(move):
    def build(b):
        moved = move(b, conv(b))
        return b.relu(b.add(moved, b.w(8)) if move is as_tokens else b.biased(moved))

    graph, b = sketch(build)
    changed = rewrite(graph, hoist_pointwise)
    assert all(x.shape == (2, 8, 5, 6) for x in changed.nodes if isinstance(x.op, pw.Pointwise))
    assert_agrees(evaluate(changed, b.feeds()), evaluate(graph, b.feeds()))


def test_work_on_a_shared_result_on_a_small_part_or_by_position_stays():
    assert_stays(hoist_pointwise, lambda b: [b.relu(as_tokens(b, x := conv(b))), x])
    assert_stays(hoist_pointwise, lambda b: b.relu(b.slice(conv(b), 2, 0, 2)))
    assert_stays(hoist_pointwise, lambda b: b.add(b.reshape(conv(b), (2, 8, 30)), b.w(8, 30)))
    assert_stays(hoist_pointwise, lambda b: b.relu(as_tokens(b, b.x(2, 8, 5, 6))))
