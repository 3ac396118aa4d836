"""What `verify` prints. Its last line starts with PASSED, FAILED or UNCHECKED."""

from perfgate.cli.terminal import show
from perfgate.jobs.single import WorkingTree
from perfgate.jobs.verify import Criteria, reference_outputs, verify_model
from perfgate.records import AccuracyStatus, OutputError
from perfgate.render.quality import likeness, value
from perfgate.sides.subjects import Subject
from perfgate.system.arrays import Arrays
from perfgate.text import format_table

_OUTCOMES = {AccuracyStatus.PASS: "PASSED", AccuracyStatus.FAIL: "FAILED"}
_HEADING = ("Output", "Compared as", "L2 error", "Worst element", "Mismatch")


def verify_outputs(
    tree: WorkingTree, subject: Subject, criteria: Criteria, *, verbose: bool
) -> bool:
    """Print each output's error and the outcome, and tell whether nothing failed."""
    accuracy, metrics, outputs = verify_model(tree, subject, criteria)
    if verbose:
        show_arrays("Output", outputs)
        show_arrays("Reference", reference_outputs(tree, subject))
    show(format_table([_HEADING, *map(_cells, accuracy.errors)], "<<>>>"))
    for metric in metrics:
        show(f"Metric {metric.name}: {value(metric.head)}")
    outcome = _OUTCOMES.get(accuracy.status, "UNCHECKED")
    rows = f" on all {accuracy.rows:,} rows" if accuracy.rows > 1 else ""
    reason = accuracy.reason or f"every output agrees with ONNX Runtime{rows}"
    if accuracy.status is AccuracyStatus.UNCHECKED:
        reason += f". {accuracy.advice}"
    show(
        " ".join(
            f"{outcome}: {subject.case.id} on {tree.device(subject.case)}: {reason}".splitlines()
        )
    )
    return accuracy.status is not AccuracyStatus.FAIL


def run_reference_alone(tree: WorkingTree, subject: Subject, *, verbose: bool) -> None:
    expected = reference_outputs(tree, subject)
    if verbose:
        show_arrays("Reference", expected)
    show(f"PASSED: {subject.case.id} runs on ONNX Runtime; nothing was compared with it")


def show_arrays(kind: str, arrays: Arrays) -> None:
    for name, array in arrays.items():
        show(f"{kind} {name}, {array.dtype} {list(array.shape)}:\n{array}")


def _cells(error: OutputError) -> tuple[str, ...]:
    measures = (error.l2, error.worst, error.mismatch)
    compared = ": ".join(filter(None, (error.compare, likeness(error))))
    return (error.name, compared, *("-" if m is None else f"{m:.2e}" for m in measures))
