from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.types import FLOAT32
from perfgate_engine.ops.indexing import TopIndices
from tests.engine.emulator import emulate
from tests.engine.frontend.harness import on_each_target
from tests.engine.graphs import assert_agrees, assert_runs, options_for, plan_of, sketch


def best(b, x, count=5):
    return b.apply(TopIndices(0, count, True), x)


def two_rounds(b):
    """Each of four classes has a top-k, and then another that depends on it."""
    firsts = [b.cast(best(b, b.mul(b.x(50), 2), 20), FLOAT32) for _ in range(4)]
    return [best(b, b.add(first, b.x(20))) for first in firsts]


def count_tops(build):
    return [step.kind for step in plan_of(build).steps].count("topindices")


@on_each_target
def test_those_that_are_alike_share_a_step(target):
    assert count_tops(two_rounds) == 2
    assert_runs(two_rounds, options_for(target))


def test_the_plan_for_cuda_gives_the_same_places():
    graph, b = sketch(two_rounds)
    assert_agrees(emulate(plan_of(two_rounds), b.feeds()), evaluate(graph, b.feeds()))


def test_those_that_depend_on_each_other_or_differ_stay_apart():
    def in_a_row(b):
        x = b.x(5)
        for _ in range(3):
            x = b.cast(best(b, x), FLOAT32)
        return x

    assert count_tops(in_a_row) == 3
    assert count_tops(lambda b: [best(b, b.x(50), count) for count in (4, 5, 6)]) == 3
