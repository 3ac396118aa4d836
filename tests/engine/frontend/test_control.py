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

pytestmark = on_each_target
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
    assert host_steps(target, graph, *feeds) == ["read the values that decide If", "NonZero"]


@pytest.mark.parametrize("count", [0, 3])
def test_a_loop_of_known_length_is_unrolled(target, count):
    graph = """g (float[3, 4] x, int64 n) => (float[3, 4] last, float[?, 4] rows) {
        last, rows = Loop (n, "", x) <body = b (int64 i, bool go, float[3, 4] old)
            => (bool again, float[3, 4] new, float[4] row) {
            again = Identity (go)
            row = Gather (x, i)
            new = Add (old, row)
        }>
    }"""
    assert host_steps(target, graph, {"x": X, "n": np.array(count)}) == []


def test_a_loop_that_data_ends_is_one_host_step(target):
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
    assert host_steps(target, graph, {"x": X}) == ["NonZero"]
