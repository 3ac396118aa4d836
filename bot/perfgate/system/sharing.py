"""How threads share a machine: amounts such as memory, and a card that some work needs alone."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass


@dataclass(frozen=True)
class Company:
    """For one who shares a device: a way to have it `alone`, and how many work on it now."""

    alone: Callable[[], AbstractContextManager[object]] = nullcontext
    count: Callable[[], int] = lambda: 1


NO_COMPANY = Company()


class Quota:
    """An amount that is lent in the order of asking. Who asks for more than all gets all."""

    def __init__(self, total: float) -> None:
        self.total = total
        self._lent = 0.0
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def lending(self, amount: float) -> Iterator[None]:
        amount, ticket = min(amount, self.total), object()
        with self._changed:
            self._queue.append(ticket)
            self._changed.wait_for(
                lambda: self._queue[0] is ticket and self._lent + amount <= self.total
            )
            self._queue.popleft()
            self._lent += amount
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._lent -= amount
                self._changed.notify_all()


class PhasedLock:
    """A readers-writer lock that stays in its mode for as long as any thread wants that mode.

    Shared work thus gathers into few phases, each as long as its slowest member. Nobody starves,
    provided that whoever shares the lock soon leaves it, or asks to have it alone.
    """

    def __init__(self) -> None:
        self.sharers = 0
        self._queue: deque[object] = deque()
        """Those who want it alone. Once nobody shares it, the first one has it."""
        self._changed = threading.Condition()

    def share(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.sharers or not self._queue)
            self.sharers += 1

    def unshare(self) -> None:
        with self._changed:
            self.sharers -= 1
            self._changed.notify_all()

    def upgrade(self) -> None:
        """From sharing it to having it alone."""
        ticket = object()
        with self._changed:
            self._queue.append(ticket)
            self.unshare()
            self._changed.wait_for(lambda: not self.sharers and self._queue[0] is ticket)

    def downgrade(self) -> None:
        """Back to sharing it, after all others who wait to have it alone."""
        with self._changed:
            self._queue.popleft()
            self._changed.notify_all()
            self.share()
