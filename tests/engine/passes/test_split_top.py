import numpy as np
import pytest

from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ops.indexing import TopIndices
from perfgate_engine.passes.rewrite import rewrite
from perfgate_engine.passes.split_top import split_top
from tests.engine.graphs import assert_agrees, sketch
from tests.engine.passes.expect import assert_stays

SHAPE = (70_001, 2)
DRAWS = {
    "distinct": lambda rng: rng.standard_normal(SHAPE).astype(np.float32),
    "tied": lambda rng: rng.integers(0, 3000, SHAPE).astype(np.int16),
    "all equal to the padding": lambda rng: np.zeros(SHAPE, np.uint8),
    "mostly NaN": lambda rng: rng.choice(
        np.float32([np.nan, np.inf, -np.inf, 1]), SHAPE, p=[0.9994, 2e-4, 2e-4, 2e-4]
    ),
}


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("name", DRAWS)
def test_the_top_of_the_best_chunks_is_the_top_of_the_row(name, largest):
    graph, b = sketch(lambda b: b.apply(TopIndices(0, 60, largest), b.given(DRAWS[name])))
    changed = rewrite(graph, split_top)
    assert max(x.inputs[0].shape[0] for x in changed.nodes if isinstance(x.op, TopIndices)) < 5000
    assert_agrees(evaluate(changed, b.feeds()), evaluate(graph, b.feeds()))


def test_a_short_row_and_a_large_share_of_a_row_stay():
    assert_stays(split_top, lambda b: b.apply(TopIndices(0, 5, True), b.x(30_000)))
    assert_stays(split_top, lambda b: b.apply(TopIndices(0, 5000, True), b.x(70_000)))
