import numpy as np
import pytest

from perfgate_engine.compiler import load_plan, plan_graph
from perfgate_engine.ir.types import FLOAT16, FLOAT32
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.reduce import ArgReduce
from perfgate_engine.plan.fusion import MAX_DEPTH
from tests.engine.graphs import assert_runs, options_for, plan_of, sketch
from tests.engine.kernel_cases import CASES


def kinds(build, precision="fp32", **options):
    return [step.kind for step in plan_of(build, "cuda", precision, **options).steps]


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(lambda b: b.softmax(b.add(b.x(4, 9), b.x(9)), -1), id="softmax"),
        pytest.param(CASES["residual_and_norm"][0], id="residual and norm"),
        pytest.param(
            lambda b: b.reshape(
                b.apply(ArgReduce(pw.MAX, 1, False), b.mul(b.x(4, 9), b.x(4, 9))), [4]
            ),
            id="argmax",
        ),
    ],
)
def test_a_reduction_and_the_work_around_it_are_one_kernel(build):
    assert kinds(build) == ["reduce"]


def test_reductions_over_different_axes_are_not():
    assert kinds(lambda b: b.mean(b.norm(b.x(4, 9)), [0])) == ["reduce", "reduce"]


def test_a_reduction_that_is_read_across_rows_is_stored():
    def build(b):
        x = b.x(6, 6)
        return b.add(x, b.swap_last_axes(b.reduce(pw.ADD, x, [1])))

    assert kinds(build) == ["reduce", "pointwise"]


def test_movement_costs_no_step():
    def build(b):
        moved = b.slice(b.transpose(b.reshape(b.relu(b.x(4, 6)), (2, 2, 6)), (2, 0, 1)), 0, 1, 5)
        return b.mul(b.concat([moved, b.x(1, 2, 2)], 0), 2)

    assert kinds(build) == ["pointwise"]


def test_a_cache_that_grows_is_written_into_its_output_and_not_copied():
    def grown(length):
        return lambda b: b.concat([b.x(2, 3, length, 8), b.relu(b.x(2, 3, 1, 8))], 2)

    assert kinds(grown(32)) == ["pointwise"]
    (short,) = plan_of(grown(4)).steps
    assert [part.kind for part in short.parts] == ["pointwise", "copy"]
    assert_runs(grown(32), options_for("cpu"))


def test_work_that_two_kernels_need_is_done_once():
    def build(b):
        shared = b.map(pw.EXP, b.x(4, 6))
        return [b.relu(shared), b.mean(shared, [0])]

    assert kinds(build) == ["pointwise", "reduce"]


def test_work_under_overlapping_windows_is_done_once():
    assert kinds(lambda b: b.pool(pw.MAX, b.relu(b.x(1, 2, 8)), 2, stride=2)) == ["window"]
    assert kinds(lambda b: b.pool(pw.MAX, b.relu(b.x(1, 2, 8)), 3)) == ["pointwise", "window"]


def test_a_long_chain_is_cut_into_bounded_kernels():
    def build(b):
        y = b.x(4)
        for _ in range(10 * MAX_DEPTH):
            y = b.map(pw.SIN, y)
        return y

    assert len(kinds(build)) == 10


def test_channels_last_is_carried_from_one_convolution_to_the_next():
    def build(b):
        y = b.map(pw.SIGMOID, b.conv(b.x(2, 8, 9, 9), 8, 3))
        return b.conv(b.pool(pw.MAX, y, 3), 8, 3)

    assert kinds(build) == ["copy", "conv", "window", "conv", "copy"]


def test_parts_of_a_concatenation_are_computed_in_place():
    def build(b):
        x = b.x(2, 8, 5, 5)
        return b.conv(b.concat([b.conv(x, filters, 1) for filters in (8, 16, 24)], 1), 8, 1)

    plan = plan_of(build)
    assert [step.kind for step in plan.steps] == ["copy", *["conv"] * 4, "copy"]
    assert len({step.output.buffer for step in plan.steps[1:4]}) == 1


def test_an_attention_layer_is_two_products_and_one_kernel():
    steps = kinds(CASES["attention_with_padding"][0], "fp16")
    assert [kind for kind in steps if kind != "copy"] == [
        "matmul",
        "pointwise",
        "attention",
        "matmul",
    ]


def test_a_node_without_device_code_is_a_counted_host_step():
    build = CASES["host_step_between_kernels"][0]
    assert plan_of(build, "cuda").summary.host_steps == 1
    assert plan_of(build, "cpu").summary.host_steps == 0


def two_layers(b):
    b.origins = ("first",)
    y = b.relu(b.linear(b.x(4, 16), 16))
    b.origins = ("head/second",)
    return b.linear(y, 8)


def test_steps_name_the_nodes_that_they_stand_for():
    assert [step.origins for step in plan_of(two_layers).steps] == [("first",), ("head/second",)]


def test_named_nodes_stay_in_fp32():
    plan = plan_of(two_layers, "cuda", "fp16", fp32_nodes=("head/*",))
    products = [step for step in plan.steps if step.kind == "matmul"]
    assert [{view.dtype for view in step.inputs} for step in products] == [{FLOAT16}, {FLOAT32}]


def test_the_cpu_rounds_what_each_precision_stores():
    graph, b = sketch(two_layers)

    def run(precision):
        options = options_for("cpu", precision)
        executable = load_plan(plan_graph(graph, options), options, b.feeds())
        executable.launch()
        return executable.read()["y0"]

    tf32, fp16, bf16 = (np.abs(run(p) - run("fp32")).max() for p in ("tf32", "fp16", "bf16"))
    assert 1e-5 < tf32 < bf16 and 1e-5 < fp16 < bf16 < 0.1
