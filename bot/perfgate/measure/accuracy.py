"""Measures how far a side's outputs are from the reference's, and from the other side's."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from perfgate.judge import compare_outputs, violations
from perfgate.measure.references import References, Wanted
from perfgate.measure.subjects import Inputs, ModelSubject, Preparer
from perfgate.measure.system.failure import SideError
from perfgate.measure.system.workspace import Workspace
from perfgate.measure.worker.arrays import Arrays
from perfgate.records import AccuracyCheck, OutputError, Quantisation, Rules
from perfgate.zoo.model_file import read_model, walk_graphs


class Examiner:
    """Compares outputs."""

    def __init__(self, preparer: Preparer, workspace: Workspace) -> None:
        self._preparer = preparer
        self._references = References(workspace)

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
        errors = compare_outputs(outputs, expected, rules)
        return AccuracyCheck(
            inputs=inputs.label,
            errors=errors,
            quantisation=_quantisation(subject) if violations(errors, rules) else None,
            reference_shift=() if shifted is None else compare_outputs(shifted, expected, rules),
        )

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

    def _second_seed(self, subject: ModelSubject) -> Inputs:
        return self._preparer.inputs(subject, seed=1)


def _quantisation(subject: ModelSubject) -> Quantisation | None:
    """Weights that are only dequantised round nothing while the model runs."""
    graphs = walk_graphs(read_model(subject.model.path).graph)
    operators = {node.op_type for graph in graphs for node in graph.node}
    if any(operator.startswith("DynamicQuantize") for operator in operators):
        return Quantisation.DYNAMIC
    rounds = any(operator.startswith(("QuantizeLinear", "QLinear")) for operator in operators)
    return Quantisation.STATIC if rounds else None


def _shapes(subject: ModelSubject) -> list[tuple[int, ...]]:
    return sorted(each.shape for each in subject.inputs.shapes)
