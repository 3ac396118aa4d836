"""Step times of one side, and the matching of two sides' steps through their ONNX nodes."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from statistics import median

from perfgate.grouping import grouped


@dataclass(frozen=True, kw_only=True)
class ProfiledStep:
    """`kernel` names the implementation, where a backend chooses among several."""

    kind: str
    description: str
    nodes: tuple[str, ...]
    kernel: str = ""
    on_host: bool = False
    times_ms: tuple[float, ...]

    @property
    def ms(self) -> float:
        """Disturbances only add time, so the fastest round is the truest."""
        return min(self.times_ms)

    @property
    def noise_ms(self) -> float:
        return median(self.times_ms) - self.ms


@dataclass(frozen=True)
class Profile:
    """`run_ms` is the time of a whole run, taken in the same rounds as the steps'."""

    steps: tuple[ProfiledStep, ...]
    run_ms: float

    @property
    def noise_ms(self) -> float:
        """That of all steps together."""
        totals = [sum(each) for each in zip(*(step.times_ms for step in self.steps), strict=True)]
        return median(totals) - min(totals) if totals else 0


@dataclass(frozen=True)
class Place:
    """The steps that do the same part of the model on each side. Either side may have none."""

    before: tuple[ProfiledStep, ...]
    after: tuple[ProfiledStep, ...]


def match_steps(base: Profile, head: Profile, *, same_model: bool) -> list[Place]:
    """Every step of both sides, each in one place."""
    places, before, after = _pair_off(base.steps, head.steps, lambda s: (s.description, s.nodes))
    if not same_model:
        # An export numbers its nodes, so one more node renames all that follow it.
        renamed, before, after = _pair_off(before, after, lambda step: step.description)
        places += renamed
    return places + _join_by_nodes(before, after)


def _pair_off(
    before: Sequence[ProfiledStep],
    after: Sequence[ProfiledStep],
    key: Callable[[ProfiledStep], Hashable],
) -> tuple[list[Place], list[ProfiledStep], list[ProfiledStep]]:
    """Places for steps with equal keys, taken in order, and each side's steps that are left."""
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for index, step in enumerate(before):
        waiting[key(step)].append(index)
    places, unmatched = [], []
    for step in after:
        if twins := waiting[key(step)]:
            places.append(Place((before[twins.popleft()],), (step,)))
        else:
            unmatched.append(step)
    left = sorted(index for twins in waiting.values() for index in twins)
    return places, [before[index] for index in left], unmatched


def _join_by_nodes(before: Sequence[ProfiledStep], after: Sequence[ProfiledStep]) -> list[Place]:
    """The connected components of steps, where sharing a node connects two."""
    steps = [*before, *after]
    leaders = list(range(len(steps)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    first_with: dict[str, int] = {}
    for index, step in enumerate(steps):
        for node in step.nodes:
            leaders[leader(index)] = leader(first_with.setdefault(node, index))
    return [
        Place(
            tuple(steps[index] for index in group if index < len(before)),
            tuple(steps[index] for index in group if index >= len(before)),
        )
        for group in grouped(range(len(steps)), leader).values()
    ]
