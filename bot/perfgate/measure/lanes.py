"""Runs the turns of cases side by side, as far as their seats and the host's memory allow."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager

from perfgate.measure.crew import Crew
from perfgate.system.environment import Monitor, usable_cores, usable_memory_bytes
from perfgate.system.threads import open_threads

# The rest is for the references, for perfgate itself and for the system's file cache.
_SHARE_OF_MEMORY = 0.5
# Most of a turn is waiting for the card.
_LANES_A_CORE = 2


class Lanes:
    """For the main thread. What a turn raises comes out of a later call."""

    def __init__(self, threads: Executor, count: int, monitor: Monitor) -> None:
        self._threads, self._count, self._monitor = threads, count, monitor
        self._running: dict[Future[None], Crew] = {}

    def run(self, crew: Crew, turn: Callable[[], None]) -> None:
        """Start the turn once there is room. One that cannot overlap also ends here."""
        while self._running and not (crew.seat.overlaps and self._has_room_for(crew)):
            self.wait_for_one()
        if not self._running:
            self._monitor.read_other_processes()
        if crew.seat.overlaps:
            self._running[self._threads.submit(turn)] = crew
        else:
            turn()

    def wait_for_one(self) -> bool:
        """False if no turn was running."""
        ended = wait(self._running, return_when=FIRST_COMPLETED).done
        for future in ended:
            del self._running[future]
            future.result()
        return bool(ended)

    def _has_room_for(self, crew: Crew) -> bool:
        needed = sum(each.host_bytes for each in (crew, *self._running.values()))
        fits = needed <= _SHARE_OF_MEMORY * usable_memory_bytes()
        return fits and len(self._running) < self._count


@contextmanager
def open_lanes(monitor: Monitor) -> Iterator[Lanes]:
    count = _LANES_A_CORE * usable_cores()
    with open_threads(count) as threads:
        yield Lanes(threads, count, monitor)
    monitor.read_other_processes()
