"""Measures what loaded instances cost besides their rate: compile time, memory, p99, a call."""

import math
from collections.abc import Sequence
from statistics import quantiles

from perfgate.backends.protocol import Resident
from perfgate.judge import governing_rules
from perfgate.judge.costs import looks_grown, looks_shrunk, wants_sample
from perfgate.judge.speed import is_identical
from perfgate.measure.bursts import runs_in_burst
from perfgate.records import Budgeted, CaseRun, Cost, Usage

# The fewest runs that have a 99th percentile, and as many as keep a reply small.
_MIN_RUNS, _MAX_RUNS = 100, 1000
_TYPICAL_S = 0.1
_TURNS = 4
# What a p99 that no zoo asked for may take of each side's time: enough for runs of up to 5 ms.
_UNASKED_S = 0.5
# The first call may load, so there are two bursts of calls at least, and more while they are cheap.
_MIN_CALL_BURSTS, _MAX_CALL_BURSTS = 2, 5
_CALLS_MS = 50.0


def measure_usages(
    workers: Sequence[Resident], case: CaseRun, timeout_s: float, *, same_code: bool = False
) -> list[Usage]:
    """One for each worker."""
    rules = governing_rules(case)
    if (
        rules.limit(Cost.P99) is not None
        or rules.budget(Budgeted.P99)
        or looks_grown(case, Cost.P99)
    ):
        limit_s = timeout_s / 4
    else:
        is_open = wants_sample(case, Cost.P99) or looks_shrunk(case, Cost.P99)
        limit_s = _UNASKED_S if is_open and not is_identical(case) else 0
    latencies = _single_runs(workers, limit_s)
    # The engine's calls have buffers of their own, which a user of either way does not hold twice.
    peaks = [worker.peak_bytes() for worker in workers]
    calls = _whole_calls(workers) if times_calls(case, same_code) else [None] * len(workers)
    return [
        Usage(
            compile_s=worker.compile_s,
            peak_bytes=peak_bytes,
            p99_ms=quantiles(own, n=100, method="inclusive")[-1] if own else None,
            call_ms=call_ms,
        )
        for worker, own, peak_bytes, call_ms in zip(workers, latencies, peaks, calls, strict=True)
    ]


def times_calls(case: CaseRun, same_code: bool) -> bool:
    """Sides with the very `same_code` cannot differ in a whole call."""
    return not same_code and wants_sample(case, Cost.WHOLE_CALL)


def _whole_calls(workers: Sequence[Resident]) -> list[float]:
    """Each worker's time for a call, in its least disturbed burst."""
    least_ms = [worker.calls(1) for worker in workers]
    for bursts in range(_MIN_CALL_BURSTS, _MAX_CALL_BURSTS + 1):
        least_ms = [
            min(ms, worker.calls(runs_in_burst(ms)))
            for worker, ms in zip(workers, least_ms, strict=True)
        ]
        if bursts * max(least_ms) > _CALLS_MS:
            break
    return least_ms


def _single_runs(workers: Sequence[Resident], limit_s: float) -> list[list[float]]:
    """Each worker's latencies, taken in turns. None, if enough would take over `limit_s`."""
    latencies: list[list[float]] = [[] for _ in workers]
    for worker in workers:
        if worker.is_fresh:
            # Memory peaks in a run, and only a second one tells how long they take.
            worker.burst(1)
            worker.burst(1)
    run_s = max(worker.run_s for worker in workers)
    if _MIN_RUNS * run_s <= limit_s:
        runs = min(max(_TYPICAL_S / run_s, _MIN_RUNS), _MAX_RUNS)
        for _ in range(_TURNS):
            for worker, own in zip(workers, latencies, strict=True):
                own += worker.single_runs(math.ceil(runs / _TURNS))
    return latencies
