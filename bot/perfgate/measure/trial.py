"""One case while it is measured: its record, the sides that still work, and their workers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from perfgate.backends.parsers import Reading
from perfgate.judge import rules_of
from perfgate.measure.accuracy.exam import Exam
from perfgate.measure.approach import Approach
from perfgate.measure.crew import Crew
from perfgate.measure.fingerprint import engines_differ
from perfgate.measure.number_types import computes_in
from perfgate.measure.placement import named_device
from perfgate.records import CaseRun, Failure, SideRun
from perfgate.sides.sides import Role, Side
from perfgate.sides.subjects import (
    Inputs,
    ModelSubject,
    Preparer,
    Subject,
    fed_model,
    model_origin,
    reference_bytes,
    shipped_bytes,
)
from perfgate.sides.zoo_changes import ignored_pin
from perfgate.system.failure import SideError, failure_of
from perfgate.system.workspace import Workspace
from perfgate.zoo import Case, CommandBackend
from perfgate.zoo.model_file import read_model


class Trial:
    """Call `prepare`, and then hand it to `trial_accuracy` and `trial_timing`.

    `cases` has the case as each side defines it; with head's only, that side is measured alone.
    A side that breaks is recorded in `record`, and never raises. `subjects` are the sides that
    work. `changed_code` and a command's `readings` are kept for finding a slowdown's cause.
    """

    def __init__(
        self, cases: Mapping[Side, Case], workspace: Workspace, total_cases: int, approach: Approach
    ) -> None:
        self.approach = approach
        self.cases = cases
        self.workspace = workspace
        self.total_cases = total_cases
        self.timeout_s = min(case.entry.timeout for case in cases.values())
        self.zoo_environs = [case.entry.env for case in cases.values()]
        self.subjects: dict[Role, Subject] = {}
        self.crew = Crew([], workspace)
        self.wrong_inputs: Inputs | None = None
        self.exam: Exam | None = None
        self.notes: list[str] = []
        self.changed_code: tuple[str, ...] = ()
        self.readings: dict[Role, list[Reading]] = {}
        sides = {side.role: _blank_side(side, case) for side, case in cases.items()}
        by_role = {side.role: case for side, case in cases.items()}
        case = by_role.get(Role.HEAD) or by_role[Role.BASE]
        base_id = by_role.get(Role.BASE, case).id
        self.record = CaseRun(
            id=case.id,
            renamed_from=None if base_id == case.id else base_id,
            model=case.entry.name,
            batch=case.batch,
            precision=case.precision,
            base=sides.get(Role.BASE),
            head=sides.get(Role.HEAD),
        )

    def prepare(self, preparer: Preparer) -> None:
        if self.record.head is None:
            return
        for side, case in self.cases.items():
            if self.side(side.role).failure is None:
                self._prepare_side(side, case, preparer)
        models = self.models()
        self.crew = Crew(models, self.workspace, traced=engines_differ(models))
        stored, pin = self.approach.find_stored(self.record), ignored_pin(self.cases, self.record)
        self.record = replace(self.record, stored=stored, ignored_pin=pin)

    def wrong_subject(self) -> ModelSubject | None:
        """Head's subject, on the first inputs that it got wrong, if its nodes have a reference."""
        head = self.subjects.get(Role.HEAD)
        if not (isinstance(head, ModelSubject) and self.wrong_inputs) or head.reference:
            return None
        return replace(head, inputs=self.wrong_inputs)

    def dismiss(self) -> None:
        self.crew.dismiss()

    def fail(self, role: Role, failure: Failure) -> None:
        """Give up on one side."""
        prepared = self.subjects.pop(role, None) is not None
        if any(side.role is role for side in self.cases):
            self.update(role, failure=self._as_shown(role, failure), prepared=prepared)

    def _as_shown(self, role: Role, failure: Failure) -> Failure:
        """Paths inside the side's checkout become relative, as users know them."""
        root = next(f"{side.checkout.root}/" for side in self.cases if side.role is role)
        cause, log = (text.replace(root, "") for text in (failure.cause, failure.log))
        return replace(failure, cause=cause, log=log)

    def _prepare_side(self, side: Side, case: Case, preparer: Preparer) -> None:
        try:
            self.subjects[side.role] = subject = preparer.prepare(side, case)
        except Exception as error:  # whatever a model file provokes, it costs only its own row
            self.fail(side.role, failure_of(error))
            return
        finally:
            self.notes += preparer.version_notes(case)
        self.update(
            side.role, model_bytes=shipped_bytes(subject), reference_bytes=reference_bytes(subject)
        )
        if fed := fed_model(subject):
            shapes, sha256 = fed.inputs.shapes, fed.model.sha256
            self.update(side.role, inputs=shapes, model_sha256=sha256, runtime=fed.runtime)
            self.update(side.role, computes_in=computes_in(case, read_model(fed.model.path)))

    def survive(self, step: Callable[[], None]) -> None:
        """Repeat `step` without the side that broke it, or with the sides taking turns.

        A side that a signal ended gets one more try first, and its record keeps the crash.
        """
        while True:
            try:
                return step()
            except SideError as error:
                was_crowded = len(self.crew.workers) > 1
                self.crew.dismiss()
                if was_crowded and error.out_of_memory:
                    self.crew.together = False
                    if error.killed:
                        self._note_crash(error)
                elif error.killed and not self.side(error.role).crashes:
                    self._note_crash(error)
                else:
                    self.fail(error.role, error.failure)

    def _note_crash(self, error: SideError) -> None:
        side, crash = self.side(error.role), self._as_shown(error.role, error.failure)
        self.update(error.role, crashes=(*side.crashes, crash), attempts=side.attempts + 1)

    def models(self) -> list[ModelSubject]:
        return [each for each in self.subjects.values() if isinstance(each, ModelSubject)]

    def side(self, role: Role) -> SideRun:
        side: SideRun = getattr(self.record, role)
        return side

    def update(self, role: Role, **fields: Any) -> None:
        changed: dict[str, Any] = {role: replace(self.side(role), **fields)}
        self.record = replace(self.record, **changed)


def _blank_side(side: Side, case: Case) -> SideRun:
    backend = case.entry.backend
    return SideRun(
        backend="command" if isinstance(backend, CommandBackend) else backend,
        rules=rules_of(case),
        threads=case.entry.threads,
        device=named_device(case.entry),
        model_origin=model_origin(side, case),
    )
