"""A trial's accuracy: each side's outputs go to its exam, before, during and after timing."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from perfgate.backends.protocol import Backend, Code, Resident
from perfgate.judge.speed import is_identical
from perfgate.measure.accuracy.exam import Exam
from perfgate.measure.approach import Approach
from perfgate.measure.crew import Crew
from perfgate.measure.fingerprint import Identity, identify, look_alike
from perfgate.measure.metric_commands import command_metrics
from perfgate.measure.recorder import Recorder
from perfgate.records import Role
from perfgate.sides.subjects import Subject
from perfgate.system.arrays import Arrays
from perfgate.system.failure import SideError, failure_of
from perfgate.system.threads import meanwhile


class Checker:
    """Without an `exam`, each side still runs once, which shows its plan and its code."""

    def __init__(
        self, crew: Crew, recorder: Recorder, approach: Approach, exam: Exam | None
    ) -> None:
        self._crew, self._recorder, self._approach, self._exam = crew, recorder, approach, exam
        self.identity = Identity()
        self._reads_changes = False

    @property
    def same_code(self) -> bool:
        """Whether the sides are equal in everything, and not only in what this model met."""
        return is_identical(self._recorder.record) and self.identity.is_verbatim

    def head_may_run_for_both(self) -> bool:
        """On a shared card, where starting the base would be half of such a case's time."""
        crew = self._crew
        if not (self._approach.trusts_fingerprints() and crew.seat.overlaps and crew.together):
            return False
        base, head = map(crew.subjects.get, (Role.BASE, Role.HEAD))
        if not (base and head) or self._recorder.rules.budgets:
            return False
        return look_alike(base, head, crew.workspace.target)

    def check_first(self) -> Mapping[Role, Arrays]:
        """Run each side once, and give its outputs. The instances stay, for the first pair."""
        outputs, codes = self._run_once(set(Role), stress=True)
        self.identity = identify(codes, self._crew.workspace.target)
        if self._approach.trusts_fingerprints() and not self._reads_changes:
            self._recorder.fingerprinted(self.identity.fingerprints)
        if (exam := self._exam) and Role.HEAD in self._crew.subjects:
            self._examine(exam, partial(exam.first_run, outputs))
        elif self._ends_outputs(outputs):
            self._recorder.lacks_outputs()
        return outputs

    def check_head_for_both(self) -> None:
        """Run head once, and take its code for the base's until `vouch_for_base` decides."""
        outputs, codes = self._run_once({Role.HEAD}, stress=False)
        if Role.HEAD in codes:
            codes[Role.BASE] = self._crew.subjects[Role.BASE], codes[Role.HEAD][1]
        self.identity = identify(codes, self._crew.workspace.target)
        if (exam := self._exam) and Role.HEAD in self._crew.subjects:
            self._examine(exam, partial(exam.first_run, outputs, spares_base=True))

    def _run_once(
        self, roles: set[Role], *, stress: bool
    ) -> tuple[dict[Role, Arrays], dict[Role, tuple[Subject, Code]]]:
        """The outputs and the code of those that work. `stress` is as for the exam's references."""
        crew, exam = self._crew, self._exam
        outputs: dict[Role, Arrays] = {}
        codes: dict[Role, tuple[Subject, Code]] = {}

        def pending() -> list[Subject]:
            left = (each for each in crew.subjects.values() if each.role in roles - set(outputs))
            return list(filter(self._runs_untimed, left))

        def run_each() -> None:
            for backends in crew.turns(pending()):
                for backend in backends:
                    own = backend.outputs()
                    codes[backend.role] = backend.subject, backend.code()
                    self._describe(backend)
                    outputs[backend.role] = own

        with ExitStack() as references:
            if exam and crew.seat.overlaps:
                # Kernels get the cores first, since the card waits for those.
                crew.survive(lambda: crew.start(pending() if crew.together else []))
                references.enter_context(meanwhile(partial(exam.compute_references, stress=stress)))
            crew.survive(run_each)
            crew.seat.step_off()
        working = {role: own for role, own in outputs.items() if role in crew.subjects}
        return working, {role: codes[role] for role in working}

    def check_timed(self, backends: Sequence[Backend]) -> None:
        """Check what was just timed: the last run, and an instance on new inputs and in a call.

        The base runs again only where it may have an error of head's to share.
        """
        if not (exam := self._exam):
            return
        recorder = self._recorder
        head_first = sorted(backends, key=lambda each: each.role is Role.BASE)
        has_head = any(each.role is Role.HEAD for each in backends)
        for backend in (each for each in head_first if exam.examines(each.role)):
            role = backend.role
            if (last := backend.timed_outputs()) is not None:
                exam.later_run(role, last, "once it was timed")
            is_needless = role is Role.BASE and has_head and not exam.suspects_head()
            if backend.resident is None or is_needless:
                continue
            if unseen := exam.unseen(role):
                exam.unseen_run(role, backend.outputs(unseen))
            if not (recorder.record.pairs or recorder.side(role).observations):
                timed = exam.timed(role)
                called = backend.resident.call_outputs(timed, unseen or timed)
                exam.later_run(role, called.outputs, "in a whole call")
                exam.note_overwritten(role, called.overwritten)
        recorder.examined(exam)

    def vary_calls(self, worker: Resident) -> None:
        """Keep a cache of results from answering its whole calls."""
        exam, role = self._exam, worker.role
        if exam and exam.examines(role) and (other := exam.alike(role)):
            worker.vary_calls(other)

    def check_soaked(self, worker: Resident) -> None:
        """Check the oddest outputs of its soak, and then whether it still follows its inputs."""
        exam, role = self._exam, worker.role
        if exam and exam.examines(role):
            exam.later_run(role, worker.farthest_outputs(), "in a soak")
            if unseen := exam.unseen(role):
                called = worker.call_outputs(unseen, exam.timed(role))
                exam.unseen_run(role, called.outputs, "after a soak")
            self._recorder.examined(exam)

    def suspects_head(self) -> bool:
        return bool(self._exam and self._exam.suspects_head())

    def vouch_for_base(self) -> None:
        """Once head has been timed and checked for both, unless anything calls for the base."""
        fingerprints = self.identity.fingerprints
        for head in self._crew.loaded:
            self._reads_changes = head.has_opened_changes()
            is_sound = self._recorder.side(Role.HEAD).observations and not (
                self._reads_changes or self.suspects_head()
            )
            if is_sound and fingerprints:
                self._recorder.fingerprinted(fingerprints, by_head=True)

    def check_further(self) -> None:
        """Check head on all other inputs, in its instance if it has one. Call it last in a turn."""
        self._crew.seat.step_off()
        if self._exam:
            self._finish(self._exam)
        crew, roles = self._crew, self._approach.checked_roles()
        subjects = {role: subject for role, subject in crew.subjects.items() if role in roles}
        if Role.HEAD in subjects and any(each.case.entry.metrics for each in subjects.values()):
            crew.dismiss()  # a metric's command may need the device's memory
            values, notes = command_metrics(subjects, crew.workspace)
            self._recorder.note(*notes)
            for role, own in values.items():
                self._recorder.add_metrics(role, own)

    def _finish(self, exam: Exam) -> None:
        self._examine(exam, partial(exam.finish, self._crew.outputs, same_code=self.same_code))

    def _examine(self, exam: Exam, step: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                if Role.HEAD in self._crew.subjects:
                    step()
            except (SideError, OSError):
                raise
            except Exception as error:  # whatever a model file provokes, it costs only its own row
                failure = failure_of(error)
                raise SideError(failure.cause, log=failure.log) from error

        self._crew.survive(guarded)
        self._recorder.examined(exam)

    def wrong_subject(self) -> Subject | None:
        """Head, on the first inputs that it got wrong, if its nodes have a reference."""
        head = self._crew.subjects.get(Role.HEAD)
        inputs = self._exam.findings.wrong_inputs() if self._exam else None
        if head is None or inputs is None or head.reference or not head.model.is_loaded:
            return None
        return replace(head, inputs=inputs) if head.backend.runs_any_model else None

    def _runs_untimed(self, subject: Subject) -> bool:
        """A command's call is spent only on outputs that will be compared."""
        backend = subject.backend
        return backend.stays_loaded or (backend.gives_outputs and self._recorder.rules.accuracy)

    def _describe(self, backend: Backend) -> None:
        if backend.resident:
            loaded = self._crew.first_loads[backend.role]
            plan = loaded.plan
            profile = backend.resident.profile() if plan and plan.host_steps else []
            summary = plan.summary(profile) if plan else None
            self._recorder.loaded(backend.role, loaded.load_s, summary)

    def _ends_outputs(self, outputs: Mapping[Role, Arrays]) -> bool:
        """Whether head works but no longer gives the outputs that the base is held to."""
        is_wanted = Role.BASE in self._approach.checked_roles() and self._recorder.rules.accuracy
        return is_wanted and Role.HEAD in self._crew.subjects and list(outputs) == [Role.BASE]
