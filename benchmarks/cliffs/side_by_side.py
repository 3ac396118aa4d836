"""Run each piece of work in a process of its own, a number of them at once."""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

START_METHOD = "fork"
"""All share one import of torch, which takes as long as a small case."""


def side_by_side(
    works: Mapping[str, Callable[[], None]], jobs: int, seconds: float
) -> Iterator[tuple[str, bool]]:
    """Each one's name as it ends, and whether it worked. What is left after `seconds` is killed."""
    end, waiting = time.monotonic() + seconds, list(works)
    running: dict[str, BaseProcess] = {}
    try:
        while (waiting or running) and time.monotonic() < end:
            while waiting and len(running) < jobs:
                name = waiting.pop(0)
                process = multiprocessing.get_context(START_METHOD).Process(target=works[name])
                process.start()
                running[name] = process
            wait([process.sentinel for process in running.values()], timeout=1)
            for name in [name for name, process in running.items() if not process.is_alive()]:
                yield name, not running.pop(name).exitcode
    finally:
        for process in running.values():
            process.kill()
            process.join()
