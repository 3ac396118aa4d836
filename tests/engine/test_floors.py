from dataclasses import replace

import pytest

from perfgate_engine import floor_ms
from perfgate_engine.ir.types import INT64
from perfgate_engine.ops.movement import Gather
from perfgate_engine.summary import Arithmetic
from tests.engine.graphs import plan_of


def last_step(build, precision="fp32"):
    return plan_of(build, "cuda", precision).summary.steps[-1]


def test_a_lookup_counts_only_the_rows_that_it_reads():
    step = last_step(lambda b: b.apply(Gather(0), b.w(5000, 16), b.x(10, dtype=INT64)))
    assert step.bytes_moved == 10 * 8 + 2 * 10 * 16 * 4


@pytest.mark.parametrize(
    ("precision", "arithmetic"),
    [("fp32", Arithmetic.FP32), ("tf32", Arithmetic.TF32), ("bf16", Arithmetic.BITS_16)],
)
def test_a_product_names_its_arithmetic(precision, arithmetic):
    steps = plan_of(lambda b: b.linear(b.x(64, 64), 64), "cuda", precision).summary.steps
    assert [step.arithmetic for step in steps if step.kind == "matmul"] == [arithmetic]


def test_a_reduction_counts_its_rows():
    assert last_step(lambda b: b.softmax(b.x(3, 500), 1)).rows == 3
    assert last_step(lambda b: b.relu(b.x(3, 500))).rows is None


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_floor_is_a_launch_and_the_larger_of_two_times(target):
    def floor(flops, nbytes):
        return floor_ms(replace(step, flops=flops, bytes_moved=nbytes), target)

    step = last_step(lambda b: b.relu(b.x(4)))
    launch, arithmetic, memory = floor(0, 0), floor(10**12, 0), floor(0, 10**9)
    assert 0 < launch < min(arithmetic, memory)
    assert floor(10**12, 10**9) == max(arithmetic, memory)
    assert floor(0, 2 * 10**9) - memory == pytest.approx(memory - launch)
