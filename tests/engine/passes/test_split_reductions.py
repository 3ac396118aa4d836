import numpy as np
import pytest

from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.types import FLOAT16, FLOAT32, FLOAT64
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.reduce import ArgReduce, Reduction
from perfgate_engine.passes.split_reductions import split_reductions
from tests.engine.graphs import assert_agrees, plan_of, sketch
from tests.engine.passes.expect import assert_becomes, assert_stays


def group_norm(b, x, groups):
    return b.reshape(b.norm(b.reshape(x, (x.shape[0], groups, -1))), x.shape)


def test_the_range_of_a_large_tensor_is_found_row_by_row_first():
    assert_becomes(
        split_reductions,
        lambda b: b.reduce(pw.MAX, b.x(512, 256), [0, 1]),
        lambda b: b.reduce(pw.MAX, b.reduce(pw.MAX, b.x(512, 256), [1]), [0]),
    )


def test_short_rows_and_many_rows_stay():
    assert_stays(split_reductions, lambda b: b.reduce(pw.MAX, b.x(64, 256), [0, 1]))
    assert_stays(split_reductions, lambda b: b.norm(b.x(512, 768)))
    assert_stays(
        split_reductions,
        lambda b: b.norm(b.reshape(b.transpose(b.x(16, 2, 16, 192), (0, 2, 1, 3)), (256, 384))),
    )
    assert_stays(split_reductions, lambda b: b.mean(b.conv(b.x(8, 8, 7, 7), 512, 1), [2, 3]))


@pytest.mark.parametrize(
    "build",
    [
        lambda b: b.reduce(pw.ADD, b.x(2, 1 << 17), [1]),
        lambda b: b.reduce(pw.MIN, b.x(131_101), [0]),
        lambda b: b.softmax(b.x(4099, 20), 0),
        lambda b: b.softmax(b.pad(b.sub(b.x(1, 9000), 200), (0, 0), (0, 130_000), -np.inf), 1),
        lambda b: b.norm(b.transpose(b.x(3, 5003, 5), (2, 1, 0)), [1]),
        lambda b: b.norm(b.conv(b.x(2, 4, 53, 59), 16, 1), [2, 3]),
        lambda b: group_norm(b, b.conv(b.x(2, 4, 53, 59), 24, 1), 4),
        lambda b: group_norm(b, b.conv(b.x(2, 4, 53, 59), 24, 1), 1),
        lambda b: b.apply(ArgReduce(pw.MIN, 0, False), b.x(140_009, 2, dtype=np.int8)),
        lambda b: b.apply(ArgReduce(pw.MAX, 1, True), b.x(2, 140_009, dtype=np.int8)),
        lambda b: b.apply(ArgReduce(pw.MAX, 1, True), b.x(2, 1 << 17, dtype=np.int8)),
    ],
)
def test_long_rows_become_short_ones_with_the_same_result(build):
    graph, b = sketch(build)
    changed = split_reductions(graph)
    lengths = [x.inputs[0].size // x.size for x in changed.nodes if isinstance(x.op, Reduction)]
    assert max(lengths) <= 2048
    assert_agrees(evaluate(changed, b.feeds()), evaluate(graph, b.feeds()))


def test_a_large_mean_does_not_cancel_the_variance():
    def draw(rng):
        return (rng.standard_normal((1, 140_009)) + 3000).astype(FLOAT32)

    graph, b = sketch(lambda b: b.norm(b.given(draw)))
    (y,) = evaluate(split_reductions(graph), b.feeds()).values()
    assert y.astype(FLOAT64).std() == pytest.approx(1, abs=1e-3)


def test_a_norm_of_halves_reads_them_as_they_are():
    steps = plan_of(
        lambda b: b.cast(b.norm(b.cast(b.x(2, 1 << 17, dtype=FLOAT16), FLOAT32)), FLOAT16)
    ).steps
    assert [step.kind for step in steps] == ["reduce", "reduce", "pointwise"]


@pytest.mark.parametrize("size", [5, 32])
def test_an_exported_group_norm_is_three_steps_that_stay_channels_last(size):
    def build(b):
        x = b.conv(b.x(2, 64, size, size), 64, 3, pad=1)
        return b.conv(b.relu(b.biased(group_norm(b, x, 32))), 64, 3, pad=1)

    steps = plan_of(build, "cuda", "fp16").steps[1:]
    assert [step.kind for step in steps[:5]] == ["conv", "reduce", "reduce", "pointwise", "conv"]
    assert steps[1].summary.rows >= 2 * 64 and steps[3].output.order == (0, 2, 3, 1)
