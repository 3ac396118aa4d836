"""Time several contenders in turns, so that whatever disturbs one disturbs all."""

import random
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from perfgate_engine import Instance
from perfgate_engine.ir.types import Array

ROUNDS = 15
BURST_SECONDS = 0.03
LAYERS = 4
"""Of a kernel that is timed alone. Each has operands of its own, so that one launch of a graph and
the L2 cache count for less."""


@dataclass(frozen=True)
class Contender:
    launch: Callable[[], object]
    synchronize: Callable[[], object]
    outputs: Callable[[], list[Array]]

    @staticmethod
    def of(instance: Instance) -> "Contender":
        return Contender(
            instance.launch, instance.synchronize, lambda: [*instance.outputs().values()]
        )

    def burst_ms(self, runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            self.launch()
        self.synchronize()
        return (time.perf_counter() - start) / runs * 1e3

    def error(self, reference: list[Array]) -> float:
        """The largest relative L2 error of any output."""
        self.burst_ms(1)
        pairs = zip(self.outputs(), reference, strict=True)
        errors = [np.linalg.norm(x.astype(np.float64) - y) / np.linalg.norm(y) for x, y in pairs]
        return float(np.max(errors))


def race(contenders: Mapping[str, Contender], rounds: int = ROUNDS) -> dict[str, float]:
    """Each one's median time of a run, in milliseconds."""
    runs = {}
    for name, contender in contenders.items():
        contender.burst_ms(2)
        runs[name] = max(1, round(BURST_SECONDS * 1e3 / contender.burst_ms(3)))
    times: dict[str, list[float]] = {name: [] for name in contenders}
    shuffler = random.Random(0)
    for _ in range(rounds):
        for name in shuffler.sample(list(contenders), len(contenders)):
            times[name].append(contenders[name].burst_ms(runs[name]))
    return {name: statistics.median(bursts) for name, bursts in times.items()}


def meets(what: str, figure: float, *, least: float = 0, most: float = float("inf")) -> bool:
    """Print a figure beside its target."""
    met = least <= figure <= most
    target = f"at least {least:g}" if least else f"at most {most:g}"
    print(f"{'met   ' if met else 'MISSED'} {what}: {figure:.2f} ({target})", flush=True)
    return met
