"""Temporary folders that are removed even if their process is killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SCRATCH_PREFIX = "perfgate-scratch-"
_SCRATCH_LOCK = "in-use.lock"


@contextmanager
def scratch_dir() -> Iterator[Path]:
    """Yield an empty temporary folder. If this process is killed, a later call removes it."""
    _remove_abandoned_scratch()
    with (
        tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, ignore_cleanup_errors=True) as home,
        Path(home, "claim").open("wb") as lock,
        # Removed before the lock is, so that a kill halfway through still leaves it to be found.
        tempfile.TemporaryDirectory(prefix="", dir=home, ignore_cleanup_errors=True) as folder,
    ):
        # The lock gets its name once it is held. Without locks, nobody will remove the folder.
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
            Path(lock.name).rename(Path(home, _SCRATCH_LOCK))
        yield Path(folder).resolve()


def _remove_abandoned_scratch() -> None:
    """The kernel frees a dead process's lock, which tells more surely than an age or a pid."""
    for home in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*"):
        with suppress(OSError):
            if home.lstat().st_uid == os.getuid():
                with (home / _SCRATCH_LOCK).open("rb+") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(home)
