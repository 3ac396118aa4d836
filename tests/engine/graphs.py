"""Build small graphs in tests, and run them on each target."""

import numpy as np
from ml_dtypes import iinfo

from perfgate_engine.builder import Builder
from perfgate_engine.compiler import load_plan, plan_graph
from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import FLOAT32, INT8, TensorType, is_float
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.quantise import Dequantise, Quantise
from perfgate_engine.ops.window import Conv, Pool, Window
from perfgate_engine.options import Options, Precision, Target

# Relative L2 error of a few steps, from the mantissa of each type.
LIMITS = {"fp32": 2e-5, "tf32": 3e-3, "fp16": 3e-3, "bf16": 2.5e-2}


class Sketch(Builder):
    """A builder whose inputs and weights come with seeded values."""

    def __init__(self):
        super().__init__()
        self.inputs, self.draws = {}, {}
        self.rng = np.random.default_rng(0)

    def x(self, *shape, dtype=FLOAT32, low=-8, high=8):
        def draw(rng):
            values = rng.standard_normal(shape) if is_float(np.dtype(dtype)) else None
            return (rng.integers(low, high, shape) if values is None else values).astype(dtype)

        return self.given(draw)

    def given(self, draw):
        name, sample = f"x{len(self.inputs)}", draw(np.random.default_rng(0))
        self.draws[name] = draw
        self.inputs[name] = self.input(name, TensorType(sample.dtype, sample.shape))
        return self.inputs[name]

    def w(self, *shape, scale=1.0):
        return self.constant(self.rng.standard_normal(shape) * scale, FLOAT32)

    def relu(self, x):
        return self.map(pw.MAX, x, 0)

    def conv(self, x, filters, size, groups=1, **options):
        shape = (filters, x.shape[1] // groups, *[size] * (x.rank - 2))
        weights = self.w(*shape, scale=np.prod(shape[1:]) ** -0.5)
        return self.apply(Conv(window(x, size, **options), groups), x, weights)

    def pool(self, combine, x, size, **options):
        return self.apply(Pool(combine, window(x, size, **options)), x)

    def biased(self, x):
        return self.add(x, self.w(x.shape[1], *[1] * (x.rank - 2)))

    def linear(self, x, width):
        weights = self.w(x.shape[-1], width, scale=x.shape[-1] ** -0.5)
        return self.add(self.matmul(x, weights), self.w(width))

    def quantised(self, x, scale, zero=0, dtype=INT8):
        """`x` after a round trip through the grid."""
        grid = self.constant(scale, FLOAT32), self.constant(zero, dtype)
        return self.on_grid(Dequantise(FLOAT32), self.on_grid(Quantise(dtype), x, *grid), *grid)

    def narrow_w(self, *shape, dtype=INT8, grid=(), zero=0, scale=2.0**-9):
        """Dequantised weights. Scales are powers of two, so that sums are exact in any order."""
        limits = (-8, 9) if is_float(dtype) else (iinfo(dtype).min, iinfo(dtype).max + 1)
        values = self.constant(self.rng.integers(*limits, shape).astype(dtype))
        scales = self.constant(scale * 2.0 ** self.rng.integers(-1, 2, grid), FLOAT32)
        zeros = self.rng.integers(*limits, grid) if zero is None else np.array(zero)
        return self.on_grid(Dequantise(FLOAT32), values, scales, self.constant(zeros.astype(dtype)))

    def norm(self, x, axes=(-1,)):
        centred = self.sub(x, self.mean(x, axes))
        variance = self.mean(self.mul(centred, centred), axes)
        return self.div(centred, self.map(pw.SQRT, self.add(variance, 1e-5)))

    def attend(self, q, k, v, bias=None):
        scores = self.mul(self.matmul(q, self.swap_last_axes(k)), q.shape[-1] ** -0.5)
        return self.matmul(self.softmax(scores if bias is None else self.add(scores, bias), -1), v)

    def heads(self, x, count):
        return self.transpose(self.reshape(x, (*x.shape[:2], count, -1)), (0, 2, 1, 3))

    def repeated(self, x, group):
        """Each head `group` times, as exports spell it."""
        batch, heads, *rest = x.shape
        spread = self.reshape(x, (batch, heads, 1, *rest))
        return self.reshape(
            self.broadcast(spread, (batch, heads, group, *rest)), (batch, -1, *rest)
        )

    def feeds(self, seed=0):
        rng = np.random.default_rng(seed)
        return {name: draw(rng) for name, draw in self.draws.items()}


def window(x, size, stride=1, dilation=1, pad=0, after=None):
    numbers = (size, stride, dilation, pad, pad if after is None else after)
    return Window(*((number,) * (x.rank - 2) for number in numbers))


def sketch(build):
    """(graph, its Sketch) from a function that returns the output or outputs."""
    b = Sketch()
    outputs = build(b)
    outputs = [outputs] if isinstance(outputs, Node) else outputs
    return Graph(b.inputs, {f"y{n}": node for n, node in enumerate(outputs)}), b


def options_for(target="cuda", precision="fp32", **more):
    return Options(Target(target), Precision(precision), **more)


def plan_of(build, target="cuda", precision="fp32", **more):
    return plan_graph(sketch(build)[0], options_for(target, precision, **more))


def assert_agrees(actual, expected, precision="fp32"):
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        got = actual[name]
        assert got.shape == wanted.shape
        if not is_float(wanted.dtype):
            np.testing.assert_array_equal(got, wanted)
            continue
        limit = LIMITS[{"float16": "fp16", "bfloat16": "bf16"}.get(got.dtype.name, precision)]
        got, wanted = got.astype(np.float64), wanted.astype(np.float64)
        finite = np.isfinite(wanted)
        np.testing.assert_array_equal(got[~finite], wanted[~finite])
        error = np.linalg.norm(got[finite] - wanted[finite])
        assert error <= limit * np.linalg.norm(wanted[finite]), (name, error)


def assert_runs(build, options):
    """Load the graph on its real target, and replay it on two sets of inputs."""
    graph, b = sketch(build)
    executable = load_plan(plan_graph(graph, options), options, b.feeds())
    for seed in (1, 2):
        executable.write(b.feeds(seed))
        executable.launch()
        executable.synchronize()
        outputs = executable.read()
        assert [x.dtype for x in outputs.values()] == [x.dtype for x in graph.outputs.values()]
        assert_agrees(outputs, evaluate(graph, b.feeds(seed)), options.precision)
    executable.close()
