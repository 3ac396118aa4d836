"""Writes a graph whose weights do not fit in memory, drawing them straight into external data."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray

from perfgate.zoo.recipes.graph_builder import GraphBuilder

_CHUNK_VALUES = 1 << 20
# Runtimes map external data into memory a page at a time.
_ALIGNMENT_BYTES = 4096

NIBBLE_STD = math.sqrt((15**2 - 1) / 12)
"""Of the numbers 1 to 15. They lie evenly around the zero point of 8, which 0 to 15 do not."""

_Draw = Callable[[np.random.Generator, int], NDArray[Any]]


@dataclass(frozen=True)
class _Chunk:
    offset_bytes: int
    count: int
    draw: _Draw


class StreamingBuilder(GraphBuilder):
    """A builder that only declares its weights; `save` draws them."""

    def __init__(self, name: str, dtype: DTypeLike, path: Path) -> None:
        super().__init__(name, dtype)
        self._path = path
        self._data_path = path.with_name(f"{path.name}.data")
        self._chunks: list[_Chunk] = []
        self._end_bytes = 0

    def weight(self, *shape: int, std: float, mean: float = 0.0) -> str:
        def draw(random: np.random.Generator, count: int) -> NDArray[Any]:
            # Uniform values are several times quicker to draw than normal ones.
            uniform = random.random(count, np.float32)
            return ((uniform - 0.5) * (math.sqrt(12) * std) + mean).astype(self.dtype)

        return self._declare(shape, self.dtype, draw)

    def nibbles(self, *shape: int) -> str:
        """Bytes that each hold two weights of 4 bits."""

        def draw(random: np.random.Generator, count: int) -> NDArray[Any]:
            low, high = random.integers(1, 16, (2, count), np.uint8)
            return np.asarray(low | high << 4)

        return self._declare(shape, np.dtype(np.uint8), draw)

    def _declare(self, shape: tuple[int, ...], dtype: np.dtype[Any], draw: _Draw) -> str:
        count, itemsize = math.prod(shape), dtype.itemsize
        offset = math.ceil(self._end_bytes / _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES
        self._end_bytes = offset + count * itemsize
        self._chunks += [
            _Chunk(offset + start * itemsize, min(_CHUNK_VALUES, count - start), draw)
            for start in range(0, count, _CHUNK_VALUES)
        ]
        tensor = onnx.TensorProto(
            name=self.next_weight_name(),
            dims=shape,
            data_type=onnx.helper.np_dtype_to_tensor_dtype(dtype),
            data_location=onnx.TensorProto.EXTERNAL,
        )
        place = {"location": self._data_path.name, "offset": offset, "length": count * itemsize}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.model.graph.initializer.append(tensor)
        return tensor.name

    def save(self) -> None:
        self._data_path.write_bytes(b"")
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._write, self._chunks))
        onnx.save(self.model, self._path)

    def _write(self, chunk: _Chunk) -> None:
        # Each chunk has a seed of its own, so the order in which threads finish does not matter.
        values = chunk.draw(np.random.default_rng(chunk.offset_bytes), chunk.count)
        with self._data_path.open("r+b") as file:
            file.seek(chunk.offset_bytes)
            file.write(values.data)
