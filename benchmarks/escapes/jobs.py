"""Run tasks side by side, each job on cores of its own, and keep every error."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import TypeVar

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


class Jobs:
    def __init__(self, count: int) -> None:
        self._count = count
        self.errors: dict[str, str] = {}

    def run(
        self, work: Callable[[Task], Outcome], tasks: Mapping[str, Task]
    ) -> Iterator[tuple[str, Outcome]]:
        """The outcomes as they come. A task that raises is in `errors` instead."""
        cores = sorted(os.sched_getaffinity(0))
        shares = [cores[job :: self._count] for job in range(self._count)]
        # Affinity belongs to a thread, and the processes that it starts inherit it.
        pool = ThreadPoolExecutor(
            self._count, initializer=lambda: os.sched_setaffinity(0, shares.pop())
        )
        try:
            names = {pool.submit(work, task): name for name, task in tasks.items()}
            for done in as_completed(names):
                with self.noting_errors(names[done]):
                    yield names[done], done.result()
        finally:
            pool.shutdown(cancel_futures=True)

    @contextmanager
    def noting_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.errors[name] = f"{type(error).__name__}: {error}"
            print(f"ERROR {name}", file=sys.stderr)
