"""A job's last part: one instance is called for a long time, to see what grows or goes wrong."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from perfgate.backends.protocol import Resident
from perfgate.backends.start import loading
from perfgate.judge import latency_ms
from perfgate.judge.soaks import is_rise, keeps_rising, wants_another_soak, wants_base_soaked
from perfgate.judge.speed import is_identical
from perfgate.judge.stalls import time_ratio
from perfgate.measure.approach import Approach
from perfgate.measure.bursts import MIN_BURSTS, Span, runs_in_burst, take_turns
from perfgate.measure.checker import Checker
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

_IN_A_CHECK = Span(most_runs=2500, most_s=10)
# As long as a sweep's: a cache or a heap of garbage fills up meanwhile, and a leak does not.
_WHILE_MEMORY_GROWS = Span(most_runs=10_000, most_s=20)


@dataclass(frozen=True)
class _Calls:
    """Makes a worker's whole calls take turns as its runs do."""

    worker: Resident
    most: int

    def burst(self, runs: int) -> float:
        return self.worker.calls(min(runs, self.most))


class Soaker:
    """A command starts anew for each call, so it has no age and is not soaked.

    A job that weighs costs soaks only the cases that it suspects, and holds them against the base.
    """

    def __init__(
        self, crew: Crew, recorder: Recorder, approach: Approach, checker: Checker
    ) -> None:
        self._crew, self._recorder = crew, recorder
        self._approach, self._checker = approach, checker
        self._is_suspect = self._has_begun = self._has_grown = self._has_doubt = False

    @property
    def length(self) -> Span:
        """Once one soak has gone on for its memory, all are as long, so that they compare."""
        if self._is_suspect:
            span = _WHILE_MEMORY_GROWS if self._has_grown else _IN_A_CHECK
        else:
            seconds = self._approach.soak_s()
            span = Span(most_runs=math.ceil(_CALLS_PER_SECOND * seconds), most_s=seconds)
        return span.times(2) if self._has_doubt else span

    def suspect(self) -> None:
        self._is_suspect = self._approach.weighs_costs()

    @contextmanager
    def watching(self, loaded: Sequence[Resident]) -> Iterator[None]:
        """Suspect the case if head's memory outgrows the base's in the first pair, and goes on."""
        record, sides = self._recorder.record, {each.role: each for each in loaded}
        if len(sides) < len(Role) or record.pairs or is_identical(record):
            yield
            return
        base, head = sides[Role.BASE], sides[Role.HEAD]
        lead_bytes = head.held_bytes() - base.held_bytes()
        yield
        held_bytes = head.held_bytes()
        if held_bytes - base.held_bytes() - lead_bytes > _LOOKS_LEAKED_BYTES:
            take_turns([head], threshold=math.inf)
            if head.held_bytes() > held_bytes:
                self.suspect()

    def wants_more(self) -> bool:
        return self._next() is not None

    def soak_once(self) -> None:
        self._crew.survive(self._soak)

    def _next(self) -> Subject | None:
        record, subjects = self._recorder.record, self._crew.subjects
        subject = None
        if wants_another_soak(record):
            subject = subjects.get(Role.HEAD)
        elif self._is_suspect and wants_base_soaked(record, self._has_gone_wrong()):
            subject = subjects.get(Role.BASE)
        return subject if self.length.most_s and subject and subject.backend.stays_loaded else None

    def _has_gone_wrong(self) -> bool:
        has_failed = Role.HEAD not in self._crew.subjects
        return self._has_begun and (has_failed or self._checker.suspects_head())

    def _soak(self) -> None:
        if (subject := self._next()) is None:
            return
        self._has_begun = True
        with loading(subject, self._crew.workspace) as worker:
            calls, latencies, held = self._age(worker)
            self._checker.check_soaked(worker)
            fresh_ms = median(latencies[:MIN_BURSTS])
            aged_ms = time_ratio(_stretches(latencies)[-1])
            if aged_ms > _LOOKS_SLOWER * fresh_ms and self._crew.together:
                fresh, aged = self._beside_a_fresh_one(worker)
                fresh_ms = latency_ms([fresh])
                aged_ms = fresh_ms * time_ratio(aged.latencies_ms, fresh.latencies_ms)
        soak = Soak(calls=calls, held_bytes=_least(held), fresh_ms=fresh_ms, aged_ms=aged_ms)
        self._recorder.add_soak(subject.role, soak)

    def _age(self, worker: Resident) -> tuple[int, list[float], list[float]]:
        """The number of calls, a call's time in each burst, and the memory held after each."""
        calls, spent_s = 0, 0.0
        latencies: list[float] = []
        held: list[float] = []
        self._checker.vary_calls(worker)
        last_ms, most = worker.calls(1, watched=True), self._most_in_burst()
        while len(held) < MIN_BURSTS or not self.length.is_over(calls, spent_s):
            count = min(runs_in_burst(last_ms), most)
            worker.restart_timeout()
            latencies.append(last_ms := worker.calls(count, watched=True))
            held.append(worker.held_bytes())
            calls, spent_s = calls + count, spent_s + count * last_ms / 1e3
            if len(held) >= MIN_BURSTS and self.length.is_over(calls, spent_s):
                self._has_grown |= _looks_leaky(held)
                if self._has_grown and self.length.is_over(calls, spent_s):
                    self._has_doubt |= _ends_against_its_trend(held)
        return calls, latencies, held

    def _most_in_burst(self) -> int:
        return math.ceil(self.length.most_runs / _BURSTS)

    def _beside_a_fresh_one(self, aged: Resident) -> list[Observation]:
        """Turns with a new process cancel whatever has slowed the machine meanwhile."""
        with loading(aged.subject, self._crew.workspace) as fresh:
            self._checker.vary_calls(fresh)
            both = [_Calls(worker, self._most_in_burst()) for worker in (fresh, aged)]
            patience_s = self.length.most_s
            return take_turns(both, threshold=_LOOKS_SLOWER - 1, limit_s=0, patience_s=patience_s)


def _looks_leaky(held: list[float]) -> bool:
    warm = held[len(held) // _STRETCHES :]
    return max(warm) - min(warm) > _LOOKS_LEAKED_BYTES


def _ends_against_its_trend(held: list[float]) -> bool:
    """A cache may have filled or a leak paused, or growth may have begun late. More calls tell."""
    last = _least(_stretches(held)[-1])
    return keeps_rising(_least(held)) != is_rise(min(last), last[-1])


def _least(held: list[float]) -> tuple[int, ...]:
    """The least of each stretch leaves out garbage that was still to be collected."""
    return tuple(int(min(stretch)) for stretch in _stretches(held) if stretch)


def _stretches(values: list[float]) -> list[list[float]]:
    edges = [len(values) * part // _STRETCHES for part in range(_STRETCHES + 1)]
    return [values[start:end] for start, end in pairwise(edges)]
