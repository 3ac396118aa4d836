"""Every stored run, as a series for each case. This module imports pandas, which takes a while."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from perfgate.judge.lineage import Lineage
from perfgate.judge.series import Aside, Point, Series, Timeline
from perfgate.records import Environment
from perfgate.records.row_ids import zoo_id
from perfgate.store.baselines import environment_changes
from perfgate.store.outline import RunOutline
from perfgate.store.readings import Readings
from perfgate.store.store import Store

_Selection = tuple[str, str | None]  # a zoo and a suite


def read_history(store: Store, lineage: Lineage) -> list[Series]:
    """By runner, then by case id. Runs of one commit in one environment are pooled."""
    pinned = {pin.run.id: {case.id for case in pin.run.cases} for pin in store.pins()}
    machines: dict[tuple[str, str, str], _Machine] = {}
    for run in store.outlines():
        key = (run["runner"], run["target"], run["environment"].device)
        if key not in machines:
            machines[key] = _Machine(key, lineage, run["environment"])
        machines[key].add(run, pinned.get(run["id"], set()))
    return [series for key in sorted(machines) for series in machines[key].series()]


@dataclass
class _Slot:
    """A point that does not know its place yet."""

    commit: str | None
    measured_at: datetime
    environment: Environment
    run_ids: list[str] = field(default_factory=list)


@dataclass
class _Listing:
    """The cases that the shards of one selection list at one commit, less the removed ones."""

    total: int
    present: set[str] = field(default_factory=set)
    removed: set[str] = field(default_factory=set)

    @property
    def is_complete(self) -> bool:
        return len(self.present) + len(self.removed) >= self.total


@dataclass
class _Machine:
    """`open_slots` has the commits that were measured since the environment last changed."""

    key: tuple[str, str, str]
    lineage: Lineage
    environment: Environment
    slots: list[_Slot] = field(default_factory=list)
    open_slots: dict[str, int] = field(default_factory=dict)
    listings: dict[tuple[int, _Selection], _Listing] = field(default_factory=dict)
    cases: dict[str, Readings] = field(default_factory=dict)
    first_zoos: dict[str, str] = field(default_factory=dict)  # a later zoo's namesake names its zoo

    def add(self, run: RunOutline, pinned: set[str]) -> None:
        slot, rank = self._slot(run), self.lineage.order.get(run["head"].commit, -1)
        listing = _Listing(run["total_cases"])
        if not run["patterns"]:
            listing = self.listings.setdefault((slot, (run["zoo"], run["suite"])), listing)
        for case in run.get("cases", ()):
            name, head = case["id"], case.get("head")
            if self.first_zoos.setdefault(name, run["zoo"]) != run["zoo"]:
                name = zoo_id(run["zoo"], name)
            (listing.present if head else listing.removed).add(name)
            if head:
                if name not in self.cases:
                    self.cases[name] = Readings(
                        run["zoo"], case["id"], case["precision"], head["rules"], run["started_at"]
                    )
                self.cases[name].add(slot, rank, run, case, head)
                if case["id"] in pinned:
                    self.cases[name].pins.add(slot)

    def series(self) -> Iterator[Series]:
        order = self.lineage.arrange([slot.commit for slot in self.slots])
        place_of = sorted(range(len(order)), key=order.__getitem__)
        timeline = Timeline(*self.key, points=list(self._points(order)))
        listings = [
            (place_of[slot], selection, listing)
            for (slot, selection), listing in self.listings.items()
            if not timeline.points[place_of[slot]].aside
        ]
        listings.sort(key=lambda each: -each[0])
        for name in sorted(self.cases):
            series = self.cases[name].series(name, timeline, place_of, self.lineage)
            if len(series.places):
                yield replace(series, is_retired=_is_retired(series, listings))

    def _slot(self, run: RunOutline) -> int:
        if environment_changes(self.environment, run["environment"]):
            self.open_slots.clear()
        self.environment = run["environment"]
        commit = run["head"].commit
        slot = self.open_slots.setdefault(commit or run["id"], len(self.slots))
        if slot == len(self.slots):
            self.slots.append(_Slot(commit, run["started_at"], self.environment))
        self.slots[slot].run_ids.append(run["id"])
        return slot

    def _points(self, order: Sequence[int]) -> Iterator[Point]:
        before = None
        repeats: Counter[str] = Counter()
        for slot in (self.slots[index] for index in order):
            aside = self._aside(slot.commit)
            changes: tuple[str, ...] = ()
            if not aside:
                changes = environment_changes(before or slot.environment, slot.environment)
                before = slot.environment
            name = slot.commit[:12] if slot.commit else slot.run_ids[0]
            repeats[name] += 1
            yield Point(
                commit=slot.commit,
                name=name if repeats[name] == 1 else f"{name}.{repeats[name]}",
                measured_at=slot.measured_at,
                run_ids=tuple(slot.run_ids),
                number=self.lineage.order.get(slot.commit) if slot.commit else None,
                aside=aside,
                environment_changes=changes,
            )

    def _aside(self, commit: str | None) -> Aside | None:
        if not self.lineage.is_whole or commit is None or commit in self.lineage.order:
            return None
        return Aside.ORPHAN if self.lineage.is_orphan(commit) else Aside.BRANCH


def _is_retired(series: Series, listings: Sequence[tuple[int, _Selection, _Listing]]) -> bool:
    """Whether the selection that last had the case has run without it. The newest come first."""
    last = series.places[series.line[-1]] if series.line else -1
    lacking = set()
    for place, selection, listing in listings:
        if series.name in listing.present:
            return selection in lacking
        if place > last and (listing.is_complete or series.name in listing.removed):
            lacking.add(selection)
    return False
