import itertools

import numpy as np
import pytest

from perfgate_engine.ir.types import UINT8
from perfgate_engine.plan.memory import ALIGNMENT_BYTES, PERIOD_STEPS, Lifetime, plan_arena
from perfgate_engine.plan.views import Buffer


@pytest.mark.parametrize("seed", range(20))
def test_buffers_that_live_together_never_overlap(seed):
    rng = np.random.default_rng(seed)
    lives = [
        Lifetime(Buffer(UINT8, int(rng.integers(1, 5000))), first, first + int(rng.geometric(0.05)))
        for first in range(0, 4 * PERIOD_STEPS, 4)
    ]
    arena = plan_arena(lives)
    spans = {life: (at := arena.offsets[life.buffer], at + life.buffer.nbytes) for life in lives}
    for a, b in itertools.combinations(lives, 2):
        if a.first <= b.last and b.first <= a.last:
            assert spans[a][1] <= spans[b][0] or spans[b][1] <= spans[a][0]
    assert all(
        start % ALIGNMENT_BYTES == 0 and end <= arena.nbytes for start, end in spans.values()
    )
    assert arena.peak_live_bytes <= arena.nbytes < sum(life.nbytes for life in lives) / 2


def test_a_chain_needs_two_buffers():
    arena = plan_arena([Lifetime(Buffer(UINT8, 1024), step, step + 1) for step in range(10)])
    assert arena.nbytes == arena.peak_live_bytes == 2048


def test_a_small_buffer_between_two_large_ones_leaves_no_hole():
    sizes = [2, 4, 4, 2, 3]
    lives = [Lifetime(Buffer(UINT8, size << 10), step, step + 1) for step, size in enumerate(sizes)]
    assert plan_arena(lives).nbytes == 8 << 10
