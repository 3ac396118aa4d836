"""What the store knows about one commit and its ancestors, and copies of those ancestors.

A run of any other commit is never used: a faster main says nothing about a release branch.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.jobs.lineages import read_lineage
from perfgate.judge import head_rate
from perfgate.judge.lineage import Lineage
from perfgate.measure.recorder import Recorder
from perfgate.records import CaseRun, LastSweep, Role, StoredLatency
from perfgate.render.trends import describe_lost_pin
from perfgate.sides.selection import read_zoo
from perfgate.sides.sides import Side, copy_side
from perfgate.store import Store, StoredCase, last_sweep, lost_pins, pinned_cases, recent_cases
from perfgate.system.environment import Monitor
from perfgate.system.git import Repository, find_repository
from perfgate.system.workspace import Workspace
from perfgate.zoo import Case
from perfgate.zoo.cases import cases_by_id

# How a case is judged is for today's zoo to say; an old commit only says what to run.
_JUDGING_KEYS = ("threshold", "tolerance", "outputs", "metrics", "accuracy", "gate")


class Past:
    """The past of `side`. The store is read on first use, when the job knows its runner."""

    def __init__(
        self, store: Store, side: Side, zoo: Path, monitor: Monitor, workspace: Workspace
    ) -> None:
        self.notes: list[str] = []
        self._store = store.of_zoo(zoo.as_posix())
        self._side, self._zoo, self._monitor, self._workspace = side, zoo, monitor, workspace
        self._copies: dict[str, tuple[Side, dict[str, Case] | None]] = {}

    @cached_property
    def lineage(self) -> Lineage:
        lineage = read_lineage(self._repository, self._side.revision.commit)
        if lineage.is_shallow:
            self.notes.append(
                "This clone is shallow, so stored runs of older commits were not used. "
                "Fetch the whole history (in actions/checkout, set fetch-depth: 0)."
            )
        return lineage

    def newest_latency(self, case: CaseRun) -> StoredLatency | None:
        """That of the nearest comparable run, or else of the nearest from another environment."""
        newest = None
        for stored in self._comparable(case):
            latency = stored.latency(self._monitor.environment)
            if not latency.environment_changes:
                return latency
            newest = newest or latency
        return newest

    def recent_rates(self, case: CaseRun, commits: int) -> tuple[float, ...]:
        """A rate for each of the newest `commits` that were measured like `case`, oldest first."""
        rates: dict[str, float] = {}
        device = self._monitor.environment.device
        for stored in self._comparable(case):
            if stored.run.environment.device == device and (rate := head_rate(stored.case)):
                rates.setdefault(stored.run.head.commit or stored.run.id, rate)
            if len(rates) == commits:
                break
        return tuple(reversed(rates.values()))

    def last_sweep(self) -> LastSweep | None:
        return last_sweep(self._store, self._monitor.runner, self.lineage)

    def pinned_latency(self, case: CaseRun) -> StoredLatency | None:
        pin = self.pins.get(case.id)
        if pin is None or not pin.is_like(case):
            return None
        return pin.latency(self._monitor.environment)

    @cached_property
    def pins(self) -> dict[str, StoredCase]:
        found = pinned_cases(self._store, self._monitor.runner, self.lineage)
        return {stored.case.id: stored for stored in found}

    def report_lost_pins(self, recorders: Iterable[Recorder]) -> None:
        """Name the pins that a rewrite took away, and give each to its case to be judged by."""
        lost = {
            pin.case.id: pin for pin in lost_pins(self._store, self._monitor.runner, self.lineage)
        }
        for recorder in recorders:
            if pin := lost.get(recorder.record.id):
                self.notes.append(describe_lost_pin(pin.run))
                latency = replace(pin.latency(self._monitor.environment), is_lost=True)
                if pin.is_like(recorder.record):
                    recorder.recall_lost_pin(latency)

    def pinned_side(self, case: Case) -> dict[Side, Case]:
        """The pinned commit as a base for `case`, or nothing if there is none to run."""
        commit = self.pins[case.id].run.head.commit if case.id in self.pins else None
        if commit is None or self._repository is None:
            return {}
        if commit not in self._copies:
            self._copies[commit] = self._copy(self._repository, commit)
        side, cases = self._copies[commit]
        old = case if cases is None else cases.get(case.id)
        if old is None:
            return {}
        entry = old.entry.model_copy(
            update={key: getattr(case.entry, key) for key in _JUDGING_KEYS}
        )
        return {side: replace(old, entry=entry)}

    def _copy(self, repository: Repository, commit: str) -> tuple[Side, dict[str, Case] | None]:
        """A commit's checkout and cases. None stands for today's cases."""
        side = replace(self._side, role=Role.BASE)
        if side.revision.commit == commit and not side.revision.dirty:
            return side, None
        scratch = self._workspace.scratch / commit
        scratch.mkdir()
        side = copy_side(repository, commit, side, scratch)
        try:
            zoo = read_zoo(side, self._zoo)
        except UsageError:
            return side, {}
        if zoo is None:
            return side, None
        return side, cases_by_id(zoo)

    def _comparable(self, case: CaseRun) -> Iterator[StoredCase]:
        """Every search starts at the newest run, and they share what has been read."""
        self._recent, search = itertools.tee(self._recent)
        return (stored for stored in search if stored.is_like(case))

    @cached_property
    def _recent(self) -> Iterator[StoredCase]:
        return recent_cases(self._store, self._monitor.runner, self.lineage)

    @cached_property
    def _repository(self) -> Repository | None:
        return find_repository(self._side.working_tree.folder, self._workspace.whole_environ)
