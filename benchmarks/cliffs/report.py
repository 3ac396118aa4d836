"""The cases' table, the steps that lose the most time, and the targets."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.cliffs.results import Result
from benchmarks.rates_report import ERROR_LIMIT
from benchmarks.timing import meets

GEOMETRIC_MEAN, LOWEST = 1.65, 1.15
CLIFF_SHARE, CLIFF_OF_FLOOR = 0.1, 0.2
"""A cliff takes more of its model's time than the first, and reaches less of its floor."""
LISTED = 30


@dataclass(frozen=True)
class Loss:
    """The steps of one case that have the same description and kernel."""

    case: str
    step: str
    count: int
    ms: float
    floor_ms: float
    case_ms: float

    @property
    def lost_share(self) -> float:
        return (self.ms - self.floor_ms) / self.case_ms

    @property
    def is_cliff(self) -> bool:
        return self.ms > CLIFF_SHARE * self.case_ms and self.floor_ms < CLIFF_OF_FLOOR * self.ms


def losses(results: Mapping[str, Result]) -> list[Loss]:
    """The largest share of a model's time first."""
    found = []
    for name, result in results.items():
        alike = defaultdict(list)
        # A branch that was not taken has steps of no time.
        for step in (step for step in result.steps if step.ms):
            alike[f"{step.description} ({step.kernel or 'on the host'})"].append(step)
        case_ms = sum(step.ms for step in result.steps)
        for label, steps in alike.items():
            ms, floor_ms = sum(x.ms for x in steps), sum(x.floor_ms for x in steps)
            found.append(Loss(name, label, len(steps), ms, floor_ms, case_ms))
    return sorted(found, key=lambda loss: -loss.lost_share)


def row(x: Result) -> list[str]:
    return [str(len(x.steps)), f"{x.ms:.3f}", _of_floor(x), f"{x.error:.1e}", _ratio(x)]


def tables(results: Mapping[str, Result], fields: Mapping[str, str]) -> str:
    cases = [(name, fields[name], *row(result)) for name, result in results.items()]
    steps = [
        (x.case, f"{x.lost_share:.0%}", f"{x.ms:.3f}", f"{x.floor_ms / x.ms:.0%}", x.count, x.step)
        for x in losses(results)[:LISTED]
    ]
    heads = ("Case", "Field", "Steps", "ms", "Of floor", "Error", "Over the peer (its error)")
    return "\n\n".join(
        [
            _table(heads, cases),
            _table(("Case", "Time lost", "ms", "Of floor", "Times", "Step"), steps),
            "; ".join(sorted({result.card for result in results.values()})),
        ]
    )


def meets_targets(results: Mapping[str, Result]) -> bool:
    cliffs = [loss for loss in losses(results) if loss.is_cliff]
    for cliff in cliffs:
        print(f"A cliff in {cliff.case}: {cliff.step}")
    worst = np.max([result.error for result in results.values()])  # max() may skip a NaN
    met = [
        meets("cliffs", len(cliffs), most=0),
        meets("largest error over its limit", worst / ERROR_LIMIT, most=1),
    ]
    if ratios := [x.peer.ms / x.ms for x in results.values() if x.peer]:
        mean = statistics.geometric_mean(ratios)
        met.append(meets(f"geometric mean of {len(ratios)}", mean, least=GEOMETRIC_MEAN))
        met.append(meets("lowest ratio", min(ratios), least=LOWEST))
    return all(met)


def _of_floor(result: Result) -> str:
    return f"{sum(x.floor_ms for x in result.steps) / sum(x.ms for x in result.steps):.0%}"


def _ratio(result: Result) -> str:
    peer = result.peer
    return f"{peer.ms / result.ms:.2f} x {peer.name} ({peer.error:.1e})" if peer else ""


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
