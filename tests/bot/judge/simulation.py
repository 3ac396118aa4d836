"""Pull requests resampled from recorded timings. Run as a module for the table in the docs."""

import csv
import math
import random
from collections import Counter, defaultdict
from functools import cache
from itertools import permutations
from pathlib import Path

from perfgate.judge import sequential
from perfgate.records import Observation, Pair, SpeedStatus

CASES = 40
BURSTS = 10
THRESHOLD = 0.03


@cache
def recorded(device):
    """For each recorded case, the bursts of each of its processes."""
    processes = defaultdict(list)
    with (Path(__file__).parent / "noise" / f"{device}.csv").open() as lines:
        for name, _, *bursts in csv.reader(lines):
            processes[name].append(tuple(map(float, bursts)))
    return list(processes.values())


@cache
def pair_values(device):
    """For each recorded case, the value of every two processes in every window of bursts."""
    return [
        [
            sequential.log_ratio(_window(base, head, start))
            for base, head in permutations(processes, 2)
            for start in range(0, len(base) - BURSTS + 1, 2)
        ]
        for processes in recorded(device)
    ]


def _window(base, head, start):
    end = start + BURSTS
    return Pair(
        base=Observation(latencies_ms=base[start:end]),
        head=Observation(latencies_ms=head[start:end]),
    )


def measure(next_value, threshold=THRESHOLD):
    """The status of one of 40 cases, and how many pairs it took."""
    values = []
    while not sequential.is_settled(values, threshold, CASES, identical=False):
        values.append(next_value())
    return sequential.decide(values, threshold, CASES, identical=False), len(values)


def simulate(device, change, trials, seed=0):
    """The status and the number of pairs of `trials` cases whose true rate moved by `change`."""
    rng, shift, pools = random.Random(seed), math.log1p(change), pair_values(device)
    chosen = (pools[index % len(pools)] for index in range(trials))
    return [measure(lambda pool=pool: rng.choice(pool) + shift) for pool in chosen]


def red_share(results):
    """The share of 40-case pull requests with a slower case."""
    requests = [results[start : start + CASES] for start in range(0, len(results), CASES)]
    red = sum(any(status is SpeedStatus.SLOWER for status, _ in each) for each in requests)
    return red / len(requests)


if __name__ == "__main__":
    for device, change in [("gpu", 0), ("cpu", 0), ("gpu", -0.04), ("cpu", -0.04), ("cpu", -0.1)]:
        results = simulate(device, change, 2000 * CASES if change == 0 else 4000)
        counts = Counter(str(status) for status, _ in results)
        pairs = sum(count for _, count in results) / len(results)
        print(f"{device} {change:+.0%}: red {red_share(results):.2%}, {pairs:.1f} pairs, {counts}")
