"""An .npz file's arrays, a few rows at a time. Nothing is ever unpickled."""

import math
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
from numpy.lib import format as npy

from perfgate.system.arrays import Array, Arrays


class _Member:
    """One array, with its file at the next row."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        is_first_version = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        self.shape, self._is_by_column, self._dtype = header(file)
        if self._dtype.hasobject:
            fix = "save plain arrays, and rows of different lengths in files of their own"
            raise ValueError(f"{name} holds pickled objects, which could run code; {fix}")
        self._file = file
        self.row_bytes = math.prod(self.shape[1:]) * self._dtype.itemsize

    def rows(self, step: int) -> Iterator[Array]:
        starts = range(0, self.shape[0], step)
        if self._is_by_column:  # as pandas gives them: no row lies in one piece
            whole = self.whole()
            yield from (whole[start : start + step] for start in starts)
            return
        for start in starts:
            count = min(step, self.shape[0] - start)
            data = self._file.read(count * self.row_bytes)
            yield np.frombuffer(data, self._dtype).reshape(count, *self.shape[1:])

    def whole(self) -> Array:
        return np.frombuffer(self._file.read(), self._dtype).reshape(self.shape, order="F")


class NpzRows:
    def __init__(self, stream: IO[bytes]) -> None:
        archive = zipfile.ZipFile(stream)
        files = {n.removesuffix(".npy"): n for n in archive.namelist() if n.endswith(".npy")}
        self._members = {name: _Member(name, archive.open(file)) for name, file in files.items()}
        self.counts = {name: (*each.shape, None)[0] for name, each in self._members.items()}

    def read(self, names: Sequence[str], block_bytes: int) -> Iterator[Arrays]:
        members = {name: self._members[name] for name in names}
        shared = {name: each.whole() for name, each in members.items() if not each.shape}
        step = max(block_bytes // max(sum(each.row_bytes for each in members.values()), 1), 1)
        streams = {name: each.rows(step) for name, each in members.items() if each.shape}
        for pieces in zip(*streams.values(), strict=True):
            yield dict(zip(streams, pieces, strict=True)) | shared
