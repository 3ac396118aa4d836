"""Seeded random ONNX models, made of the patterns that passes, fusion and layout react to."""

import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper

MAX_SIZE = 6000


class Grower:
    """Each method adds a few nodes to a tensor `x` of a known shape, and gives (name, shape)."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.initializers, self.shapes = [], [], {}
        self.feeds = {}

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def fixed(self, value, dtype=np.int64):
        self.initializers.append(numpy_helper.from_array(np.asarray(value, dtype), self.name()))
        return self.initializers[-1].name

    def fed(self, value, dtype):
        name = f"fed{len(self.feeds)}"
        self.feeds[name] = np.asarray(value, dtype)
        return name

    def weights(self, *shape, scale=1.0):
        return self.fixed(self.rng.standard_normal(shape) * scale, np.float32)

    def name(self):
        return f"t{len(self.nodes) + len(self.initializers)}"

    def node(self, operator, *inputs, **attributes):
        name = self.name()
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def like(self, fits):
        return self.pick(*(name for name, shape in self.shapes.items() if fits(shape)))

    def axis(self, shape):
        return int(self.rng.integers(len(shape)))

    def activate(self, x, shape):
        if self.rng.random() < 0.2:
            return self.node("Clip", x, *(self.fixed(n, np.float32) for n in (0, 6))), shape
        return self.node(self.pick("Relu", "Relu", "Tanh", "Sigmoid", "Gelu", "Neg"), x), shape

    def combine(self, x, shape):
        def broadcasts(other):
            pairs = zip(reversed(other), reversed(shape), strict=False)
            return len(other) <= len(shape) and all(a in (1, b) for a, b in pairs)

        operands = self.rng.permutation([x, self.like(broadcasts)]).tolist()
        return self.node(self.pick("Add", "Add", "Add", "Max"), *operands), shape

    def affine(self, x, shape):
        along = self.pick(1 % len(shape), len(shape) - 1, None)
        extents = [n if axis == along else 1 for axis, n in enumerate(shape)]
        constant = self.fixed(self.rng.uniform(0.5, 1.5, extents), np.float32)
        return self.node(self.pick("Mul", "Add", "Sub", "Div"), x, constant), shape

    def transpose(self, x, shape):
        order = self.rng.permutation(len(shape)).tolist()
        return self.node("Transpose", x, perm=order), tuple(shape[axis] for axis in order)

    def reshape(self, x, shape):
        left, extents = math.prod(shape), []
        for _ in range(self.pick(1, 2, 3, 3)):
            extents.append(self.pick(*(n for n in range(1, min(left, 32) + 1) if left % n == 0)))
            left //= extents[-1]
        return self.node("Reshape", x, self.fixed([*extents, left])), (*extents, left)

    def cut(self, x, shape):
        axis = self.axis(shape)
        start, step = int(self.rng.integers(shape[axis])), self.pick(1, 1, 2, -1)
        end = 10**6 * (1 if step > 0 else -1)
        bounds = (self.fixed([n]) for n in (start, end, axis, step))
        return self.node("Slice", x, *bounds), _with(
            shape, axis, len(range(shape[axis])[start:end:step])
        )

    def gather(self, x, shape):
        axis = self.axis(shape)
        indices = self.rng.integers(-shape[axis], shape[axis], self.pick(1, 2, 8))
        return self.node("Gather", x, self.fixed(indices), axis=axis), _with(
            shape, axis, len(indices)
        )

    def pad(self, x, shape):
        pads = self.rng.integers(0, 2, (2, len(shape))) * (np.arange(len(shape)) >= self.pick(0, 2))
        fill = self.fixed(self.pick(0, 0, 0.5), np.float32)
        return self.node("Pad", x, self.fixed(pads.ravel()), fill), tuple(
            (shape + pads.sum(0)).tolist()
        )

    def expand(self, x, shape):
        extents = tuple(3 if n == 1 else n for n in shape)
        return self.node("Expand", x, self.fixed(extents)), extents

    def concat(self, x, shape):
        axis = self.pick(1 % len(shape), self.axis(shape))

        def fits(other):
            return len(other) == len(shape) and _with(other, axis, 0) == _with(shape, axis, 0)

        parts = self.rng.permutation([x, *(self.like(fits) for _ in range(self.pick(1, 2, 3)))])
        extent = sum(self.shapes[part][axis] for part in parts)
        return self.node("Concat", *parts.tolist(), axis=axis), _with(shape, axis, extent)

    def reduce(self, x, shape):
        axes = sorted({self.axis(shape), self.axis(shape)})
        keep = len(axes) == len(shape) or self.pick(True, False)
        y = self.node(self.pick("ReduceMean", "ReduceMax"), x, self.fixed(axes), keepdims=keep)
        return y, tuple(1 if a in axes else n for a, n in enumerate(shape) if keep or a not in axes)

    def normalise(self, x, shape):
        if shape[-1] < 8 or self.pick(True, False):
            return self.node("Softmax", x, axis=self.axis(shape)), shape
        return self.node("LayerNormalization", x, self.weights(shape[-1]), epsilon=0.1), shape

    def linear(self, x, shape):
        width = self.pick(shape[-1], 8, 16, 5)
        y = self.node("MatMul", x, self.weights(shape[-1], width, scale=shape[-1] ** -0.5))
        return self.node("Add", y, self.weights(width)), (*shape[:-1], width)

    def attend(self, x, shape):
        if len(shape) < 2:
            return x, shape
        keys = self.like(lambda other: other == shape)
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        scores = self.node("MatMul", self.node("Tanh", x), self.node("Transpose", keys, perm=order))
        scores = self.node("Div", scores, self.fixed(shape[-1], np.float32))
        if self.pick(True, False):
            scores = self.node("Add", scores, self.weights(self.pick(1, shape[-2]), shape[-2]))
        return self.node("MatMul", self.node("Softmax", scores), keys), shape

    def window(self, shape):
        size = min(self.pick(1, 2, 3, 3), *shape[2:])
        stride, before, after = self.pick(1, 1, 2), size // 2, self.pick((size - 1) // 2, size // 2)
        rank = len(shape) - 2
        places = [(n + before + after - size) // stride + 1 for n in shape[2:]]
        pads = [before] * rank + [after] * rank
        return {"kernel_shape": [size] * rank, "strides": [stride] * rank, "pads": pads}, places

    def conv(self, x, shape):
        if len(shape) < 3:
            return x, shape
        (window, places), channels = self.window(shape), shape[1]
        groups = self.pick(1, 1, 1, channels, math.gcd(channels, 4))
        filters = channels if groups > 1 else self.pick(channels, 8, 16, 3)
        kernel = (channels // groups, *window["kernel_shape"])
        operands = [self.weights(filters, *kernel, scale=math.prod(kernel) ** -0.5)]
        operands += [self.weights(filters)] * self.pick(0, 1)
        return self.node("Conv", x, *operands, group=groups, **window), (shape[0], filters, *places)

    def pool(self, x, shape):
        if len(shape) < 3:
            return x, shape
        window, places = self.window(shape)
        return self.node(self.pick("MaxPool", "AveragePool"), x, **window), (*shape[:2], *places)


PATTERNS = [
    *["activate", "combine", "affine", "conv", "concat", "linear"] * 2,
    *["transpose", "reshape", "cut", "gather", "pad", "expand"],
    *["reduce", "normalise", "attend", "pool"],
]


def random_model(seed, patterns=14, grower=Grower, kinds=PATTERNS):
    """A model and its feeds."""
    g = grower(seed)
    shape = g.pick((2, 8, 6, 6), (1, 3, 9, 8), (2, 16, 4, 8), (2, 6, 16), (1, 2, 10, 8), (5, 24))
    g.shapes["x"] = shape
    for _ in range(patterns):
        x = g.pick(*list(g.shapes)[-g.pick(1, 1, 1, 4) :])
        y, result = getattr(g, g.pick(*kinds))(x, g.shapes[x])
        if math.prod(result) <= MAX_SIZE:
            g.shapes[y] = result
    names = list(g.shapes)
    outputs = dict.fromkeys([names[-1], g.pick(*names[1:]), g.pick(*names[-4:])])
    feeds = {"x": g.rng.standard_normal(shape, np.float32), **g.feeds}
    graph = helper.make_graph(
        g.nodes,
        f"random{seed}",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, g.shapes[name])
            for name in outputs
        ],
        g.initializers,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    return model, feeds


def _with(shape, axis, extent):
    return (*shape[:axis], extent, *shape[axis + 1 :])
