"""The lock that gives one case at a time the GPU."""

import signal
from pathlib import Path

from filelock import FileLock

LONGEST_TURN_SECONDS = 120
"""A case that hangs with the card is ended, so that the others get it."""
POLL_SECONDS = 0.005


class Card:
    """Made on the main thread. Any thread may then take it or give it back."""

    def __init__(self, folder: Path) -> None:
        self._lock = FileLock(folder / "card.lock", thread_local=False, poll_interval=POLL_SECONDS)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)

    def take(self) -> None:
        """Wait for it, unless it is ours already. It comes back when this process ends."""
        if not self._lock.is_locked:
            self._lock.acquire()
            signal.alarm(LONGEST_TURN_SECONDS)

    def give_back(self) -> None:
        signal.alarm(0)
        self._lock.release()

    def wait_until_free(self) -> None:
        """Until no other process has it."""
        self._lock.acquire()
        self._lock.release()
