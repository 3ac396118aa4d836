"""One model's outputs beside the reference's, for `verify`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from perfgate.backends.command import command_outputs
from perfgate.errors import RunError, UsageError
from perfgate.jobs.single import Single
from perfgate.judge import judge_accuracy, rules_of
from perfgate.measure.accuracy.exam import Exam, Run
from perfgate.measure.accuracy.examiner import Examiner
from perfgate.measure.accuracy.references import References
from perfgate.measure.crew import Crew
from perfgate.records import Accuracy, CaseRun, SideRun
from perfgate.sides.sides import Role
from perfgate.sides.subjects import CommandSubject, ModelSubject, checked_model
from perfgate.system.arrays import Arrays
from perfgate.system.failure import SideError


def feed_model(single: Single, fill: int | None) -> ModelSubject:
    """The model with its seeded inputs, or with `fill` in every element of them."""
    found, preparer = single.subject, single.preparer
    subject = checked_model(found) if isinstance(found, CommandSubject) else preparer.feed(found)
    if subject is None:
        fix = 'give it "{inputs}" and "{outputs}", or use `bench`'
        raise UsageError(f"{found.case.id} is a command, which gives no outputs; {fix}")
    if fill is None:
        return subject
    return replace(subject, inputs=preparer.filled_inputs(subject, fill))


@contextmanager
def open_backend(single: Single, subject: ModelSubject) -> Iterator[Run]:
    """Runs the model as its zoo entry says, in one instance."""
    command, workspace = single.subject, single.workspace
    if isinstance(command, CommandSubject):
        yield lambda _, inputs: command_outputs(command, workspace, inputs)
        return
    crew = Crew([subject], workspace)
    try:
        yield crew.outputs
    finally:
        crew.dismiss()


def reference_outputs(single: Single, subject: ModelSubject) -> Arrays:
    try:
        return References(single.workspace).outputs(subject, subject.inputs)
    except SideError as error:
        cause = f"the reference failed: {error.failure.cause}"
        failure = RunError(f"{subject.case.id} cannot be checked: {cause}")
        failure.add_note(error.failure.log)
        raise failure from error


def judge_outputs(single: Single, subject: ModelSubject, outputs: Arrays, run: Run) -> Accuracy:
    """By the zoo's limits, as `check` would."""
    case = subject.case
    # Asking for this one model outweighs the zoo's `accuracy: false`.
    rules = replace(rules_of(case), accuracy=True)
    examiner = Examiner(single.preparer, single.workspace)
    exam = Exam(subject, None, rules, examiner)
    examiner.references.compute([exam.wanted])
    exam.first_run({Role.HEAD: outputs})
    exam.finish(run, same_code=False)
    head = SideRun(backend=subject.backend, rules=rules)
    record = CaseRun(
        id=case.id, model=case.entry.name, batch=case.batch, precision=case.precision, head=head
    )
    accuracy = judge_accuracy(exam.findings.entered_in(record), rules)
    if accuracy.failure:
        raise RunError(f"{case.id} ran, but cannot be checked: {accuracy.reason}")
    return accuracy
