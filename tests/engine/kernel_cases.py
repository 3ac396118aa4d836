"""Each case is only a graph. `test_kernel_cases.py` runs it on every target."""

import ml_dtypes
import numpy as np

from perfgate_engine.ir.types import (
    BFLOAT16,
    BOOL,
    FLOAT8,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT32,
    INT64,
    UINT4,
    UINT8,
)
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.host import Determinant
from perfgate_engine.ops.indexing import Accumulate, Scatter, TopIndices
from perfgate_engine.ops.movement import Gather, GatherElements
from perfgate_engine.ops.quantise import Quantise
from perfgate_engine.ops.reduce import ArgReduce
from perfgate_engine.ops.sampling import RoiAlign
from perfgate_engine.ops.selection import Places, Suppress
from perfgate_engine.ops.window import Conv
from tests.engine.graphs import window

CASES = {}


def case(*precisions):
    def register(build):
        CASES[build.__name__] = build, precisions or ("fp32", "fp16")
        return build

    return register


def tied(*shape):
    """Few distinct values, all exact in 16 bits."""
    return lambda rng: rng.integers(-2, 3, shape).astype(FLOAT32)


# Selection


@case("fp32")
def places_of_none_some_and_all(b):
    def mask(length, share):
        return b.given(lambda rng: rng.random(length) < share)

    masks = [mask(1, 0.5), mask(77, 0), mask(77, 0.3), mask(77, 1), mask(40_003, 0.4)]
    return [b.apply(Places(), each) for each in masks]


@case()
def scatters_of_many_rows(b):
    def rows(extent, count, *rest):
        indices = b.reshape(
            b.x(count, dtype=INT64, low=-extent, high=extent), (count, *[1] * len(rest))
        )
        return b.apply(Scatter(None, 0), b.x(extent, *rest), indices, b.x(count, *rest))

    return [rows(9, 40, 3), rows(20_000, 3000)]


@case()
def suppression(b):
    def kept(images, classes, count, capacity, most, field):
        def boxes(rng):
            lows = rng.integers(0, field, (images, count, 2))
            return np.concatenate([lows, lows + rng.integers(0, 9, lows.shape)], 2).astype(FLOAT32)

        def scores(rng):
            levels = [np.nan, -np.inf, -0.0, np.inf, *range(-20, 20)]
            return rng.choice(levels, (images, classes, count)).astype(FLOAT32)

        settings = b.constant(most, INT64), b.constant(0.3, FLOAT32)
        return b.apply(Suppress(capacity), b.given(boxes), b.given(scores), *settings)

    return [
        kept(2, 3, 50, 50, 2**62, 9),
        kept(1, 2, 50, 9, 4, 9),
        kept(1, 1, 2400, 2400, 2400, 200),
    ]


@case()
def roi_align(b):
    def boxes(rng):
        unusual = [[-3e4, -2, 4e4, 9], [1, 1, 0, -2], [np.nan, 1, 3, 3]]
        usual = np.hstack([rng.uniform(-3, 6, (4, 2)), rng.uniform(0, 9, (4, 2))])
        return np.vstack([usual, unusual]).astype(FLOAT32)

    given = b.given(boxes), b.x(7, dtype=INT64, low=0, high=2)
    ops = [RoiAlign(pw.ADD, (2, 3), 2), RoiAlign(pw.ADD, (3, 2), 0), RoiAlign(pw.MAX, (2, 2), 0)]
    return [b.apply(op, b.x(2, n, 7, 9), *given) for op, n in zip(ops, (16, 6, 3), strict=True)]


# Pointwise


@case("fp32")
def float_functions(b):
    x, y = b.x(3, 8), b.x(3, 8)
    small, positive = b.map(pw.TANH, y), b.add(b.map(pw.ABS, x), 1.5)
    everywhere = "NEG SIGN FLOOR CEIL ROUND EXP EXPM1 ERF SIGMOID GELU GELU_TANH SIN COS ATAN"
    parts = [b.map(getattr(pw, name), x) for name in f"{everywhere} SINH COSH ASINH".split()]
    parts += [b.map(op, positive) for op in (pw.SQRT, pw.LOG, pw.LOG1P, pw.ACOSH)]
    parts += [b.map(op, b.mul(small, 0.9)) for op in (pw.ASIN, pw.ACOS, pw.ATANH, pw.TAN)]
    parts += [b.map(op, y, positive) for op in (pw.DIV, pw.MOD, pw.FMOD, pw.MAX, pw.MIN)]
    total = b.map(pw.POW, positive, small)
    for weight, part in enumerate(parts):
        total = b.add(total, b.mul(part, 1 + weight / 8))
    return total


@case("fp32")
def integer_functions(b):
    def mixed(dtype, low):
        x, y = b.x(2, 12, dtype=dtype, low=low), b.x(2, 12, dtype=dtype, low=low)
        divisor, bits = b.where(b.map(pw.EQUAL, y, 0), 3, y), b.map(pw.AND, y, 3)
        total = b.map(pw.POW, x, bits)
        parts = [b.map(op, x, divisor) for op in (pw.DIV, pw.MOD, pw.FMOD, pw.OR, pw.XOR, pw.MAX)]
        parts += [b.map(op, x, bits) for op in (pw.SHIFT_LEFT, pw.SHIFT_RIGHT)]
        for part in [*parts, *(b.map(op, x) for op in (pw.NOT, pw.ABS, pw.SIGN))]:
            total = b.add(b.mul(total, 3), part)
        return total

    return [mixed(INT8, -8), mixed(INT64, -8), mixed(np.uint16, 0)]


@case("fp32")
def casts_and_logic(b):
    x, flags = b.mul(b.x(4, 6), 20), b.x(4, 6, dtype=BOOL, low=0, high=2)
    logic = b.map(pw.XOR, b.map(pw.NOT, flags), b.map(pw.LESS_EQUAL, x, 0))
    rounded = [b.cast(b.cast(x, dtype), FLOAT64) for dtype in (FLOAT16, BFLOAT16, INT8, BOOL)]
    return [logic, b.concat(rounded, 1), b.add(b.cast(flags, INT64), 2**60 + 1)]


@case()
def infinities_and_nan(b):
    x = b.given(lambda rng: rng.choice([np.nan, np.inf, -np.inf, 1, -2], (5, 8)).astype(FLOAT32))
    extremes = [b.apply(ArgReduce(pw.MIN, 1, False), x), b.reduce(pw.MAX, x, [1])]
    return [b.relu(x), b.map(pw.IS_NAN, x), b.where(b.map(pw.LESS, x, 0), -np.inf, x), *extremes]


@case()
def broadcasts_of_odd_sizes(b):
    return b.add(b.mul(b.x(4, 3, 7), b.x(3, 1)), b.mul(b.x(4, 1, 7), b.x()))


@case("fp32")
def model_in_16_bits(b):
    x = b.x(6, 16, dtype=FLOAT16)
    return b.softmax(b.matmul(x, b.constant(b.rng.standard_normal((16, 24)) / 4, FLOAT16)), 1)


@case("fp32")
def outputs_that_need_no_work(b):
    x = b.x(2, 3)
    return [x, b.w(4), b.reshape(x, (3, 2)), b.relu(x), b.relu(x), b.slice(x, 1, 0, 0)]


# Movement


@case()
def movement_chain(b):
    x = b.transpose(b.reshape(b.relu(b.x(2, 12, 5)), (2, 3, 4, 5)), (2, 0, 3, 1))
    x = b.slice(b.slice(b.reshape(x, (8, 15)), 1, 13, 1, -3), 0, 1, None, 2)
    return b.broadcast(b.reshape(x, (4, 1, 4)), (4, 3, 4))


@case()
def pads_and_concats(b):
    x, y = b.x(3, 16), b.x(3, 5)
    rotated = b.concat([b.map(pw.NEG, b.slice(x, 1, 8, None)), b.slice(x, 1, 0, 8)], 1)
    uneven = b.concat([b.relu(y), b.pad(x, (0, 1), (0, 2), 1.5)], 1)
    return [b.mul(rotated, x), b.mul(uneven, 2), b.pad(b.add(x, 1), (1, 8), (2, 0), -3)]


@case()
def concats_in_place(b):
    features = [b.conv(b.x(2, 8, 5, 5), 16, 1)]
    for size in (3, 1, 3):
        joined = b.relu(b.biased(b.concat(features, 1)))
        features.append(b.relu(b.conv(joined, 8, size, pad=size // 2)))
    return b.conv(b.concat([*features, features[1]], 1), 8, 1)


@case()
def gathers(b):
    ids, table = b.x(3, 5, dtype=INT64), b.w(8, 16)
    picks = b.x(3, 5, 4, dtype=INT32)
    rows = b.apply(Gather(0), table, ids)
    return [rows, b.apply(GatherElements(2), rows, picks), b.apply(Gather(1), b.x(2, 9), ids)]


@case("fp32")
def along_lines(b):
    x, places = b.given(tied(3, 70, 2)), b.x(3, 9, 1, dtype=INT64)
    return [
        *(b.apply(TopIndices(1, 6, largest), x) for largest in (True, False)),
        b.apply(Accumulate(pw.ADD, 1), x),
        b.apply(Accumulate(pw.MUL, 0), b.x(5, 3, dtype=INT64)),
        *(b.apply(Scatter(combine, 1), x, places, b.x(3, 9, 2)) for combine in (None, pw.ADD)),
    ]


@case("fp16")
def thin_convolutions(b):
    return [
        b.relu(b.biased(b.conv(b.x(1, 1, 200), 12, 40, stride=4, pad=3))),
        b.relu(b.biased(b.conv(b.x(1, 8, 70), 2, 32, pad=2))),
        b.relu(b.biased(b.conv(b.x(2, 1, 100), 1, 64, stride=2, pad=31))),
    ]


@case()
def host_step_between_kernels(b):
    x = b.add(b.mul(b.x(4, 3, 3), 0.1), b.constant(np.eye(3), FLOAT32))
    return b.mul(b.apply(Determinant(), b.swap_last_axes(x)), 2)


@case("fp32")
def types_that_only_the_host_has(b):
    bytes_ = b.cast(b.x(3, 4), np.dtype(ml_dtypes.float8_e5m2))
    return b.cast(b.pad(b.swap_last_axes(bytes_), (1, 0), (0, 1)), FLOAT32)


# Reductions


@case("fp32", "fp16", "bf16")
def residual_and_norm(b):
    return b.add(b.mul(b.norm(b.add(b.x(5, 96), b.x(5, 96))), b.w(96)), b.w(96))


@case()
def softmaxes(b):
    return [b.softmax(b.x(*shape), 1) for shape in [(3, 197), (2, 3), (2, 9, 12), (1, 70, 8)]]


@case("fp32")
def long_rows(b):
    return [b.softmax(b.x(1, 70001), 1), b.reduce(pw.MAX, b.x(2, 40000), [0, 1])]


@case()
def reductions_over_any_axes(b):
    x = b.x(4, 6, 10, 8)
    return [
        b.reduce(pw.ADD, x, [0, 2]),
        b.reshape(b.reduce(pw.MIN, x, [1, 3]), (40,)),
        b.reduce(pw.MUL, x, [0]),
        b.mean(b.norm(x), [1]),
        b.reduce(pw.MAX, b.map(pw.LESS, x, -2), [2]),
        b.reduce(pw.ADD, b.x(3, 50, dtype=INT64), [1]),
    ]


@case()
def arg_reductions_with_ties(b):
    x = b.add(b.mul(b.given(tied(6, 200)), b.given(tied(6, 200))), b.given(tied(6, 200)))
    y = b.given(tied(40, 12))
    return [
        b.apply(ArgReduce(pw.MAX, 1, False), x),
        b.apply(ArgReduce(pw.MIN, 1, True), y),
        *(b.apply(ArgReduce(pw.MAX, 0, last), y) for last in (False, True)),
    ]


@case("fp16")
def statistics_past_the_range_of_16_bits(b):
    x = b.mul(b.x(4, 64), 300)
    squares = b.reduce(pw.ADD, b.mul(x, x), [1])
    return [b.div(x, b.map(pw.SQRT, squares)), b.map(pw.LOG, squares)]


@case("fp16", "bf16")
def angles_and_coordinates_past_the_precision_of_16_bits(b):
    positions = b.cast(b.x(6, 1, dtype=INT64, low=3000, high=4000), FLOAT32)
    angles = b.matmul(positions, b.constant(0.9 ** np.arange(8)[None], FLOAT32))
    angles = b.concat([angles, angles], 1)
    waves = [b.linear(b.map(op, angles), 8) for op in (pw.SIN, pw.COS)]
    place = b.add(b.mul(positions, 0.25), 0.125)
    return [*waves, b.sub(place, b.map(pw.FLOOR, place)), b.cast(place, INT64)]


# Windows


@case()
def pools_channels_first(b):
    return [
        b.pool(pw.MAX, b.x(2, 3, 9, 10), 3, stride=2, pad=1, after=2),
        b.mul(b.pool(pw.ADD, b.x(1, 2, 17), 3, dilation=2, pad=1), 1 / 3),
        b.pool(pw.MAX, b.x(1, 2, 5, 4, 6), 2, stride=2, after=1),
        b.pool(pw.ADD, b.x(1, 2, 9, 9), 8),
    ]


@case()
def pools_channels_last(b):
    x = b.conv(b.x(2, 8, 9, 9), 16, 1)
    pooled = [b.pool(pw.MAX, x, 3, pad=1), b.mul(b.pool(pw.ADD, b.relu(x), 3, pad=1), 1 / 9)]
    return [b.conv(b.concat([*pooled, x], 1), 8, 1), b.mean(x, [2, 3])]


@case()
def depthwise_convolutions(b):
    x = b.map(pw.MIN, b.relu(b.biased(b.conv(b.x(2, 8, 9, 9), 24, 1))), 6)
    x = b.relu(b.biased(b.conv(x, 24, 3, groups=24, pad=1)))
    return b.conv(b.conv(x, 24, 5, groups=24, stride=2, pad=1, after=2), 8, 1)


# Libraries


@case("fp32", "tf32", "fp16", "bf16")
def residual_block(b):
    x = b.relu(b.biased(b.conv(b.x(2, 3, 18, 20), 16, 7, stride=2, pad=3)))
    y = b.relu(b.add(b.biased(b.conv(x, 16, 3, pad=1)), x))
    return b.relu(b.add(b.biased(b.conv(y, 16, 1)), x))


@case("bf16", "fp16")
def convolutions_whose_results_are_added(b):
    x = b.relu(b.conv(b.x(2, 8, 7, 9), 16, 3, pad=1))
    for filters, stride in (24, 1), (32, 2):
        y = b.conv(b.relu(b.conv(x, 8, 1)), 8, 3, groups=8, stride=stride, pad=1)
        shortcut = b.biased(b.conv(x, filters, 1, stride=stride))
        x = b.relu(b.add(b.biased(b.conv(y, filters, 1)), shortcut))
    return x


@case()
def unusual_convolutions(b):
    return [
        b.biased(b.conv(b.x(2, 5, 21), 7, 3, stride=2, dilation=2, pad=2)),
        b.relu(b.conv(b.x(1, 6, 5, 6, 7), 4, 2, pad=0, after=1)),
        b.relu(b.biased(b.conv(b.x(1, 12, 6, 6), 18, 3, groups=3, pad=1))),
        b.biased(b.conv(b.x(3, 8, 1, 1), 1, 1)),
        b.conv(b.x(1, 4, 6, 6), 8, 3, groups=4),
    ]


@case("fp32", "tf32", "fp16", "bf16")
def feed_forward(b):
    x = b.x(2, 5, 32)
    return b.add(b.linear(b.map(pw.GELU, b.linear(x, 48)), 32), x)


@case()
def products_of_views(b):
    x, y = b.x(2, 3, 5, 7), b.x(3, 9, 7)
    return [
        b.relu(b.matmul(x, b.swap_last_axes(y))),
        b.matmul(b.swap_last_axes(b.slice(y, 2, 1, 6)), b.slice(y, 2, 0, None, 2)),
        b.matmul(b.w(4, 9), y),
        b.linear(b.x(1, 2), 3),
        b.linear(b.x(6, 5), 1),
    ]


@case("fp16")
def deep_and_grouped_products(b):
    grouped = b.relu(b.biased(b.conv(b.x(1, 32, 5, 4), 32, 3, groups=8, pad=2, dilation=2)))
    keys = b.x(24, 40)
    return [grouped, b.linear(b.x(3, 1720), 8), b.matmul(b.x(18, 40), b.swap_last_axes(keys))]


@case("fp32")
def integer_products(b):
    def full_range(*shape):
        return b.x(*shape, dtype=INT8, low=-128, high=128)

    return [
        b.matmul(full_range(5, 40), b.constant(b.rng.integers(-128, 128, (40, 12)), INT8)),
        b.matmul(full_range(2, 3, 32), full_range(2, 32, 16)),
        b.matmul(b.x(3, 4, dtype=INT64), b.x(4, 5, dtype=INT64)),
        b.matmul(b.x(3, 4, dtype=FLOAT64), b.x(4, 5, dtype=FLOAT64)),
    ]


@case("fp32", "fp16", "bf16")
def attention_with_padding(b):
    x = b.x(2, 20, 32)
    lengths = b.given(lambda rng: np.arange(20) < rng.integers(1, 20, (2, 1, 1, 1)))
    q, k, v = (b.heads(b.linear(x, 32), 2) for _ in range(3))
    mixed = b.attend(q, k, v, b.where(lengths, b.constant(0, FLOAT32), -3.4e38))
    return b.linear(b.reshape(b.transpose(mixed, (0, 2, 1, 3)), x.shape), 8)


@case("fp16")
def attention_over_several_tiles(b):
    causal = b.constant(np.triu(np.full((35, 141), -np.inf), 100), FLOAT32)
    return b.attend(b.x(1, 1, 35, 24), b.x(1, 1, 141, 24), b.x(1, 1, 141, 8), causal)


@case("fp16")
def attention_of_one_query(b):
    return b.attend(b.x(2, 1, 128), b.x(2, 17, 128), b.x(2, 17, 128))


# Several outputs


@case()
def regions_with_several_outputs(b):
    y = b.norm(b.x(3, 5, 96))
    extremes = [b.reshape(b.reduce(op, y, [2]), (15,)) for op in (pw.MIN, pw.MAX)]
    cell = b.add(b.mul(b.map(pw.SIGMOID, b.x(4, 24)), b.x(4, 24)), b.x(4, 24))
    x = b.x(6, 6)
    sums = b.reduce(pw.ADD, x, [1])
    across = [
        sums,
        b.div(x, sums),
        b.mul(x, b.reshape(sums, (1, 6))),
        b.swap_last_axes(b.add(sums, x)),
    ]
    return [y, b.relu(y), *extremes, cell, b.map(pw.TANH, cell), b.mean(cell, [1]), *across]


@case()
def extremes_of_a_large_tensor(b):
    x = b.x(2, 64, 1024)
    low, high = (b.reduce(op, x, range(3)) for op in (pw.MIN, pw.MAX))
    return [b.div(b.sub(x, low), b.sub(high, low)), b.reduce(pw.MAX, b.x(1 << 17), [0])]


# Result graphs


@case("fp32", "bf16", "fp16")
def any_work_after_a_convolution(b):
    x = b.biased(b.conv(b.x(2, 16, 7, 6), 32, 3, pad=1))
    x = b.mul(x, b.map(pw.SIGMOID, x))
    x = b.map(pw.MIN, b.map(pw.MAX, b.add(b.mul(b.conv(x, 24, 1), 4), 0.5), -1), 3)
    return b.conv(b.mul(b.conv(x, 8, 3, stride=2, pad=1), b.x(2, 8, 1, 1)), 8, 1)


@case()
def gates_and_masks_after_a_product(b):
    x, keep = b.x(2, 9, 32), b.x(2, 9, 1, dtype=BOOL, low=0, high=2)
    gate = b.matmul(x, b.swap_last_axes(b.w(40, 32, scale=0.2)))
    gated = b.mul(b.mul(gate, b.map(pw.SIGMOID, gate)), b.linear(b.x(2, 9, 16), 40))
    rows = b.apply(Gather(0), b.w(8, 16), b.x(2, 9, dtype=INT64))
    scores = b.map(pw.TANH, b.matmul(b.x(2, 3, 5, 16), b.swap_last_axes(b.x(2, 3, 8, 16))))
    return [b.where(keep, b.mul(b.linear(gated, 16), rows), -2), scores]


@case("fp16")
def deep_steps_of_small_tiles(b):
    return b.conv(b.conv(b.x(1, 256, 3, 4), 128, 1), 16, 3, pad=1)


@case("bf16", "fp16")
def more_tiles_than_processors(b):
    x = b.conv(b.x(2, 16, 9, 17), 32, 3, pad=2, dilation=2)
    return b.relu(b.add(b.conv(x, 32, 3, pad=1), x))


@case()
def norms_before_convolutions(b):
    def layer(x, **options):
        scaled = b.mul(x, b.w(x.shape[1], 1, 1))
        return b.conv(b.relu(b.biased(scaled)), 16, 1, **options)

    features = [b.conv(b.x(2, 8, 6, 7), filters, 1) for filters in (280, 8, 16)]
    features.append(layer(b.concat(features, 1)))
    return [layer(b.concat(features, 1), stride=2), layer(features[2])]


@case("fp32", "bf16", "fp16")
def windows_after_1_x_1_convolutions(b):
    def clamped(x):
        return b.map(pw.MIN, b.relu(b.biased(x)), 2)

    x = b.conv(b.x(2, 8, 9, 11), 24, 3, pad=1)
    x = clamped(b.conv(clamped(b.conv(x, 40, 1)), 40, 3, groups=40, pad=1))
    x = b.conv(
        b.add(b.conv(x, 16, 1), b.x(2, 1, 9, 11)), 16, 5, groups=16, stride=2, pad=1, after=2
    )
    return b.conv(b.pool(pw.MAX, b.conv(x, 8, 1), 2, stride=2), 8, 1)


@case("fp32", "bf16", "fp16")
def few_rows_through_a_gated_layer(b):
    x = b.x(1, 1, 1056)
    normed = b.mul(b.norm(x), b.w(1056))
    gate, up = b.linear(normed, 40), b.matmul(normed, b.w(1056, 40, scale=0.03))
    rows = b.add(b.mul(b.norm(b.x(3, 1, 64)), b.w(64)), b.w(64))
    turned = b.norm(b.swap_last_axes(b.x(32, 12)))
    return [
        b.mul(b.mul(gate, b.map(pw.SIGMOID, gate)), up),
        b.add(b.linear(rows, 72), b.x(3, 1, 72)),
        b.relu(b.linear(turned, 8)),
        b.linear(b.mul(b.map(pw.SIGMOID, b.x(5, 160)), b.x(5, 160)), 24),
    ]


@case()
def small_steps_that_share_a_launch(b):
    new, index = b.x(1, 2, 1, 8), b.x(5, dtype=INT64)
    grown = [b.concat([b.x(1, 2, 37, 8), y, b.relu(y)], 2) for y in (new, b.mul(new, 2))]
    return [*grown, b.apply(Gather(0), b.w(8, 3), index), b.map(pw.TANH, b.x(700))]


# Narrow types


def whole_numbers(b, *shape):
    return b.given(lambda rng: rng.integers(-300, 300, shape).astype(FLOAT32) / 2)


def narrow_conv(b, x, filters, size, dtype=INT8, zero=0, **options):
    weights = b.narrow_w(
        filters, x.shape[1], size, size, dtype=dtype, grid=(filters, 1, 1, 1), zero=zero
    )
    bias = b.constant(b.rng.integers(-99, 99, (filters, 1, 1)) / 8, FLOAT32)
    return b.add(b.apply(Conv(window(x, size, **options)), x, weights), bias)


@case()
def quantising_to_each_type(b):
    x = b.given(
        lambda rng: rng.choice([np.inf, -np.inf, *np.arange(-600, 600) / 4], (6, 64)).astype(
            FLOAT32
        )
    )
    scales = b.constant(2.0 ** b.rng.integers(-2, 9, 64), FLOAT32)
    grids = [
        (INT8, -3),
        (UINT8, 7),
        (np.dtype(np.int16), 1),
        (np.dtype(np.uint16), 40000),
        (FLOAT8, 0),
    ]
    return [
        *(b.on_grid(Quantise(dtype), x, scales, b.constant(zero, dtype)) for dtype, zero in grids),
        *(b.quantised(x, 0.5, zero, dtype) for dtype, zero in grids),
        b.cast(b.cast(b.mul(x, 4), FLOAT8), FLOAT32),
    ]


@case()
def int8_residual_block(b):
    x = b.quantised(whole_numbers(b, 2, 3, 20, 18), 1, 5)
    x = b.quantised(narrow_conv(b, x, 32, 7, stride=2, pad=3), 2, -128)
    x = b.quantised(b.pool(pw.MAX, x, 3, pad=1), 2, -128)
    y = b.quantised(narrow_conv(b, x, 16, 1), 2, -128)
    y = b.quantised(narrow_conv(b, y, 32, 3, pad=1), 4, 3)
    y = b.quantised(b.relu(b.add(x, y)), 4, 0, UINT8)
    return b.quantised(narrow_conv(b, y, 64, 1, stride=2), 8, -7)


@case()
def int8_with_zero_points_in_the_weights(b):
    x = b.quantised(whole_numbers(b, 1, 5, 6, 5), 2, 100, UINT8)
    rows = b.quantised(whole_numbers(b, 2, 5, 40), 2, -9)
    keys = b.quantised(whole_numbers(b, 2, 40, 7), 2, 130, UINT8)
    return [
        b.quantised(narrow_conv(b, x, 6, 3, UINT8, None, pad=1), 16),
        b.quantised(b.matmul(rows, b.narrow_w(40, 12, grid=(12,), zero=None)), 4),
        b.quantised(b.matmul(rows, keys), 1024),
    ]


@case("fp32")
def integer_convolutions_in_groups_and_3_d(b):
    def conv(shape, filters, groups):
        x = b.x(*shape, dtype=UINT8, low=0, high=256)
        weights = b.rng.integers(-128, 128, (filters, shape[1] // groups, *[2] * (x.rank - 2)))
        return b.apply(Conv(window(x, 2, pad=1), groups), x, b.constant(weights, INT8))

    shapes = [
        ((2, 6, 4, 5), 6, 6),
        ((2, 6, 4, 5), 4, 2),
        ((1, 32, 5), 16, 2),
        ((1, 3, 2, 3, 4), 5, 1),
    ]
    return [conv(*each) for each in shapes]


@case()
def fp8_products(b):
    x = b.quantised(b.given(tied(2, 35, 48)), 0.5, 0, FLOAT8)
    heads = [b.matmul(x, b.narrow_w(48, 32, dtype=FLOAT8, scale=0.25)) for _ in range(2)]
    image = b.quantised(b.given(tied(1, 16, 5, 5)), 0.5, 0, FLOAT8)
    heads.append(narrow_conv(b, image, 8, 3, FLOAT8, pad=1))
    return [b.quantised(y, 2.0**-n, 0, FLOAT8) for n, y in enumerate(heads)]


@case("fp32", "bf16", "fp16")
def weights_that_a_batch_shares(b):
    x = b.quantised(b.given(tied(3, 40, 16)), 0.5, 3, UINT8)
    table = b.w(48, 32)
    return [
        b.relu(b.matmul(b.w(24, 32, scale=0.2), b.x(3, 32, 16))),
        b.matmul(b.x(2, 3, 5, 16), b.w(1, 1, 16, 8)),
        b.matmul(b.x(2, 3, 5, 16), b.w(1, 3, 16, 8)),
        b.matmul(b.narrow_w(24, 40, grid=(24, 1)), x),
        b.matmul(b.apply(Gather(0), table, b.x(20, dtype=INT64)), b.swap_last_axes(table)),
    ]


def blocked(b, columns, depth, block, dtype, zero):
    weights = b.narrow_w(
        columns, depth // block, block, dtype=dtype, grid=(columns, depth // block, 1), zero=zero
    )
    return b.swap_last_axes(b.reshape(weights, (columns, depth)))


@case("fp32", "bf16", "fp16")
def four_bit_weights(b):
    x = b.x(1, 1312)
    return [
        b.add(b.matmul(x, blocked(b, 21, 1312, 32, UINT4, None)), b.w(21)),
        b.map(pw.TANH, b.matmul(b.x(11, 384), blocked(b, 16, 384, 128, UINT4, 8))),
        b.apply(
            Gather(0), b.narrow_w(9, 24, dtype=UINT4, grid=(9, 1), zero=None), b.x(5, dtype=INT64)
        ),
    ]


@case("bf16", "fp16")
def four_bit_weights_of_a_gated_layer(b):
    x = b.relu(b.linear(b.x(3, 8), 320))
    gate = b.relu(b.matmul(x, blocked(b, 24, 320, 64, UINT4, None)))
    return b.mul(b.matmul(x, blocked(b, 24, 320, 64, UINT4, 8)), gate)


@case("bf16", "fp16")
def four_bit_weights_by_many_rows(b):
    deep = b.matmul(b.x(20, 1824), blocked(b, 8, 1824, 32, UINT4, None))
    tall = b.matmul(b.x(70, 128), blocked(b, 72, 128, 64, UINT4, 8))
    return [deep, b.relu(b.add(b.add(tall, b.w(72)), b.x(70, 72)))]


@case("fp32", "fp16", "bf16")
def eight_bit_weights(b):
    return [
        b.matmul(b.x(2, 2624), blocked(b, 8, 2624, 64, UINT8, None)),
        b.matmul(b.x(35, 96), b.narrow_w(96, 24, grid=(24,), zero=3)),
        b.matmul(b.x(3, 64), b.narrow_w(64, 8, dtype=FLOAT8)),
    ]
