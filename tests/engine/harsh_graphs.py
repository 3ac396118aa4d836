"""Further patterns for random models: values that 16 bits cannot hold, masks, and quantising."""

import numpy as np

from tests.engine.random_graphs import PATTERNS, Grower, random_model

LOWEST = np.finfo(np.float32).min


class _HarshGrower(Grower):
    def excursion(self, x, shape):
        """Scale far up or down, do work that keeps the scale, and scale back."""
        size = self.pick(1e5, 1e7, 1e-6, 1e-9)
        there, back = self.pick(self.fixed, self.fed), self.pick("Mul", "Div")
        x = self.node("Mul", x, there(np.full(self.pick((), shape[-1:]), size), np.float32))
        for _ in range(self.pick(1, 2)):
            x, shape = self.pick(self.product, self.product, self.transpose, self.reduce)(x, shape)
            x = self.node(self.pick("Relu", "Neg"), x)
        factor = np.full(self.pick((), shape[-1:]), size if back == "Div" else 1 / size)
        return self.node(back, x, self.pick(self.fixed, self.fed)(factor, np.float32)), shape

    def product(self, x, shape):
        width = self.pick(8, 16, 5)
        weights = self.weights(shape[-1], width, scale=shape[-1] ** -0.5)
        return self.node("MatMul", x, weights), (*shape[:-1], width)

    def mask(self, scores, shape):
        """The first row is masked whole."""
        kept = self.rng.random(shape[-2:]) < 0.7
        kept[0] = False
        kept = self.pick(self.fixed, self.fed)(kept, bool)
        zero, fill = (self.fixed(n, np.float32) for n in (0, self.pick(LOWEST, -1e9, -1e4)))
        if self.pick(True, False):
            return self.node("Where", kept, scores, fill)
        return self.node("Add", scores, self.node("Where", kept, zero, fill))

    def masked_softmax(self, x, shape):
        return self.node("Softmax", self.mask(x, shape)), shape

    def masked_attention(self, x, shape):
        if len(shape) < 2:
            return x, shape
        (q, _), (k, _), (v, result) = (self.heads(x, shape) for _ in range(3))
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        scores = self.node("MatMul", self.node("Tanh", q), self.node("Transpose", k, perm=order))
        weights = self.node("Softmax", self.mask(scores, (shape[-2], shape[-2])))
        return self.node("MatMul", weights, v), result

    def heads(self, x, shape):
        weights = self.weights(shape[-1], 8, scale=shape[-1] ** -0.5 / 2)
        return self.node("MatMul", x, weights), (*shape[:-1], 8)

    def round_trip(self, x, shape):
        dtype, zero = self.pick((np.int8, 0), (np.int8, -3), (np.uint8, 128), (np.uint8, 100))
        given = self.fixed(self.rng.uniform(0.02, 0.04), np.float32), self.fixed(zero, dtype)
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *given), *given), shape

    def dequantised(self, shape, depth, axis):
        """int8 weights, with one scale in all or one a channel."""
        channels = self.pick((), shape[axis : axis + 1])
        scale = self.fixed(self.rng.uniform(0.5, 1.5, channels) / 74 / depth**0.5, np.float32)
        values = self.fixed(self.rng.integers(-127, 128, shape), np.int8)
        zero = self.fixed(np.zeros(channels), np.int8)
        return self.node("DequantizeLinear", values, scale, zero, axis=axis)

    def quantised_product(self, x, shape):
        width = self.pick(16, 32, 5)
        x = self.pick(x, self.round_trip(x, shape)[0])
        weights = self.dequantised((shape[-1], width), shape[-1], axis=1)
        return self.node("MatMul", x, weights), (*shape[:-1], width)

    def quantised_conv(self, x, shape):
        if len(shape) < 3:
            return x, shape
        (window, places), filters = self.window(shape), self.pick(16, 3)
        kernel = (shape[1], *window["kernel_shape"])
        weights = self.dequantised((filters, *kernel), np.prod(kernel), axis=0)
        y = self.node(
            "Conv", self.round_trip(x, shape)[0], weights, self.weights(filters), **window
        )
        return y, (shape[0], filters, *places)


def harsh_model(seed):
    patterns = [*PATTERNS, *["excursion"] * 5, *["masked_softmax", "masked_attention"] * 2]
    return random_model(seed, grower=_HarshGrower, kinds=patterns)


def quantised_model(seed):
    patterns = [*PATTERNS, *["round_trip", "quantised_product", "quantised_conv"] * 3]
    return random_model(seed, grower=_HarshGrower, kinds=patterns)
