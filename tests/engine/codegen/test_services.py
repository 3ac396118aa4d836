"""The kernels that the runtime needs for itself."""

import numpy as np
import pytest
from onnx.helper import np_dtype_to_tensor_dtype

from perfgate_engine.codegen.nvrtc import compile_source
from perfgate_engine.codegen.services import (
    BLOCKS,
    THREADS,
    compare_kernel,
    jitter_kernel,
    narrow_kernel,
    spread_kernel,
)
from perfgate_engine.compiler import load_plan
from perfgate_engine.frontend.load import load_model
from perfgate_engine.ir.types import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from perfgate_engine.plan.views import new_view
from perfgate_engine.specialise import Specialiser
from tests.engine.emulator import build_for_gpu, build_for_host
from tests.engine.graphs import options_for
from tests.engine.hard_in_16_bits import Model
from tests.engine.jitter import jitter

TYPES = (FLOAT32, FLOAT16, BFLOAT16)
each_type = pytest.mark.parametrize("dtype", TYPES, ids=str)


@each_type
def test_nvrtc_compiles_them(dtype):
    kernels = spread_kernel(dtype), compare_kernel(dtype), narrow_kernel(FLOAT32, dtype)
    for kernel in *kernels, *[jitter_kernel(dtype)] * (dtype != FLOAT32):
        assert compile_source(kernel.source(), 80).startswith(b"\x7fELF")


def call(kernel, arrays, numbers, build=build_for_host):
    memory = {new_view(x.dtype, x.shape): x.reshape(-1) for x in arrays}
    (launch,) = build([(kernel, len(arrays) + len(numbers))])
    launch([*memory], {view.buffer: x for view, x in memory.items()}, numbers)


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
def test_a_piece_of_weights_is_rounded_and_transposed_into_its_columns(dtype):
    piece = np.random.default_rng(0).normal(size=(300, 451)).astype(FLOAT32)
    turned = np.zeros((451, 307), dtype)

    call(narrow_kernel(FLOAT32, dtype), [piece, turned], [piece.size, 451, 307])

    assert np.array_equal(turned[:, :300], piece.T.astype(dtype)) and not turned[:, 300:].any()


@pytest.mark.integration
@pytest.mark.parametrize(("last", "distance"), [(4, 1), (7, 10), (np.nan, np.nan)])
def test_in_a_comparison_equal_infinities_agree_and_so_do_two_nans(last, distance):
    x, reference = np.float16([np.inf, np.nan, 2, last]), np.float16([np.inf, np.nan, 3, 4])
    sums = np.full((BLOCKS, 2), -1.0)

    call(compare_kernel(FLOAT16), [x, reference, sums], [x.size])

    np.testing.assert_array_equal(sums.sum(0), [distance, 25])


@pytest.mark.parametrize(
    ("build", "dtype"),
    [
        pytest.param(build_for_host, FLOAT16, marks=pytest.mark.integration),
        *(pytest.param(build_for_gpu, dtype, marks=pytest.mark.gpu) for dtype in TYPES),
    ],
)
@pytest.mark.sanitized
def test_a_spread_sums_the_finite_elements_and_counts_the_others(build, dtype):
    finite = np.random.default_rng(0).normal(size=BLOCKS * THREADS + 5).astype(dtype)
    x = np.insert(finite, [0, 777, len(finite)], [np.inf, np.nan, -np.inf])
    sums = np.full((BLOCKS, 4), np.nan)

    call(spread_kernel(dtype), [x, sums], [x.size], build)

    wide = finite.astype(FLOAT64)
    assert sums[:, 0].max() == np.abs(wide).max()
    assert sums[:, 1:].sum(0) == pytest.approx([wide.sum(), wide @ wide, 3])


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
@pytest.mark.parametrize(
    "build",
    [
        pytest.param(build_for_host, marks=pytest.mark.integration),
        pytest.param(build_for_gpu, marks=pytest.mark.gpu),
    ],
)
@pytest.mark.sanitized
def test_a_jitter_moves_half_of_a_channel_one_way_but_no_zeros_or_infinities(build, dtype):
    x = np.resize([1, -2.5, 0.3, 7, 0, np.inf, -0.0, np.nan], (BLOCKS * THREADS // 30, 32))
    x = x.astype(dtype)
    before, wanted = x.view(np.uint16).astype(int), x.copy()

    call(jitter_kernel(dtype), [x], [x.size, 5], build)

    shifts = (x.view(np.uint16) - before).mean(0).reshape(4, 8)
    assert abs(shifts[:, :4]) == pytest.approx(0.5, rel=0.1) and not shifts[:, 4:].any()
    assert abs(shifts[:, :4].mean()) < 0.25
    jitter(wanted.reshape(-1), 5)
    assert wanted.tobytes() == x.tobytes()


@pytest.mark.gpu
@each_type
def test_the_device_vouches_for_the_large_outputs_that_are_finite(dtype):
    from perfgate_engine.cuda.executable import LARGE_OUTPUT_BYTES

    m, rows = Model(), LARGE_OUTPUT_BYTES // 32 + 1
    to = np_dtype_to_tensor_dtype(dtype)
    inputs = (m.x(n, 16) for n in (rows, rows, 8))
    first, second, small = (m.Cast(m.dense(m.dense(x, 16, 16), 16, 16), to=to) for x in inputs)
    (model, feeds), options = m.finish(first, second, small), options_for("cuda", "fp16")
    plan = Specialiser(load_model(model), options).first(feeds).plan
    executable = load_plan(plan, options, feeds)

    def vouched_for():
        executable.write(feeds)
        executable.launch()
        return executable.known_finite()

    assert vouched_for() == {first, second}
    feeds["x1"][-1, -1] = np.nan
    assert vouched_for() == {first}
    feeds["x0"][0, 0], feeds["x1"][-1, -1] = np.inf, 0
    assert vouched_for() == {second}
