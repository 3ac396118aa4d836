"""Finds the cards that the cases use, proves that they work, and takes them for this process."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from perfgate.errors import RunError
from perfgate.records import Failure
from perfgate.system.channel import Channel
from perfgate.system.environment import Card, Monitor
from perfgate.system.failure import SideError
from perfgate.system.nvml import CardSensors
from perfgate.system.target import Target
from perfgate.system.workspace import Workspace
from perfgate.zoo import Case

# Not the temporary folder, which runners on one host each set for themselves.
_LOCKS = Path("/tmp")
_PROBE_TIMEOUT_S = 120.0
VISIBLE = "CUDA_VISIBLE_DEVICES"
# A context with one queue of work, in place of eight, is made and freed in under half the time.
ONE_QUEUE = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
_NUMBERING = (VISIBLE, "CUDA_DEVICE_ORDER")


class BrokenDeviceError(RunError):
    """The GPU cannot be used. Measuring on the CPU instead would hide that."""

    def __init__(self, cause: str, log: str) -> None:
        super().__init__(cause)
        self.failure = Failure(cause=cause, log=log)


def may_move(case: Case) -> bool:
    """Whether it runs on a card, and the zoo leaves open on which."""
    backend, options = case.entry.backend, case.entry.options
    is_placed = backend.device_id(options) is not None or _numbering(case)
    return backend.keeps_to_card(options) and not is_placed


class Claim:
    """The cards of one run; on the CPU, none. `default` is CUDA's device 0.

    `pool` has those for the cases that `may_move`. Only if the run `overlaps` can it be several.
    `name` is the runner's: device 0's, or else that of the first card that a case uses.
    """

    def __init__(self, workspace: Workspace, held: ExitStack, *, overlaps: bool) -> None:
        self.overlaps = overlaps
        self.default: Card | None = None
        self.name = ""
        self.pool: list[Card] = []
        self._workspace, self._held = workspace, held
        self._numbered: dict[tuple[tuple[str, str], ...], list[Card]] = {}
        self._probes: dict[Card, Channel] = {}

    def cards_of(self, cases: Iterable[Case]) -> list[Card]:
        """Where they run unless they are moved. A case that names no real card fails by itself."""
        found: list[Card] = []
        for case in cases if self.default else ():
            backend, options = case.entry.backend, case.entry.options
            number = backend.device_id(options) or 0
            with suppress(SideError):
                cards = [] if backend.ignores_gpu(options) else self._list(_numbering(case))
                found += cards[number : number + 1]
        return list(dict.fromkeys(found))

    def confirm(self) -> None:
        """Wait for the proof that the engine runs. A card that is not needed may fail it."""
        while self._probes:
            card, probe = self._probes.popitem()
            try:
                with probe:
                    probe.receive()
            except SideError as error:
                # Any other exception is a fault in the engine's code, which the rows will show.
                if error.exception not in ("DeviceError", None):
                    continue
                cause = f"the {card.name} cannot run the engine: {error.detail}"
                if card == self.default or card not in self.pool:
                    raise BrokenDeviceError(cause, error.failure.log) from error
                self._workspace.progress.note(f"Leaving out {card.uuid}, since {cause}")
                self.pool.remove(card)

    def take(self, trials: Sequence[Sequence[Case]], monitor: Monitor) -> None:
        try:
            self.default, *others = self._list({})
        except SideError as error:
            cause = f"no working GPU: {error.detail}; repair the driver, or use --target cpu"
            raise BrokenDeviceError(cause, error.failure.log) from error
        cases = [case for each in trials for case in each]
        needed = sorted(self.cards_of(cases) or [self.default], key=lambda x: x != self.default)
        self.name = needed[0].name
        monitor.watch(needed)
        # In one order for all jobs, so that no two wait for each other.
        for card in sorted(needed, key=lambda card: card.uuid):
            self._lock(card, waits=True)
        movers = sum(all(map(may_move, each)) for each in trials)
        self.pool = [self.default] if movers else []
        for card in others if self.overlaps else ():
            if 0 < len(self.pool) < movers and self._is_spare(card, needed):
                self.pool.append(card)
        monitor.watch([*needed, *self.pool])
        # Only the engine needs the `cuda` extra, so other backends ask no more than a driver.
        on_engine = [case for case in cases if case.entry.backend.has_plan]
        spares = self.pool if any(map(may_move, on_engine)) else []
        for card in dict.fromkeys([*self.cards_of(on_engine), *spares]):
            probe = self._probes[card] = self._held.enter_context(self._probe({VISIBLE: card.uuid}))
            probe.send("check_engine", target=Target.CUDA)

    def _is_spare(self, card: Card, locked: Sequence[Card]) -> bool:
        """Lock it, if it is like device 0 and idle. Slices share their card's clocks and power."""
        assert self.default is not None
        own, usual = CardSensors(card.uuid), CardSensors(self.default.uuid)
        is_alike = card.name == self.default.name and own.power_limit_mw() == usual.power_limit_mw()
        if not is_alike or card.is_slice or own.processes():
            return False
        return card in locked or self._lock(card, waits=False)

    def _lock(self, card: Card, *, waits: bool) -> bool:
        lock = FileLock(_LOCKS / f"perfgate-{card.uuid}.lock", mode=0o666)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if not waits:
                return False
            note = f"Waiting for another perfgate job to finish with the {card.name}"
            self._workspace.progress.note(note)
            lock.acquire()
        self._held.callback(lock.release)
        return True

    def _list(self, numbering: Mapping[str, str]) -> list[Card]:
        key = tuple(numbering.items())
        if key not in self._numbered:
            self._numbered[key] = []
            with self._probe(numbering) as probe:
                self._numbered[key] = [Card(**card) for card in probe.call("list_cards")]
        return self._numbered[key]

    def _probe(self, variables: Mapping[str, str]) -> Channel:
        environ = {**ONE_QUEUE, **self._workspace.worker_environ, **variables}
        return Channel(cwd=self._workspace.scratch, environ=environ, timeout_s=_PROBE_TIMEOUT_S)


@contextmanager
def claim_device(
    workspace: Workspace,
    monitor: Monitor,
    trials: Sequence[Sequence[Case]],
    *,
    overlaps: bool = False,
) -> Iterator[Claim]:
    """Hold the cards' locks, and point `monitor` at them. `trials` have a case for each side.

    The engine is tried on them meanwhile, so call `confirm` before anything runs.
    """
    with ExitStack() as held:
        claim = Claim(workspace, held, overlaps=overlaps)
        if workspace.target is Target.CUDA:
            claim.take(trials, monitor)
        yield claim


def _numbering(case: Case) -> dict[str, str]:
    """The zoo's variables that decide which card has which number."""
    return {name: case.entry.env[name] for name in _NUMBERING if name in case.entry.env}
