from dataclasses import replace

from perfgate.backends.cliffs import find_cliffs
from perfgate.backends.plans import CompiledPlan, Step

STEP = Step(
    kind="reduce", description="", nodes=("norm",), on_host=False, flops=0, bytes_moved=1 << 20
)


def cliffs_of(*steps):
    return find_cliffs(CompiledPlan(steps=steps, arena_bytes=0, peak_live_bytes=0, weight_bytes=0))


def test_a_host_step_and_a_long_reduction_on_one_block_are_named():
    host, reduction = cliffs_of(replace(STEP, on_host=True), STEP, replace(STEP, rows=1))

    assert host.startswith("Step 1 (norm) runs on the host")
    assert reduction.startswith("Step 3 (norm) reduces on one block")


def test_many_rows_and_a_short_row_are_no_cliff():
    assert not cliffs_of(replace(STEP, rows=512), replace(STEP, rows=1, bytes_moved=4096))


def test_thousands_of_steps_are_one():
    assert not cliffs_of(*[STEP] * 300)
    assert "2,500 steps takes about 5 ms" in cliffs_of(*[STEP] * 2500)[0]
