"""Reads a dataset a block of rows at a time: .npz or Parquet, one file or a folder of them."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from perfgate.errors import UsageError
from perfgate.system.arrays import Array, Arrays
from perfgate.system.digests import file_sha256
from perfgate.zoo.model_file import refuse_lfs_pointer
from perfgate.zoo.npz_rows import NpzRows
from perfgate.zoo.parquet_rows import ParquetRows
from perfgate.zoo.spelling import suggest

_BLOCK_BYTES = 4 * 1024**2
DATASET_SUFFIXES = (".npz", ".parquet")


class _File(Protocol):
    """`counts` has each array's number of rows, and None for one value that all rows share."""

    counts: dict[str, int | None]

    def read(self, names: Sequence[str], block_bytes: int) -> Iterator[Arrays]: ...


@dataclass(frozen=True)
class Block:
    """Rows of one shape, with their places in the dataset. An array without axes is for all."""

    arrays: Mapping[str, Array]
    numbers: NDArray[np.int64]

    def take(self, places: slice | NDArray[np.int64]) -> "Block":
        arrays = {name: x[places] if x.ndim else x for name, x in self.arrays.items()}
        return Block(arrays, self.numbers[places])


class Dataset:
    """Every method raises UsageError, with the cause, for data that cannot be used."""

    def __init__(self, path: Path, shown: str) -> None:
        self._shown, self._is_folder = shown, path.is_dir()
        self._root, self._paths = path, [path]
        if self._is_folder:
            found = (each for each in path.rglob("*") if each.suffix.lower() in DATASET_SUFFIXES)
            self._paths = sorted(each for each in found if not each.name.startswith("."))
        if not self._paths:
            raise UsageError(f"the dataset {shown} has no rows; put .npz or .parquet files in it")
        with self._open(self._paths[0]) as first:
            self.names = list(first.counts)

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256("".join(map(file_sha256, self._paths)).encode()).hexdigest()

    def count(self, names: Sequence[str]) -> int:
        """The rows of these arrays, from the files' headers alone."""
        total = 0
        for path in self._paths:
            with self._open(path) as file:
                total += self._count(path, file, names)
        if not total:
            raise UsageError(f"the dataset {self._shown} has no rows; save it again with some")
        return total

    def blocks(self, names: Sequence[str], batch: int) -> Iterator[Block]:
        """Each has whole batches, but for the last of its shape."""
        return _by_shape(self._pieces(names), batch)

    def _pieces(self, names: Sequence[str]) -> Iterator[Block]:
        done = 0
        for path in self._paths:
            with self._open(path) as file:
                for arrays in file.read(names, _BLOCK_BYTES):
                    count = max(len(values) for values in arrays.values() if values.ndim)
                    yield Block(arrays, np.arange(done, done + count))
                    done += count

    def _count(self, path: Path, file: _File, names: Sequence[str]) -> int:
        for name in names:
            if name not in file.counts:
                cause = f"the dataset {self._name(path)} has no array {name!r}"
                raise UsageError(f"{cause}; {suggest(name, file.counts)}")
        counts = {name: count for name in names if (count := file.counts[name]) is not None}
        if len(set(counts.values())) > 1:
            listed = ", ".join(f"{name} has {count:,}" for name, count in counts.items())
            cause = f"the arrays of the dataset {self._name(path)} differ in their number of rows"
            raise UsageError(f"{cause} ({listed}); give each as many, along its first axis")
        return max(counts.values(), default=0)

    def _name(self, path: Path) -> str:
        inside = f"/{path.relative_to(self._root).as_posix()}" if self._is_folder else ""
        return self._shown.rstrip("/") + inside

    @contextmanager
    def _open(self, path: Path) -> Iterator[_File]:
        try:
            refuse_lfs_pointer(path)
            with path.open("rb") as stream:
                if (start := stream.read(2)) not in (b"PK", b"PA"):
                    raise ValueError("it is neither .npz nor Parquet; save it with numpy.savez")
                yield NpzRows(stream) if start == b"PK" else ParquetRows(stream)
        except UsageError:
            raise
        except Exception as error:  # damage raises a dozen kinds, a tokenizer's among them
            is_unread = isinstance(error, OSError) and error.strerror
            cause = f"{getattr(error, 'strerror', '')}; fix the path" if is_unread else error
            raise UsageError(f"cannot read the dataset {self._name(path)}: {cause}") from error


def _by_shape(pieces: Iterable[Block], batch: int) -> Iterator[Block]:
    """Rows are never padded, since only the model's own tokeniser knows how."""
    waiting: dict[object, list[Block]] = {}
    size = 0
    for piece in pieces:
        arrays = piece.arrays.values()
        shape = tuple((x.dtype, x.shape[1:] if x.ndim else x.tobytes()) for x in arrays)
        waiting.setdefault(shape, []).append(piece)
        size += sum(values.nbytes for values in arrays)
        if size < _BLOCK_BYTES / 2:
            continue
        for alike, block in [(alike, _joined(own)) for alike, own in waiting.items()]:
            whole = len(block.numbers) // batch * batch
            if whole:
                yield block.take(slice(whole))
            waiting[alike] = [block.take(np.arange(whole, len(block.numbers)))]
        waiting, size = {alike: own for alike, own in waiting.items() if own[0].numbers.size}, 0
    yield from map(_joined, waiting.values())


def _joined(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    arrays = {
        name: np.concatenate([block.arrays[name] for block in blocks]) if first.ndim else first
        for name, first in blocks[0].arrays.items()
    }
    return Block(arrays, np.concatenate([block.numbers for block in blocks]))
