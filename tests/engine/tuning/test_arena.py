"""Which plans have their arena's start tuned, and which start wins."""

import numpy as np
import pytest

import perfgate_engine as pe
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.options import Tuning
from perfgate_engine.tuning.arena import SHIFTS, fastest_shift, shifts_to_try
from tests.engine.frontend.harness import assert_same, parse, reference
from tests.engine.graphs import options_for, plan_of


def chain(rows, length):
    def build(b):
        x, weights = b.x(rows, 64), b.x(64, 64)
        for _ in range(length):
            x = b.map(pw.TANH, b.matmul(x, weights))
        return x

    return plan_of(build, "cuda")


@pytest.mark.parametrize(
    ("rows", "length", "tuning", "expected"),
    [
        pytest.param(1, 8, Tuning.QUICK, SHIFTS, id="tiny steps"),
        pytest.param(512, 8, Tuning.QUICK, [0], id="large steps"),
        pytest.param(1, 2, Tuning.QUICK, [0], id="few steps"),
        pytest.param(1, 8, Tuning.OFF, [0], id="tuning is off"),
    ],
)
def test_only_a_chain_of_tiny_steps_tries_several_starts(rows, length, tuning, expected):
    options = options_for("cuda", tuning=tuning)
    assert list(shifts_to_try(chain(rows, length), options)) == list(expected)


def test_a_disturbed_round_does_not_decide():
    times = {0: [0.34, 0.34, 0.34], 4096: [2.4, 0.31, 2.4], 8192: [0.32, 0.32, 0.32]}
    assert fastest_shift({shift: iter(each).__next__ for shift, each in times.items()}) == 4096


@pytest.mark.gpu
def test_a_plan_whose_arena_was_moved_still_computes_the_same():
    layers = "".join(f"p{n} = MatMul (x{n}, w)\nx{n + 1} = Tanh (p{n})\n" for n in range(8))
    model = parse(f"chain (float[1, 64] x0, float[64, 64] w) => (float[1, 64] x8) {{ {layers} }}")
    program, random = pe.compile(model, "cuda"), np.random.default_rng(0)
    for _ in range(2):
        x, w = (random.standard_normal((rows, 64), np.float32) / 8 for rows in (1, 64))
        feeds = {"x0": x, "w": w}
        assert_same(program.run(feeds), reference(model, feeds))
