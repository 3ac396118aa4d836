"""Makes folders and files in ways that a crash cannot leave half done."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def make_ignored_dir(folder: Path) -> Path:
    """Create a folder that git ignores. One that already holds files is the user's, and stays."""
    folder.mkdir(parents=True, exist_ok=True)
    marker = folder / ".gitignore"
    # A kill or a full disk can leave the marker empty.
    if all(path == marker and not path.stat().st_size for path in folder.iterdir()):
        with marker.open("a", encoding="utf-8") as file:
            file.write("*\n")
    return folder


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
