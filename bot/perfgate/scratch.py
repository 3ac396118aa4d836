"""Temporary folders that are removed even if their process is killed."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_SCRATCH_PREFIX = "perfgate-scratch-"
_SCRATCH_LOCK = "in-use.lock"


@contextmanager
def scratch_dir() -> Iterator[Path]:
    """Yield an empty temporary folder. If this process is killed, a later call removes it."""
    _remove_abandoned_scratch()
    with (
        tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, ignore_cleanup_errors=True) as home,
        ExitStack() as held,
        # Removed before the lock is, so that a kill halfway through still leaves it to be found.
        tempfile.TemporaryDirectory(prefix="", dir=home, ignore_cleanup_errors=True) as folder,
    ):
        # The lock gets its name once it is held. Without locks, nobody will remove the folder.
        with suppress(OSError, NotImplementedError):
            held.enter_context(FileLock(claim := Path(home, "claim")))
            claim.rename(Path(home, _SCRATCH_LOCK))
        yield Path(folder).resolve()


def _remove_abandoned_scratch() -> None:
    """The kernel frees a dead process's lock, which tells more surely than an age or a pid."""
    for home in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*"):
        lock = home / _SCRATCH_LOCK
        with suppress(OSError, NotImplementedError):  # filelock's Timeout is an OSError
            if home.lstat().st_uid == os.getuid() and not home.is_symlink() and lock.exists():
                with FileLock(lock, timeout=0):
                    shutil.rmtree(home)
