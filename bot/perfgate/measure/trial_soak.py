"""A sweep's last part: one instance of head is called for a long time, to see what grows."""

import math
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from perfgate.backends.model_worker import ModelWorker
from perfgate.judge import latency_ms
from perfgate.judge.soaks import wants_another_soak
from perfgate.judge.stalls import time_ratio
from perfgate.measure.bursts import MIN_BURSTS, runs_in_burst, take_turns
from perfgate.measure.trial import Trial
from perfgate.records import Observation, Soak
from perfgate.sides.sides import Role
from perfgate.sides.subjects import ModelSubject

# A fast model need not use up its time: 20 s stand for 10,000 calls.
_CALLS_PER_SECOND = 500
# A burst is at most a hundredth of that, so that the first ones find an instance still young.
_BURSTS = 100
_STRETCHES = 5
# Under half of the default limit, since the machine's own speed wanders during a soak.
_LOOKS_SLOWER = 1.1


@dataclass(frozen=True)
class _Calls:
    """Makes a worker's whole calls take turns as its runs do."""

    worker: ModelWorker
    most: int

    def burst(self, runs: int) -> float:
        return self.worker.calls(min(runs, self.most))


def wants_soak(trial: Trial) -> bool:
    """A command starts anew for each call, so it has no age."""
    is_model = isinstance(trial.subjects.get(Role.HEAD), ModelSubject)
    return is_model and trial.approach.soak_s > 0 and wants_another_soak(trial.record)


def soak_once(trial: Trial) -> None:
    def soak() -> None:
        if isinstance(head := trial.subjects.get(Role.HEAD), ModelSubject):
            found = _soak(trial, head)
            trial.update(Role.HEAD, soaks=(*trial.side(Role.HEAD).soaks, found))

    trial.survive(soak)


def _soak(trial: Trial, head: ModelSubject) -> Soak:
    with ModelWorker(head, trial.workspace) as worker:
        worker.load(head.inputs)
        calls, latencies, held = _call_for(worker, trial.approach.soak_s)
        fresh_ms = median(latencies[:MIN_BURSTS])
        aged_ms = time_ratio(_stretches(latencies)[-1])
        if aged_ms > _LOOKS_SLOWER * fresh_ms and trial.crew.together:
            fresh, aged = _beside_a_fresh_one(worker, head, trial)
            fresh_ms = latency_ms([fresh])
            aged_ms = fresh_ms * time_ratio(aged.latencies_ms, fresh.latencies_ms)
    # The least of a stretch leaves out garbage that was still to be collected.
    least = tuple(int(min(stretch)) for stretch in _stretches(held))
    return Soak(calls=calls, held_bytes=least, fresh_ms=fresh_ms, aged_ms=aged_ms)


def _call_for(worker: ModelWorker, seconds: float) -> tuple[int, list[float], list[float]]:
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


def _beside_a_fresh_one(aged: ModelWorker, head: ModelSubject, trial: Trial) -> list[Observation]:
    """Turns with a new process cancel whatever has slowed the machine meanwhile."""
    seconds = trial.approach.soak_s
    with ModelWorker(head, trial.workspace) as fresh:
        fresh.load(head.inputs)
        both = [_Calls(worker, _most_in_burst(seconds)) for worker in (fresh, aged)]
        return take_turns(both, threshold=_LOOKS_SLOWER - 1, limit_s=0, patience_s=seconds)


def _most_in_burst(seconds: float) -> int:
    return math.ceil(_CALLS_PER_SECOND * seconds / _BURSTS)


def _stretches(values: list[float]) -> list[list[float]]:
    edges = [len(values) * part // _STRETCHES for part in range(_STRETCHES + 1)]
    return [values[start:end] for start, end in pairwise(edges)]
