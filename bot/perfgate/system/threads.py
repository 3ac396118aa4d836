"""Threads that stop when the main thread does, although only that one gets signals."""

import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


@contextmanager
def open_threads(count: int) -> Iterator[Executor]:
    """However the block ends, work that is still running is interrupted and waited for."""
    stop = threading.Event()
    threads = ThreadPoolExecutor(count, initializer=_stop.set, initargs=(stop,))
    try:
        yield threads
    finally:
        stop.set()
        threads.shutdown(cancel_futures=True)


def notice_interruption() -> None:
    """Call it often in any long wait. It raises what a signal would in the main thread."""
    if (stop := _stop.get()) and stop.is_set():
        raise KeyboardInterrupt
