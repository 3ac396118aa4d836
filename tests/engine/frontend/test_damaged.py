"""A damaged or oversize model runs, or raises one of the engine's two errors for models."""

from contextlib import suppress
from random import Random

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

import perfgate_engine as pe
from tests.engine.frontend.damage import damaged
from tests.engine.frontend.harness import Fixed, one_node, parse
from tests.fuzzing import mangled, seeded

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SMALL = parse(
    """
    g (float[1, 2, 4, 4] x) => (float[?, ?] y) <float[2, 2, 1, 1] w = {1, 2, 3, 4}> {
        c = Conv <strides = [2, 2]> (x, w)
        shape = Constant <value = int64[2] {1, -1}> ()
        flat = Reshape (c, shape)
        yes = Constant <value = bool {1}> ()
        y = If (yes) <
            then_branch = t () => (float[?, ?] a) { a = Softmax <axis = 1> (flat) },
            else_branch = e () => (float[?, ?] b) { b = local.Twice (flat) }
        >
    }
    <domain: "local", opset_import: ["": 21]>
    Twice (v) => (u) { u = Add (v, v) }
    """
)
FEEDS = {"x": np.ones((1, 2, 4, 4), np.float32)}
ONES = np.ones((2, 3))


def run_or_refuse(model, feeds):
    with suppress(pe.ModelError, pe.UnsupportedError):
        pe.compile(model).run(feeds)
        pe.dry_run(model, "cuda", feeds=feeds)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "model.onnx"


@seeded(200)
@given(mangled(SMALL.SerializeToString()))
def test_a_mangled_file(path, contents):
    path.write_bytes(contents)
    run_or_refuse(path, FEEDS)


@seeded(100)
@given(st.data())
def test_a_mangled_file_whose_weights_are_read_apart(path, data):
    model = parse("g (int64 i) => (float[?] y) { y = Gather (w, i) }")
    model.graph.initializer.append(numpy_helper.from_array(np.zeros((200, 100), np.float32), "w"))
    before, weights, after = model.SerializeToString().partition(bytes(80_000))
    before = data.draw(st.just(before) | mangled(before))
    path.write_bytes(before + weights + data.draw(st.just(after) | mangled(after)))
    run_or_refuse(path, {"i": 7})


@seeded(100)
@given(st.integers(0))
def test_a_damaged_graph(seed):
    run_or_refuse(*damaged(SMALL, FEEDS, Random(seed)))


@pytest.fixture(scope="module")
def node_cases():
    """ONNX's own small cases that take arrays of numbers, each with its feeds."""
    cases = []
    for case in load_model_tests(kind="node"):
        values = [
            numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
            for value in case.data_sets[0][0]
        ]
        is_plain = all(
            isinstance(x, np.ndarray | np.generic) and x.dtype.kind not in "OSUc" and x.size < 5000
            for x in values
        )
        if values and is_plain and len(case.model.graph.node) < 30:
            names = (value.name for value in case.model.graph.input)
            cases.append((case.model, dict(zip(names, map(np.asarray, values), strict=False))))
    return cases


@pytest.mark.integration
@seeded(1500)
@given(seed=st.integers(0))
def test_a_damaged_case_of_any_operator(node_cases, seed):
    random = Random(seed)
    run_or_refuse(*damaged(*random.choice(node_cases), random))


@pytest.mark.parametrize(
    ("operator", "operands"),
    [
        ("Sub", [ONES > 0, ONES > 0]),
        ("Neg", [ONES > 0]),
        ("Softmax", [ONES > 0]),
        ("And", [ONES, ONES]),
        ("RandomUniformLike", [ONES > 0]),
    ],
)
def test_an_operator_on_a_type_that_it_has_no_meaning_for_names_the_node(operator, operands):
    model, feeds = one_node(operator, *operands)
    with pytest.raises(pe.ModelError, match=f"node 'it' .{operator}"):
        pe.compile(model).run(feeds)


@pytest.mark.parametrize(
    ("operator", "operands"),
    [
        ("Range", [Fixed(0), Fixed(10**9), Fixed(1)]),
        ("ConstantOfShape", [Fixed([10**6, 10**6])]),
        ("Expand", [ONES, Fixed([1] * 40)]),
        ("Tile", [ONES, Fixed([10**6, 10**6])]),
        ("OneHot", [np.array([1]), Fixed(10**9), Fixed([0.0, 1.0])]),
        ("Resize", [ONES, None, None, Fixed([2, 10**9])]),
    ],
)
def test_a_few_bytes_cannot_ask_for_all_memory(operator, operands):
    model, feeds = one_node(operator, *operands)
    with pytest.raises(pe.UnsupportedError, match=r"node 'it' .* over the limit"):
        pe.dry_run(model, feeds=feeds)


@pytest.mark.parametrize("condition", ['""', "going"])
def test_a_loop_that_cannot_end_is_refused(condition):
    model = parse(f"""g (float[1] x, bool going) => (float[1] y) {{
        y = Loop ("", {condition}, x) <body = b (int64 i, bool c, float[1] v)
            => (bool d, float[1] w) {{ d = Identity (c)  w = Neg (v) }}>
    }}""")
    with pytest.raises(pe.ModelError, match="never ends"):
        pe.compile(model).run({"x": ONES[0, :1].astype(np.float32), "going": np.array(True)})


def test_four_bit_values_between_steps_have_room():
    model = parse("g (int4[999] x) => (int4[999] y) { y = Abs (x) }")
    x = np.resize(np.arange(-7, 8), 999)

    y = pe.compile(model).run({"x": x.astype(ml_dtypes.int4)})["y"]

    np.testing.assert_array_equal(y.astype(int), np.abs(x))


def test_an_output_without_a_name_is_refused():
    model = parse("g (float[2] x) => (float[2] y, float[2] z) { y, z = Dropout (x) }")
    model.graph.output[1].name = model.graph.node[0].output[1] = ""
    with pytest.raises(pe.ModelError, match="has no name"):
        pe.compile(model)


def test_a_sparse_tensor_with_an_index_outside_it_is_refused():
    model = parse("g () => (float[?] y) { y = Identity (w) }")
    values, indices = numpy_helper.from_array(ONES[0], "w"), np.array([0, 1, 99])
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [4])
    model.graph.sparse_initializer.append(sparse)
    with pytest.raises(pe.ModelError, match="cannot read tensor 'w'"):
        pe.compile(model)


EQUATIONS = st.sampled_from(["ij,jk->ik", "...i,i...", "ii,ij"])


@seeded(100)
@given(EQUATIONS.flatmap(lambda sound: mangled(sound, ("", "...", "->", *"ijkI,.-> 1"))))
def test_an_einsum_equation_means_what_it_does_to_numpy_or_is_refused(equation):
    a, b = np.arange(18, dtype=np.float32).reshape(2, 3, 3)
    model, feeds = one_node("Einsum", a, b, equation=equation)
    with suppress(pe.ModelError, pe.UnsupportedError):
        y = pe.compile(model).run(feeds)["y0"]
        # NumPy refuses a few forms that have a clear meaning, such as a sum over an ellipsis.
        with suppress(ValueError):
            np.testing.assert_array_equal(y, np.einsum(equation, a, b), strict=True)
