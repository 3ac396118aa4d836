"""Threads that stop when the main thread does, and work that they do only once between them."""

import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

_ResultT = TypeVar("_ResultT")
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


@contextmanager
def meanwhile(work: Callable[[], None]) -> Iterator[None]:
    """The block ends only once `work` has, which stops whenever this thread must."""
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(copy_context().run, work)
        yield
        done.result()


def notice_interruption() -> None:
    """Call it often in any long wait. It raises what a signal would in the main thread."""
    if (stop := _stop.get()) and stop.is_set():
        raise KeyboardInterrupt


class Once:
    """Remembers a result for each key. Of threads that miss it together, only one makes it."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._making: dict[Hashable, threading.Lock] = {}

    def __call__(self, key: Hashable, make: Callable[[], _ResultT]) -> _ResultT:
        with self._making.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._results[key] = make()
        result: _ResultT = self._results[key]
        return result
