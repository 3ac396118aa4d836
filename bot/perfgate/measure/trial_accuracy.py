"""A trial's first part: each side runs once, and its outputs are checked."""

from collections.abc import Mapping
from dataclasses import replace

from perfgate.judge import governing_rules, violations
from perfgate.judge.rules import widened
from perfgate.measure.accuracy.examiner import Examiner
from perfgate.measure.backends.command import command_outputs
from perfgate.measure.checkouts.sides import Role
from perfgate.measure.engine_code import Footprint
from perfgate.measure.fingerprint import identify
from perfgate.measure.plans import TimedStep
from perfgate.measure.subjects import CommandSubject, Inputs, ModelSubject, checked_model
from perfgate.measure.system.failure import SideError
from perfgate.measure.trial import Trial
from perfgate.measure.worker.arrays import Arrays
from perfgate.records import AccuracyCheck


def verify(trial: Trial, examiner: Examiner, *, fingerprints: bool) -> None:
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
    if head := trial.subject_to_check():
        _check_accuracy(trial, head, outputs, examiner)
    elif _ends_outputs(trial, outputs):
        # A check without errors reads as `unchecked`.
        trial.update(Role.HEAD, accuracy=(AccuracyCheck(),))


def verify_further(trial: Trial, examiner: Examiner) -> None:
    """Check head on `further_inputs`, in its worker if it has one. Call it last in a turn."""
    for inputs in trial.further_inputs:
        if not (head := trial.subject_to_check()):
            break
        try:
            if command := _command_to_check(trial, Role.HEAD):
                outputs = command_outputs(command, trial.workspace, inputs)
            else:
                outputs = trial.crew.outputs_alone(replace(head, inputs=inputs))
        except SideError as error:
            cause = f"on {inputs.label}: {error.failure.cause}"
            trial.fail(Role.HEAD, replace(error.failure, cause=cause))
        else:
            _check_further(trial, head, inputs, outputs, examiner)


def _check_further(
    trial: Trial, head: ModelSubject, inputs: Inputs, outputs: Arrays, examiner: Examiner
) -> None:
    rules = governing_rules(trial.record)
    check = examiner.check_on(head, inputs, outputs, rules)
    wrong = violations(check.errors, widened(rules, [check]))
    if wrong and examiner.magnifies_rounding(head, inputs, check, rules):
        trial.notes.append(
            f"{trial.record.id} is not judged on {inputs.label}, where {wrong[0]}: the reference "
            "shows that the model magnifies rounding enough there to explain that."
        )
    else:
        _add_check(trial, check, inputs)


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


def _check_accuracy(
    trial: Trial, head: ModelSubject, outputs: Mapping[Role, Arrays], examiner: Examiner
) -> None:
    rules = governing_rules(trial.record)
    check = examiner.check(head, outputs[Role.HEAD], rules)
    _add_check(trial, check, head.inputs)
    base = checked_model(trial.subjects.get(Role.BASE))
    if not (base and trial.approach.checks_base):
        return
    if violations(check.errors, rules):
        trial.update(Role.BASE, accuracy=(examiner.check(base, outputs[Role.BASE], rules),))
    changes = examiner.changes(base, outputs[Role.BASE], head, outputs[Role.HEAD], rules)
    trial.record = replace(trial.record, output_changes=changes)


def _ends_outputs(trial: Trial, outputs: Mapping[Role, Arrays]) -> bool:
    """Whether head works but no longer gives the outputs that the base is held to."""
    is_wanted = trial.approach.checks_base and governing_rules(trial.record).accuracy
    return is_wanted and Role.HEAD in trial.subjects and list(outputs) == [Role.BASE]


def _add_check(trial: Trial, check: AccuracyCheck, inputs: Inputs) -> None:
    if violations(check.errors, widened(governing_rules(trial.record), [check])):
        trial.wrong_inputs = trial.wrong_inputs or inputs
    trial.update(Role.HEAD, accuracy=(*trial.side(Role.HEAD).accuracy, check))


def _command_to_check(trial: Trial, role: Role) -> CommandSubject | None:
    """That side's command, if it writes outputs that are to be compared."""
    subject, wanted = trial.subjects.get(role), governing_rules(trial.record).accuracy
    if wanted and isinstance(subject, CommandSubject) and checked_model(subject):
        return subject
    return None
