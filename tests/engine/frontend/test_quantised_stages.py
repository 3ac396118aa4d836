"""Products stay narrow where a host step, a branch or a loop parts them from their dequantising."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

import perfgate_engine as pe
from tests.engine.frontend.harness import draws, normal, on_each_target, parse, reference
from tests.engine.graphs import assert_agrees

WIDTH = 128
WEIGHTS = {
    "int8": "w = DequantizeLinear (bytes, step)",
    "transposed": "turned = DequantizeLinear (bytes, step)  w = Transpose (turned)",
    "int4": "w = DequantizeLinear <axis = 0, block_size = 32> (nibbles, steps)",
}
PRODUCT = """
    q = QuantizeLinear ({0}, step, zero)  d = DequantizeLinear (q, step, zero)
    {1} = MatMul (d, w)"""
PARTED = {
    "host step": f"rows = Unique (ids)  picked = Gather (x, rows)  {PRODUCT.format('picked', 'y')}",
    "two host steps": f"""
        first = Unique (ids)  rows = Unique (first)  picked = Gather (x, rows)
        {PRODUCT.format("picked", "y")}""",
    "loop": f"""y = Loop (n, "", x) <body = pass (int64 i, bool go, a) => (on, b) {{
        on = Identity (go)  {PRODUCT.format("a", "b")}
    }}>""",
    "branch": f"""top = ReduceMax <keepdims = 0> (x)  flag = Greater (top, step)
    y = If (flag) <
        then_branch = yes () => (b) {{ {PRODUCT.format("x", "b")} }},
        else_branch = no () => (c) {{ c = Neg (x) }}
    >""",
}


def with_weights(nodes, outputs="y"):
    (random,) = draws(1)
    model = parse(f"g (float[8, {WIDTH}] x, int64[4] ids, int64 n) => ({outputs}) {{ {nodes} }}")
    constants = {
        "bytes": random.integers(-8, 9, (WIDTH, WIDTH), np.int8),
        "nibbles": random.integers(-8, 8, (WIDTH, WIDTH)).astype(ml_dtypes.int4),
        "steps": random.choice(np.float32([1 / 32, 1 / 16]), (WIDTH // 32, WIDTH)),
        "step": np.float32(1 / 32),
        "zero": np.int8(0),
    }
    model.graph.initializer.extend(numpy_helper.from_array(x, n) for n, x in constants.items())
    x = np.round(normal(random, 8, WIDTH) * 32) / 32
    return model, {"x": x, "ids": np.int64([5, 1, 1, 2]), "n": np.array(1)}


@on_each_target
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("parted", PARTED)
def test_the_weights_stay_narrow(target, weights, parted):
    model, feeds = with_weights(f"{WEIGHTS[weights]}  {PARTED[parted]}")
    assert pe.dry_run(model, "cuda", "fp16", feeds=feeds).weight_bytes == pytest.approx(
        WIDTH**2 * (5 / 8 if weights == "int4" else 1), rel=0.05
    )
    outputs = pe.compile(model, target, "fp16", tuning="off").run(feeds)
    assert_agrees(outputs, reference(model, feeds), "fp16")


CROP = """
    positive = Greater (x, step)  ones = Cast <to = 7> (positive)  most = ReduceSum (ones)
    shape = Constant <value_ints = [1]> ()  end = Reshape (most, shape)
    start = Constant <value_ints = [0]> ()  axes = Constant <value_ints = [2]> ()
    line = Constant <value_ints = [1, 16, 64]> ()  signal = Reshape (x, line)
    sixteenth = Div (end, sixteen)  cropped = Slice (signal, start, sixteenth, axes)
    q = QuantizeLinear (cropped, step, zero)  d = DequantizeLinear (q, step, zero)
    real = DequantizeLinear (bytes, step)  filters = Constant <value_ints = [256, 16, 4]> ()
    w = Reshape (real, filters)  y = Conv (d, w)  sixteen = Constant <value_ints = [16]> ()
"""


@on_each_target
@pytest.mark.parametrize("outputs", ["y", "y, real"])
def test_so_do_activations_whose_length_the_data_decides(target, outputs):
    model, feeds = with_weights(CROP, outputs)
    plan = pe.dry_run(model, "cuda", "fp16", feeds=feeds)
    assert plan.host_steps
    assert any(step.description.startswith("conv by int8") for step in plan.steps)
    outputs = pe.compile(model, target, "fp16", tuning="off").run(feeds)
    assert_agrees(outputs, reference(model, feeds), "fp16")


def test_a_dequantised_number_may_decide_a_shape():
    model, feeds = with_weights("""
        top = ReduceMax <keepdims = 0> (x)  q = QuantizeLinear (top, step, zero)
        limit = DequantizeLinear (q, step, zero)  y = Range (step, limit, step)""")
    assert_agrees(pe.compile(model).run(feeds), reference(model, feeds))
