"""What joins a product's kernel, and what is left for a library."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import perfgate_engine as pe
from perfgate_engine.codegen.kernels import kernel_choices
from perfgate_engine.codegen.nvrtc import compile_source
from perfgate_engine.frontend.load import load_model
from perfgate_engine.ir.types import FLOAT8, FLOAT32, INT8, UINT4, UINT8
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.plan.library import Activation
from perfgate_engine.plan.split import splits
from perfgate_engine.specialise import Specialiser
from perfgate_engine.targets import A100
from tests.engine.frontend.harness import one_node
from tests.engine.graphs import options_for, plan_of
from tests.engine.kernel_cases import CASES, blocked


def work(build, precision="fp16", target="cuda"):
    """Each step's description without its sizes, but for the copies of inputs and outputs."""
    steps = [step for step in plan_of(build, target, precision).steps if step.kind != "copy"]
    return [re.sub(r"( by )?\[.*?\]| ->.*", "", step.summary.description) for step in steps]


def between_convolutions(middle):
    return lambda b: b.conv(middle(b, b.conv(b.x(2, 8, 6, 6), 16, 3)), 8, 3)


def silu(b, x):
    return b.mul(x, b.map(pw.SIGMOID, x))


def test_any_elementwise_work_joins_the_product_before_it():
    assert work(between_convolutions(silu)) == ["conv, sigmoid, mul", "conv"]


def test_so_does_a_bias_whose_numbers_are_all_the_same():
    def middle(b, x):
        return b.relu(b.add(x, b.constant(np.full((16, 1, 1), 0.02), FLOAT32)))

    assert work(between_convolutions(middle)) == ["conv, add, max", "conv"]


def test_work_that_a_reduction_does_for_free_stays_there():
    def build(b):
        return b.norm(silu(b, b.linear(b.x(4, 16), 16)))

    assert work(build)[0] == "matmul, add"


def test_tiled_kernels_are_not_offered_a_product_that_only_streams_its_weights():
    def build(rows):
        return lambda b: b.linear(silu(b, b.matmul(b.x(rows, 2048), b.w(2048, 2048))), 8)

    def choices(rows):
        return list(kernel_choices(first_product(build(rows)), options_for()))

    assert choices(1) == ["streaming the weights"]
    assert work(build(16))[0] == "matmul"
    assert not any("wgmma" in label for label in choices(16))
    assert work(build(1))[0] == work(build(512))[0] == "matmul, sigmoid, mul"


def test_the_onnx_wheels_resnet_with_its_uniform_biases_takes_few_steps():
    path = Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx"
    assert len(pe.dry_run(path, "cuda", "fp16").steps) <= 60


def test_a_product_with_a_reader_outside_stays_bare():
    assert work(lambda b: [b.relu(y := b.conv(b.x(1, 8, 3, 3), 8, 1)), y]) == ["conv", "max"]


def test_a_value_that_must_be_watched_for_16_bits_is_not_hidden_in_a_kernel():
    def middle(b, x):
        return b.map(pw.EXP, x)

    assert work(between_convolutions(middle)) == ["conv", "exp", "conv"]


def test_a_norm_and_an_activation_join_the_1_x_1_convolution_after_them():
    build = CASES["norms_before_convolutions"][0]
    assert work(build).count("mul, add, max, conv") == 3
    assert "mul, add, max, conv" not in work(build, "fp32")


def first_product(build):
    return next(step for step in plan_of(build, "cuda", "fp16").steps if step.anchor)


@pytest.mark.parametrize(
    ("ceiling", "activation", "rest"), [(6, Activation.RELU6, None), (5, Activation.RELU, "min")]
)
def test_a_library_gets_only_the_clamp_that_it_has(ceiling, activation, rest):
    def middle(b, x):
        return b.map(pw.MIN, b.relu(b.biased(x)), ceiling)

    fullest, bare = splits(first_product(between_convolutions(middle)))
    assert fullest.call.bias and fullest.call.activation is activation
    assert (fullest.after and fullest.after.step.summary.description.split()[0]) == rest
    assert bare.after.step.summary.description.startswith("add, max, min")


def test_a_floor_other_than_zero_is_no_relu():
    split = next(splits(first_product(between_convolutions(lambda b, x: b.map(pw.MAX, x, -1)))))
    assert split.call.activation is None and split.after


def test_an_int8_network_stays_in_bytes_from_one_convolution_to_the_next():
    steps = plan_of(CASES["int8_residual_block"][0], "cuda", "fp16").steps
    assert [step.kind for step in steps] == ["pointwise", "conv", "window", *["conv"] * 3]
    assert {step.output.dtype for step in steps[:-1]} == {INT8, UINT8}


def test_a_norm_writes_its_quantised_copy_too():
    def build(b):
        y = b.norm(b.x(4, 32))
        return b.add(b.matmul(b.quantised(y, 0.1), b.narrow_w(32, 32)), y)

    norm, product = plan_of(build, "cuda", "fp16").steps
    assert [view.dtype.name for view in norm.outputs] == ["float16", "int8"]
    assert product.kind == "matmul"


@pytest.mark.parametrize(("dtype", "bits"), [(UINT4, 4), (INT8, 8), (UINT8, 8), (FLOAT8, 8)])
@pytest.mark.parametrize(("precision", "rows"), [("fp16", 1), ("bf16", 2000), ("fp32", 8)])
def test_weights_stay_packed(dtype, bits, precision, rows):
    def build(b):
        return b.matmul(b.x(rows, 256), blocked(b, 64, 256, 128, dtype, 0))

    scales = 64 * 2 * 4
    assert plan_of(build, "cuda", precision).summary.weight_bytes == 64 * 256 * bits // 8 + scales
    assert work(build, precision, "cpu") == ["matmul"]


@pytest.mark.parametrize(
    "name", ["quantising_to_each_type", "int8_residual_block", "fp8_products", "eight_bit_weights"]
)
def test_narrow_types_have_kernels_for_ampere(name):
    build, precisions = CASES[name]
    options = options_for("cuda", precisions[-1])
    for step in plan_of(build, "cuda", precisions[-1]).steps:
        *_, make = kernel_choices(step, options, A100).values()
        assert compile_source(make().source(), A100.architecture).startswith(b"\x7fELF")


@pytest.mark.parametrize("stride", [1, 2])
def test_a_pool_with_indices_over_one_cell_has_kernels(stride):
    model, feeds = one_node(
        "MaxPool",
        np.zeros((2, 3, 5, 6), np.float32),
        outputs=2,
        kernel_shape=[1, 1],
        strides=[stride] * 2,
    )

    plan = Specialiser(load_model(model), options_for()).first(feeds).plan

    assert all(kernel_choices(step, options_for()) for step in plan.steps)
