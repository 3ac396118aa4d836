"""Times loaded instances in short alternating bursts, so that a disturbance hits them alike."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Protocol, Self

from perfgate.judge import stalls
from perfgate.records import Observation

# Long enough to hide the wait for a GPU, and shorter than most disturbances. The noise that the
# verdict's rule was tested on has bursts of 12 to 35 ms.
BURST_MS = 15.0
MIN_BURSTS = 10
# Sides that run the same code stop here if every round agrees. One time in sixteen, that happens to
# a loss of just the threshold, which the rule for more bursts lets through more often.
_BURSTS_TO_AGREE = 4
# More bursts steady a noisy pair more cheaply than another pair would, up to about the time that
# starting and loading two workers takes.
MAX_TIMING_S = 3.0
# Enough to see seven stalls that are as far apart as a check's watch can notice.
PATIENCE_S = 90.0

_MAX_RUNS = 100_000
# The standard error of a median is this many median absolute deviations over the root of the
# count: 1.4826 turns the deviation into a normal sigma, and a median's error is 1.2533 a mean's.
_MEDIAN_ERROR = 1.4826 * 1.2533


class Timeable(Protocol):
    def burst(self, runs: int) -> float: ...


@dataclass(frozen=True, kw_only=True)
class Span:
    """How long an instance runs: until it has either of the most, or both least amounts if set."""

    least_runs: int = 0
    least_s: float = math.inf
    most_runs: int
    most_s: float

    def is_over(self, runs: int, seconds: float) -> bool:
        has_least = runs >= self.least_runs and seconds >= self.least_s
        return has_least or runs >= self.most_runs or seconds >= self.most_s

    def times(self, factor: int) -> "Span":
        return Span(
            least_runs=factor * self.least_runs,
            least_s=factor * self.least_s,
            most_runs=factor * self.most_runs,
            most_s=factor * self.most_s,
        )

    def within(self, seconds: float) -> Self:
        return replace(self, most_s=min(self.most_s, seconds))


# A tenth of the time that a case takes in a check anyway.
WATCH = Span(least_runs=50, least_s=1.0, most_runs=2_000, most_s=3.0)


def take_turns(
    instances: Sequence[Timeable],
    *,
    threshold: float,
    limit_s: float = MAX_TIMING_S,
    identical: bool = False,
    least_bursts: int = 0,
    watch: Span | None = WATCH,
    patience_s: float = PATIENCE_S,
) -> list[Observation]:
    """One observation of each of one or two instances. Their bursts of one index are adjacent.

    After the minimum, bursts go on until the result is steady to a third of `threshold`, or has
    taken `limit_s`. That depends on the scatter alone, so it favours neither side. Two
    instances that are `identical` also stop as soon as they agree to within the threshold, and
    one that runs for both such sides stops after two bursts.

    The last instance then runs alone for the rest of `watch`, to show stalls that are further
    apart. After any stall that would matter, the turns go on until it is clear whether it recurs,
    or for `patience_s`. Where stalls are known, `least_bursts` is enough to meet some.
    """
    turns = _Turns(instances, threshold)
    while not turns.is_steady(limit_s, identical=identical):
        turns.take_two()
    if identical:
        return turns.observations(cut_short=False)
    turns.follow_stalls(least_bursts, patience_s)
    if watch and not turns.stalls_recur() and (gap := turns.watch(watch)):
        turns.follow_stalls(turns.count + gap, patience_s)
    return turns.observations(cut_short=turns.stalls_may_recur())


def shortest_s(run_s: float) -> float:
    """The least that one instance's bursts take, if one run takes `run_s`."""
    return MIN_BURSTS * max(BURST_MS / 1e3, run_s)


def runs_in_burst(latency_ms: float) -> int:
    return min(_MAX_RUNS, math.ceil(BURST_MS / latency_ms))


class _Turns:
    """The bursts of one pair, or of one instance alone."""

    def __init__(self, instances: Sequence[Timeable], threshold: float) -> None:
        self._instances = instances
        self._threshold = threshold
        self._runs = runs_in_burst(max(_warm_up(instance) for instance in instances))
        self._latencies: list[list[float]] = [[] for _ in instances]
        self._own = self._latencies[-1]
        self._other = self._latencies[0] if len(instances) > 1 else None

    @property
    def count(self) -> int:
        return len(self._own)

    def take_two(self) -> None:
        """Two rounds at a time, so that each side goes first equally often."""
        order = random.sample(range(len(self._instances)), len(self._instances))
        for index in (*order, *reversed(order)):
            self._latencies[index].append(self._instances[index].burst(self._runs))

    def is_steady(self, limit_s: float, *, identical: bool) -> bool:
        if identical and self._other is None:
            return bool(self.count)
        if self.count < MIN_BURSTS:
            may_stop = identical and self.count >= _BURSTS_TO_AGREE
            limit = math.log1p(self._threshold)
            return may_stop and all(abs(value) <= limit for value in _values(self._latencies))
        centre, error = _median_and_error(self._latencies)
        agree = identical and abs(centre) + error <= math.log1p(self._threshold)
        return self._spent_s() >= limit_s or error <= self._threshold / 3 or agree

    def stalls_recur(self) -> bool:
        return stalls.matter(self._own, self._other, self._threshold)

    def stalls_may_recur(self) -> bool:
        return stalls.may_recur(self._own, self._other, self._threshold)

    def follow_stalls(self, least_bursts: int, patience_s: float) -> None:
        while self._spent_s() < patience_s and (
            self.count < least_bursts or self.stalls_may_recur()
        ):
            self.take_two()

    def watch(self, span: Span) -> int:
        """The bursts within which the last instance would stall again, or 0 if it did not."""
        seen = list(self._own)
        while not span.is_over(self._runs * len(seen), self._runs * sum(seen) / 1e3):
            seen.append(self._instances[-1].burst(self._runs))
            if stalls.ends_in_stall(seen, self._threshold):
                return len(seen) + MIN_BURSTS
        return 0

    def observations(self, *, cut_short: bool) -> list[Observation]:
        return [
            Observation(latencies_ms=tuple(each), cut_short=cut_short) for each in self._latencies
        ]

    def _spent_s(self) -> float:
        return self._runs * sum(map(sum, self._latencies)) / 1e3


def _warm_up(instance: Timeable) -> float:
    """The time of one run, from bursts that grow until one is about as long as a real one."""
    runs = runs_in_burst(instance.burst(1))
    while True:
        latency_ms = instance.burst(runs)
        if runs_in_burst(latency_ms) <= 2 * runs:
            return latency_ms
        runs = runs_in_burst(latency_ms)


def _values(latencies: Sequence[Sequence[float]]) -> list[float]:
    """For each round, the log ratio of two instances' bursts, or the log time of one's."""
    return [math.log(first / math.prod(others)) for first, *others in zip(*latencies, strict=True)]


def _median_and_error(latencies: Sequence[Sequence[float]]) -> tuple[float, float]:
    values = _values(latencies)
    centre = median(values)
    deviation = median(abs(value - centre) for value in values)
    return centre, _MEDIAN_ERROR * deviation / math.sqrt(len(values))
