import pytest

from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ops.window import Conv
from perfgate_engine.passes.convolve_before_repeating import convolve_before_repeating
from perfgate_engine.passes.rewrite import rewrite
from tests.engine.graphs import assert_agrees, sketch
from tests.engine.passes.expect import assert_stays


def enlarged(b, down, across, tiled=False):
    spread = (1, 64, 1, 40, 1, 41) if tiled else (1, 64, 40, 1, 41, 1)
    whole = (1, 64, down, 40, across, 41) if tiled else (1, 64, 40, down, 41, across)
    x = b.broadcast(b.reshape(b.x(1, 64, 40, 41), spread), whole)
    return b.reshape(x, (1, 64, 40 * down, 41 * across))


@pytest.mark.parametrize(
    ("times", "size", "pads", "weights"),
    [((2, 2), 3, (1, 1), (1280, 64, 2, 2)), ((3, 1), 4, (0, 3), (960, 64, 2, 4))],
)
def test_the_small_image_is_convolved_to_the_same_result(times, size, pads, weights):
    graph, b = sketch(lambda b: b.conv(enlarged(b, *times), 320, size, pad=pads[0], after=pads[1]))
    changed = rewrite(graph, convolve_before_repeating)
    assert [x.inputs[1].shape for x in changed.nodes if isinstance(x.op, Conv)] == [weights]
    assert_agrees(evaluate(changed, b.feeds()), evaluate(graph, b.feeds()))


def test_a_tiled_a_shared_and_a_small_one_stay():
    rule = convolve_before_repeating
    assert_stays(rule, lambda b: b.conv(enlarged(b, 2, 2, tiled=True), 320, 3))
    assert_stays(rule, lambda b: [b.conv(x := enlarged(b, 2, 2), 320, 3), x])
    assert_stays(rule, lambda b: b.conv(enlarged(b, 2, 2), 8, 3))
