"""One case while it is measured: its record, its backends, and what checks and times them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from perfgate.measure.accuracy.exam import Exam
from perfgate.measure.accuracy.examiner import Examiner
from perfgate.measure.approach import Approach, HeadForBoth
from perfgate.measure.checker import Checker
from perfgate.measure.crew import Crew
from perfgate.measure.recorder import Recorder
from perfgate.measure.seats import Seat
from perfgate.measure.soak import Soaker
from perfgate.measure.timer import Timer
from perfgate.records import CaseRun, Role
from perfgate.sides.subjects import Subject
from perfgate.system.failure import failure_of


class Trial:
    """`subjects` are the sides that were prepared. One that breaks is recorded and never raises."""

    def __init__(
        self,
        recorder: Recorder,
        subjects: Mapping[Role, Subject],
        approach: Approach,
        examiner: Examiner,
        seat: Seat,
    ) -> None:
        if recorder.record.head:
            recorder.recall_stored(approach.find_stored(recorder.record))
        working = dict(subjects)
        try:
            if all(role in working and role in approach.checked_roles() for role in Role):
                recorder.compare_interfaces(working[Role.BASE], working[Role.HEAD])
            self.exam = _set_exam(recorder, working, approach, examiner)
        except Exception as error:  # whatever a model file provokes, it costs only its own row
            self.exam = None
            del working[Role.HEAD]
            recorder.fail(Role.HEAD, failure_of(error))
        if self.exam:
            working[Role.HEAD] = self.exam.head  # with the inputs that it is held to
        self.recorder = recorder
        self.crew = Crew(working, recorder, examiner.workspace, seat)
        self.checker = Checker(self.crew, recorder, approach, self.exam)
        self.soaker = Soaker(self.crew, recorder, approach, self.checker)
        self.timer = Timer(self.crew, recorder, approach, self.checker, self.soaker)

    @property
    def record(self) -> CaseRun:
        return self.recorder.record

    @contextmanager
    def head_for_both(self) -> Iterator[None]:
        """Check head in place of both sides. Within the block, `timer` times it for both.

        What it finds stays in the record, also where the case then starts anew with its base.
        """
        crew, checker, usual = self.crew, self.checker, self.timer
        crew.for_both = True
        self.timer = Timer(crew, self.recorder, HeadForBoth(), checker, self.soaker)
        checker.check_head_for_both()
        yield
        crew.survive(checker.vouch_for_base)
        crew.for_both, self.timer = False, usual
        if not self.record.ran_head_for_both:
            crew.dismiss()


def _set_exam(
    recorder: Recorder, subjects: Mapping[Role, Subject], approach: Approach, examiner: Examiner
) -> Exam | None:
    """None unless head's outputs are to be checked."""
    checked = {
        role: subject
        for role, subject in subjects.items()
        if subject.backend.gives_outputs and role in approach.checked_roles()
    }
    if Role.HEAD not in checked or not recorder.rules.accuracy:
        return None
    return approach.set_exam(checked[Role.HEAD], checked.get(Role.BASE), recorder.rules, examiner)
