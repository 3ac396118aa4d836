"""All that one case's outputs are put through, from an instance's first run to after its timing."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from perfgate.judge import compare_outputs, violations
from perfgate.judge.limits import may_be_a_leap, worst_errors
from perfgate.measure.accuracy.branches import Coverage, cover_branches
from perfgate.measure.accuracy.changes import Changes, FileComparison
from perfgate.measure.accuracy.examiner import Answer, Errors, Examiner
from perfgate.measure.accuracy.held import carry, hold
from perfgate.measure.accuracy.input_sets import (
    InputSet,
    Origin,
    distinct,
    large_values,
    single,
    sweep_sets,
)
from perfgate.measure.accuracy.randomness import random_outputs
from perfgate.measure.accuracy.references import Wanted
from perfgate.measure.accuracy.rounding import Rounding, rounding_in
from perfgate.measure.checkouts.sides import Role
from perfgate.measure.subjects import Inputs, ModelSubject
from perfgate.measure.system.failure import SideError
from perfgate.measure.worker.arrays import Arrays
from perfgate.records import AccuracyCheck, CaseRun, Failure, Rules
from perfgate.zoo.model_file import read_model

# A side's outputs for a subject, which may be another than its own. Raises SideError.
Run = Callable[[ModelSubject, Inputs], Arrays]


class Exam:
    """Compute `wanted` ahead. Then call `first_run`, `after_timing` and `finish`, in that order.

    The base is compared with only where head's errors call for it. A `thorough` exam also feeds
    the edges of the inputs' span. `head` has the inputs to time it on.
    """

    def __init__(
        self,
        head: ModelSubject,
        base: ModelSubject | None,
        rules: Rules,
        examiner: Examiner,
        *,
        thorough: bool = False,
    ) -> None:
        held = hold(head, base, examiner)
        self.head, self.base, self.notes = held.head, base, list(held.notes)
        self._examiner, self._names, self._zoo_rules = examiner, held.names, rules
        self._rounding = rounding_in(read_model(head.model.path))
        self._rules = self._rounding.limits(rules)
        extra = sweep_sets(self.head, examiner.preparer) if thorough else []
        self._first, *self._further = distinct([*held.sets, *extra])
        self._unseen = held.sets[1] if held.sets[1] in self._further else None
        self._errors: dict[Role, dict[str, Errors]] = {role: {} for role in Role}
        self._asked: dict[str, InputSet] = {}
        self._reference_failures: dict[str, Failure] = {}
        self._first_outputs: dict[Role, Arrays] = {}
        self._random: set[str] = set()
        self._control: Errors | None = None
        self._spoiled: Errors = ()
        self._coverage, self._changes = Coverage(), Changes()

    @property
    def wanted(self) -> Wanted:
        sets = (self._first, *self._further)
        return Wanted(self.head, tuple(batch for each in sets for batch in each.batches))

    @property
    def _is_new_file(self) -> bool:
        return self.base is not None and self.base.model.sha256 != self.head.model.sha256

    def examines(self, role: Role) -> bool:
        """Whether that side gave a first run, with which later ones are compared."""
        return role in self._first_outputs

    def unseen(self, role: Role) -> Inputs | None:
        """Inputs like the timed ones, for an instance that has been timed."""
        return self._for(role, self._unseen.batches[0]) if self._unseen else None

    def first_run(self, outputs: dict[Role, Arrays]) -> None:
        self.base = self.base if Role.BASE in outputs else None
        self._first_outputs = outputs = {
            r: x for r, x in outputs.items() if self.base or r is Role.HEAD
        }
        if not self._has_reference(self._first) or not (
            self._unseen and self._has_reference(self._unseen)
        ):
            self._unseen = None
        with suppress(SideError):
            self._random = random_outputs(self.head, self.head.inputs, self._examiner.references)
            is_alike = self._unseen and self._unseen.origin is Origin.ZOO
            other = self.unseen(Role.HEAD) if is_alike else None
            self._spoiled = self._examiner.spoiled(self.head, other, self._rules, self._random)
        for role, own in outputs.items():
            self._mark(role, self._first, [own])

    def after_timing(self, role: Role, timed: Arrays, unseen: Arrays | None) -> None:
        """The outputs of an instance's last timed run, and of the run on `unseen` that followed."""
        label = f"{self._first.label}, once it was timed"
        self._mark(role, replace(self._first, label=label, rows=0), [timed])
        if self._unseen and unseen is not None:
            self._mark(role, self._unseen, [unseen])

    def finish(self, run: Run, *, same_code: bool) -> None:
        """All other inputs, and whatever the errors so far call for. It can be repeated."""
        preparer, workspace = self._examiner.preparer, self._examiner.workspace
        sets = [self._first, *self._further]
        # Where the model is the same, the branch that the zoo chose is the one to be tested.
        specs = {} if self._is_new_file else self.head.case.entry.inputs
        fixed = [name for name, spec in specs.items() if spec.fill]
        with suppress(SideError):
            own = [batch for each in sets for batch in each.batches]
            self._coverage = cover_branches(self.head, own, fixed, preparer, workspace)
        sets += [single(inputs, Origin.PROBE) for inputs in self._coverage.probes]
        if self.base and not same_code:
            sets += large_values(self.head, preparer)
        for each in distinct(sets):
            if each.label not in self._errors[Role.HEAD] and self._has_reference(each):
                self._ask_head(each, run)
        if self.base:
            self._ask_base(self.base, run)
            self._changes = self._compare_sides(self.base, sets)
        self._excuse_magnified_rounding()

    def wrong_inputs(self) -> Inputs | None:
        checks = self._checks(Role.HEAD, rounding := self._allowed_rounding())
        wrong = (
            check for check in checks if violations(check.errors, rounding.limits(self._zoo_rules))
        )
        single_batches = (self._asked[check.inputs].batches for check in wrong)
        return next((batches[0] for batches in single_batches if len(batches) == 1), None)

    def entered_in(self, record: CaseRun) -> CaseRun:
        """The record with all that was found so far."""
        rounding = self._allowed_rounding()
        head, base = (self._checks(role, rounding) for role in (Role.HEAD, Role.BASE))
        if head:
            unreached = self._coverage.unreached
            head[0] = replace(head[0], reference_shift=self._spoiled, unreached=unreached)
        wrong = {check.inputs for check in head if violations(check.errors, self._zoo_rules)}
        base = [check for check in base if check.inputs in wrong]
        return replace(
            record,
            head=record.head and replace(record.head, accuracy=tuple(head)),
            base=record.base and replace(record.base, accuracy=tuple(base)),
            output_changes=self._changes.moved,
            damage=self._changes.damage,
        )

    def _has_reference(self, asked: InputSet) -> bool:
        """A model may refuse inputs that are perfgate's own idea, or overflow on them."""
        references = self._examiner.references
        if failure := references.failure(self.head, asked.batches):
            if asked.origin is Origin.ZOO:
                self._asked[asked.label], self._reference_failures[asked.label] = asked, failure
            return False
        if asked.origin is Origin.ZOO or _is_finite(
            references.outputs(self.head, asked.batches[0])
        ):
            return True
        with suppress(SideError):
            return not _is_finite(references.outputs(self.head, self.head.inputs))
        return False

    def _ask_head(self, asked: InputSet, run: Run) -> None:
        try:
            self._mark(Role.HEAD, asked, self._answers(Role.HEAD, asked, run))
        except SideError as error:
            if not self._base_fails_too(asked, run):
                raise error.during(f"on {asked.label}") from None
            self.notes.append(
                f"Neither side of {self.head.case.id} runs on {asked.label}: {error}."
            )
            if asked.origin is Origin.ZOO:
                self._asked[asked.label], self._errors[Role.HEAD][asked.label] = asked, ()

    def _base_fails_too(self, asked: InputSet, run: Run) -> bool:
        try:
            if self.base:
                self._mark(Role.BASE, asked, self._answers(Role.BASE, asked, run))
        except SideError:
            return True
        return False

    def _ask_base(self, base: ModelSubject, run: Run) -> None:
        """What head got wrong, or may have. A base that fails here excuses nothing."""
        for label, errors in list(self._errors[Role.HEAD].items()):
            asked = self._asked[label]
            if self._is_suspect(errors) and label not in self._errors[Role.BASE]:
                self._base_fails_too(asked, run)
            shared = violations(self._errors[Role.BASE].get(label, ()), self._rules)
            if asked.origin is Origin.STRESS and shared:
                del self._errors[Role.HEAD][label]
        if self._is_new_file and self._is_suspect(
            self._errors[Role.HEAD].get(self._first.label, ())
        ):
            head = self.head
            control = replace(base, model=head.model, reference=head.reference, inputs=head.inputs)
            with suppress(SideError):
                answer = head.inputs, run(control, head.inputs)
                self._control = self._examiner.errors(head, [answer], self._rules, self._random)

    def _is_suspect(self, errors: Errors) -> bool:
        rules = self._zoo_rules
        return bool(violations(errors, rules)) or any(may_be_a_leap(e, rules) for e in errors)

    def _compare_sides(self, base: ModelSubject, sets: Iterable[InputSet]) -> Changes:
        if self._is_new_file:
            usual = [b for each in sets if each.origin is not Origin.STRESS for b in each.batches]
            files = FileComparison(
                base, self.head, self._random, self._examiner.preparer, self._examiner.references
            )
            changes = files.compare(list({b.sha256: b for b in usual}.values()), self._zoo_rules)
            case = self.head.case.id
            self.notes += [
                f"Output {old} of {case} is renamed to {new}." for old, new in changes.renamed
            ]
            return changes
        # An error that is as large as before may still be another one.
        old, new = (
            self._errors[role].get(self._first.label, ()) for role in (Role.BASE, Role.HEAD)
        )
        before = {error.name: error.l2 or 0 for error in old if violations([error], self._rules)}
        still = [e.name for e in new if e.name in before and 2 * (e.l2 or 0) > before[e.name]]
        outputs = {n: x for n, x in self._first_outputs.get(Role.BASE, {}).items() if n in still}
        moved = compare_outputs(self._first_outputs[Role.HEAD], outputs, self._rules)
        return Changes(moved if violations(moved, self._rules) else ())

    def _excuse_magnified_rounding(self) -> None:
        for label, errors in list(self._errors[Role.HEAD].items()):
            inputs, *more = self._asked[label].batches
            wrong = violations(errors, self._rules)
            if not wrong or more or inputs.sha256 == self.head.inputs.sha256:
                continue
            if self._examiner.magnifies_rounding(self.head, inputs, errors, self._rules):
                del self._errors[Role.HEAD][label]
                self.notes.append(
                    f"{self.head.case.id} is not judged on {label}, where {wrong[0]}: the "
                    "reference shows that the model magnifies rounding enough to explain that."
                )

    def _subject(self, role: Role) -> ModelSubject:
        return self.base if role is Role.BASE and self.base else self.head

    def _for(self, role: Role, inputs: Inputs) -> Inputs:
        if role is Role.HEAD or self.base is None:
            return inputs
        if inputs.sha256 == self.head.inputs.sha256:
            return self.base.inputs
        return carry(inputs, self._names, self.base, self._examiner.preparer)

    def _answers(self, role: Role, asked: InputSet, run: Run) -> Iterable[Arrays]:
        return (run(self._subject(role), self._for(role, inputs)) for inputs in asked.batches)

    def _mark(self, role: Role, asked: InputSet, outputs: Iterable[Arrays]) -> None:
        """Only an error of `outputs` itself is raised. The reference's is recorded."""
        subject, earlier = self._subject(role), None
        if asked is self._unseen and role in self._first_outputs:
            earlier = subject.inputs, self._first_outputs[role]
        batches = [self._for(role, inputs) for inputs in asked.batches]
        self._asked[asked.label] = asked
        if failure := self._examiner.references.failure(subject, batches):
            if role is Role.HEAD:
                self._reference_failures[asked.label] = failure
            return
        answers: Iterable[Answer] = zip(batches, outputs, strict=True)
        found = self._examiner.errors(subject, answers, self._rules, self._random, earlier)
        known = self._errors[role].get(asked.label, ())
        self._errors[role][asked.label] = worst_errors([*known, *found], self._rules)

    def _allowed_rounding(self) -> Rounding:
        """What head's file rounds, if its errors need that and the base's code has them too."""
        errors = [error for own in self._errors[Role.HEAD].values() for error in own]
        if not violations(errors, self._zoo_rules):
            return Rounding()
        if self.base and self._is_new_file and self._control is not None:
            before = rounding_in(read_model(self.base.model.path))
            limits = before.limits(self._zoo_rules)
            if limits.l2 < self._rules.l2 and not violations(self._control, limits):
                return before
        return self._rounding

    def _checks(self, role: Role, rounding: Rounding) -> list[AccuracyCheck]:
        checks = []
        for label, asked in self._asked.items():
            if role is Role.HEAD and label in self._reference_failures:
                checks.append(
                    AccuracyCheck(inputs=label, reference_failure=self._reference_failures[label])
                )
            elif (errors := self._errors[role].get(label)) is not None:
                errors = self._with_controls(asked, errors) if role is Role.HEAD else errors
                checks.append(
                    rounding.applied(AccuracyCheck(inputs=label, errors=errors, rows=asked.rows))
                )
        return checks

    def _with_controls(self, asked: InputSet, errors: Errors) -> Errors:
        if self._is_new_file:
            control = self._control if asked is self._first else None
        else:
            control = (
                self._errors[Role.BASE].get(asked.label) if asked.origin is Origin.ZOO else None
            )
        sizes = {error.name: error.l2 for error in control or ()}
        return tuple(replace(error, control=sizes.get(error.name)) for error in errors)


def _is_finite(outputs: Arrays) -> bool:
    return all(
        np.isfinite(values).all() for values in outputs.values() if values.dtype.kind in "fcV"
    )
