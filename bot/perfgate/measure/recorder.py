"""The record of one case, as it grows. Nothing else changes it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from perfgate.backends.protocol import About
from perfgate.judge import governing_rules, rules_of
from perfgate.judge.interface import interface_changes
from perfgate.measure.accuracy.exam import Exam
from perfgate.measure.number_types import computes_in
from perfgate.records import (
    AccuracyCheck,
    CaseRun,
    Failure,
    FaultSearch,
    MetricValue,
    Observation,
    Pair,
    Plan,
    Role,
    Rules,
    SideRun,
    Slowdown,
    Soak,
    StoredLatency,
    Usage,
)
from perfgate.sides.preparing import model_origin
from perfgate.sides.sides import Side
from perfgate.sides.subjects import Subject
from perfgate.sides.zoo_changes import ignored_pin
from perfgate.zoo import Case
from perfgate.zoo.model_file import read_model


class Recorder:
    """`cases` has the case as each side defines it; with head's only, that side stands alone.

    `base_failure` says why the base has no case that can run.
    """

    def __init__(self, cases: Mapping[Side, Case], base_failure: Failure | None = None) -> None:
        self.cases = cases
        self._notes: dict[str, None] = {}
        sides = {side.role: _blank_side(side, case) for side, case in cases.items()}
        by_role = {side.role: case for side, case in cases.items()}
        self.case = case = by_role.get(Role.HEAD) or by_role[Role.BASE]
        base_id = by_role.get(Role.BASE, case).id
        self._record = CaseRun(
            id=case.id,
            renamed_from=None if base_id == case.id else base_id,
            model=case.entry.name,
            batch=case.batch,
            precision=case.precision,
            base=sides.get(Role.BASE),
            head=sides.get(Role.HEAD),
        )
        if base_failure and Role.BASE in sides:
            self.fail(Role.BASE, base_failure, prepared=False)

    @property
    def record(self) -> CaseRun:
        return self._record

    @property
    def rules(self) -> Rules:
        return governing_rules(self._record)

    @property
    def notes(self) -> list[str]:
        return list(self._notes)

    def side(self, role: Role) -> SideRun:
        side = self._record.base if role is Role.BASE else self._record.head
        assert side is not None, "only a side that has the case runs it"
        return side

    def note(self, *sentences: str) -> None:
        self._notes |= dict.fromkeys(sentences)

    def prepared(self, subject: Subject) -> None:
        side = replace(
            self.side(subject.role),
            model_bytes=subject.shipped_bytes,
            reference_bytes=subject.reference_bytes,
        )
        if subject.is_fed:
            side = replace(
                side,
                inputs=subject.inputs.shapes,
                model_sha256=subject.model.sha256,
                computes_in=computes_in(subject.case, read_model(subject.model.path)),
            )
        self._set(subject.role, side)
        self._look_for_ignored_pin()

    def placed(self, role: Role, card: str) -> None:
        """On a card of another kind than the runner's, whose rates compare with no other's."""
        side = self.side(role)
        self._set(role, replace(side, device=" on ".join(filter(None, (side.device, card)))))

    def introduced(self, role: Role, about: About) -> None:
        old = self.side(role)
        new = replace(old, runtime=about.runtime or old.runtime, device=old.device or about.device)
        if new != old:
            self._set(role, new)
            self._look_for_ignored_pin()

    def loaded(self, role: Role, compile_s: float, plan: Plan | None) -> None:
        self._set(role, replace(self.side(role), compile_s=compile_s, plan=plan))

    def fingerprinted(self, fingerprints: Mapping[Role, str], *, by_head: bool = False) -> None:
        for role, fingerprint in fingerprints.items():
            self._set(role, replace(self.side(role), fingerprint=fingerprint))
        self._record = replace(self._record, ran_head_for_both=by_head)

    def fail(self, role: Role, failure: Failure, *, prepared: bool = True) -> None:
        failure = self._as_shown(role, failure)
        self._set(role, replace(self.side(role), failure=failure, prepared=prepared))

    def crashed(self, role: Role, failure: Failure) -> None:
        side = self.side(role)
        crashes = (*side.crashes, self._as_shown(role, failure))
        self._set(role, replace(side, crashes=crashes, attempts=side.attempts + 1))

    def compare_interfaces(self, base: Subject, head: Subject) -> None:
        if base.is_fed and head.is_fed and base.model.sha256 != head.model.sha256:
            files = (read_model(side.model.path) for side in (base, head))
            self._record = replace(self._record, interface=interface_changes(*files))

    def examined(self, exam: Exam) -> None:
        self._record = exam.findings.entered_in(self._record)
        self.note(*exam.notes)

    def add_metrics(self, role: Role, values: Iterable[MetricValue]) -> None:
        side = self.side(role)
        self._set(role, replace(side, metrics=(*side.metrics, *values)))

    def lacks_outputs(self) -> None:
        """A check without errors reads as `unchecked`."""
        self._set(Role.HEAD, replace(self.side(Role.HEAD), accuracy=(AccuracyCheck(),)))

    def add_pair(self, pair: Pair) -> None:
        self._record = replace(self._record, pairs=(*self._record.pairs, pair))

    def add_observation(self, role: Role, observation: Observation) -> None:
        side = self.side(role)
        self._set(role, replace(side, observations=(*side.observations, observation)))

    def add_usage(self, role: Role, usage: Usage) -> None:
        side = self.side(role)
        self._set(role, replace(side, usages=(*side.usages, usage)))

    def add_soak(self, role: Role, soak: Soak) -> None:
        side = self.side(role)
        self._set(role, replace(side, soaks=(*side.soaks, soak)))

    def recall_stored(self, stored: StoredLatency | None) -> None:
        self._record = replace(self._record, stored=stored)

    def recall_lost_pin(self, pin: StoredLatency) -> None:
        self._record = replace(self._record, lost_pin=pin)

    def recall_rates(self, rates: tuple[float, ...]) -> None:
        self._record = replace(self._record, recent_rates=rates)

    def explain_fault(self, search: FaultSearch | None) -> None:
        self._record = replace(self._record, fault_search=search)

    def explain_slowdown(self, slowdown: Slowdown | None) -> None:
        self._record = replace(self._record, slowdown=slowdown)

    def _set(self, role: Role, side: SideRun) -> None:
        old = self._record
        self._record = replace(old, base=side) if role is Role.BASE else replace(old, head=side)

    def _look_for_ignored_pin(self) -> None:
        self._record = replace(self._record, ignored_pin=ignored_pin(self.cases, self._record))

    def _as_shown(self, role: Role, failure: Failure) -> Failure:
        """Paths inside the side's checkout become relative, as users know them."""
        root = next(f"{side.checkout.root}/" for side in self.cases if side.role is role)
        texts = (failure.cause, failure.detail, failure.log)
        cause, detail, log = (text.replace(root, "") for text in texts)
        return replace(failure, cause=cause, detail=detail, log=log)


def _blank_side(side: Side, case: Case) -> SideRun:
    entry = case.entry
    return SideRun(
        backend=entry.backend.name,
        rules=rules_of(case),
        threads=case.threads,
        device=entry.backend.device_for(entry.options),
        model_origin=model_origin(side, case),
    )
