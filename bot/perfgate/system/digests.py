"""Content hashes, for cache keys and for telling whether two sides run the same thing."""

import hashlib
import json
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TypeVar

from perfgate.system.threads import Once

# Reading this much outlasts a tick of the file system's clock, so a later write changes the times.
MIN_REMEMBERED_BYTES = 64 * 1024**2

_ResultT = TypeVar("_ResultT")


def once_for_large_files(read: Callable[[Path], _ResultT]) -> Callable[[Path], _ResultT]:
    """Remember what `read` makes of a file's content, which must be small and immutable."""
    once = Once()

    @wraps(read)
    def read_once(path: Path) -> _ResultT:
        file = path.stat()
        if file.st_size < MIN_REMEMBERED_BYTES:
            return read(path)
        version = (file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns)
        return once(version, lambda: read(path))

    return read_once


@once_for_large_files
def file_sha256(path: Path) -> str:
    """Return a file's checksum, as sha256sum prints it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_values(*values: object) -> str:
    """A hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def digest_source(folder: Path) -> str:
    """A hash of the names and contents of all files under `folder`, less Python's caches."""
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return digest_values(
        {
            name.as_posix(): file_sha256(path)
            for name, path in files.items()
            if "__pycache__" not in name.parts
        }
    )
