"""Branches, loops, sequences and functions."""

import numpy as np
import pytest

import perfgate_engine as pe
from tests.engine.frontend.harness import (
    assert_same,
    draws,
    normal,
    on_each_target,
    parse,
    reference,
)

pytestmark = [on_each_target, pytest.mark.sanitized]
X = normal(*draws(1), 3, 4)


def host_steps(target, graph, *all_feeds):
    """Check the outputs for all the feeds, through one program, and name the last host steps."""
    model = parse(graph)
    program = pe.compile(model, target, tuning="off")
    for feeds in all_feeds:
        assert_same(program.run(feeds), reference(model, feeds))
    return [step.description for step in program.load(feeds).plan.steps if step.on_host]


def test_a_branch_on_shapes_folds_away(target):
    graph = """g (float[N, 4] x) => (float[N, 4] y) <int64 many = {8}> {
        size = Size (x)
        is_large = Greater (size, many)
        y = If (is_large) <
            then_branch = a () => (float[N, 4] r) { r = Relu (x) },
            else_branch = b () => (float[N, 4] r) <float two = {2}> { r = Mul (x, two) }>
    }"""
    assert host_steps(target, graph, {"x": X}, {"x": X[:1]}) == []


def test_a_branch_on_data_runs_only_the_side_that_is_taken(target):
    graph = """g (float[3, 4] x, int64 i) => (float[?] y) <float zero = {0}> {
        total = ReduceSum <keepdims = 0> (x)
        is_positive = Greater (total, zero)
        y = If (is_positive) <
            then_branch = a () => (float[4] r) { r = Gather (x, i) },
            else_branch = b () => (float[?] r) {
                is_negative = Less (x, zero)
                places = NonZero (is_negative)
                pairs = Transpose (places)
                r = GatherND (x, pairs)
            }>
    }"""
    feeds = {"x": np.abs(X), "i": np.array(1)}, {"x": X - 1, "i": np.array(99)}
    assert host_steps(target, graph, *feeds) == []


@pytest.mark.parametrize("count", [0, 3])
def test_a_loop_of_constant_length_is_unrolled(target, count):
    graph = """g (float[3, 4] x) => (float[3, 4] last, float[?, 4] rows) <int64 n = {COUNT}> {
        last, rows = Loop (n, "", x) <body = b (int64 i, bool go, float[3, 4] old)
            => (bool again, float[3, 4] new, float[4] row) {
            again = Identity (go)
            row = Gather (x, i)
            new = Add (old, row)
        }>
    }"""
    assert host_steps(target, graph.replace("COUNT", str(count)), {"x": X}) == []


def test_a_loop_that_stacks_rows_without_a_bound_is_one_host_step(target):
    graph = """g (float[3, 4] x) => (float[3, 4] y, float[?] peaks)
        <bool yes = {1}, float top = {100}> {
        start = Abs (x)
        last, peaks = Loop ("", yes, start) <body = b (int64 i, bool go, float[3, 4] old)
            => (bool again, float[3, 4] new, float peak) {
            new = Add (old, old)
            peak = ReduceMax <keepdims = 0> (new)
            again = Less (peak, top)
        }>
        y = Sqrt (last)
    }"""
    assert host_steps(target, graph, {"x": X}, {"x": X * 9}) == ["Loop"]


def test_a_sequence_can_grow_in_a_loop_on_the_host_and_be_used_after_it(target):
    graph = """g (float[3, 4] x) => (float[?] y) <int64 n = {3}, float zero = {0}> {
        rows = SplitToSequence <keepdims = 0> (x)
        none = SequenceEmpty ()
        all = Loop (n, "", none) <body = b (int64 i, bool go, seq(float[?]) old)
            => (bool again, seq(float[?]) new) {
            again = Identity (go)
            row = SequenceAt (rows, i)
            is_positive = Greater (row, zero)
            kept = Compress (row, is_positive)
            new = SequenceInsert (old, kept)
        }>
        fewer = SequenceErase (all)
        y = ConcatFromSequence <axis = 0> (fewer)
    }"""
    assert host_steps(target, graph, {"x": X}, {"x": -X}) == ["Loop"]


def test_a_branch_whose_sides_differ_in_rank_is_read_by_the_host(target):
    graph = """g (float[3, 4] x) => (y) <float zero = {0}> {
        total = ReduceSum <keepdims = 0> (x)
        is_positive = Greater (total, zero)
        y = If (is_positive) <
            then_branch = a () => (r) { r = Relu (x) },
            else_branch = b () => (r) { r = Neg (total) }>
    }"""
    steps = host_steps(target, graph, {"x": np.abs(X)}, {"x": X - 9})
    assert steps == ["read the values that decide If"]


UNTIL_LARGE = """g (float[3, 4] x) => (float[3, 4] y, float[3, 4] other, float[?] peaks)
    <int64 most = {9}, float top = {100}, float zero = {0}, int64 three = {3}> {
    first = ReduceMax <keepdims = 0> (x)
    starts = Less (first, top)
    y, other, peaks = Loop (most, starts, x, x) <
        body = b (int64 i, bool go, float[3, 4] old, float[3, 4] older)
            => (bool again, float[3, 4] new, float[3, 4] kept, float peak) {
        j = Mod (i, three)
        row = Gather (older, j)
        total = ReduceSum <keepdims = 0> (row)
        is_positive = Greater (total, zero)
        new = If (is_positive) <
            then_branch = c () => (r) { twice = Add (old, old) r = Add (twice, row) },
            else_branch = d () => (r) { r = Abs (older) }>
        kept = Identity (old)
        peak = ReduceMax <keepdims = 0> (new)
        again = Less (peak, top)
    }>
}"""


def test_a_loop_ends_by_its_data_by_its_count_or_before_it_starts(target):
    feeds = [{"x": X * 9}, {"x": X * 1e-9}, {"x": X * 1e9}, {"x": -X * 30}]
    lengths = [len(reference(parse(UNTIL_LARGE), each)["peaks"]) for each in feeds]
    assert 0 < lengths[0] < 9 and lengths[1:3] == [9, 0]
    assert host_steps(target, UNTIL_LARGE, *feeds) == []


def test_a_profile_adds_up_the_passes_and_gives_no_time_to_what_did_not_run(target):
    program = pe.compile(parse(UNTIL_LARGE), target, tuning="off")

    def ms_in_loop(x):
        times = program.load({"x": x}).profile()
        return sum(timed.ms for timed in times if "(loop)" in timed.step.description)

    assert ms_in_loop(X) > 0 == ms_in_loop(X * 1e9)


@pytest.mark.parametrize("most", ['""', "most"])
def test_a_loop_needs_no_trip_count_unless_a_value_grows(target, most):
    graph = f"""g (float[3, 4] x) => (float[?, 4] y) <int64 most = {{7}}, float top = {{50}}> {{
        yes = Constant <value = bool {{1}}> ()
        start = Abs (x)
        y = Loop ({most}, yes, start) <body = b (int64 i, bool go, float[?, 4] old)
            => (bool again, float[?, 4] new) {{
            axes = Constant <value_ints = [0]> ()
            sums = ReduceSum (old, axes)
            new = Concat <axis = 0> (old, sums)
            peak = ReduceMax <keepdims = 0> (new)
            again = Less (peak, top)
        }}>
    }}"""
    steps = host_steps(target, graph, {"x": X}, {"x": X * 99}, {"x": X / 99})
    assert steps == ([] if most == "most" else ["Loop"])


def test_a_loop_may_run_once_for_each_row_of_a_count_and_shrink_a_value(target):
    graph = """g (float[12] x) => (float[?] y, float[?] peaks) <float zero = {0}> {
        is_positive = Greater (x, zero)
        some = Compress (x, is_positive)
        n = Size (some)
        y, peaks = Loop (n, "", x) <body = b (int64 i, bool go, float[?] old)
            => (bool again, float[?] new, float peak) {
            again = Identity (go)
            peak = ReduceMax <keepdims = 0> (old)
            is_lower = Less (old, peak)
            new = Compress (old, is_lower)
        }>
    }"""
    x = X.ravel()
    assert host_steps(target, graph, {"x": x}, {"x": x - 9}, {"x": x + 9}) == []
    listing = [x.description for x in pe.dry_run(parse(graph), "cuda").steps if x.kind == "places"]
    assert listing == ["places -> int64[13]", "places -> int64[13] (loop)"]


LONG_SCAN = """g (float[4] start, float[4, 1500] x, float[4, 4] w) => (last, states) {
    last, states = Scan (start, x) <
        num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [1], body = b (float[4] old, float[4] column) => (new, copy) {
            mixed = MatMul (old, w)
            sum = Add (mixed, column)
            new = Tanh (sum)
            copy = Identity (new)
        }>
}"""


def test_a_long_scan_is_a_loop_of_a_few_steps(target):
    (random,) = draws(1)
    feeds = {"start": X[0], "x": normal(random, 4, 1500), "w": normal(random, 4, 4) / 4}
    assert host_steps(target, LONG_SCAN, feeds) == []
    assert len(pe.dry_run(parse(LONG_SCAN), "cuda").steps) < 20


def test_a_value_that_overflows_16_bits_in_a_late_pass_stays_wide(target):
    model = parse("""g (float[3, 4] x, float[4, 4] w) => (float[3, 4] y) <float top = {1e6}> {
        yes = Constant <value = bool {1}> ()
        y = Loop ("", yes, x) <body = b (int64 i, bool go, float[3, 4] old) => (again, new) {
            half_way = MatMul (old, w)
            new = MatMul (half_way, w)
            peak = ReduceMax <keepdims = 0> (new)
            again = Less (peak, top)
        }>
    }""")
    feeds = {"x": np.abs(X), "w": np.eye(4, dtype=np.float32) * 2}
    outputs = pe.compile(model, target, "fp16", tuning="off").run(feeds)
    assert_same(outputs, reference(model, feeds), tolerance=2e-3)


def test_a_wild_index_ends_a_loop_that_would_not_end(target):
    model = parse("""g (float[3, 4] x) => (float[4] y) <float top = {1e6}, int64 s0 = {0}> {
        yes = Constant <value = bool {1}> ()
        first = Gather (x, s0)
        y = Loop ("", yes, first) <body = b (int64 i, bool go, float[4] old) => (again, new) {
            new = Gather (x, i)
            peak = ReduceMax <keepdims = 0> (new)
            again = Less (peak, top)
        }>
    }""")
    with pytest.raises(pe.ModelError, match="out of range"):
        pe.compile(model, target, tuning="off").run({"x": X})


def test_a_step_without_a_kernel_may_lie_in_a_branch(target):
    graph = """g (float[3, 3] x) => (float y) <float zero = {0}> {
        total = ReduceSum <keepdims = 0> (x)
        is_positive = Greater (total, zero)
        y = If (is_positive) <
            then_branch = a () => (r) { r = Det (x) },
            else_branch = b () => (r) { r = Neg (total) }>
    }"""
    steps = host_steps(target, graph, {"x": X[:, :3] + 9}, {"x": X[:, :3] - 9})
    assert len(steps) == (target == "cuda")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_libraries_and_kernels_of_every_kind_run_inside_a_loop(target, precision):
    model = parse("""g (float[2, 16, 8, 32] x, float[16, 16, 3, 3] w, float[1, 96, 32] u,
        float[3] n) => (y) <int64[3] steps = {16, 16, 32}, int64[4] image = {2, 16, 8, 32}> {
        total = ReduceSum <keepdims = 0> (n)
        most = Cast <to = 7> (total)
        y = Loop (most, "", x) <body = b (int64 i, bool go, float[2, 16, 8, 32] old) => (on, new) {
            on = Identity (go)
            a = Conv <pads = [1, 1, 1, 1]> (old, w)
            t = Transpose <perm = [0, 1, 3, 2]> (a)
            scores = MatMul (a, t)
            weights = Softmax (scores)
            mixed = MatMul (weights, old)
            sequence = Reshape (mixed, steps)
            states = GRU <hidden_size = 32> (sequence, u, u)
            new = Reshape (states, image)
        }>
    }""")
    (random,) = draws(1)
    feeds = {"x": normal(random, 2, 16, 8, 32), "w": normal(random, 16, 16, 3, 3) / 40}
    feeds |= {"u": normal(random, 1, 96, 32) / 6, "n": np.ones(3, np.float32)}
    instance = pe.compile(model, target, precision).load(feeds)
    assert_same(instance.outputs(), reference(model, feeds), 1e-4 if precision == "fp32" else 1e-2)
    assert ["(loop)" in x.description for x in instance.plan.steps if x.kind == "conv"] == [True]


def test_scan_follows_its_axes_and_directions(target):
    graph = """g (float[3] start, float[3, 4] x) => (float[3] last, float[3, 4] sums) {
        last, sums = Scan (start, x) <
            num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[3] old, float[3] column) => (float[3] new, float[3] copy) {
                new = Add (old, column)
                copy = Identity (new)
            }>
    }"""
    assert host_steps(target, graph, {"start": X[:, 0], "x": X}) == []


def test_a_loop_with_neither_count_nor_condition_ends_when_its_body_says(target):
    graph = """g (float[3, 4] x) => (float[3, 4] y) <int64 last = {2}> {
        y = Loop ("", "", x) <body = b (int64 i, bool c, float[3, 4] v) => (bool d, float[3, 4] w) {
            d = Less (i, last)
            w = Add (v, v)
        }>
    }"""
    assert host_steps(target, graph, {"x": X}) == []


def test_functions_nest_and_take_attributes_defaults_and_absent_inputs(target):
    graph = """g (float[3, 4] x) => (int64[2, ?] y) <float top = {0.5}> {
        a = local.Outer <slope = 0.5> (x, top)
        b = local.Outer (a)
        y = local.Find (b)
    }
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Outer <slope: float = 0.25> (x, high) => (y) {
        a = local.Inner <alpha: float = @slope> (x)
        y = Clip (a, "", high)
    }
    <domain: "local", opset_import: ["": 21]>
    Inner <alpha> (x) => (y) { y = LeakyRelu <alpha: float = @alpha> (x) }
    <domain: "local", opset_import: ["": 21]>
    Find (x) => (y) {
        limit = Constant <value_float = -0.08> ()
        low = Less (x, limit)
        y = NonZero (low)
    }"""
    assert host_steps(target, graph, {"x": X}) == []
