"""All that one case's outputs are put through, from an instance's first run to after its timing."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import onnx

from perfgate.judge import compare_outputs, violations
from perfgate.judge.limits import may_be_a_leap, worst_errors
from perfgate.measure.accuracy.branches import cover_branches
from perfgate.measure.accuracy.changes import Changes, FileComparison
from perfgate.measure.accuracy.edits import Edit, edited_rows, partial_edits
from perfgate.measure.accuracy.examiner import Examiner
from perfgate.measure.accuracy.findings import Findings, InputsFinding
from perfgate.measure.accuracy.held import Rows, carry, held_rows, hold
from perfgate.measure.accuracy.input_sets import (
    InputSet,
    InputsOrigin,
    distinct,
    large_values,
    single,
    sweep_sets,
    written,
)
from perfgate.measure.accuracy.pooled import sparing_pooled
from perfgate.measure.accuracy.randomness import random_outputs
from perfgate.measure.accuracy.references import Wanted
from perfgate.measure.accuracy.rounding import rounding_in
from perfgate.measure.accuracy.rows import RowCheck, Run
from perfgate.records import OutputError, Role, Rules
from perfgate.sides.subjects import Inputs, Subject
from perfgate.system.arrays import Arrays
from perfgate.system.failure import SideError
from perfgate.system.threads import Once
from perfgate.zoo.model_file import read_model


class Exam:
    """Compute `wanted` ahead, and start with `first_run`. Instances may be added after `finish`.

    The base runs only what head's errors call for. A `thorough` exam also feeds the edges of the
    inputs' span. `head` has the inputs to time it on.
    """

    def __init__(
        self,
        head: Subject,
        base: Subject | None,
        rules: Rules,
        examiner: Examiner,
        *,
        thorough: bool = False,
    ) -> None:
        rules = sparing_pooled(rules, read_model(head.reference_model.path))
        held = hold(head, base, examiner)
        self.head, self._base, self.notes = held.head, base, list(held.notes)
        self._rows, notes = held_rows(held, head, base, examiner)
        self.notes += notes
        self._row_changes = Changes()
        self._examiner, self._names, self._zoo_rules = examiner, held.names, rules
        self._is_new_file = base is not None and base.model.sha256 != head.model.sha256
        old = rounding_in(read_model(base.model.path)) if base and self._is_new_file else None
        self.findings = Findings(rules, rounding_in(read_model(head.model.path)), old)
        self._rules = self.findings.widest
        extra = sweep_sets(self.head, examiner.preparer) if thorough else []
        self._first, *self._further = distinct([*held.sets, *extra])
        self._unseen = held.sets[1] if held.sets[1] in self._further else None
        self._first_outputs: Mapping[Role, Arrays] = {}
        self._random: set[str] = set()
        self._once = Once()

    @property
    def wanted(self) -> Wanted:
        return Wanted(self.head, tuple(_batches([self._first, *self._further])))

    def compute_references(self, *, stress: bool = False) -> None:
        """With `stress`, also those that `finish` needs unless the sides run the same code."""
        sets = [self._first, *self._further, *(self._stress_sets() if stress else ())]
        self._examiner.references.compute([Wanted(self.head, tuple(_batches(sets)))])

    def examines(self, role: Role) -> bool:
        return role in self._first_outputs

    def suspects_head(self) -> bool:
        return any(map(self._is_suspect, self.findings.counted()))

    def first_run(self, outputs: Mapping[Role, Arrays], *, spares_base: bool = False) -> None:
        """Those of each side that works. A base that is spared runs only if head is wrong."""
        self.compute_references()
        self._base = self._base if Role.BASE in outputs or spares_base else None
        self._first_outputs = outputs if self._base else {Role.HEAD: outputs[Role.HEAD]}
        if not all(self._has_reference(each) for each in (self._first, self._unseen) if each):
            self._unseen = None
        with suppress(SideError):
            self._random = random_outputs(self.head, self.head.inputs, self._examiner.references)
            other = self.alike(Role.HEAD)
            spoiled = self._examiner.spoiled(self.head, other, self._rules, self._random)
            self.findings.spoiled = spoiled
        for role, own in self._first_outputs.items():
            self._mark(role, self._first, own)

    def later_run(self, role: Role, outputs: Arrays, occasion: str) -> None:
        """Outputs for the timed inputs once more."""
        label = f"{self._first.label}, {occasion}"
        self._mark(role, replace(self._first, label=label, rows=0), outputs)

    def note_overwritten(self, role: Role, inputs: Sequence[str]) -> None:
        """Outputs that are right at the price of the caller's arrays are not right."""
        if inputs:
            asked = replace(self._first, label=f"{self._first.label}, in a caller's arrays", rows=0)
            problem = f"was made by overwriting input {inputs[0]}"
            errors = (OutputError(name=name, problem=problem) for name in self._first_outputs[role])
            self.findings.add(role, asked, tuple(errors))

    def timed(self, role: Role) -> Inputs:
        return self._subject(role).inputs

    def unseen(self, role: Role) -> Inputs | None:
        """Inputs like the timed ones, for an instance that has been timed."""
        return self._for(role, self._unseen.batch) if self._unseen else None

    def alike(self, role: Role) -> Inputs | None:
        """The unseen inputs, if they are the zoo's own."""
        is_alike = self._unseen and self._unseen.origin is InputsOrigin.ZOO
        return self.unseen(role) if is_alike else None

    def unseen_run(self, role: Role, outputs: Arrays, occasion: str | None = None) -> None:
        assert self._unseen is not None
        asked = self._unseen
        if occasion:
            asked = replace(asked, label=f"{asked.label}, {occasion}")
            self.findings.on(asked).excused = self.findings.on(self._unseen).excused
        self._mark(role, asked, outputs)

    def finish(self, run: Run, *, same_code: bool) -> None:
        """All other inputs, and whatever the errors so far call for. It can be repeated."""
        sets = [self._first, *self._further]
        sets += self._branch_probes(sets)
        edits = self._edits()
        limits = self._examiner.preparer.maker(self.head).limits
        rows = edited_rows(self.head.inputs.read(), limits, edits) if edits else {}
        sets += written(rows, InputsOrigin.PROBE, self._examiner.preparer)
        sets += [] if same_code else self._stress_sets()
        for each in distinct(sets):
            if self._has_reference(each) and Role.HEAD not in self.findings.on(each).errors:
                self._ask_head(each, run)
        while self._rows:
            self._ask_all(self._rows[0], run, same_code=same_code)
            self._rows.pop(0)
        if self._base:
            self._ask_base(self._base, run)
            self.findings.changes = changes = self._compare_sides(self._base, sets)
            if edits and changes.are_rounding:
                self.findings.unreached += (f"the edited values of weight {edits[0].weight}",)
        for finding in self.findings.counted():
            self._excuse_magnified_rounding(finding)

    def _stress_sets(self) -> list[InputSet]:
        preparer = self._examiner.preparer
        return self._once("stress", lambda: large_values(self.head, preparer)) if self._base else []

    def _ask_all(self, rows: Rows, run: Run, *, same_code: bool) -> None:
        """Each model goes through the rows once at most, and only if something depends on it."""
        asked = InputSet(rows.label, self.head.inputs, rows=rows.maker.rows)
        finding, head, base = self.findings.on(asked), self.head, self._base
        finding.is_all_rows = True
        compares = bool(base and self._is_new_file and not self._row_changes.moved)
        sides = self._first_outputs, self._names, self._random
        # Metrics say more of a new file's rows than ONNX Runtime's agreement with itself.
        is_own_reference = head.backend.computes_references and not head.reference
        checks = not (compares and is_own_reference and self._zoo_rules.metrics)
        with closing(RowCheck(rows, *sides, self._examiner, compares_files=compares)) as check:
            try:
                ours = check.run(Role.HEAD, head, run, self._rules, checks=checks)
            except SideError as error:
                raise error.during(f"on {rows.label}") from None
            finding.reference_failure = ours.failure
            spoiled = [*self.findings.spoiled, *check.spoiled]
            self.findings.spoiled = worst_errors(spoiled, self._rules)
            self.findings.metrics[Role.HEAD] += ours.tallies.values()
            if ours.errors is not None:
                self.findings.add(Role.HEAD, asked, ours.errors)
            elif not ours.failure:
                self.findings.on(self._first).inputs = replace(self._first, rows=asked.rows)
            is_suspect = self._is_suspect(finding)
            if base and same_code and not is_suspect:
                self.findings.metrics[Role.BASE] += ours.tallies.values()
            elif base and (compares or is_suspect or rows.metrics):
                # A base that fails here excuses nothing, and has no metrics.
                with suppress(SideError):
                    theirs = check.run(Role.BASE, base, run, self._rules, checks=is_suspect)
                    self.findings.add(Role.BASE, asked, theirs.errors or ())
                    self.findings.metrics[Role.BASE] += theirs.tallies.values()
                    self.findings.pairings += ours.tallies.paired_with(theirs.tallies)
                    self._row_changes = check.changes if compares else self._row_changes

    def _edits(self) -> list[Edit]:
        """None where a file's data cannot be read: its reference has failed then, too."""
        with suppress(OSError, ValueError, onnx.checker.ValidationError):
            if self._base and self._is_new_file:
                return partial_edits(self._base.model.path, self.head.model.path)
        return []

    def _branch_probes(self, sets: Sequence[InputSet]) -> list[InputSet]:
        # Where the model is the same, the branch that the zoo chose is the one to be tested.
        specs = {} if self._is_new_file else self.head.case.entry.inputs
        fixed = [name for name, spec in specs.items() if spec.fill]
        preparer, workspace = self._examiner.preparer, self._examiner.workspace
        try:
            coverage = cover_branches(self.head, _batches(sets), fixed, preparer, workspace)
        except SideError as error:
            self.findings.unreached = (f"a branch for certain, since the search failed: {error}",)
            return []
        self.findings.unreached = coverage.unreached
        return [single(inputs, InputsOrigin.PROBE) for inputs in coverage.probes]

    def _has_reference(self, asked: InputSet) -> bool:
        """A model may refuse inputs that are perfgate's own idea, or overflow on them."""
        references = self._examiner.references
        failure = references.failure(self.head, [asked.batch])
        if asked.origin is InputsOrigin.ZOO:
            if failure:
                self.findings.on(asked).reference_failure = failure
            return failure is None
        with suppress(SideError):
            usual, own = (references.outputs(self.head, x) for x in (self.head.inputs, asked.batch))
            return _is_finite(own) or not _is_finite(usual)
        return False

    def _ask_head(self, asked: InputSet, run: Run) -> None:
        try:
            self._ask(Role.HEAD, asked, run)
        except SideError as error:
            if not (self._base and self._base_fails(asked, run)):
                raise error.during(f"on {asked.label}") from None
            case = self.head.case.id
            self.notes.append(f"Neither side of {case} runs on {asked.label}: {error}.")
            self.findings.add(Role.HEAD, asked, ())
            self.findings.on(asked).excused = asked.origin is not InputsOrigin.ZOO

    def _base_fails(self, asked: InputSet, run: Run) -> bool:
        try:
            self._ask(Role.BASE, asked, run)
        except SideError:
            return True
        return False

    def _ask_base(self, base: Subject, run: Run) -> None:
        """What head got wrong, or may have. A base that fails here excuses nothing."""
        for finding in filter(self._is_suspect, self.findings.counted()):
            if Role.BASE not in finding.errors and not finding.is_all_rows:
                self._base_fails(finding.inputs, run)
            is_shared = violations(finding.errors.get(Role.BASE, ()), self._rules)
            finding.excused = finding.inputs.origin is InputsOrigin.STRESS and bool(is_shared)
        head, first = self.head, self.findings.on(self._first)
        if self._is_new_file and self._is_suspect(first):
            control = replace(base, model=head.model, reference=head.reference, inputs=head.inputs)
            with suppress(SideError):
                answer = head.inputs, run(control, head.inputs)
                first.control = self._examiner.errors(head, answer, self._rules, self._random)

    def _is_suspect(self, finding: InputsFinding) -> bool:
        errors, rules = self.findings.judged(finding, Role.HEAD), self._zoo_rules
        may_leap = self.examines(Role.BASE) and any(may_be_a_leap(e, rules) for e in errors)
        return may_leap or bool(violations(errors, rules))

    def _compare_sides(self, base: Subject, sets: Iterable[InputSet]) -> Changes:
        if self._is_new_file:
            usual = _batches(each for each in sets if each.origin is not InputsOrigin.STRESS)
            files = FileComparison(base, self.head, self._random, self._examiner)
            changes = files.compare(usual, self._zoo_rules)
            for old_name, name in changes.renamed:
                self.notes.append(f"Output {old_name} of {self.head.case.id} is renamed to {name}.")
            return changes.with_rows(self._row_changes, self._zoo_rules)
        # An error that is about as large as before may still be another one.
        errors = self.findings.on(self._first).errors
        was = {e.name: e for e in errors.get(Role.BASE, ()) if violations([e], self._rules)}
        now = {e.name: e.l2 or 0 for e in errors.get(Role.HEAD, ())}
        old = {
            name: values
            for name, values in self._first_outputs.get(Role.BASE, {}).items()
            if name in was and 2 * now.get(name, 0) > (was[name].l2 or 0)
        }
        moved = compare_outputs(
            self._first_outputs[Role.HEAD], old, self._rules, feeds=self.head.inputs.read()
        )
        return Changes(moved if violations(moved, self._rules) else ())

    def _excuse_magnified_rounding(self, finding: InputsFinding) -> None:
        inputs, errors = finding.inputs.batch, self.findings.judged(finding, Role.HEAD)
        if finding.is_all_rows or inputs.sha256 == self.head.inputs.sha256:
            return
        wrong = violations(errors, self._rules)
        if wrong and self._examiner.magnifies_rounding(self.head, inputs, errors, self._rules):
            finding.excused = True
            self.notes.append(
                f"{self.head.case.id} is not judged on {finding.inputs.label}, where {wrong[0]}: "
                "the reference shows that the model magnifies rounding enough to explain that."
            )

    def _subject(self, role: Role) -> Subject:
        return self._base if role is Role.BASE and self._base else self.head

    def _for(self, role: Role, inputs: Inputs) -> Inputs:
        if role is Role.HEAD or self._base is None:
            return inputs
        if inputs.sha256 == self.head.inputs.sha256:
            return self._base.inputs
        return carry(inputs, self._names, self._base, self._examiner.preparer)

    def _ask(self, role: Role, asked: InputSet, run: Run) -> None:
        subject = self._subject(role)
        self._mark(role, asked, run(subject, self._for(role, asked.batch)))

    def _mark(self, role: Role, asked: InputSet, outputs: Arrays) -> None:
        subject, inputs = self._subject(role), self._for(role, asked.batch)
        if self._examiner.references.failure(subject, [inputs]):
            return
        is_second = asked is self._unseen and not self._examiner.references.failure(
            subject, [subject.inputs]
        )
        earlier = (subject.inputs, self._first_outputs[role]) if is_second else None
        answer = inputs, outputs
        errors = self._examiner.errors(subject, answer, self._rules, self._random, earlier)
        self.findings.add(role, asked, errors)


def _batches(sets: Iterable[InputSet]) -> list[Inputs]:
    return [each.batch for each in distinct(sets)]


def _is_finite(outputs: Arrays) -> bool:
    floats = (values for values in outputs.values() if values.dtype.kind in "fcV")
    return all(np.isfinite(values).all() for values in floats)
