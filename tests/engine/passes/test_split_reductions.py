from perfgate_engine.ops import pointwise as pw
from perfgate_engine.passes.split_reductions import split_reductions
from tests.engine.passes.expect import assert_becomes, assert_stays


def test_a_large_tensor_is_reduced_row_by_row_first():
    assert_becomes(
        split_reductions,
        lambda b: b.reduce(pw.MAX, b.x(512, 256), [0, 1]),
        lambda b: b.reduce(pw.MAX, b.reduce(pw.MAX, b.x(512, 256), [1]), [0]),
    )


def test_a_small_tensor_and_one_with_several_results_stay():
    assert_stays(split_reductions, lambda b: b.reduce(pw.MAX, b.x(64, 256), [0, 1]))
    assert_stays(split_reductions, lambda b: b.reduce(pw.MAX, b.x(2, 1 << 17), [1]))
