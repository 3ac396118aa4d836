import pytest

from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ops.window import Conv, Window
from perfgate_engine.passes.rewrite import rewrite
from perfgate_engine.passes.thin_convolutions import thin_convolutions
from tests.engine.graphs import assert_agrees, sketch
from tests.engine.passes.expect import assert_stays

UNEVEN = Window((3, 7), (2, 1), (1, 2), (1, 5), (0, 2))


@pytest.mark.parametrize(
    ("build", "weights"),
    [
        (lambda b: b.conv(b.x(2, 1, 4000), 36, 64, stride=8, pad=3), [(36, 64, 1)]),
        (lambda b: b.apply(Conv(UNEVEN), b.x(2, 3, 60, 60), b.w(8, 3, 3, 7)), [(8, 21, 3, 1)]),
        (lambda b: b.apply(Conv(UNEVEN), b.x(2, 16, 40, 40), b.w(3, 16, 3, 7)), [(21, 16, 3, 1)]),
        (lambda b: b.conv(b.x(2, 1, 9000), 2, 64, stride=2, pad=5), []),
    ],
    ids=["a long window", "few channels", "few filters", "few of both"],
)
def test_a_thin_convolution_keeps_its_values_with_other_weights(build, weights):
    graph, b = sketch(build)
    changed = rewrite(graph, thin_convolutions)
    assert [x.inputs[1].shape for x in changed.nodes if isinstance(x.op, Conv)] == weights
    assert_agrees(evaluate(changed, b.feeds()), evaluate(graph, b.feeds()))


def test_wide_small_and_strided_ones_stay():
    assert_stays(thin_convolutions, lambda b: b.conv(b.x(1, 16, 64, 64), 16, 3))
    assert_stays(thin_convolutions, lambda b: b.conv(b.x(1, 1, 100), 8, 9))
    assert_stays(thin_convolutions, lambda b: b.conv(b.x(4, 16, 128, 128), 2, 3, stride=2))
