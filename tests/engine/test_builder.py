import numpy as np
import pytest

from perfgate_engine.builder import FOLD_LIMIT_BYTES
from perfgate_engine.ir.graph import Graph
from perfgate_engine.ir.types import BFLOAT16, FLOAT16, FLOAT32, narrow
from perfgate_engine.ops.quantise import Dequantise
from tests.engine.graphs import Sketch


def test_equal_nodes_are_one_object():
    b = Sketch()
    x = b.x(2, 3)
    assert b.add(x, 1) is b.add(x, 1)
    assert b.add(x, 1) is not b.add(x, 2)


def test_work_on_constants_is_folded():
    b = Sketch()
    node = b.reshape(b.mul(b.constant([1, 2, 3, 4]), 2), (2, -1))
    assert node.value.tolist() == [[2, 4], [6, 8]]


def test_a_fold_that_would_blow_up_is_left_to_run_time():
    b = Sketch()
    side = int((FOLD_LIMIT_BYTES / 4) ** 0.5) + 1
    assert b.add(b.w(side, 1), b.w(1, side)).value is None


def test_the_limit_on_folding_holds_for_all_results_together():
    b = Sketch()
    side = int((0.4 * FOLD_LIMIT_BYTES / 4) ** 0.5)
    folded = [b.add(b.w(side, 1), b.w(1, side)).value is not None for _ in range(3)]
    assert folded == [True, True, False]
    assert b.add(b.w(9, 1), b.w(1, 9)).value is not None


def test_a_chain_on_a_large_result_counts_against_the_limit():
    b = Sketch()
    chain = [b.full([FOLD_LIMIT_BYTES // 10], 1, FLOAT32)]
    for _ in range(3):
        chain.append(b.add(chain[-1], 1))
    assert [node.value is not None for node in chain] == [True, True, True, False]


def test_movement_that_cancels_disappears():
    b = Sketch()
    x = b.x(2, 3, 4)
    assert b.reshape(b.reshape(x, (6, 4)), x.shape) is x
    assert b.transpose(b.transpose(x, (1, 2, 0)), (2, 0, 1)) is x


def test_shapes_that_do_not_fit_are_named():
    b = Sketch()
    with pytest.raises(ValueError, match=r"cannot multiply float32\[2,3\] by float32\[4,5\]"):
        b.matmul(b.x(2, 3), b.x(4, 5))


def test_graphs_may_be_deeper_than_the_recursion_limit():
    b = Sketch()
    y = b.x(1)
    for _ in range(3000):
        y = b.add(y, 1)
    assert len(Graph(b.inputs, {"y": y}).nodes) == 3002


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16])
def test_narrowing_keeps_finite_values_finite(dtype):
    values = np.array([np.finfo(FLOAT32).min, -np.inf, np.nan, 1.5], FLOAT32)
    narrowed = narrow(values, dtype).astype(FLOAT32)
    assert -np.inf < narrowed[0] < -6e4
    np.testing.assert_array_equal(narrowed[1:], values[1:])


@pytest.mark.parametrize("axis", [0, 1])
def test_a_repeated_constant_folds_with_a_grid_that_varies_along_its_repeats(axis):
    b, scales = Sketch(), np.expand_dims(np.float32([1, 2, 4]), 1 - axis)
    grid = b.constant(scales), b.constant(np.int8(1))
    real = b.on_grid(Dequantise(FLOAT32), b.full((3, 3), 5, np.dtype(np.int8)), *grid)
    np.testing.assert_array_equal(real.value, np.full((3, 3), 4) * scales)
