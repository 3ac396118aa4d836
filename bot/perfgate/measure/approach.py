"""What differs between the trials of a check, a refresh and a sweep."""

from collections.abc import Callable
from dataclasses import dataclass

from perfgate.judge import (
    wants_another_observation,
    wants_another_pair,
    wants_drift_observation,
    wants_steadier_rate,
)
from perfgate.measure.bursts import WATCH, Span
from perfgate.records import CaseRun, StoredLatency
from perfgate.sides.sides import Role


@dataclass(frozen=True, kw_only=True)
class Approach:
    """How one case is measured.

    `next_sides` takes the record so far and the number of cases in all shards. It names both sides
    for a pair, one for an observation of its own, or none when the case is done.
    `find_stored` is asked once, when the sides' input shapes are known.
    With `thorough`, head's accuracy is also checked on a third seed and on edge values.
    Without `checks_base`, the base is only timed, and head's outputs stand alone.
    With `weighs_costs`, the sides' compile time, memory and p99 latency are compared too.
    With `pins_rate`, head's rate must hold for other processes, so each instance gets a new one.
    `watch` is how long an instance of head is watched for stalls.
    With `soak_s`, one of them is called for that long at the end.
    """

    next_sides: Callable[[CaseRun, int], list[Role]]
    find_stored: Callable[[CaseRun], StoredLatency | None] = lambda _: None
    thorough: bool = False
    checks_base: bool = True
    weighs_costs: bool = False
    pins_rate: bool = False
    watch: Span = WATCH
    soak_s: float = 0


def in_pairs(case: CaseRun, total_cases: int) -> list[Role]:
    """Pairs until the case is settled. A head that has no partner still gets a rate."""
    if wants_another_pair(case, total_cases):
        return [Role.BASE, Role.HEAD]
    lacks_rate = case.head and not case.pairs and wants_another_observation(case.head)
    return [Role.HEAD] if lacks_rate else []


def screen_first(case: CaseRun, total_cases: int) -> list[Role]:
    """Head alone, and pairs only if that is far from a comparable stored run."""
    if case.head and wants_another_observation(case.head):
        return [Role.HEAD]
    if case.stored is None or case.stored.environment_changes:
        return []
    return in_pairs(case, total_cases)


def until_steady(case: CaseRun, total_cases: int) -> list[Role]:
    """Head alone until its rate can be pinned; likewise the old pinned commit, if it is there."""
    sides = {Role.HEAD: case.head, Role.BASE: case.base if case.stored else None}
    waiting = {
        role: len(side.observations)
        for role, side in sides.items()
        if side and wants_steadier_rate(side)
    }
    return sorted(waiting, key=waiting.__getitem__)[:1]


def against_pin(case: CaseRun, total_cases: int) -> list[Role]:
    """Pairs with the pinned commit, then head alone if the pinned rate is in doubt."""
    if case.stored and wants_another_pair(case, total_cases):
        return [Role.BASE, Role.HEAD]
    return [Role.HEAD] if wants_drift_observation(case) else []
