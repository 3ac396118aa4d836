"""Whole cases on instances that replay recorded noise, and stall. Run it for the docs' table."""

import itertools
import math
import random
from collections import Counter
from dataclasses import dataclass

from perfgate.judge import sequential
from perfgate.judge.speed import bursts_to_meet_stalls, wants_watch
from perfgate.measure.bursts import WATCH, take_turns
from perfgate.records import Pair, SpeedStatus
from tests.bot.judge.simulation import CASES, THRESHOLD, recorded
from tests.bot.runs import case


@dataclass(frozen=True)
class Machine:
    """It has the noise of `device`, and stops for `pause_ms` at random, `pauses` times a second."""

    device: str
    pauses: float = 0
    pause_ms: float = 0


@dataclass(frozen=True)
class Program:
    """Its stalls add the share `loss` to its time. They come after `every` runs, or at random."""

    run_ms: float = 15
    every: int = 1
    loss: float = 0
    at_random: bool = False


class Instance:
    def __init__(self, program, machine, bursts, rng):
        self.program, self.machine, self.rng = program, machine, rng
        self.noise = itertools.cycle(bursts)
        self.runs = 0
        self.spent_ms = 0

    def burst(self, runs):
        program, machine = self.program, self.machine
        ms = runs * program.run_ms * next(self.noise)
        ms += machine.pause_ms * self.events(machine.pauses * ms / 1e3)
        if program.at_random:
            stalls = self.events(runs / program.every)
        else:
            stalls = (self.runs + runs) // program.every - self.runs // program.every
        ms += stalls * program.loss * program.every * program.run_ms
        self.runs += runs
        self.spent_ms += ms
        return ms / runs

    def events(self, expected):
        count = 0
        while expected and (expected := expected - self.rng.expovariate(1)) > 0:
            count += 1
        return count


def check(machine, base, head, rng):
    """One case of 40: its status, the change in its rate, and the seconds that it ran for."""
    processes = rng.choice(recorded(machine.device))
    typical_ms = sorted(processes[0])[len(processes[0]) // 2]
    pairs, values, spent_ms = [], [], 0
    while not sequential.is_settled(values, THRESHOLD, CASES, identical=False):
        start = rng.randrange(len(processes[0]))
        noises = (
            [ms / typical_ms for ms in bursts[start:] + bursts[:start]]
            for bursts in rng.sample(processes, 2)
        )
        instances = [Instance(program, machine, next(noises), rng) for program in (base, head)]
        so_far = case(pairs=tuple(pairs))
        old, new = take_turns(
            instances,
            threshold=THRESHOLD,
            least_bursts=bursts_to_meet_stalls(so_far),
            watch=WATCH if wants_watch(so_far) else None,
        )
        pairs.append(Pair(base=old, head=new))
        values.append(sequential.log_ratio(pairs[-1]))
        spent_ms += sum(instance.spent_ms for instance in instances)
    status = sequential.decide(values, THRESHOLD, CASES, identical=False)
    return status, math.expm1(sum(values) / len(values)), spent_ms / 1e3


def statuses(machine, head, trials, base=None):
    rng, base = random.Random(0), base or Program(head.run_ms)
    return Counter(check(machine, base, head, rng)[0] for _ in range(trials))


if __name__ == "__main__":
    for machine in Machine("cpu"), Machine("cpu", 0.2, 300), Machine("cpu", 2, 100):
        clean = statuses(machine, Program(), 25 * CASES)
        print(machine, "equal code:", {str(status): count for status, count in clean.items()})
        for head in Program(3, 20, 1), Program(3, 200, 1), Program(3, 100, 0.2):
            caught = statuses(machine, head, 20)[SpeedStatus.SLOWER]
            print(f"  {head}: slower in {caught} of 20", flush=True)
