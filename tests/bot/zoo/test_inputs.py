"""The shapes and values that a model is fed."""

import contextlib

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfgate.errors import UsageError
from perfgate.zoo import make_inputs
from tests.bot.zoo.samples import case_of, save_model
from tests.fuzzing import seeded


@pytest.fixture
def feed(tmp_path):
    def feed(inputs, keys="", body="y = Identity(x)", seed=0, **weights):
        graph = f"({inputs}) => (float y) {{ {body} }}"
        path = save_model(tmp_path / "model.onnx", graph, **weights)
        return make_inputs(case_of(keys), path, tmp_path, seed)

    return feed


def test_values_follow_the_seed_and_the_name_but_not_the_order(feed):
    first = feed("float[8] x, float[8] z")
    assert np.array_equal(first["x"], feed("float[8] z, float[8] x")["x"])
    assert not np.array_equal(first["x"], first["z"])
    assert not np.array_equal(first["x"], feed("float[8] x", seed=1)["x"])


@pytest.mark.parametrize("kind", ["float16", "bfloat16", "double", "int8", "uint64", "bool"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
@pytest.mark.parametrize("spec", ["", "range: [0, 2]", "fill: 1"])
def test_an_input_is_an_array_of_the_models_type(feed, kind, shape, spec):
    x = feed(f"{kind}{list(shape) or ''} x", f"inputs: {{x: {{{spec}}}}}")["x"]
    assert isinstance(x, np.ndarray)
    assert (x.shape, x.dtype.name) == (shape, kind.replace("double", "float64"))


def test_weights_listed_as_inputs_are_not_fed(feed):
    assert list(feed("float[4] w, float[4] x", body="y = Add(x, w)", w=[4])) == ["x"]


@pytest.mark.parametrize(
    ("inputs", "keys", "shapes"),
    [
        ("float[N, 3] x, float[?, 2] z", "batch: 4", [(4, 3), (4, 2)]),
        ("float[N, S] x, float[2, N] z", "batch: 4, dims: {S: 5}", [(4, 5), (2, 4)]),
        ("float[S, batch] x", "batch: 4, dims: {S: 5}", [(5, 4)]),
        ("float[N, S] x, float[N, S] z", "inputs: {x: {shape: [2, 7]}}", [(2, 7), (2, 7)]),
        ('float[N, "past + 1"] x', "dims: {past: [0]}", [(1, 1)]),
        ("float[-1, 3] x", "batch: 2", [(2, 3)]),
        ("float[] x", "inputs: {x: {shape: [2, 7]}}", [(2, 7)]),
        ("float[8, 3] x", "batch: 8", [(8, 3)]),
        ("float[8, 3] x", "", [(8, 3)]),
    ],
)
def test_free_dimensions_come_from_the_batch_dims_and_shapes(feed, inputs, keys, shapes):
    assert [values.shape for values in feed(inputs, keys).values()] == shapes


@pytest.mark.parametrize(
    ("inputs", "keys", "message"),
    [
        ("float[N, S] x", "", "'S' has no size; set `dims: {S: SIZE}`"),
        ("float[N, ?] x", "", "--input-dim x:D0,D1"),
        ("float[] x", "", "no shape"),
        ("float[1, 3] x", "batch: 8", "fix the batch at 1, but batch 8"),
        ("float[N, 3] x", "batch: 8, inputs: {x: {shape: [2, 3]}}", "fix the batch at 2"),
        ("float[N, 3] x", "inputs: {x: {shape: [1, 4]}}", "[N, 3] in the model"),
        ("float[N, 3] x", "inputs: {X: {fill: 1}}", "no input 'X'; did you mean 'x'?"),
        ("float[N, length] x", "dims: {lenght: [1, 2]}", "did you mean 'length'?"),
        ("float[N, 3] x", "batch: 1000000000000", "over the limit of 4 GiB"),
        ("string[1] x", "", "not a tensor of numbers"),
        ("seq(float[1]) x", "", "not a tensor of numbers"),
        ("int8[3] x", "inputs: {x: {range: [0, 129]}}", "int8, which cannot hold"),
        ("int64[3] x", "inputs: {x: {fill: 0.5}}", "int64, which cannot hold"),
        ("int64[3] x", f"inputs: {{x: {{fill: {10**30}}}}}", "int64, which cannot hold"),
        ("float16[3] x", "inputs: {x: {range: [0, 1e6]}}", "float16, which cannot hold"),
        ("float[3] x", "inputs: {x: {fill: [1, 2]}}", "`fill` has 2 values"),
        ("float x", "inputs: {x: {padding: right}}", "is a scalar"),
        ("float[3] x", "inputs: {x: {file: absent.npy}}", "No such file"),
        ("float[3] x", "inputs: {x: {file: model.onnx}}", "use a .npy, .npz or .pb file"),
    ],
)
def test_inputs_that_cannot_be_made_get_the_cause_and_the_fix(feed, inputs, keys, message):
    with pytest.raises(UsageError) as caught:
        feed(inputs, keys)
    assert message in caught.value.message


def test_a_range_leaves_out_its_upper_end_even_after_rounding(feed):
    keys = "inputs: {x: {range: [-2, 3]}, z: {range: [0, 1]}}"
    values = feed("int32[500] x, float16[50000] z", keys)
    assert set(values["x"]) == {-2, -1, 0, 1, 2}
    assert 0 <= values["z"].min() < 0.01
    assert 0.99 < values["z"].max() < 1


def test_a_fill_keeps_large_integers_and_spreads_a_list_over_the_last_axis(feed):
    keys = f"inputs: {{x: {{fill: {2**53 + 1}}}, z: {{fill: [0, 1, 0.5]}}}}"
    values = feed("int64[1] x, float[2, 3] z", keys)
    assert values["x"].tolist() == [2**53 + 1]
    assert values["z"].tolist() == [[0, 1, 0.5]] * 2


@pytest.mark.parametrize("batch", [1, 16])
def test_a_mask_has_rows_of_ones_and_always_some_padding(feed, batch):
    right, left = (
        feed("int64[N, 32] x", f"batch: {batch}, inputs: {{x: {{padding: {side}}}}}")["x"]
        for side in ("right", "left")
    )
    assert right[:, 0].all()
    assert not right.all()
    assert (np.diff(right) <= 0).all()
    assert np.array_equal(left, right[:, ::-1])


@pytest.mark.parametrize("name", ["x.npy", "named.npz", "single.npz", "x.pb"])
def test_a_files_rows_are_repeated_to_fill_the_batch(feed, tmp_path, name):
    sample = np.array([[1, 2], [3, 4]])
    np.save(tmp_path / "x.npy", np.asfortranarray(sample))
    np.savez(tmp_path / "named.npz", other=sample * 0, x=sample)
    np.savez_compressed(tmp_path / "single.npz", sample)
    onnx.save_tensor(onnx.numpy_helper.from_array(sample), tmp_path / "x.pb")
    values = feed("float[N, S] x, float[N, S] z", f"batch: 3, inputs: {{x: {{file: {name}}}}}")
    assert values["x"].tolist() == [[1, 2], [3, 4], [1, 2]]
    assert (values["x"].dtype, values["z"].shape) == (np.float32, (3, 2))


@pytest.mark.parametrize("name", ["pickled.npy", "pickled.npz", "junk.npy", "junk.npz", "junk.pb"])
def test_a_pickled_or_damaged_file_is_refused(feed, tmp_path, name):
    np.save(tmp_path / "pickled.npy", np.array([1.0], dtype=object))
    np.savez(tmp_path / "pickled.npz", np.array([1.0], dtype=object))
    if name.startswith("junk"):
        (tmp_path / name).write_bytes(b"\xff junk")
    with pytest.raises(UsageError, match="holds no tensor"):
        feed("float[1] x", f"inputs: {{x: {{file: {name}}}}}")


def _constant(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{str(list(values))[1:-1]}}}>()"


LOOKUP_IN_A_BRANCH = """y = If(x) <
    then_branch = yes () => (float[] a) { a = Gather(table, x) },
    else_branch = no () => (float[] b) { b = Identity(table) }>"""


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        ("y = Gather(table, x)", 50),
        ("y = Gather<axis = -1>(table, x)", 30),
        ("y = GatherElements<axis = 1>(table, x)", 30),
        ("y = GatherND(table, x)", 30),
        ("y = ScatterElements(table, x, table)", 50),
        ("a = Gather(table, x) y = Gather(short, x)", 7),
        ("a = Cast<to = 6>(x) b = Flatten(a) c = Concat<axis = 0>(b, b) y = Gather(table, c)", 50),
        ("y = Gather(table, b) b = Transpose(x)", 50),
        ("turned = Transpose(table) y = Gather(turned, x)", 30),
        (f"{_constant('k', 2, 10)} a = Add(k, x) y = Gather(table, a)", 40),
        (f"{_constant('depth', 9)} y = OneHot(x, depth, short)", 9),
        ('y = com.microsoft.EmbedLayerNormalization("", x, table, table, short)', 7),
        (LOOKUP_IN_A_BRANCH, 50),
        ("y = local.Embed(x, table)", 50),
        ("y = Gather(x, short)", 2),
        ("a = Shape(x) y = Gather(table, a)", 2),
        ("a = Mul(x, x) y = Gather(table, a)", 2),
        ("unknown = local.Custom(table) a = Gather(table, x) y = Gather(unknown, x)", 2),
    ],
)
def test_an_index_fills_its_table_and_any_other_integer_is_0_or_1(feed, body, limit):
    functions = """<domain: "local", opset_import: ["": 18]>
        Embed (ids, rows) => (found) { found = Gather(rows, ids) }"""
    x = feed("int64[1000, 2] x", body=body, functions=functions, table=[50, 30], short=[7])["x"]
    assert set(x.flat) == set(range(limit))


def test_an_index_fits_its_own_type_and_a_table_that_is_an_input(feed):
    body = "a = Gather(table, x) y = Gather(rows, z)"
    values = feed("int8[5000] x, int64[500] z, float[N, 2] rows", "batch: 6", body, table=[999])
    assert (values["x"].min(), values["x"].max(), values["z"].max()) == (0, 127, 5)


@pytest.fixture(scope="module")
def sound_model(tmp_path_factory):
    body = (
        f"{_constant('k', 2)} a = Add(k, x) t = Transpose(w) y = Gather(t, a) b = OneHot(x, k, w)"
    )
    path = tmp_path_factory.mktemp("damaged") / "sound.onnx"
    return save_model(path, f"(int64[N, 2] x) => (float y) {{ {body} }}", w=[2, 3])


@seeded(300)
@given(st.data())
def test_a_damaged_model_is_fed_or_refused_but_never_crashes(sound_model, data):
    path, content = sound_model.with_name("model.onnx"), bytearray(sound_model.read_bytes())
    # A byte that is replaced, unlike one that is added, mostly leaves a file that still parses.
    edits = st.tuples(st.integers(0, len(content) - 1), st.integers(0, 20) | st.just(0xFF))
    for place, value in data.draw(st.lists(edits, min_size=1, max_size=2)):
        content[place] = value
    path.write_bytes(content)
    with contextlib.suppress(UsageError):
        assert all(isinstance(name, str) for name in make_inputs(case_of(), path, path.parent))
