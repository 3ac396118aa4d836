"""Makes folders and files in ways that a crash cannot leave half done, and spares the user's."""

import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from perfgate.errors import UsageError

_START_BYTES = 1024


def make_ignored_dir(folder: Path) -> Path:
    """Create a folder that git ignores. One that already holds files is the user's, and stays."""
    folder.mkdir(parents=True, exist_ok=True)
    marker = folder / ".gitignore"
    # A kill or a full disk can leave the marker empty.
    if all(path == marker and not path.stat().st_size for path in folder.iterdir()):
        with marker.open("a", encoding="utf-8") as file:
            file.write("*\n")
    return folder


def is_replaceable(path: Path, start: str) -> bool:
    """Tell whether nothing would be lost: `start` is a pattern for how perfgate begins the file."""
    if not path.is_file():  # a pipe or a terminal keeps nothing
        return not path.is_dir()
    with path.open("rb") as file:
        text = file.read(_START_BYTES).decode("utf-8-sig", errors="replace")
    return not text or re.match(start, text) is not None


def refuse_to_replace(path: Path, start: str, option: str) -> None:
    """Raise UsageError if `path`, which `option` chose, is a file of the user's."""
    if not is_replaceable(path, start):
        fix = f"move it away, or choose another {option}"
        raise UsageError(f"{path} is not perfgate's, and would be replaced; {fix}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block ends without an error."""
    scratch = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write a file, text as UTF-8, so that a reader sees all of the old or all of the new."""
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_tree(path: Path) -> None:
    """Remove a file or a folder, if it is there. Links are removed, never followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    # Some build tools write-protect their folders.
    if ~path.stat().st_mode & stat.S_IRWXU:
        path.chmod(stat.S_IRWXU)
    for child in list(path.iterdir()):
        remove_tree(child)
    path.rmdir()


def read_at_most(path: Path, limit_bytes: int) -> bytes | None:
    """None for a larger file. A pipe has no size, so what is read counts too."""
    try:
        if path.stat().st_size > limit_bytes:
            return None
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; check the path") from None
    return data if len(data) <= limit_bytes else None
