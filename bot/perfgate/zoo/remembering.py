"""Lets one process read a large file once, for as long as the file stays unchanged."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TypeVar

# Reading this much outlasts a tick of the file system's clock, so a later write changes the times.
MIN_REMEMBERED_BYTES = 64 * 1024**2

_ResultT = TypeVar("_ResultT")


def once_for_large_files(read: Callable[[Path], _ResultT]) -> Callable[[Path], _ResultT]:
    """Remember what `read` makes of a file's content, which must be small and immutable."""
    results: dict[tuple[int, ...], _ResultT] = {}

    @wraps(read)
    def read_once(path: Path) -> _ResultT:
        file = path.stat()
        if file.st_size < MIN_REMEMBERED_BYTES:
            return read(path)
        version = (file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns)
        if version not in results:
            results[version] = read(path)
        return results[version]

    return read_once
