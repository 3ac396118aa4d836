"""A job's last part: one instance is called for a long time, to see what grows."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from perfgate.backends.protocol import Resident
from perfgate.backends.start import loading
from perfgate.judge import latency_ms
from perfgate.judge.soaks import wants_another_soak, wants_base_soaked
from perfgate.judge.speed import is_identical
from perfgate.judge.stalls import time_ratio
from perfgate.measure.bursts import MIN_BURSTS, runs_in_burst, take_turns
from perfgate.measure.crew import Crew
from perfgate.measure.recorder import Recorder
from perfgate.records import Observation, Role, Soak
from perfgate.sides.subjects import Subject

# A fast model need not use up its time: 20 s stand for 10,000 calls.
_CALLS_PER_SECOND = 500
# A burst is at most a hundredth of that, so that the first ones find an instance still young.
_BURSTS = 100
_STRETCHES = 5
# Under half of the default limit, since the machine's own speed wanders during a soak.
_LOOKS_SLOWER = 1.1
_LOOKS_LEAKED_BYTES = 1 << 20
# A leak that showed in a pair's few seconds needs no longer.
_SUSPECTS_SOAK_S = 5.0


@dataclass(frozen=True)
class _Calls:
    """Makes a worker's whole calls take turns as its runs do."""

    worker: Resident
    most: int

    def burst(self, runs: int) -> float:
        return self.worker.calls(min(runs, self.most))


class Soaker:
    """A command starts anew for each call, so it has no age and is not soaked.

    Without `seconds`, a case is soaked only if `watching` finds a reason.
    """

    def __init__(self, crew: Crew, recorder: Recorder, seconds: float) -> None:
        self._crew, self._recorder, self.seconds = crew, recorder, seconds
        self._compares = False

    @contextmanager
    def watching(self, loaded: Sequence[Resident]) -> Iterator[None]:
        """Plan a soak if head's memory outgrows the base's in the first pair, and goes on."""
        record, sides = self._recorder.record, {each.role: each for each in loaded}
        if self.seconds or len(sides) < len(Role) or record.pairs or is_identical(record):
            yield
            return
        base, head = sides[Role.BASE], sides[Role.HEAD]
        lead_bytes = head.held_bytes() - base.held_bytes()
        yield
        held_bytes = head.held_bytes()
        if held_bytes - base.held_bytes() - lead_bytes > _LOOKS_LEAKED_BYTES:
            take_turns([head], threshold=math.inf)
            if head.held_bytes() > held_bytes:
                self.seconds, self._compares = _SUSPECTS_SOAK_S, True

    def wants_more(self) -> bool:
        return self._next() is not None

    def soak_once(self) -> None:
        self._crew.survive(self._soak)

    def _next(self) -> Subject | None:
        record, subjects = self._recorder.record, self._crew.subjects
        subject = None
        if wants_another_soak(record):
            subject = subjects.get(Role.HEAD)
        elif self._compares and wants_base_soaked(record):
            subject = subjects.get(Role.BASE)
        return subject if self.seconds and subject and subject.backend.stays_loaded else None

    def _soak(self) -> None:
        if (subject := self._next()) is None:
            return
        with loading(subject, self._crew.workspace) as worker:
            calls, latencies, held = _call_for(worker, self.seconds)
            fresh_ms = median(latencies[:MIN_BURSTS])
            aged_ms = time_ratio(_stretches(latencies)[-1])
            if aged_ms > _LOOKS_SLOWER * fresh_ms and self._crew.together:
                fresh, aged = self._beside_a_fresh_one(worker)
                fresh_ms = latency_ms([fresh])
                aged_ms = fresh_ms * time_ratio(aged.latencies_ms, fresh.latencies_ms)
        # The least of a stretch leaves out garbage that was still to be collected.
        least = tuple(int(min(stretch)) for stretch in _stretches(held))
        soak = Soak(calls=calls, held_bytes=least, fresh_ms=fresh_ms, aged_ms=aged_ms)
        self._recorder.add_soak(subject.role, soak)

    def _beside_a_fresh_one(self, aged: Resident) -> list[Observation]:
        """Turns with a new process cancel whatever has slowed the machine meanwhile."""
        with loading(aged.subject, self._crew.workspace) as fresh:
            both = [_Calls(worker, _most_in_burst(self.seconds)) for worker in (fresh, aged)]
            return take_turns(both, threshold=_LOOKS_SLOWER - 1, limit_s=0, patience_s=self.seconds)


def _call_for(worker: Resident, seconds: float) -> tuple[int, list[float], list[float]]:
    """The number of calls, a call's time in each burst, and the memory held after each."""
    calls, spent_s = 0, 0.0
    latencies: list[float] = []
    held: list[float] = []
    last_ms = worker.calls(1)
    while len(held) < MIN_BURSTS or (spent_s < seconds and calls < _CALLS_PER_SECOND * seconds):
        count = min(runs_in_burst(last_ms), _most_in_burst(seconds))
        worker.restart_timeout()
        latencies.append(last_ms := worker.calls(count))
        held.append(worker.held_bytes())
        calls, spent_s = calls + count, spent_s + count * last_ms / 1e3
    return calls, latencies, held


def _most_in_burst(seconds: float) -> int:
    return math.ceil(_CALLS_PER_SECOND * seconds / _BURSTS)


def _stretches(values: list[float]) -> list[list[float]]:
    edges = [len(values) * part // _STRETCHES for part in range(_STRETCHES + 1)]
    return [values[start:end] for start, end in pairwise(edges)]
