"""One update by ONNX's training optimisers.

Each takes a rate and a count of updates, and then all tensors, all their gradients, and all of each
kind of running average. It gives the new tensors, and then the new averages in the same order.
"""

from collections.abc import Callable, Sequence

from perfgate_engine.frontend.context import Context
from perfgate_engine.frontend.registry import choose, converts
from perfgate_engine.ir.graph import Node
from perfgate_engine.ops import pointwise as pw

TRAINING = "ai.onnx.preview.training"


@converts("Momentum", domain=TRAINING)
def momentum(
    b: Context, *inputs: Node, alpha: float, beta: float, mode: str, norm_coefficient: float
) -> list[Node]:
    looks_ahead = choose("mode", mode, standard=False, nesterov=True)

    def update(rate: Node, count: Node, x: Node, gradient: Node, velocity: Node) -> list[Node]:
        added = b.where(b.less(0, count), b.mul(gradient, beta), gradient)
        velocity = b.add(b.mul(velocity, alpha), added)
        step = b.add(gradient, b.mul(velocity, alpha)) if looks_ahead else velocity
        return [b.sub(x, b.mul(rate, step)), velocity]

    return _update_each(b, inputs, 1, norm_coefficient, update)


@converts("Adagrad", domain=TRAINING)
def adagrad(
    b: Context,
    *inputs: Node,
    decay_factor: float = 0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0,
) -> list[Node]:
    def update(rate: Node, count: Node, x: Node, gradient: Node, squares: Node) -> list[Node]:
        rate = b.div(rate, b.add(b.mul(count, decay_factor), 1))
        squares = b.add(squares, b.mul(gradient, gradient))
        step = b.div(b.mul(rate, gradient), b.add(b.map(pw.SQRT, squares), epsilon))
        return [b.sub(x, step), squares]

    return _update_each(b, inputs, 1, norm_coefficient, update)


@converts("Adam", domain=TRAINING)
def adam(
    b: Context,
    *inputs: Node,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0,
    norm_coefficient_post: float = 0,
) -> list[Node]:
    def update(
        rate: Node, count: Node, x: Node, gradient: Node, mean: Node, square: Node
    ) -> list[Node]:
        mean = b.add(b.mul(mean, alpha), b.mul(gradient, 1 - alpha))
        square = b.add(b.mul(square, beta), b.mul(b.mul(gradient, gradient), 1 - beta))
        first, second = (b.sub(1, b.map(pw.POW, decay, count)) for decay in (alpha, beta))
        rate = b.where(b.less(0, count), b.div(b.mul(rate, b.map(pw.SQRT, second)), first), rate)
        step = b.div(b.mul(rate, mean), b.add(b.map(pw.SQRT, square), epsilon))
        return [b.mul(b.sub(x, step), 1 - norm_coefficient_post), mean, square]

    return _update_each(b, inputs, 2, norm_coefficient, update)


def _update_each(
    b: Context,
    inputs: Sequence[Node],
    averages: int,
    weight_decay: float,
    update: Callable[..., list[Node]],
) -> list[Node]:
    rate, count, *tensors = inputs
    trained, rest = divmod(len(tensors), 2 + averages)
    if rest:
        raise ValueError(f"it takes {2 + averages} inputs for each tensor, after the first two")
    updates = []
    for x, gradient, *running in (tensors[first::trained] for first in range(trained)):
        gradient = b.add(gradient, b.mul(x, weight_decay))
        updates.append(update(b.cast(rate, x.dtype), b.cast(count, x.dtype), x, gradient, *running))
    return [result for kind in zip(*updates, strict=True) for result in kind]
