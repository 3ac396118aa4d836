"""Where each case runs, and how cases that overlap keep out of each other's timing."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle

from perfgate.backends.device import Claim, may_move
from perfgate.system.environment import Card
from perfgate.system.nvml import CardSensors
from perfgate.system.sharing import Company, PhasedLock, Quota
from perfgate.zoo import Case

# The rest is for what the cases' own figures leave out, such as the libraries' workspaces.
_SHARE_OF_FREE_MEMORY = 0.75
# The driver makes contexts one at a time, but in turns, so that all would be ready only at the end.
_STARTING_AT_ONCE = 3


@dataclass(frozen=True)
class _SharedCard:
    memory: Quota = field(default_factory=lambda: Quota(1))
    lock: PhasedLock = field(default_factory=PhasedLock)
    starts: threading.Semaphore = field(
        default_factory=partial(threading.Semaphore, _STARTING_AT_ONCE)
    )


class Seat:
    """One case's use of its `cards`. Unless it `overlaps`, nothing else runs during its turns.

    Its workers may touch the card only while it has stepped on, and be timed only while it is
    `alone`. If it `is_moved`, they must be told their card. `waited_s` adds up its waits.
    """

    def __init__(
        self, cards: Sequence[Card] = (), shared: _SharedCard | None = None, is_moved: bool = False
    ) -> None:
        self.cards, self.overlaps, self.is_moved = cards, shared is not None, is_moved
        self.waited_s = 0.0
        self._shared = shared or _SharedCard()
        self._room = ExitStack()
        self._has_all = self._wants_all = False
        self._is_on = self._is_alone = False

    @property
    def is_shared(self) -> bool:
        """Whether other cases may be on its card."""
        return self.overlaps and not self._has_all

    @property
    def company(self) -> Company:
        return Company(self.alone, lambda: max(self._is_on * self._shared.lock.sharers, 1))

    def sit(self, card_bytes: float, make_contexts: Callable[[], object]) -> None:
        """Wait for that much of the card's memory, in place of any that it has, and step on."""
        self.leave()
        memory, wanted = self._shared.memory, math.inf if self._wants_all else card_bytes
        self._wait(lambda: self._room.enter_context(memory.lending(wanted)))
        self._has_all = wanted >= memory.total
        self.step_on()
        with self._shared.starts:
            make_contexts()

    def leave(self) -> None:
        self.step_off()
        self._room.close()

    def ask_for_all(self) -> bool:
        """Have the card's whole memory from the next `sit` on. False if that is no gain."""
        gains = self.is_shared and not self._wants_all
        self._wants_all = True
        return gains

    def step_on(self) -> None:
        if not self._is_on:
            self._wait(self._shared.lock.share)
            self._is_on = True

    def step_off(self) -> None:
        """Let others be timed, while this case works on the host only."""
        if self._is_on:
            self._is_on = False
            self._shared.lock.unshare()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """It does nothing for a case that is off the card."""
        if self._is_alone or not self._is_on:
            yield
            return
        self._wait(self._shared.lock.upgrade)
        self._is_alone = True
        try:
            yield
        finally:
            self._is_alone = False
            self._wait(self._shared.lock.downgrade)

    def _wait(self, until: Callable[[], object]) -> None:
        started = time.monotonic()
        until()
        self.waited_s += time.monotonic() - started


def assign_seats(trials: Iterable[Sequence[Case]], claim: Claim) -> list[Seat]:
    """One for each trial, from its sides' cases. Those that may move are dealt round the cards."""
    dealer, shared = cycle(claim.pool), dict[Card, _SharedCard]()
    seats = []
    for cases in trials:
        is_moved = claim.pool not in ([], [claim.default]) and all(map(may_move, cases))
        cards = [next(dealer)] if is_moved else claim.cards_of(cases)
        if not (claim.overlaps and len(cards) == 1 and all(map(_can_overlap, cases))):
            seats.append(Seat(cards, is_moved=is_moved))
            continue
        if (card := cards[0]) not in shared:
            # Where it is unknown, each case takes all.
            free_bytes = CardSensors(card.uuid).free_bytes() or 0
            shared[card] = _SharedCard(Quota(1 + int(_SHARE_OF_FREE_MEMORY * free_bytes)))
        seats.append(Seat(cards, shared[card], is_moved))
    return seats


def _can_overlap(case: Case) -> bool:
    """Nobody knows which devices a user's own program takes, so that needs the whole machine."""
    entry = case.entry
    runs_commands = any(not metric.kind for metric in entry.metrics.values())
    return entry.backend.keeps_to_card(entry.options) and not runs_commands
