"""Work along few, long lines, which must be spread over the device and still be right."""

import numpy as np
import pytest

from perfgate_engine.compiler import plan_graph
from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.types import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT8, INT64, UINT8
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.indexing import Accumulate, Append, Scatter, TopIndices
from perfgate_engine.ops.reduce import ArgReduce
from tests.engine.emulator import build_for_gpu, emulate
from tests.engine.graphs import assert_agrees, assert_runs, options_for, sketch


def awkward(*shape, dtype=FLOAT32):
    """Many ties, with both zeros, both infinities and NaN of both signs among them."""

    def draw(rng):
        x = rng.integers(-99, 99, shape).astype(np.float64) / 4
        special = rng.choice([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan], shape)
        return np.where(rng.random(shape) < 20 / max(shape), special, x).astype(dtype)

    return draw


def top(count, make, axis=1):
    def build(b):
        x = make(b)
        return [b.apply(TopIndices(axis, count, largest), x) for largest in (True, False)]

    return build


def channels_last(b, batch, channels, *image):
    x = b.x(batch, *image, channels)
    return b.transpose(x, (0, -1, *range(1, x.rank - 1)))


def exported_group_norm(b):
    x = b.conv(b.x(1, 8, 48, 48), 32, 1)
    y = b.reshape(b.norm(b.reshape(x, (1, 8, -1))), x.shape)
    return b.relu(b.biased(y))


def running(combine, *shape, dtype=FLOAT32):
    return lambda b: b.apply(Accumulate(combine, 1), b.x(*shape, dtype=dtype))


def scattered(combine, extent, inner, count=150, dtype=FLOAT32, batch=2):
    def build(b):
        places = b.x(batch, count, 1, dtype=INT64, low=-extent, high=extent)
        data, updates = (b.x(batch, n, inner, dtype=dtype) for n in (extent, count))
        return b.apply(Scatter(combine, 1), data, places, updates)

    return build


def appended(past, new, capacity, dtype=FLOAT32, clears=True):
    """The first cache is extended in place. The second has another reader, and is copied."""

    def build(b):
        firsts = b.given(lambda rng: rng.permutation([-1, past - new, past, rng.integers(past)]))
        own, shared = (b.x(4, 2, past, 24, dtype=dtype) for _ in range(2))
        rows = b.heads(b.x(4, new, 48, dtype=dtype), 2)
        return [
            *(b.apply(Append(capacity, clears), x, rows, firsts) for x in (own, shared)),
            b.relu(shared),
        ]

    return build


def scattered_extremes(b):
    data, updates = b.given(awkward(40, 3)), b.given(awkward(99, 3))
    places = b.x(99, 3, dtype=INT64, low=-40, high=40)
    return [b.apply(Scatter(combine, 0), data, places, updates) for combine in (pw.MAX, pw.MIN)]


CASES = {
    "many_updates": scattered(None, 70, 3),
    "growing_cache": appended(40, 3, 43),
    "many_extremes": scattered_extremes,
    "many_added_numbers": scattered(pw.ADD, 9, 1, 20_000),
    "top_of_floats": top(40, lambda b: b.given(awkward(1, 1500, 2))),
    "top_of_halves": top(130, lambda b: b.given(awkward(1, 1100, dtype=FLOAT16))),
    "top_of_a_short_line": top(5, lambda b: b.given(awkward(3, 21))),
    "top_of_bytes": top(1, lambda b: b.x(1, 1100, dtype=INT8, low=-128, high=128)),
    "top_of_wide_integers": top(9, lambda b: b.x(2, 60, dtype=INT64, low=-(2**40), high=2**40)),
    "group_norm": exported_group_norm,
    "transpose": lambda b: b.relu(channels_last(b, 2, 19, 41, 44)),
    "running_sum": running(pw.ADD, 1, 4500),
    "running_sums_side_by_side": running(pw.ADD, 2, 150, 35, dtype=INT64),
}
SLOW_CASES = {
    "top_of_bfloats": top(33, lambda b: b.given(awkward(2, 300, dtype=BFLOAT16))),
    "top_of_doubles": top(70, lambda b: b.given(awkward(1, 20_000, dtype=FLOAT64))),
    "top_of_equal_values": top(300, lambda b: b.x(1, 40_000, dtype=UINT8, low=255, high=256)),
    "top_in_slices": top(4500, lambda b: b.given(awkward(1, 9000))),
    "whole_sort": top(2100, lambda b: b.given(awkward(2100, 1)), axis=0),
    "top_of_chunks": top(50, lambda b: b.given(awkward(1, 70_001))),
    "instance_norm_of_prime_size": lambda b: b.norm(channels_last(b, 2, 16, 2053)),
    "norm_of_whole_rows": lambda b: b.norm(b.x(2, 140_009)),
    "softmax": lambda b: b.softmax(b.mul(b.x(1, 140_009), 5), 1),
    "sum_and_search": lambda b: [
        b.reduce(pw.ADD, x := b.x(1, 140_009, dtype=INT64), [1]),
        *(b.apply(ArgReduce(pw.MAX, 1, last), x) for last in (False, True)),
    ],
    "transpose_of_odd_lines": lambda b: b.relu(channels_last(b, 1, 301, 257)),
    "large_depthwise": lambda b: b.conv(channels_last(b, 2, 64, 61, 35), 64, 9, 64, pad=4),
    "long_depthwise": lambda b: b.conv(channels_last(b, 1, 64, 4201), 64, 40, 64, pad=7),
    "many_added_rows": scattered(pw.ADD, 20, 37),
    "cache_of_a_fixed_size": appended(800, 1, 800, FLOAT16),
    "many_maxima_of_few_places": scattered(pw.MAX, 2, 3, 700),
    "cache_that_keeps_its_rest": appended(50, 4, 50, clears=False),
    "many_added_integers": scattered(pw.ADD, 2, 3, dtype=INT64),
    "many_smallest_bytes": scattered(pw.MIN, 99, 3, dtype=INT8),
    "many_replaced_in_each_line": scattered(None, 700, 3, 1100),
    "many_replaced_rows": scattered(None, 30_000, 2, 40_000, batch=1),
    "running_sum_after_totals": running(pw.ADD, 1, 70_001),
    "running_sums_side_by_side_after_totals": running(pw.ADD, 1, 2100, 35, dtype=INT64),
    "running_product": running(pw.MUL, 3, 70, 3, dtype=INT64),
    "running_sum_in_several_tiles": running(pw.ADD, 70, 2500, dtype=INT64),
}


def test_long_sums_of_halves_may_pass_their_range_on_the_way():
    def build(b):
        x = b.map(pw.ABS, b.x(2, 140_009, dtype=FLOAT16))
        length = b.map(pw.SQRT, b.reduce(pw.ADD, b.mul(x, x), [1]))
        mean = b.cast(b.div(b.cast(b.reduce(pw.ADD, x, [1]), FLOAT32), 140_009), FLOAT16)
        return [length, mean, b.mul(b.softmax(b.mul(x, 0.01), 1), 4096)]

    check(build, choose=lambda kernels: [])


def check(case, **how):
    (graph, b), options = sketch(case), options_for()
    outputs = emulate(plan_graph(graph, options), b.feeds(), options, **how)
    assert_agrees(outputs, evaluate(graph, b.feeds()))


@pytest.mark.parametrize(
    "name", [*CASES, *(pytest.param(name, marks=pytest.mark.integration) for name in SLOW_CASES)]
)
def test_every_candidate_kernel_under_emulation(name):
    check((CASES | SLOW_CASES)[name])


@pytest.mark.gpu
@pytest.mark.sanitized
@pytest.mark.parametrize("name", CASES | SLOW_CASES)
def test_every_candidate_kernel_of_quick_tuning_on_the_gpu(name):
    check((CASES | SLOW_CASES)[name], build=build_for_gpu)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES | SLOW_CASES)
def test_on_the_gpu(name):
    assert_runs((CASES | SLOW_CASES)[name], options_for())
