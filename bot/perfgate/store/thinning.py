"""Which old runs a store can do without, and still tell the same history."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np

from perfgate.errors import UsageError
from perfgate.grouping import grouped
from perfgate.judge.change_points import SHORTEST_LEVEL, ChangePoint, find_change_points
from perfgate.judge.faults import find_faults
from perfgate.judge.lineage import Lineage
from perfgate.judge.series import Series, Timeline
from perfgate.store.history import read_history
from perfgate.store.layout import StoredFile, moment_of
from perfgate.store.store import Store


def surplus_runs(store: Store, lineage: Lineage, before: datetime) -> list[StoredFile]:
    """The runs that can go. A commit that was measured since `before` keeps all of its own."""
    if lineage.is_shallow:
        raise UsageError("thinning needs the whole history; run `git fetch --unshallow`")
    history, index = read_history(store, lineage), store.index()
    recent = {entry.run_id for entry in index if entry.moment >= moment_of(before)}
    surplus: set[str] = set()
    for timeline, cases in grouped(history, lambda series: series.timeline).items():
        kept = _kept_places(timeline, cases, recent)
        for point in (point for place, point in enumerate(timeline.points) if place not in kept):
            surplus.update(point.run_ids)
    return [entry for entry in index if entry.run_id in surplus]


def _kept_places(timeline: Timeline, cases: Sequence[Series], recent: set[str]) -> set[int]:
    """Each change point keeps ever more commits on both sides, until it is found again."""
    kept = {
        place
        for place, point in enumerate(timeline.points)
        if point.aside or point.environment_changes or not recent.isdisjoint(point.run_ids)
    }
    for series in cases:
        kept.update(series.places[list(_landmarks(series))].tolist())
    steps = {each: find_change_points(each.line_rates, each.rules.threshold) for each in cases}
    lost, reach = steps, SHORTEST_LEVEL
    while any(lost.values()):
        for series, own in lost.items():
            rated = np.flatnonzero(np.isfinite(series.line_rates))
            for step in own:
                first, last = np.searchsorted(rated, [step.previous, step.latest])
                kept.update(series.places[rated[max(first - reach, 0) : last + reach + 1]].tolist())
        lost = {series: _lost_steps(series, own, kept) for series, own in steps.items()}
        reach *= 2
    return kept


def _landmarks(series: Series) -> Iterator[int]:
    """Pins, the edges of faults, the first and the newest figures, and one commit of each week."""
    rated = np.flatnonzero(np.isfinite(series.line_rates)).tolist()
    yield from (*series.pins, *series.line[:1], *series.line[-1:])
    yield from sorted(series.checks.cleared)[-1:]
    yield from {_week(series.point(position).measured_at): position for position in rated}.values()
    for span in find_faults(series):
        yield from (each for each in (span.previous, span.position, span.end) if each is not None)


def _week(moment: datetime) -> tuple[int, int]:
    return moment.isocalendar()[:2]


def _lost_steps(series: Series, steps: list[ChangePoint], kept: set[int]) -> list[ChangePoint]:
    if not steps:
        return []
    rates = np.where(np.isin(series.places, list(kept)), series.line_rates, np.nan)
    found = {step.position for step in find_change_points(rates, series.rules.threshold)}
    return [step for step in steps if step.position not in found]
