"""Compiled kernels and tuning results on disk, shared by every process on the machine."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

DIGEST_BYTES = hashlib.sha256().digest_size
LOCKS = 4 * (os.cpu_count() or 1)
"""Keys share them, which bounds the compilers that run at once, however many processes load."""


class Cache:
    """Each entry is one file that starts with its own checksum. A damaged one counts as missing."""

    def __init__(self, root: Path | None, section: str) -> None:
        self._folder = Path(root or platformdirs.user_cache_path("perfgate") / "engine") / section

    def get(self, key: str) -> bytes | None:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        digest, value = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
        return value if hashlib.sha256(value).digest() == digest else None

    def settle(self, key: str, value: bytes) -> bytes:
        """Store the value, unless another process was first. Returns the one that counts.

        Two sides that tune the same problem at once thus end up with the same kernel.
        """
        path = self._path(key)
        # A cache that cannot be written costs time, and nothing else.
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, suffix=".partial") as file:
                file.write(hashlib.sha256(value).digest() + value)
                file.flush()
                if path.exists() and self.get(key) is None:
                    path.unlink()
                os.link(file.name, path)
        return self.get(key) or value

    def get_or_make(self, key: str, make: Callable[[], bytes]) -> bytes:
        """Of several processes that miss it at once, one makes it and the others wait."""
        if found := self.get(key):
            return found
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):
                number = int(self._path(key).name, 16) % LOCKS
                held.enter_context(FileLock(self._folder.with_name("locks") / f"{number}.lock"))
            return self.get(key) or self.settle(key, make())

    def forget(self, key: str) -> None:
        with contextlib.suppress(OSError):
            self._path(key).unlink()

    def _path(self, key: str) -> Path:
        return self._folder / hashlib.sha256(key.encode()).hexdigest()
