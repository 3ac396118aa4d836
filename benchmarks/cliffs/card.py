"""The lock that gives one case at a time the GPU."""

import signal
from pathlib import Path

from filelock import FileLock

LONGEST_TURN_SECONDS = 120
"""A case that hangs with the card is ended, so that the others get it."""


class Card:
    def __init__(self, folder: Path) -> None:
        self._lock = FileLock(folder / "card.lock")

    def take(self) -> None:
        """Wait for it, unless it is ours already. It comes back when this process ends."""
        if not self._lock.is_locked:
            self._lock.acquire()
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(LONGEST_TURN_SECONDS)

    def give_back(self) -> None:
        signal.alarm(0)
        self._lock.release()
