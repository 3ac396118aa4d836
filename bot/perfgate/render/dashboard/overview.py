"""What the dashboard says about each series: its state now, and the main reason for it."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property

import numpy as np

from perfgate.judge.change_points import (
    ChangePoint,
    Level,
    find_change_points,
    main_drop,
    present_level,
)
from perfgate.judge.faults import FaultKind, FaultSpan, find_faults
from perfgate.judge.lineage import Lineage
from perfgate.judge.series import Point, Series, Timeline
from perfgate.render import figures
from perfgate.render.dashboard.marks import Mark, marks_of, other_suspects, suspects

_SPARK_COMMITS = 60
_SPARK_WIDTH, _SPARK_HEIGHT = 100, 24
# A sparkline spans at least this many thresholds, so that a quiet case looks flat.
_LEAST_SPAN = 3
# Even a weekly job has missed a turn by then.
_STALE_AFTER = timedelta(days=14)


class CaseState(StrEnum):
    """In the order of the list."""

    WRONG = "wrong"
    BROKEN = "broken"
    GROWING = "growing"
    SLOWER = "slower"
    STALE = "stale"
    FASTER = "faster"
    STEADY = "steady"
    RETIRED = "retired"


@dataclass(frozen=True)
class Remark:
    """A line about a case, in the colour of `state`. `detail` is too long for the list."""

    state: CaseState
    text: str
    detail: str | None = None


@dataclass(frozen=True, kw_only=True)
class Overview:
    """`now` is when the store's newest run began."""

    series: Series
    machine: str
    now: datetime

    @cached_property
    def key(self) -> str:
        return key_of(self.series.timeline, self.series.name)

    @cached_property
    def change_points(self) -> list[ChangePoint]:
        return find_change_points(self.series.line_rates, self.series.rules.threshold)

    @property
    def marks(self) -> list[Mark]:
        return marks_of(self.series, self.change_points, self._faults)

    @property
    def rate(self) -> float | None:
        return float(self.series.rates[self._rated[-1]]) if self._rated else None

    @property
    def outdated_on(self) -> datetime | None:
        """The date of `rate`, unless that is still the case's rate."""
        is_old = self.state in (CaseState.BROKEN, CaseState.STALE, CaseState.RETIRED)
        return self.series.point(self._rated[-1]).measured_at if is_old and self._rated else None

    @property
    def drift(self) -> float | None:
        """From the baseline, or without one from the highest level that the case has had."""
        return self._level.rate / self._reference - 1 if self._level and self._reference else None

    @cached_property
    def state(self) -> CaseState:
        return self.remarks[0].state if self.remarks else CaseState.STEADY

    @cached_property
    def remarks(self) -> list[Remark]:
        """The gravest first."""
        return list(self._remarks())

    @property
    def sparkline(self) -> str:
        rates = self.series.rates[self._rated[-_SPARK_COMMITS:]]
        return _sparkline(rates.tolist(), self.series.rules.threshold)

    def _remarks(self) -> Iterator[Remark]:
        series, last_run = self.series, f"last run on {self.series.last_run_at:%Y-%m-%d}"
        if series.is_retired or not series.line:
            what = "Retired" if series.line else "Not on this branch"
            yield Remark(CaseState.RETIRED, f"{what}; {last_run}")
            return
        standing = [fault for fault in self._faults if fault.end is None]
        for fault in sorted(standing, key=lambda fault: list(FaultKind).index(fault.kind)):
            since = suspects(series, fault.previous, fault.position)
            text = f"{fault.kind.capitalize()} since {since}, {self._date(fault.position)}"
            text += other_suspects(series, fault.previous, fault.position)
            reason = series.crashes[series.line[-1]] if fault.kind is FaultKind.BROKEN else None
            yield Remark(CaseState(fault.kind), text, reason or fault.reason)
        if self.now - series.last_run_at > _STALE_AFTER:
            yield Remark(CaseState.STALE, f"Stale; {last_run}")
        elif self.drift and self._reference and series.line[-1] not in series.crashes:
            has_baseline = series.baseline is not None
            if self.drift < min(-series.rules.threshold, 1 / self._doubt - 1):
                yield Remark(CaseState.SLOWER, self._loss(self.drift, self._reference))
            elif self.drift > max(series.rules.threshold, self._doubt - 1) and has_baseline:
                yield Remark(
                    CaseState.FASTER, f"{figures.percent(self.drift)} against the baseline"
                )

    def _loss(self, drift: float, reference: float) -> str:
        series = self.series
        against = "its best" if series.baseline is None else "the baseline"
        text = f"{figures.percent(drift)} against {against}"
        drop = main_drop(series.line_rates, self._later_steps, reference, series.rules.threshold)
        if drop is None:
            return f"{text}, in small steps"
        where = suspects(series, drop.previous, drop.latest)
        text += f"; {figures.percent(drop.change)} at {where}, {self._date(drop.position)}"
        return text + other_suspects(series, drop.previous, drop.latest)

    def _date(self, position: int) -> str:
        return f"{self.series.point(position).measured_at:%Y-%m-%d}"

    @cached_property
    def _level(self) -> Level | None:
        return present_level(
            self.series.line_rates, self.change_points, self.series.rules.threshold
        )

    @property
    def _later_steps(self) -> list[ChangePoint]:
        since = -1 if self.series.baseline is None else self.series.baseline
        return [step for step in self.change_points if step.position > since]

    @property
    def _doubt(self) -> float:
        """A change point has stood out from the noise already."""
        return self._level.doubt if self._level and not self._later_steps else 1

    @cached_property
    def _reference(self) -> float | None:
        if self.series.baseline is not None:
            return float(self.series.rates[self.series.baseline])
        levels = (max(step.rate_before, step.rate_after) for step in self.change_points)
        return max(levels, default=None)

    @cached_property
    def _faults(self) -> list[FaultSpan]:
        return find_faults(self.series)

    @cached_property
    def _rated(self) -> list[int]:
        rates = self.series.line_rates if self.series.line else self.series.rates
        return [int(position) for position in np.flatnonzero(np.isfinite(rates))]


@dataclass(frozen=True)
class CommitChanges:
    """The change points that one commit has on one machine, the worst first."""

    point: Point
    machine: str
    suspects: str
    changes: list[tuple[Overview, ChangePoint]]


def overviews(history: Sequence[Series]) -> list[Overview]:
    """By state, and in each the largest losses first."""
    timelines = dict.fromkeys(series.timeline for series in history)
    namesakes = Counter(timeline.runner for timeline in timelines)

    def machine(timeline: Timeline) -> str:
        details = f"{timeline.target}, {timeline.device}".removesuffix(", ")
        return timeline.runner + ("" if namesakes[timeline.runner] == 1 else f" ({details})")

    def rank(case: Overview) -> tuple[int, float]:
        has_lost = any(remark.state is CaseState.SLOWER for remark in case.remarks)
        return list(CaseState).index(case.state), (case.drift or 0) if has_lost else 0

    now = max((series.last_run_at for series in history), default=datetime.min)
    cases = (Overview(series=each, machine=machine(each.timeline), now=now) for each in history)
    return sorted(cases, key=rank)


def newest_steps(cases: Sequence[Overview], count: int) -> list[CommitChanges]:
    steps: dict[tuple[Point, str, str], CommitChanges] = {}
    changes = ((case, each) for case in cases for each in case.change_points)
    for case, each in sorted(changes, key=lambda change: change[1].change):
        where = suspects(case.series, each.previous, each.latest)
        key = (case.series.point(each.position), case.machine, where)
        steps.setdefault(key, CommitChanges(*key, changes=[])).changes.append((case, each))

    def recency(step: CommitChanges) -> tuple[int, datetime]:
        return step.point.number or 0, step.point.measured_at

    return sorted(steps.values(), key=recency, reverse=True)[:count]


def ancestry_warning(history: Sequence[Series], lineage: Lineage) -> str | None:
    """What git could not tell about the stored commits."""
    timelines = {series.timeline for series in history}
    commits = {point.commit for timeline in timelines for point in timeline.points if point.commit}
    if not (unknown := commits - lineage.parents.keys()):
        return None
    lacked = f"{figures.counted(len(unknown), 'stored commit')} that no branch of this clone has"
    if lineage.is_whole:
        return f"Shown as orphaned: {lacked}. If the clone is only behind, run git fetch first."
    return f"Shown in the order of measuring: {lacked}. Ancestry needs a whole clone."


def key_of(timeline: Timeline, name: str = "") -> str:
    """Users' names never become file names, and a link to a case outlives a rebuild."""
    names = (timeline.runner, timeline.target, timeline.device, name)
    return hashlib.sha256(repr(names).encode()).hexdigest()[:12]


def _sparkline(rates: Sequence[float], threshold: float) -> str:
    """The points of an SVG polyline."""
    if len(rates) < 2:
        return ""
    low, high = min(rates), max(rates)
    scale = _SPARK_HEIGHT / (max(high - low, _LEAST_SPAN * threshold * high) or 1)
    step = _SPARK_WIDTH / (len(rates) - 1)
    return " ".join(
        f"{index * step:.1f},{_SPARK_HEIGHT / 2 - (rate - (low + high) / 2) * scale:.1f}"
        for index, rate in enumerate(rates)
    )
