"""A trial's accuracy: each side's outputs go to its exam, before, during and after timing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from perfgate.backends.command import command_outputs, written_outputs
from perfgate.backends.engine_code import Footprint
from perfgate.backends.model_worker import ModelWorker
from perfgate.backends.plans import TimedStep
from perfgate.judge import governing_rules
from perfgate.judge.speed import is_identical
from perfgate.measure.accuracy.exam import Exam
from perfgate.measure.accuracy.examiner import Examiner
from perfgate.measure.fingerprint import engines_differ, identify
from perfgate.measure.trial import Trial
from perfgate.records import AccuracyCheck
from perfgate.sides.sides import Role
from perfgate.sides.subjects import CommandSubject, Inputs, ModelSubject, checked_model
from perfgate.system.arrays import Arrays
from perfgate.system.failure import failure_of


def set_exam(trial: Trial, examiner: Examiner) -> None:
    """If head's outputs are to be checked. Head then runs on the inputs that it is held to."""
    rules, approach = governing_rules(trial.record), trial.approach
    head, base = (checked_model(trial.subjects.get(role)) for role in (Role.HEAD, Role.BASE))
    if not (head and rules.accuracy):
        return
    try:
        base = base if approach.checks_base else None
        trial.exam = Exam(head, base, rules, examiner, thorough=approach.thorough)
    except Exception as error:  # whatever a model file provokes, it costs only its own row
        trial.fail(Role.HEAD, failure_of(error))
        return
    subject, held = trial.subjects[Role.HEAD], trial.exam.head
    trial.subjects[Role.HEAD] = (
        replace(subject, fed=held) if isinstance(subject, CommandSubject) else held
    )


def verify(trial: Trial, *, fingerprints: bool) -> None:
    """Run each side's model once and check accuracy. The instances stay, for the first pair."""
    outputs: dict[Role, Arrays] = {}
    footprints: dict[Role, Footprint | None] = {}
    profiles: dict[Role, list[TimedStep]] = {}

    def collect_outputs() -> None:
        pending = [subject for subject in trial.models() if subject.side.role not in outputs]
        for workers in trial.crew.turns(pending):
            for worker in workers:
                outputs[worker.role] = worker.outputs()
                if worker.is_traced:
                    footprints[worker.role] = worker.footprint()
                if (plan := trial.crew.first_loads[worker.role].plan) and plan.host_steps:
                    profiles[worker.role] = worker.profile()
        for role in Role:
            if role not in outputs and (command := _command_to_check(trial, role)):
                outputs[role] = command_outputs(command, trial.workspace)

    trial.survive(collect_outputs)
    _describe(trial, footprints, profiles, fingerprints=fingerprints)
    if trial.exam and Role.HEAD in trial.subjects:
        trial.exam.first_run({role: x for role, x in outputs.items() if role in trial.subjects})
        _enter(trial, trial.exam)
    elif _ends_outputs(trial, outputs):
        # A check without errors reads as `unchecked`.
        trial.update(Role.HEAD, accuracy=(AccuracyCheck(),))


def verify_timed(trial: Trial, workers: Sequence[ModelWorker]) -> None:
    """Check instances that were just timed: the last run, a whole call, and inputs new to them."""
    if exam := trial.exam:
        for worker in (each for each in workers if exam.examines(each.role)):
            exam.later_run(worker.role, worker.last_outputs(), "once it was timed")
            if unseen := exam.unseen(worker.role):
                exam.unseen_run(worker.role, worker.outputs(unseen))
            if not (trial.record.pairs or trial.side(worker.role).observations):
                called = worker.call_outputs(unseen or exam.timed(worker.role))
                exam.later_run(worker.role, called, "in a whole call")
        _enter(trial, exam)


def verify_timed_call(trial: Trial, command: CommandSubject) -> None:
    """Check what the call that was just timed wrote."""
    role = command.side.role
    if (exam := trial.exam) and exam.examines(role):
        exam.later_run(role, written_outputs(command, trial.workspace), "once it was timed")
        _enter(trial, exam)


def verify_further(trial: Trial) -> None:
    """Check head on all other inputs, in its worker if it has one. Call it last in a turn."""
    if not (exam := trial.exam):
        return

    def finish() -> None:
        if Role.HEAD in trial.subjects:
            same_code = is_identical(trial.record) and not engines_differ(trial.models())
            exam.finish(partial(_run, trial), same_code=same_code)

    trial.survive(finish)
    _enter(trial, exam)


def _run(trial: Trial, subject: ModelSubject, inputs: Inputs) -> Arrays:
    role = subject.side.role
    own, head = trial.subjects.get(role), trial.subjects[Role.HEAD]
    if not isinstance(own, CommandSubject):
        return trial.crew.outputs(subject, inputs)
    if own.fed != subject and isinstance(head, CommandSubject):
        own = replace(own, model=head.model, fed=subject)
    return command_outputs(own, trial.workspace, inputs)


def _enter(trial: Trial, exam: Exam) -> None:
    trial.record = exam.findings.entered_in(trial.record)
    trial.wrong_inputs = exam.findings.wrong_inputs()
    trial.notes += [note for note in exam.notes if note not in trial.notes]


def _describe(
    trial: Trial,
    footprints: Mapping[Role, Footprint | None],
    profiles: Mapping[Role, list[TimedStep]],
    *,
    fingerprints: bool,
) -> None:
    loads = {each.side.role: trial.crew.first_loads[each.side.role] for each in trial.models()}
    origins = {role: loaded.origin for role, loaded in loads.items()}
    identity = identify(trial.models(), origins, footprints, trial.workspace.target)
    trial.changed_code = identity.changed_code
    for role, loaded in loads.items():
        trial.update(
            role,
            compile_s=loaded.load_s,
            plan=loaded.plan.summary(profiles.get(role, ())) if loaded.plan else None,
            fingerprint=identity.fingerprints[role] if fingerprints else None,
        )


def _ends_outputs(trial: Trial, outputs: Mapping[Role, Arrays]) -> bool:
    """Whether head works but no longer gives the outputs that the base is held to."""
    is_wanted = trial.approach.checks_base and governing_rules(trial.record).accuracy
    return is_wanted and Role.HEAD in trial.subjects and list(outputs) == [Role.BASE]


def _command_to_check(trial: Trial, role: Role) -> CommandSubject | None:
    """That side's command, if it writes outputs that are to be compared."""
    subject, wanted = trial.subjects.get(role), governing_rules(trial.record).accuracy
    if wanted and isinstance(subject, CommandSubject) and checked_model(subject):
        return subject
    return None
