"""Measures how far a side's outputs are from the reference's, and from the other side's."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import onnx

from perfgate.judge import compare_outputs, violations
from perfgate.judge.conditioning import is_magnified_rounding
from perfgate.judge.rules import widened
from perfgate.measure.accuracy.references import References, Wanted
from perfgate.measure.accuracy.rounding import half_float_of, quantisation_of
from perfgate.measure.accuracy.unsigned_weights import has_integer_products, write_unsigned
from perfgate.measure.subjects import Inputs, ModelFile, ModelSubject, Preparer
from perfgate.measure.system.failure import SideError
from perfgate.measure.system.workspace import Workspace
from perfgate.measure.worker.arrays import Arrays
from perfgate.records import AccuracyCheck, OutputError, Rules
from perfgate.zoo import model_digest
from perfgate.zoo.model_file import read_model

# A hundredth of the limit on the L2 error is about one rounding, at every precision.
_NUDGE_OF_LIMIT = 0.01
# One nudge may well break a tie the way that the reference had it.
_NUDGES = 4


class Examiner:
    """Compares outputs."""

    def __init__(self, preparer: Preparer, workspace: Workspace) -> None:
        self._preparer = preparer
        self._references = References(workspace)
        self._scratch = workspace.scratch
        self._unsigned: dict[ModelFile, ModelFile | None] = {}

    def compute_ahead(self, subjects: Iterable[tuple[ModelSubject, Sequence[Inputs]]]) -> None:
        """Compute, several at a time, the references for `check` and for any further inputs."""
        self._references.compute(
            [
                Wanted(subject, (subject.inputs, self._second_seed(subject), *further))
                for subject, further in subjects
            ]
        )

    def check(self, subject: ModelSubject, outputs: Arrays, rules: Rules) -> AccuracyCheck:
        """The outputs for the subject's own inputs, and how far a second seed moves them."""
        others = self._second_seed(subject)
        # Where the zoo fixes every input, there is no second seed to try.
        is_seeded = others.sha256 != subject.inputs.sha256
        return self.check_on(subject, subject.inputs, outputs, rules, others if is_seeded else None)

    def check_on(
        self,
        subject: ModelSubject,
        inputs: Inputs,
        outputs: Arrays,
        rules: Rules,
        others: Inputs | None = None,
    ) -> AccuracyCheck:
        try:
            expected = self._references.outputs(subject, inputs)
            shifted = self._references.outputs(subject, others) if others else None
        except SideError as error:
            return AccuracyCheck(inputs=inputs.label, reference_failure=error.failure)
        check = AccuracyCheck(
            inputs=inputs.label,
            errors=compare_outputs(outputs, expected, rules),
            reference_shift=() if shifted is None else compare_outputs(shifted, expected, rules),
        )
        if not violations(check.errors, rules):
            return check
        if exact := self._exact_outputs(subject, inputs):
            closer = min(check.errors, compare_outputs(outputs, exact, rules), key=_largest)
            check = replace(check, errors=closer)
        model = read_model(subject.model.path)
        return replace(check, quantisation=quantisation_of(model), half_float=half_float_of(model))

    def magnifies_rounding(
        self, subject: ModelSubject, inputs: Inputs, check: AccuracyCheck, rules: Rules
    ) -> bool:
        """Whether the reference is so much less steady on `inputs` as to explain the check."""

        def shifts(given: Inputs, seed: int) -> tuple[OutputError, ...]:
            nudged = self._preparer.nudged_inputs(subject, given, _NUDGE_OF_LIMIT * rules.l2, seed)
            moved, still = (self._references.outputs(subject, each) for each in (nudged, given))
            return compare_outputs(moved, still, rules)

        limits = widened(rules, [check])
        try:
            typical = shifts(subject.inputs, 0)
            own = (shifts(inputs, seed) for seed in range(_NUDGES))
            return any(is_magnified_rounding(check.errors, each, typical, limits) for each in own)
        except SideError:
            return False

    def changes(
        self,
        base: ModelSubject,
        base_outputs: Arrays,
        head: ModelSubject,
        head_outputs: Arrays,
        rules: Rules,
    ) -> tuple[OutputError, ...]:
        """Head's outputs against the base's, where the model changed and takes the same shapes."""
        if base.model.sha256 == head.model.sha256 or _shapes(base) != _shapes(head):
            return ()
        if base.inputs.sha256 != head.inputs.sha256:
            # Otherwise a change of inputs would be reported as a change of the model.
            with suppress(SideError):
                base_outputs = self._references.outputs(replace(base, reference=None), head.inputs)
        return compare_outputs(head_outputs, base_outputs, rules)

    def _exact_outputs(self, subject: ModelSubject, inputs: Inputs) -> Arrays | None:
        """A second reference, for a model whose integer products ONNX Runtime may get wrong."""
        source = subject.reference_model
        if source not in self._unsigned:
            self._unsigned[source] = self._write_unsigned(source)
        if unsigned := self._unsigned[source]:
            with suppress(SideError):
                return self._references.outputs(replace(subject, reference=unsigned), inputs)
        return None

    def _write_unsigned(self, source: ModelFile) -> ModelFile | None:
        path = self._scratch / f"{source.sha256}-unsigned.onnx"
        # ONNX refuses external data behind links.
        with suppress(onnx.checker.ValidationError):
            if has_integer_products(read_model(source.path)) and write_unsigned(source.path, path):
                return ModelFile(path, model_digest(path))
        return None

    def _second_seed(self, subject: ModelSubject) -> Inputs:
        return self._preparer.inputs(subject, seed=1)


def _largest(errors: Iterable[OutputError]) -> float:
    return max((max(error.l2 or 0, error.mismatch or 0) for error in errors), default=0)


def _shapes(subject: ModelSubject) -> list[tuple[int, ...]]:
    return sorted(each.shape for each in subject.inputs.shapes)
