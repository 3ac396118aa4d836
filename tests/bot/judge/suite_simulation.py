"""Whole pull requests, rows and suite, resampled from recorded timings.

Run as a module for the table in the docs.
"""

import math
import random
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import cycle
from statistics import fmean, median

from perfgate.judge import sequential
from perfgate.judge.geomean import Geomean, Sample
from perfgate.measure.bursts import take_turns
from perfgate.records import Observation, Pair, SpeedStatus
from tests.bot.judge.simulation import BURSTS, THRESHOLD, recorded

SUITE_THRESHOLD = 0.01
RECORDINGS = ("gpu", "gpu-quiet", "gpu-busy", "cpu", "cpu-busy")
# On a GPU, two processes may serve this many pairs, while those are within half the threshold.
KEPT_FOR = 3
# So long that a burst is always one run.
RUN_MS = 20


@dataclass(frozen=True)
class Outcome:
    """`rows` has each case's pairs as they stood when the rows were settled."""

    rows: list[Sample]
    row_is_red: bool
    suite: SpeedStatus
    is_likely: bool
    pairs: float

    @property
    def is_red(self):
        return self.row_is_red or self.suite is SpeedStatus.SLOWER


class Replay:
    """An instance that gives a process's recorded bursts, in a circle from `start`."""

    def __init__(self, bursts, start, scale):
        self.bursts = cycle([scale * ms for ms in bursts[start:] + bursts[:start]])

    def burst(self, runs):
        return next(self.bursts)


@cache
def pair_value(recording, case, sides, start):
    """Two processes take turns until they are steady, or their recorded bursts are used up."""
    base, head = (recorded(recording)[case][side] for side in sides)
    scale, limit_s = RUN_MS / median(base), 2 * len(base) * RUN_MS / 1e3
    instances = [Replay(each, start, scale) for each in (base, head)]
    seen = take_turns(instances, threshold=THRESHOLD, limit_s=limit_s, watch=None, patience_s=0)
    base, head = (Observation(latencies_ms=each.latencies_ms) for each in seen)
    return sequential.log_ratio(Pair(base=base, head=head))


def draws(recording, model, rng):
    """The values of a case's pairs, without end."""
    case = model % len(recorded(recording))
    processes = recorded(recording)[case]
    while True:
        sides = tuple(rng.sample(range(len(processes)), 2))
        starts = range(0, len(processes[0]) - BURSTS + 1, BURSTS)
        kept_for = KEPT_FOR if recording.startswith("gpu") else 1
        for start in rng.sample(starts, min(kept_for, len(starts))):
            yield (value := pair_value(recording, case, sides, start))
            if abs(value) > THRESHOLD / 2:
                break


def streams(recording, rng, *, cases, per_model=2, alike=False, luck=0.0):
    """A model and its pairs for each case. Cases that are `alike` get their model's very pairs.

    `luck` is the standard deviation of what stays with a model, as that of a build would.
    """
    for model in range(cases // per_model):
        seeds = [rng.random() for _ in range(per_model)]
        shift = rng.gauss(0, luck)
        for seed in seeds:
            own = draws(recording, model, random.Random(seeds[0] if alike else seed))
            yield str(model), map(shift.__add__, own)


def check(cases, change=0.0):
    """Measure as a check does: until each row is settled, and then until the suite is."""
    cases, shift = list(cases), math.log1p(change)
    values = [[] for _ in cases]

    def measure(least):
        for (_, stream), own in zip(cases, values, strict=True):
            while len(own) < least or not sequential.is_settled(own, *rule, identical=False):
                own.append(next(stream) + shift)
        statuses = [sequential.decide(own, *rule, identical=False) for own in values]
        samples = [
            Sample(shown=fmean(own), values=tuple(own), model=model)
            for (model, _), own in zip(cases, values, strict=True)
        ]
        return samples, SpeedStatus.SLOWER in statuses

    rule = THRESHOLD, len(cases)
    rows, row_is_red = measure(0)
    found = Geomean(rows)
    while not row_is_red and (least := found.next_look(SUITE_THRESHOLD)):
        samples, row_is_red = measure(least)
        found = Geomean(samples)
    is_likely = found.mean < math.log1p(-SUITE_THRESHOLD) and found.interval()[1] < 0
    suite = found.look(SUITE_THRESHOLD)
    return Outcome(rows, row_is_red, suite, is_likely, fmean(map(len, values)))


def simulate(recording, change, requests, seed=0, **shape):
    rng = random.Random(seed)
    return [check(streams(recording, rng, **shape), change) for _ in range(requests)]


def naive_is_red(outcome, past=0.0):
    """A t-test at 1% that takes all pairs for independent, and a mean drop `past` this."""
    found = sequential.estimate([value for row in outcome.rows for value in row.values])
    return found.change < -past and found.mean + found.margin(0.01) < 0


if __name__ == "__main__":
    import sys

    for recording in sys.argv[1:] or RECORDINGS:
        for change, requests, shape in [
            (0, 2000, {"cases": 40}),
            (0, 2000, {"cases": 40, "per_model": 8, "alike": True}),
            (0, 2000, {"cases": 40, "per_model": 8, "luck": 0.01}),
            (-0.005, 400, {"cases": 20}),
            (-0.015, 1000, {"cases": 20}),
        ]:
            outcomes = simulate(recording, change, requests, **shape)
            tally = Counter(
                red=sum(each.is_red for each in outcomes),
                by_the_suite=sum(each.suite is SpeedStatus.SLOWER for each in outcomes),
                review=sum(each.is_likely and not each.is_red for each in outcomes),
                naive=sum(map(naive_is_red, outcomes)),
                naive_past_threshold=sum(naive_is_red(each, SUITE_THRESHOLD) for each in outcomes),
            )
            pairs = fmean(each.pairs for each in outcomes)
            print(f"{recording} {change:+.1%} {shape}, of {requests}: {dict(tally)}", end="")
            print(f", {pairs:.1f} pairs", flush=True)
