"""Finding what to compare with: pinned baselines, recent runs and the last sweep."""

import heapq
import itertools
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from perfgate.judge import head_observations, incomparability, judge_accuracy, latency_ms
from perfgate.judge.lineage import Lineage
from perfgate.records import (
    AccuracyStatus,
    CaseRun,
    Environment,
    LastSweep,
    Run,
    RunKind,
    StoredLatency,
)
from perfgate.store.pinning import has_rate
from perfgate.store.store import RECENT_RUNS, Store

Key = tuple[str, str, str, str]


@dataclass(frozen=True)
class StoredCase:
    """One case of a stored run, which has a rate."""

    run: Run
    case: CaseRun

    @property
    def key(self) -> Key:
        """What a baseline is kept for: a zoo's case on a kind of runner."""
        return self.run.runner, self.run.target, self.run.zoo, self.case.id

    def latency(self, now: Environment) -> StoredLatency:
        return StoredLatency(
            commit=self.run.head.commit,
            measured_at=self.run.started_at,
            latency_ms=latency_ms(head_observations(self.case)),
            environment_changes=environment_changes(self.run.environment, now),
            metrics=self.case.head.metrics if self.case.head else (),
        )

    def follows(self, other: "StoredCase", past: Lineage | None) -> bool:
        return _recency(self.run, past) > _recency(other.run, past)

    def is_like(self, case: CaseRun) -> bool:
        """Whether `case` is this one, and its head does the same work as this one's did."""
        if case.id != self.case.id or case.head is None or self.case.head is None:
            return False
        return incomparability(self.case.head, case.head) is None


def environment_changes(then: Environment, now: Environment) -> tuple[str, ...]:
    """What changed that can change a rate. A library that one run did not use says nothing."""
    old, new = (
        {"device": machine.device, "driver": machine.driver}
        | {library.name: library.version for library in machine.libraries}
        for machine in (then, now)
    )
    return tuple(
        f"{name} went from {old[name] or 'none'} to {value or 'none'}"
        for name, value in new.items()
        if old.get(name, value) != value
    )


def pinned_cases(
    store: Store, runner: tuple[str, str] | None = None, past: Lineage | None = None
) -> list[StoredCase]:
    """The pin of each case on each runner: the nearest in `past`, or without that the newest."""
    return _first_of_each(_cases(pin.run for pin in store.pins(runner, past=past)))


def lost_pins(store: Store, runner: tuple[str, str] | None, past: Lineage) -> list[StoredCase]:
    """Each case's newest pin that a rewrite took away, unless a later one has replaced it."""
    lost: list[StoredCase] = []
    replaced: set[Key] = set()
    renewed: set[tuple[Key, str]] = set()
    for run in (pin.run for pin in store.pins(runner)):
        is_lost = past.has_lost(run.head.commit, run.branch)
        for stored in _cases([run]):
            if run.head.commit in past.nearness:
                replaced.add(stored.key)
            elif is_lost and stored.key not in replaced and (stored.key, run.branch) not in renewed:
                lost.append(stored)
            if run.branch:
                renewed.add((stored.key, run.branch))
    return _first_of_each(lost)


def latest_cases(store: Store, runner: tuple[str, str], past: Lineage | None) -> list[StoredCase]:
    """Each case as the nearest recent check or sweep measured it."""
    return _first_of_each(_cases(_recent_runs(store, runner, past)))


def recent_cases(store: Store, runner: tuple[str, str], past: Lineage) -> Iterator[StoredCase]:
    """What recent runs and pins measured, the nearest first. Files are read as they are reached."""
    pinned = (pin.run for pin in store.pins(runner, past=past))
    runs = _recent_runs(store, runner, past)
    return _cases(heapq.merge(runs, pinned, key=lambda run: _recency(run, past), reverse=True))


def previous_sweep(store: Store, sweep: Run, past: Lineage) -> Run | None:
    """The nearest stored sweep of the same cases."""
    sweeps = store.runs((sweep.runner, sweep.target), kind=RunKind.SWEEP, past=past)
    selection = operator.attrgetter("zoo", "suite", "patterns", "shard")
    recent = itertools.islice(sweeps, RECENT_RUNS)
    return next((old for old in recent if selection(old) == selection(sweep)), None)


def last_sweep(
    store: Store, runner: tuple[str, str], past: Lineage | None = None
) -> LastSweep | None:
    """The nearest sweep. Each case counts as the nearest shard or sweep that had it left it."""
    sweeps = store.runs(runner, kind=RunKind.SWEEP, past=past)
    newest = next(sweeps, None)
    if newest is None:
        return None
    missing = set(range(1, newest.shard.count + 1))
    fails: dict[str, bool] = {}
    for run in itertools.islice(itertools.chain([newest], sweeps), len(missing) + RECENT_RUNS):
        for case in run.cases:
            if case.head:
                status = judge_accuracy(case, case.head.rules).status
                fails.setdefault(case.id, status is AccuracyStatus.FAIL)
        missing.discard(run.shard.index)
        # A sweep of some models says nothing about the others, which an earlier one may have had.
        if not (missing or newest.patterns):
            break
    failing = tuple(case_id for case_id, failed in fails.items() if failed)
    return LastSweep(commit=newest.head.commit, started_at=newest.started_at, failing=failing)


def _cases(runs: Iterable[Run]) -> Iterator[StoredCase]:
    return (StoredCase(run, case) for run in runs for case in run.cases if has_rate(case))


def _recency(run: Run, past: Lineage | None) -> tuple[int, datetime]:
    return past.nearness.get(run.head.commit, -1) if past else 0, run.started_at


def _first_of_each(cases: Iterable[StoredCase]) -> list[StoredCase]:
    first: dict[Key, StoredCase] = {}
    for stored in cases:
        first.setdefault(stored.key, stored)
    return list(first.values())


def _recent_runs(store: Store, runner: tuple[str, str], past: Lineage | None) -> Iterator[Run]:
    """A refresh counts only through its pins, which lack its unsteady and its wrong cases."""
    recent = itertools.islice(store.runs(runner, past=past), RECENT_RUNS)
    return (run for run in recent if run.kind is not RunKind.BASELINE)
