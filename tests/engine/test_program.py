"""The engine's public interface: programs, instances, stages and their caches."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper
from onnx.backend.base import Backend

import perfgate_engine as pe
from perfgate_engine.specialise import MAX_ROUTES
from tests.engine.frontend.harness import assert_same, check_model, on_each_target, parse, reference

AFFINE = parse("""affine (float[N, 3] x, float[3] w) => (float[N, 3] z, float[N, 3] y)
    <float[3] w = {1, 2, 3}> {
    y = Mul (x, w)
    z = Relu (y)
}""")

POSITIVES = parse("""positives (float[N] x) => (float[?] kept, float[N] doubled, float[N] x) {
    zero = Constant <value_float = 0.0> ()
    doubled = Add (x, x)
    positive = Max (doubled, zero)
    [find] values, places = Unique (positive)
    picked = Gather (doubled, places)
    flat = Constant <value_ints = [-1]> ()
    kept = Reshape (picked, flat)
}""")

RESHAPE = parse("""reshape (float[12] x, int64[1] rows) => (float[?, ?] y) {
    rest = Constant <value_ints = [-1]> ()
    shape = Concat <axis = 0> (rows, rest)
    matrix = Reshape (x, shape)
    y = Softmax (matrix)
}""")


def floats(*values):
    return np.array(values, np.float32)


def rows(count):
    return {"x": np.linspace(-1, 1, 3 * count, dtype=np.float32).reshape(count, 3)}


@on_each_target
def test_a_program_specialises_on_new_shapes_and_keeps_the_order_of_outputs(target):
    program = pe.compile(AFFINE, target)
    for count in (2, 0, 5, 2):
        assert_same(program.run(rows(count)), reference(AFFINE, rows(count)))


def test_an_initializer_listed_as_an_input_is_a_default():
    program = pe.compile(AFFINE)
    assert program.input_names == ["x"]
    x = floats([1, 1, 1])
    assert program.run({"x": x, "w": floats(7, 8, 9)})["y"].tolist() == [[7, 8, 9]]
    assert program.run({"x": x})["y"].tolist() == [[1, 2, 3]]


@on_each_target
def test_outputs_share_memory_with_nothing(target):
    model = parse("""copies (float[2] x) => (float[2] a, float[2] b, float[2] x, float[2] c)
        <float[2] c = {5, 6}> { a = Neg (x)  b = Identity (a) }""")
    program, feeds = pe.compile(model, target), {"x": floats(1, 2)}
    for output in program.run(feeds).values():
        output += 10
        assert output.tolist() in ([9, 8], [11, 12], [15, 16])
    assert_same(program.run(feeds), reference(model, {"x": floats(1, 2)}))


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, r"no value was given for input 'x' \(float32\[N,3\]\)"),
        ({"X": floats([1, 2, 3])}, "no input 'X'; its inputs are 'x'"),
        ({"x": np.ones((1, 3))}, "'x' must be float32, not float64"),
        ({"x": floats(1, 2, 3)}, r"float32\[N,3\], which shape \[3\] does not fit"),
        ({"x": floats([1, 2])}, r"shape \[1, 2\] does not fit"),
        ({"x": "text"}, "'x' must be float32"),
    ],
)
def test_feeds_that_do_not_fit_are_named_and_leave_the_program_usable(feeds, message):
    program = pe.compile(AFFINE)
    with pytest.raises(pe.ModelError, match=message):
        program.run(feeds)
    assert program.run({"x": [[1, 1, 1]]})["y"].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": "tpu"}, ValueError, "target must be one of cpu, cuda, not 'tpu'"),
        ({"precision": "int8"}, ValueError, "precision must be one of fp32, tf32, fp16, bf16"),
        ({"tuning": 3}, ValueError, "tuning must be one of off, quick, exhaustive"),
        ({"fast_math": "no"}, ValueError, "fast_math must be true or false"),
        ({"fp32_nodes": 5}, ValueError, "fp32_nodes must be a list"),
        ({"tunning": "off"}, TypeError, "no option 'tunning'; it has tuning"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        pe.compile(AFFINE, **options)


def test_given_shapes_are_compiled_at_once():
    model = parse("g (float[N] x, float[M] y) => (float[?] z) { [sum] z = Add (x, y) }")
    pe.compile(model)
    with pytest.raises(pe.ModelError, match=r"node 'sum' \(Add, opset 21\)"):
        pe.compile(model, shapes={"x": [2], "y": [3]})


def test_a_dry_run_needs_free_extents_and_no_device():
    with pytest.raises(pe.ModelError, match=r"'x' is float32\[N,3\], so its shape must be given"):
        pe.dry_run(AFFINE)
    plan = pe.dry_run(AFFINE, "cuda", "fp16", shapes={"x": (4, 3)})
    assert {name for step in plan.steps for name in step.nodes} == {"Mul_0", "Relu_1"}
    assert plan.host_steps == 0


@on_each_target
@pytest.mark.parametrize(("model", "x"), [(AFFINE, rows(2)["x"]), (POSITIVES, floats(1, -2, 3))])
def test_instances_keep_their_own_inputs(target, model, x):
    program, reused = pe.compile(model, target), x.copy()
    first = program.load({"x": reused})
    reused *= -1
    second = program.load({"x": reused})
    for instance in (first, second, first):
        instance.launch()
        instance.synchronize()
    assert_same(first.outputs(), reference(model, {"x": x}))
    assert_same(second.outputs(), reference(model, {"x": -x}))
    assert [time.step for time in first.profile()] == list(first.plan.steps)
    first.close()
    with pytest.raises(RuntimeError, match="closed"):
        first.launch()


@on_each_target
def test_an_input_that_decides_a_shape_is_specialised_by_value(target):
    program, count = pe.compile(RESHAPE, target), np.array([0])
    for count[0] in (3, 4, 3):
        feeds = {"x": np.arange(12, dtype=np.float32), "rows": count}
        assert_same(program.run(feeds), reference(RESHAPE, feeds))
    assert program.load(feeds).plan.host_steps == 0


@on_each_target
def test_a_result_whose_length_depends_on_data_is_a_counted_host_step(target):
    program = pe.compile(POSITIVES, target)
    for x in (floats(1, -2, 3), floats(-1, -2, -3), floats(-1, 5, 6), floats(4)):
        assert_same(program.run({"x": x}), reference(POSITIVES, {"x": x}))
    steps = pe.dry_run(POSITIVES, target, shapes={"x": [3]}).steps
    assert [(step.description, step.nodes) for step in steps if step.on_host] == [
        ("Unique", ("find",))
    ]
    assert not steps[0].on_host and not steps[-1].on_host


@on_each_target
def test_a_computed_length_is_read_back_between_stages(target):
    model = parse("""count (float[4] x) => (float[?] y) <float zero = {0}, float one = {1}> {
        total = ReduceSum <keepdims = 0> (x)
        [count] steps = Range (zero, total, one)
        y = Mul (steps, total)
    }""")
    for x in (floats(1, 2, 0, 0), floats(0, 0, 0, 0)):
        check_model(target, model, {"x": x})
    assert [step.nodes for step in pe.dry_run(model, target).steps if step.on_host] == [("count",)]


def test_only_the_latest_specialisations_are_kept():
    program = pe.compile(AFFINE)
    first_step = program.load(rows(1)).plan.steps[0]
    for count in range(2, MAX_ROUTES + 1):
        program.run(rows(count))
    held = program.load(rows(1))
    assert held.plan.steps[0] is first_step
    for count in range(2, MAX_ROUTES + 2):
        program.run(rows(count))
    assert program.load(rows(1)).plan.steps[0] is not first_step
    assert_same(held.outputs(), reference(AFFINE, rows(1)))


def test_threads_may_share_a_program():
    program, feeds = pe.compile(AFFINE), [rows(count % 12) for count in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for given, outputs in zip(feeds, pool.map(program.run, feeds), strict=True):
            assert np.array_equal(outputs["y"], given["x"] * floats(1, 2, 3))


@on_each_target
def test_threads_may_each_compile_and_run_a_program_of_their_own(target):
    def run_own(count):
        program = pe.compile(AFFINE, target)
        return [program.run(rows(count + step % 3))["y"] for step in range(30)]

    with ThreadPoolExecutor(4) as pool:
        for count, results in enumerate(pool.map(run_own, range(1, 9)), 1):
            for step, y in enumerate(results):
                assert np.array_equal(y, rows(count + step % 3)["x"] * floats(1, 2, 3))


def test_the_backend_follows_onnxs_interface():
    assert issubclass(pe.backend, Backend)
    assert pe.backend.supports_device("CPU") and not pe.backend.supports_device("TPU")
    outputs = pe.backend.run_model(AFFINE, [floats([1, -1, 1])])
    assert outputs["y"].tolist() == outputs[1].tolist() == [[1, -2, 3]]
    (total,) = pe.backend.run_node(
        helper.make_node("Add", ["a", "b"], ["c"]), [floats(1), floats(2)]
    )
    assert total.tolist() == [3]
