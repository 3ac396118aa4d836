"""Seeded random work on tensors that have counts, with branches and loops, beside ONNX Runtime."""

import re

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as ort_state

import perfgate_engine as pe
from tests.engine.frontend.harness import assert_same, on_each_target, parse, pick, reference

REFUSALS = (
    ort_state.Fail,
    ort_state.InvalidArgument,
    ort_state.InvalidGraph,
    ort_state.RuntimeException,
)

# Each makes the matrix Y from the matrices A and B, along AXIS. Names that end in _ are its own.
PIECES = [
    "Y = Add (A, B)",
    "Y = Neg (A)",
    "Y = Transpose (A)",
    "t_ = Transpose (B) Y = MatMul (A, t_)",
    "t_ = Neg (A) Y = Concat <axis = AXIS> (A, t_)",
    "t_ = Slice (A, START, END, cAXIS) Y = Concat <axis = AXIS> (t_, A, t_)",
    "Y = ReduceSum (A, cAXIS)",
    "m_ = ReduceMax (A, cAXIS) Y = Max (m_, low)",
    "Y = CumSum (A, sAXIS)",
    "Y = Slice (A, START, END, cAXIS, STEP)",
    "s_ = Shape (B) n_ = Gather (s_, cAXIS) Y = Slice (A, START, n_, cAXIS, STEP)",
    "s_ = Shape (B) n_ = Gather (s_, cAXIS) m_ = Neg (n_) Y = Slice (A, m_, END, cAXIS, STEP)",
    "s_ = Shape (A) r_ = Gather (s_, swap) Y = Reshape <allowzero = 1> (A, r_)",
    "Y = Flatten <axis = 0> (A)",
    "s_ = Shape (B) Y = Expand (A, s_)",
    "r_ = Add (swap, c1) Y = Tile (A, r_)",
    "t_ = ReduceSum <keepdims = 0> (A, cOTHER) m_ = Less (zero, t_)"
    " Y = Compress <axis = AXIS> (A, m_)",
    "m_ = Less (zero, A) p_ = NonZero (m_) Y = Cast <to = 1> (p_)",
    "m_ = Less (zero, A) p_ = NonZero (m_) i_ = Transpose (p_) o_ = GatherND (A, i_)"
    " n_ = CumSum (o_, s0) Y = ScatterND (A, i_, n_)",
    "s_ = Shape (A) n_ = Gather (s_, cAXIS) k_ = Min (n_, c2)"
    # ONNX Runtime 1.30 divides by zero in a TopK of no rows.
    " r_ = ReduceSum (A, cOTHER) j_ = Concat <axis = OTHER> (A, r_)"
    " Y, i_ = TopK <axis = AXIS, largest = OTHER> (j_, k_)",
    "t_ = ReduceSum <keepdims = 0> (A) m_ = Less (zero, t_) Y = If (m_) <"
    " then_branch = a () => (p_) { p_ = Neg (A) }, else_branch = b () => (q_) { q_ = Abs (B) }>",
    "t_ = Size (B) n_ = Min (t_, s3) Y = Loop (n_, yes, A) <body = b (int64 i_, bool go_,"
    " float[?, ?] old_) => (bool again_, float[?, ?] new_) { again_ = Identity (go_)"
    " r_ = ReduceSum (old_, cAXIS) new_ = Concat <axis = AXIS> (r_, old_) }>",
    "t_ = Size (B) n_ = Min (t_, s3) Y, o_ = Loop (n_, yes, A, B) <body = b (int64 i_, bool go_,"
    " float[?, ?] p_, float[?, ?] q_) => (bool again_, float[?, ?] u_, float[?, ?] v_) {"
    " again_ = Identity (go_) u_ = Identity (q_) v_ = Transpose (p_) }>",
    "t_ = ReduceSum <keepdims = 0> (B) m_ = Less (zero, t_) Y = If (m_) <then_branch = a () =>"
    " (p_) { r_ = Slice (A, START, END, cAXIS) p_ = Concat <axis = AXIS> (A, r_) },"
    " else_branch = b () => (q_) { q_ = Slice (A, START, END, cOTHER, STEP) }>",
    "Y, j_ = Loop (forever, yes, A, s0) <body = b (int64 i_, bool go_, float[?, ?] old_, int64 k_)"
    " => (bool again_, float[?, ?] new_, int64 next_) { r_ = Slice (old_, m1, forever1, cAXIS)"
    " new_ = Concat <axis = AXIS> (old_, r_) next_ = Add (k_, s1) u_ = Less (next_, s3)"
    " t_ = ReduceSum <keepdims = 0> (new_) m_ = Less (low, t_) again_ = And (u_, m_) }>",
    "Y = Loop (forever, yes, A) <body = b (int64 i_, bool go_, float[?, ?] old_) => (bool again_,"
    " float[?, ?] new_) { r_ = ReduceSum (old_, cAXIS) new_ = Concat <axis = AXIS> (old_, r_)"
    " s_ = Shape (new_) n_ = Gather (s_, sAXIS) again_ = Less (n_, s6) }>",
]
HEAD = """g (float[5, 3] v0) => (OUTPUTS) <int64[1] c0 = {0}, int64[1] c1 = {1}, int64[1] c2 = {2},
    int64[1] c9 = {9}, int64[1] m1 = {-1}, int64[1] m2 = {-2}, int64[1] m9 = {-9}, int64 s0 = {0},
    int64 s1 = {1}, int64 s3 = {3}, int64[2] swap = {1, 0}, float zero = {0}, float low = {-9},
    int64 s6 = {6}, int64 forever = {9223372036854775807}, int64[1] forever1 = {999999},
    bool yes = {1}> {
    sums = ReduceSum <keepdims = 0> (v0, c1)
    mask = Less (zero, sums)
    v1 = Compress <axis = 0> (v0, mask)
"""


def piece(random, number):
    axis, ends = pick(random, 0, 1), ("c0", "c1", "c2", "c9", "m1", "m2", "m9")
    words = {
        "AXIS": axis,
        "OTHER": 1 - axis,
        "START": pick(random, *ends),
        "END": pick(random, *ends),
        "STEP": pick(random, "c1", "c1", "c2", "m1", "m2"),
        "_ ": f"_{number} ",
        "_,": f"_{number},",
        "_)": f"_{number})",
    }
    text = pick(random, *PIECES)
    for word, meaning in words.items():
        text = text.replace(word, str(meaning))
    names = {"A": number - 1, "B": random.integers(number), "Y": number}
    return re.sub(r"\b[ABY]\b", lambda found: f"v{names[found[0]]}", text)


def expected(model, feeds):
    try:
        return reference(model, feeds)
    except REFUSALS:
        return None


def check_seed(target, seed, **options):
    """Whole numbers keep every sum exact, so that both runtimes pick the same rows."""
    random, pieces = np.random.default_rng(seed), []
    shifts = (0, 0, 0, 9, -9)
    all_feeds = [{"v0": random.integers(-3, 4, (5, 3)).astype(np.float32) + n} for n in shifts]
    for _ in range(7):
        tried = [*pieces, piece(random, len(pieces) + 2)]
        outputs = ", ".join(f"v{number + 2}" for number in range(len(tried)))
        longer = parse(HEAD.replace("OUTPUTS", outputs) + "\n".join(tried) + "}")
        if (results := expected(longer, all_feeds[0])) and all(x.size for x in results.values()):
            model, pieces = longer, tried
    program = pe.compile(model, target, tuning="off", **options)
    for feeds in all_feeds:
        if wanted := expected(model, feeds):
            assert_same(program.run(feeds), wanted, note="\n".join(pieces))
    return model


@on_each_target
@pytest.mark.parametrize("seed", range(12))
def test_random_work_on_counts_agrees_with_onnx_runtime(target, seed):
    check_seed(target, seed)
