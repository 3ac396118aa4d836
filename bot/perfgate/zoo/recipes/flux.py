"""One denoising step of a FLUX-style diffusion transformer of any size, stored in fp16.

Text and image tokens attend together. In the first blocks each has weights of its own, and in the
later ones they are one sequence. A condition shifts, scales and gates every block.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from perfgate.zoo.recipes.streaming_builder import StreamingBuilder
from perfgate.zoo.recipes.transformer_layers import attend, linear, silu, split_heads

_PATCH_VALUES, _TEXT_WIDTH, _POOLED_WIDTH, _TIME_WIDTH = 64, 4096, 768, 256
_ROTARY_BASE = 10_000.0
_NORM_EPSILON = 1e-6
_MODULATION_GAIN = 0.25
"""Small gates, as training leaves them, keep the sum of 57 blocks near the size of its input."""


@dataclass(frozen=True)
class FluxSize:
    double_blocks: int
    single_blocks: int
    width: int
    head_width: int
    side: int
    """Of the square image, in patches."""
    words: int

    @property
    def patches(self) -> int:
        return self.side**2


def write_flux(size: FluxSize, path: Path) -> None:
    graph, width = StreamingBuilder("flux", np.float16, path), size.width
    latents = graph.input("latents", ["batch", size.patches, _PATCH_VALUES])
    prompt = graph.input("prompt", ["batch", size.words, _TEXT_WIDTH])

    def embedded(name: str, features: int) -> str:
        hidden = linear(graph, graph.input(name, ["batch", features]), features, width)
        return linear(graph, silu(graph, hidden), width, width)

    both = embedded("pooled_prompt", _POOLED_WIDTH), embedded("time_embedding", _TIME_WIDTH)
    blocks = _Blocks(graph, size, silu(graph, graph.op("Add", *both)))
    streams = [
        linear(graph, prompt, _TEXT_WIDTH, width),
        linear(graph, latents, _PATCH_VALUES, width),
    ]
    for _ in range(size.double_blocks):
        streams = blocks.double(streams)
    x = graph.op("Concat", *streams, axis=1)
    for _ in range(size.single_blocks):
        x = blocks.single(x)
    image = blocks.norm(blocks.apart(x)[1], *blocks.modulation(2))
    velocity = linear(graph, image, width, _PATCH_VALUES)
    graph.output("velocity", velocity, ["batch", size.patches, _PATCH_VALUES])
    graph.save()


class _Blocks:
    def __init__(self, graph: StreamingBuilder, size: FluxSize, condition: str) -> None:
        self._graph, self._size, self._condition = graph, size, condition
        angles = _angles(size)
        self._cos, self._sin = graph.constant(np.cos(angles)), graph.constant(np.sin(angles))
        self._ones = graph.constant(np.ones(size.width))

    def double(self, streams: Sequence[str]) -> list[str]:
        graph, width = self._graph, self._size.width
        modulations = [self.modulation(6) for _ in streams]
        normal = (self.norm(x, *m[:2]) for x, m in zip(streams, modulations, strict=True))
        pairs = zip(*map(self._heads, normal), strict=True)
        attended = self._attend(*(graph.op("Concat", *pair, axis=2) for pair in pairs))
        results = []
        for x, own, m in zip(streams, self.apart(attended), modulations, strict=True):
            x = self._gated(x, m[2], linear(graph, own, width, width))
            hidden = self._hidden(self.norm(x, *m[3:5]))
            results.append(self._gated(x, m[5], linear(graph, hidden, 4 * width, width)))
        return results

    def single(self, x: str) -> str:
        graph, width = self._graph, self._size.width
        shift, scale, gate = self.modulation(3)
        normal = self.norm(x, shift, scale)
        both = graph.op("Concat", self._attend(*self._heads(normal)), self._hidden(normal), axis=2)
        return self._gated(x, gate, linear(graph, both, 5 * width, width))

    def modulation(self, count: int) -> list[str]:
        graph, width = self._graph, self._size.width
        values = linear(graph, self._condition, width, count * width)
        values = graph.op("Mul", values, graph.constant(_MODULATION_GAIN))
        return graph.multi_op("Split", count, graph.reshape(values, 0, 1, -1), axis=-1)

    def norm(self, x: str, shift: str, scale: str) -> str:
        graph = self._graph
        normal = graph.op("LayerNormalization", x, self._ones, epsilon=_NORM_EPSILON)
        gain = graph.op("Add", scale, graph.constant(1.0))
        return graph.op("Add", graph.op("Mul", normal, gain), shift)

    def apart(self, x: str) -> list[str]:
        """The text's tokens, and the image's."""
        lengths = self._graph.ints(self._size.words, self._size.patches)
        return self._graph.multi_op("Split", 2, x, lengths, axis=1)

    def _gated(self, x: str, gate: str, change: str) -> str:
        return self._graph.op("Add", x, self._graph.op("Mul", gate, change))

    def _hidden(self, x: str) -> str:
        """A wider layer, with the tanh form of GELU."""
        graph, width = self._graph, self._size.width
        x = linear(graph, x, width, 4 * width)
        cube = graph.op("Mul", graph.op("Pow", x, graph.constant(3.0)), graph.constant(0.044715))
        inner = graph.op("Mul", graph.op("Add", x, cube), graph.constant((2 / np.pi) ** 0.5))
        step = graph.op("Add", graph.op("Tanh", inner), graph.constant(1.0))
        return graph.op("Mul", graph.op("Mul", x, graph.constant(0.5)), step)

    def _heads(self, x: str) -> list[str]:
        graph, size = self._graph, self._size
        query, key, value = (
            split_heads(graph, linear(graph, x, size.width, size.width), size.head_width)
            for _ in range(3)
        )
        return [self._rms_norm(query), self._rms_norm(key), value]

    def _rms_norm(self, x: str) -> str:
        graph = self._graph
        power = graph.op("ReduceMean", graph.op("Mul", x, x), axes=[-1])
        root = graph.op("Sqrt", graph.op("Add", power, graph.constant(_NORM_EPSILON)))
        gain = graph.weight(self._size.head_width, std=0.1, mean=1.0)
        return graph.op("Mul", graph.op("Div", x, root), gain)

    def _attend(self, query: str, key: str, value: str) -> str:
        rotated = self._rotate(query), self._rotate(key)
        return attend(self._graph, *rotated, value, self._size.head_width, None)

    def _rotate(self, x: str) -> str:
        """Each adjacent pair of numbers turns by its angle."""
        graph = self._graph
        even, odd = graph.multi_op("Split", 2, graph.reshape(x, 0, 0, 0, -1, 2), axis=-1)
        turned = graph.op("Concat", graph.op("Neg", odd), even, axis=-1)
        turned = graph.op("Mul", graph.reshape(turned, 0, 0, 0, -1), self._sin)
        return graph.op("Add", graph.op("Mul", x, self._cos), turned)


def _angles(size: FluxSize) -> NDArray[np.float64]:
    """[tokens, head_width]. Half of a head tells a patch's row, and half its column."""
    count = size.head_width // 4
    frequencies = _ROTARY_BASE ** (-np.arange(count) / count)
    places = divmod(np.arange(size.patches), size.side)
    patches = np.concatenate([np.outer(place, frequencies) for place in places], 1)
    return np.repeat(np.pad(patches, [(size.words, 0), (0, 0)]), 2, axis=1)
