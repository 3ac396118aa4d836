"""The errors that one case has shown so far, and the checks that they make in its record."""

from dataclasses import dataclass, field, replace

from perfgate.judge import violations
from perfgate.judge.limits import worst_errors
from perfgate.judge.pooling import beside_all_rows
from perfgate.measure.accuracy.changes import Changes
from perfgate.measure.accuracy.examiner import Errors
from perfgate.measure.accuracy.input_sets import InputSet, InputsOrigin
from perfgate.measure.accuracy.rounding import Rounding
from perfgate.records import (
    AccuracyCheck,
    CaseRun,
    Failure,
    MetricPairing,
    MetricValue,
    Role,
    Rules,
    SideRun,
)
from perfgate.sides.subjects import Inputs


@dataclass
class InputsFinding:
    """Each side's worst errors on one set of inputs, over all of its instances.

    `control` has those of the base's code on head's file, where that is another than the base's.
    A finding that is `excused` says nothing about the change, and is left out of the record.
    """

    inputs: InputSet
    errors: dict[Role, Errors] = field(default_factory=dict)
    control: Errors | None = None
    reference_failure: Failure | None = None
    excused: bool = False
    is_all_rows: bool = False


class Findings:
    """`rules` are the zoo's. `old_rounding` is that of the base's file, if it is another."""

    def __init__(self, rules: Rules, rounding: Rounding, old_rounding: Rounding | None) -> None:
        self._rules, self._rounding, self._old_rounding = rules, rounding, old_rounding
        self._by_label: dict[str, InputsFinding] = {}
        self.widest = rounding.limits(rules)
        self.spoiled: Errors = ()
        self.unreached: tuple[str, ...] = ()
        self.changes = Changes()
        self.metrics: dict[Role, list[MetricValue]] = {role: [] for role in Role}
        self.pairings: list[MetricPairing] = []

    def on(self, inputs: InputSet) -> InputsFinding:
        return self._by_label.setdefault(inputs.label, InputsFinding(inputs))

    def add(self, role: Role, inputs: InputSet, errors: Errors) -> None:
        known = self.on(inputs).errors
        known[role] = worst_errors([*known.get(role, ()), *errors], self.widest)

    def counted(self) -> list[InputsFinding]:
        return [
            each
            for each in self._by_label.values()
            if not each.excused and (Role.HEAD in each.errors or each.reference_failure)
        ]

    def wrong_inputs(self) -> Inputs | None:
        """The first single batch that head got wrong."""
        limits = self._allowed_rounding().limits(self._rules)
        wrong = (f for f in self.counted() if violations(self._head(f), limits))
        return next((each.inputs.batch for each in wrong if not each.is_all_rows), None)

    def judged(self, finding: InputsFinding, role: Role) -> Errors:
        """A side's errors, less those of one batch that a limit on all rows allows."""
        errors = finding.errors.get(role, ())
        for whole in () if finding.is_all_rows else self._by_label.values():
            if whole.is_all_rows:
                errors = beside_all_rows(errors, whole.errors.get(Role.HEAD, ()), self._rules)
        return errors

    def entered_in(self, record: CaseRun) -> CaseRun:
        rounding, head, base = self._allowed_rounding(), [], []
        for each in self.counted():
            blank = rounding.applied(AccuracyCheck(inputs=each.inputs.label, rows=each.inputs.rows))
            errors = self._head(each)
            head.append(replace(blank, errors=errors, reference_failure=each.reference_failure))
            if Role.BASE in each.errors and violations(errors, self._rules):
                base.append(replace(blank, errors=each.errors[Role.BASE]))
        if head:
            head[0] = replace(head[0], reference_shift=self.spoiled, unreached=self.unreached)
        return replace(
            record,
            head=record.head and self._side(record.head, Role.HEAD, head),
            base=record.base and self._side(record.base, Role.BASE, base),
            metric_pairings=tuple(self.pairings),
            output_changes=self.changes.moved,
            damage=self.changes.damage,
        )

    def _side(self, side: SideRun, role: Role, checks: list[AccuracyCheck]) -> SideRun:
        metrics = {each.name: each for each in (*side.metrics, *self.metrics[role])}
        return replace(side, accuracy=tuple(checks), metrics=tuple(metrics.values()))

    def _head(self, finding: InputsFinding) -> Errors:
        """Head's errors, each with that of the base's code, where the inputs are typical."""
        control = finding.control if self._old_rounding else finding.errors.get(Role.BASE)
        is_typical = finding.inputs.origin is InputsOrigin.ZOO
        sizes = {error.name: error.l2 for error in control or () if is_typical}
        errors = self.judged(finding, Role.HEAD)
        return tuple(replace(error, control=sizes.get(error.name)) for error in errors)

    def _allowed_rounding(self) -> Rounding:
        """What head's file rounds, if its errors need that and the base's code has them too."""
        counted = self.counted()
        if not any(violations(self.judged(each, Role.HEAD), self._rules) for each in counted):
            return Rounding()
        controls = [each.control for each in counted if each.control is not None]
        if self._old_rounding and controls:
            limits = self._old_rounding.limits(self._rules)
            if limits.l2 < self.widest.l2 and not any(violations(c, limits) for c in controls):
                return self._old_rounding
        return self._rounding
