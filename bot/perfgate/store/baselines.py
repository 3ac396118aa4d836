"""Finding what to compare with: pinned baselines, recent runs and the last sweep."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from perfgate.judge import head_observations, incomparability, judge_accuracy, latency_ms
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
from perfgate.store.store import CommitFilter, Store

# How far back a search goes, so that its cost does not grow with the store. Pins count beyond it.
RECENT_RUNS = 56


@dataclass(frozen=True)
class StoredCase:
    """One case of a stored run, which has a rate."""

    run: Run
    case: CaseRun

    def latency(self, now: Environment) -> StoredLatency:
        return StoredLatency(
            commit=self.run.head.commit,
            measured_at=self.run.started_at,
            latency_ms=latency_ms(head_observations(self.case)),
            environment_changes=environment_changes(self.run.environment, now),
        )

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
    store: Store, runner: tuple[str, str] | None = None, commits: CommitFilter | None = None
) -> list[StoredCase]:
    """The newest pin of each case on each runner."""
    newest: dict[tuple[str, str, str], StoredCase] = {}
    for stored in _cases(pin.run for pin in store.pins(runner, commits=commits)):
        newest.setdefault((stored.run.runner, stored.run.target, stored.case.id), stored)
    return list(newest.values())


def recent_cases(
    store: Store, runner: tuple[str, str], commits: CommitFilter
) -> Iterator[StoredCase]:
    """What recent runs and pins measured, the newest first. Files are read as they are reached."""
    recent = itertools.islice(store.runs(runner, commits=commits), RECENT_RUNS)
    # A refresh counts only through its pins, which lack the cases that disagreed with themselves.
    runs = (run for run in recent if run.kind is not RunKind.BASELINE)
    pinned = (pin.run for pin in store.pins(runner, commits=commits))
    return _cases(heapq.merge(runs, pinned, key=lambda run: run.started_at, reverse=True))


def last_sweep(
    store: Store, runner: tuple[str, str], commits: CommitFilter | None = None
) -> LastSweep | None:
    """The newest sweep. Each case counts as the newest shard or sweep that had it left it."""
    sweeps = store.runs(runner, kind=RunKind.SWEEP, commits=commits)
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
