"""A Parquet file's columns as arrays, a few rows at a time. No other module imports pyarrow."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from perfgate.system.arrays import Array, Arrays

# Compression hides how large a row is, so the first few tell.
_FIRST_ROWS = 8
_BUFFER_BYTES = 1024**2


class ParquetRows:
    def __init__(self, stream: IO[bytes]) -> None:
        try:
            from pyarrow import parquet
        except ImportError:
            raise ValueError("Parquet needs pyarrow; install perfgate[parquet]") from None
        self._file = parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        names, rows = self._file.schema_arrow.names, self._file.metadata.num_rows
        self.counts: dict[str, int | None] = dict.fromkeys(names, rows)

    def read(self, names: Sequence[str], block_bytes: int) -> Iterator[Arrays]:
        if not self._file.metadata.num_rows:
            return
        row_bytes = next(self._batches(names, _FIRST_ROWS)).nbytes // _FIRST_ROWS
        for batch in self._batches(names, max(block_bytes // max(row_bytes, 1), 1)):
            yield from _of_one_shape(batch, names)

    def _batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        yield from self._file.iter_batches(rows, columns=list(names), use_threads=False)


def _of_one_shape(batch: Any, names: Sequence[str]) -> Iterator[Arrays]:
    arrays = {name: _array(name, batch[name]) for name in names}
    even = {name: values for name, values in arrays.items() if values is not None}
    if len(even) == len(arrays):
        yield even
    elif len(batch) == 1:
        uneven = next(name for name in names if name not in even)
        raise ValueError(f"a row of {uneven} has lists of different lengths; pad them")
    else:
        for row in range(len(batch)):
            yield from _of_one_shape(batch.slice(row, 1), names)


def _array(name: str, column: Any) -> Array | None:
    """None if its lists differ in length."""
    if hasattr(column, "to_numpy_ndarray"):  # a tensor column
        return np.asarray(column.to_numpy_ndarray())
    shape = [len(column)]
    column = getattr(column, "storage", column)
    while not column.null_count and hasattr(column, "value_lengths"):
        lengths = np.unique(column.value_lengths().to_numpy())
        if len(lengths) > 1:
            return None
        shape.append(int(lengths.max(initial=0)))
        column = column.flatten()
    if column.null_count:
        raise ValueError(f"{name} has empty cells; fill them, or drop those rows")
    values = np.asarray(column.to_numpy(zero_copy_only=False))
    if values.dtype.hasobject:
        if not all(isinstance(value, str) for value in values):
            raise ValueError(f"{name} holds {column.type}; save the numbers that the model takes")
        values = values.astype(str)
    return values.reshape(shape)
