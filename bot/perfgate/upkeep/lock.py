"""Keeps a trim of the caches and the commands that use them apart.

A command hands the paths of cached files to its workers long after it looked them up, so it holds
a lock of its own throughout. The kernel frees the lock of a process that is killed. Each function
imports filelock itself, since that would slow `--help`.
"""

import itertools
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from perfgate.cache import cache_dir

# A command holds this while it takes its own lock, and a trim while it works.
_ENTRANCE = "entrance.lock"
_POLL_S = 0.1


@contextmanager
def cache_in_use() -> Iterator[None]:
    """Let no trim start before the block ends. It also serves as a decorator."""
    from filelock import FileLock

    with ExitStack() as held:
        # Without a cache that can be written there is nothing to protect, and some runs need none.
        with suppress(OSError, NotImplementedError):
            own = cache_dir("locks") / f"command-{uuid.uuid4().hex}.lock"
            with FileLock(own.with_name(_ENTRANCE)):
                held.enter_context(FileLock(own))
            held.callback(own.unlink, missing_ok=True)
        yield


@contextmanager
def cache_if_idle() -> Iterator[bool]:
    """Whether no command uses the caches. If so, new ones wait until the block ends."""
    from filelock import FileLock

    folder = cache_dir("locks")
    with FileLock(folder / _ENTRANCE):
        yield all(map(_remove_if_free, folder.glob("command-*.lock")))


@contextmanager
def cache_alone(on_wait: Callable[[], None]) -> Iterator[None]:
    """Wait until no command uses the caches, and keep new ones waiting until the block ends."""
    for attempt in itertools.count():
        with cache_if_idle() as is_idle:
            if is_idle:
                yield
                return
        if attempt == 0:
            on_wait()
        time.sleep(_POLL_S)


def _remove_if_free(lock: Path) -> bool:
    from filelock import FileLock, Timeout

    with suppress(Timeout), FileLock(lock, timeout=0):
        lock.unlink(missing_ok=True)
        return True
    return False
