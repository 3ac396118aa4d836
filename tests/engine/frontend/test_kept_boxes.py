"""Suppression stops at the last box that the model reads."""

import numpy as np
import pytest

import perfgate_engine as pe
from tests.engine.frontend.harness import check_model, draws, parse


@pytest.mark.parametrize(
    ("use", "capacity"),
    [
        ("y = Slice (keep, c1, c5)", 5),
        ("a = Slice (keep, c0, c5) y = Slice (a, c0, c2, c0)", 2),
        ("y = Slice (keep, c0, m1)", 30),
        ("y = Slice (keep, c5, c0, c0, m1)", 30),
        ("a = Slice (keep, c0, c5) n = Shape (keep) y = Add (a, n)", 30),
    ],
)
def test_only_rows_that_nothing_reads_are_left_out(use, capacity):
    model = parse(f"""g (float[1, 30, 4] boxes, float[1, 2, 30] scores) => (y) <
        int64[1] c0 = {{0}}, int64[1] c1 = {{1}}, int64[1] c2 = {{2}}, int64[1] c5 = {{5}},
        int64[1] m1 = {{-1}}, int64 most = {{99}}, float overlap = {{0.5}}> {{
        best = ReduceMax <keepdims = 0> (scores)
        is_any = Greater (best, overlap)
        keep = If (is_any) <else_branch = a () => (r) {{ r = Identity (c0) }},
            then_branch = b () => (r) {{
                chosen = NonMaxSuppression (boxes, scores, most, overlap)
                column = Gather <axis = 1> (chosen, c2)
                axes = Constant <value_ints = [1]> ()
                r = Squeeze (column, axes)
            }}>
        {use}
    }}""")
    (random,) = draws(1)
    feeds = {
        "boxes": random.random((1, 30, 4), np.float32),
        "scores": random.random((1, 2, 30), np.float32),
    }
    check_model("cpu", model, feeds)
    steps = pe.dry_run(model, "cuda").steps
    assert f"suppress -> int64[1x2x{capacity}] (then)" in [step.description for step in steps]
