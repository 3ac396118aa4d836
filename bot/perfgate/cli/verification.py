"""What `verify` prints. Its last line starts with PASSED, FAILED or UNCHECKED."""

from dataclasses import dataclass

from perfgate.cli.terminal import show
from perfgate.jobs.single import Single
from perfgate.jobs.verification import judge_outputs, open_backend, reference_outputs
from perfgate.judge import compare_outputs, rules_of
from perfgate.judge.elementwise import allclose_failures, argmax_failures
from perfgate.records import Accuracy, AccuracyStatus, OutputError
from perfgate.render.quality import likeness
from perfgate.sides.subjects import ModelSubject
from perfgate.system.arrays import Arrays
from perfgate.text import format_table

_OUTCOMES = {AccuracyStatus.PASS: "PASSED", AccuracyStatus.FAIL: "FAILED"}
_HEADING = ("Output", "Compared as", "L2 error", "Worst element", "Mismatch")


@dataclass(frozen=True)
class Criteria:
    """What replaces the zoo's limits, if anything does. `argmax` outweighs `tolerance`."""

    tolerance: float | None
    argmax: bool


def verify_outputs(
    single: Single, subject: ModelSubject, criteria: Criteria, *, verbose: bool
) -> bool:
    """Print each output's error and the outcome, and tell whether nothing failed."""
    with open_backend(single, subject) as run:
        outputs = run(subject, subject.inputs)
        if criteria.argmax or criteria.tolerance is not None:
            accuracy = _judge_by(criteria, subject, outputs, reference_outputs(single, subject))
        else:
            accuracy = judge_outputs(single, subject, outputs, run)
    if verbose:
        show_arrays("Output", outputs)
        show_arrays("Reference", reference_outputs(single, subject))
    show(format_table([_HEADING, *map(_cells, accuracy.errors)], "<<>>>"))
    outcome = _OUTCOMES.get(accuracy.status, "UNCHECKED")
    rows = f" on all {accuracy.rows:,} rows" if accuracy.rows > 1 else ""
    reason = accuracy.reason or f"every output agrees with ONNX Runtime{rows}"
    if accuracy.status is AccuracyStatus.UNCHECKED:
        reason += f". {accuracy.advice}"
    show(" ".join(f"{outcome}: {subject.case.id} on {single.device}: {reason}".splitlines()))
    return accuracy.status is not AccuracyStatus.FAIL


def run_reference_alone(single: Single, subject: ModelSubject, *, verbose: bool) -> None:
    expected = reference_outputs(single, subject)
    if verbose:
        show_arrays("Reference", expected)
    show(f"PASSED: {subject.case.id} runs on ONNX Runtime; nothing was compared with it")


def show_arrays(kind: str, arrays: Arrays) -> None:
    for name, array in arrays.items():
        show(f"{kind} {name}, {array.dtype} {list(array.shape)}:\n{array}")


def _judge_by(
    criteria: Criteria, subject: ModelSubject, outputs: Arrays, expected: Arrays
) -> Accuracy:
    if criteria.argmax or criteria.tolerance is None:
        failures = argmax_failures(outputs, expected, subject.case.batch)
    else:
        failures = allclose_failures(outputs, expected, criteria.tolerance)
    return Accuracy(
        status=AccuracyStatus.FAIL if failures else AccuracyStatus.PASS,
        reason="; ".join(failures) or None,
        errors=compare_outputs(outputs, expected, rules_of(subject.case)),
    )


def _cells(error: OutputError) -> tuple[str, ...]:
    measures = (error.l2, error.worst, error.mismatch)
    compared = ": ".join(filter(None, (error.compare, likeness(error))))
    return (error.name, compared, *("-" if m is None else f"{m:.2e}" for m in measures))
