"""Every stored run, as a series for each case. This module imports pandas, which takes a while."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from perfgate.judge import violations
from perfgate.judge.rules import widened
from perfgate.judge.sequential import CONFIDENCE
from perfgate.judge.series import Point, Series, Timeline
from perfgate.judge.stalls import time_ratio
from perfgate.records import AccuracyCheck, Environment, Rules
from perfgate.store.baselines import environment_changes
from perfgate.store.outline import CaseOutline, RunOutline, SideOutline
from perfgate.store.store import Store


def read_history(store: Store) -> list[Series]:
    """By runner, then by case id. Runs of one commit in one environment are pooled."""
    pinned = {pin.run.id: {case.id for case in pin.run.cases} for pin in store.pins()}
    machines: dict[tuple[str, str, str], _Machine] = {}
    for run in store.outlines():
        key = (run["runner"], run["target"], run["environment"].device)
        if key not in machines:
            machines[key] = _Machine(Timeline(*key, points=[]), run["environment"])
        machines[key].add(run, pinned.get(run["id"], set()))
    return [series for key in sorted(machines) for series in machines[key].series()]


@dataclass
class _Readings:
    """What has been read of one case, by place on the timeline. `rates` has one per instance."""

    precision: str
    rules: Rules
    rate_places: list[int] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)
    errors: dict[int, float] = field(default_factory=dict)
    problems: dict[int, str] = field(default_factory=dict)
    pins: set[int] = field(default_factory=set)

    def add(self, place: int, case: CaseOutline, head: SideOutline) -> None:
        checks = head.get("accuracy", ())
        kinds = {(check.get("quantisation"), check.get("half_float")) for check in checks}
        rounding = [AccuracyCheck(quantisation=q, half_float=h) for q, h in kinds if q or h]
        self.precision, self.rules = case["precision"], widened(head["rules"], rounding)
        for check in checks:
            errors = check.get("errors", ())
            for error in errors:
                if error.l2 is not None:
                    self.errors[place] = max(error.l2, self.errors.get(place, 0))
            if wrong := violations(errors, self.rules):
                self.problems[place] = wrong[0]
        if failure := head.get("failure"):
            self.problems[place] = failure["cause"]
            return
        seen = [*head.get("observations", ()), *(pair["head"] for pair in case.get("pairs", ()))]
        self.rates += [1000 * case["batch"] / time_ratio(each["latencies_ms"]) for each in seen]
        self.rate_places += [place] * len(seen)

    def series(self, timeline: Timeline, case_id: str) -> Series:
        places = sorted({*self.rate_places, *self.errors, *self.problems})
        position = {place: index for index, place in enumerate(places)}
        logs = pd.Series(np.log(self.rates), index=self.rate_places, dtype=float).groupby(level=0)
        table = logs.agg(["median", "sem", "count"]).reindex(places)
        counts, inverse = np.unique(table["count"].to_numpy(float), return_inverse=True)
        return Series(
            timeline=timeline,
            case_id=case_id,
            precision=self.precision,
            rules=self.rules,
            places=np.array(places, dtype=np.int64),
            rates=np.exp(table["median"].to_numpy()),
            margins=stdtrit(counts - 1, (1 + CONFIDENCE) / 2)[inverse] * table["sem"].to_numpy(),
            errors=np.array([self.errors.get(place, math.nan) for place in places]),
            problems={position[place]: problem for place, problem in self.problems.items()},
            pins=tuple(sorted(position[place] for place in self.pins if place in position)),
        )


@dataclass
class _Machine:
    """`places` has the commits that were measured since the environment last changed."""

    timeline: Timeline
    environment: Environment
    places: dict[str, int] = field(default_factory=dict)
    cases: dict[str, _Readings] = field(default_factory=dict)

    def add(self, run: RunOutline, pinned: set[str]) -> None:
        place = self._place(run)
        for case in run.get("cases", ()):
            if head := case.get("head"):
                if case["id"] not in self.cases:
                    self.cases[case["id"]] = _Readings(case["precision"], head["rules"])
                self.cases[case["id"]].add(place, case, head)
                if case["id"] in pinned:
                    self.cases[case["id"]].pins.add(place)

    def series(self) -> list[Series]:
        every = (self.cases[name].series(self.timeline, name) for name in sorted(self.cases))
        return [series for series in every if len(series.places)]

    def _place(self, run: RunOutline) -> int:
        changes = environment_changes(self.environment, run["environment"])
        self.environment = run["environment"]
        if changes:
            self.places.clear()
        commit, points = run["head"].commit, self.timeline.points
        place = self.places.setdefault(commit or run["id"], len(points))
        if place == len(points):
            points.append(Point(commit, run["started_at"], changes))
        return place
