"""Sequences and optionals as a model's inputs and outputs."""

import numpy as np
import pytest

import perfgate_engine as pe
from tests.engine.frontend.harness import on_each_target, parse

SCALED = parse("""scaled (seq(float[N]) rows, optional(float[1]) gain) => (seq(float[N]) y) {
    given = OptionalHasElement (gain)
    factor = If (given) <
        then_branch = own () => (float[1] a) { a = OptionalGetElement (gain) },
        else_branch = usual () => (float[1] b) { b = Constant <value = float[1] {2}> () }>
    y = SequenceMap (rows, factor) <body = times (float[N] r, float[1] f) => (float[N] p) {
        p = Mul (r, f)
    }>
}""")


@on_each_target
def test_one_program_takes_any_list_with_or_without_the_optional(target):
    program = pe.compile(SCALED, target, tuning="off")
    for feeds, expected in [
        ({"rows": [[1, 2], [3]], "gain": [10]}, [[10, 20], [30]]),
        ({"rows": [[1, 2], [3]], "gain": None}, [[2, 4], [6]]),
        ({"rows": [[4, 5], [6]]}, [[8, 10], [12]]),
        ({"rows": [[1]] * 3}, [[2]] * 3),
        ({"rows": []}, []),
    ]:
        assert [row.tolist() for row in program.run(feeds)["y"]] == expected


def test_an_empty_list_is_not_an_absent_one():
    program = pe.compile(
        parse("same (optional(seq(float)) x) => (optional(seq(float)) y) { y = Identity (x) }")
    )
    assert [program.run({"x": x})["y"] for x in ([], None)] == [[], None]


def test_the_items_of_an_output_are_copies():
    model = parse("""twice (float[2] x) => (seq(float[2]) y, float[2] n) {
        n = Neg (x)
        y = SequenceConstruct (n, n, x)
    }""")
    x = np.ones(2, np.float32)
    outputs = pe.compile(model).run({"x": x})
    outputs["y"][0][:] = outputs["y"][2][:] = 0
    assert outputs["y"][1].tolist() == outputs["n"].tolist() == (-x).tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.ones((2, 2), np.float32), "input 'rows' must be a list of float32"),
        ([np.ones(2, np.int64)], r"input 'rows\[0\]' must be float32, not int64"),
    ],
)
def test_what_is_no_list_of_the_declared_type_is_refused(rows, message):
    with pytest.raises(pe.ModelError, match=message):
        pe.compile(SCALED).run({"rows": rows})


def test_a_plan_for_a_list_needs_feeds():
    with pytest.raises(pe.ModelError, match="needs feeds"):
        pe.dry_run(SCALED)
    assert len(pe.dry_run(SCALED, feeds={"rows": [[1], [2, 3]]}).steps) == 2


@on_each_target
def test_data_may_decide_the_items_shapes_and_whether_an_optional_is_empty(target):
    model = parse("""found (seq(float[N]) rows, float[70] x)
        => (seq(int64[1, M]) y, optional(float[70]) z) {
        y = SequenceMap (rows) <body = each (float[N] r) => (int64[1, M] p) { p = NonZero (r) }>
        total = ReduceSum <keepdims = 0> (x)
        any = Cast <to = 9> (total)
        z = If (any) <
            then_branch = some () => (optional(float[70]) a) { a = Optional (x) },
            else_branch = none () => (optional(float[70]) b) { b = Optional <type = float[70]> () }>
    }""")
    program = pe.compile(model, target, tuning="off")
    for fill in (0, 1, 0):
        y, z = program.run({"rows": [[fill, 0, 2], [0]], "x": [fill] * 70}).values()
        assert [places.tolist() for places in y] == [[[0, 2][1 - fill :]], [[]]]
        assert z.tolist() == [1] * 70 if fill else z is None
