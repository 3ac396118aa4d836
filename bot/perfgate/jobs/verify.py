"""One model's outputs beside the reference's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from perfgate.errors import RunError, UsageError
from perfgate.jobs.single import WorkingTree, require_working
from perfgate.judge import compare_outputs, judge_accuracy, rules_of
from perfgate.judge.elementwise import allclose_failures, argmax_failures
from perfgate.judge.metrics import judge_metrics
from perfgate.measure.accuracy.references import References
from perfgate.measure.trial import Trial
from perfgate.records import Accuracy, AccuracyStatus, MetricResult, Role, RunKind
from perfgate.sides.subjects import Subject
from perfgate.system.arrays import Arrays
from perfgate.system.failure import SideError
from perfgate.zoo import Case


@dataclass(frozen=True)
class Criteria:
    """What replaces the zoo's limits, if anything does. `argmax` outweighs `tolerance`."""

    tolerance: float | None = None
    argmax: bool = False


def feed_model(tree: WorkingTree, case: Case, fill: int | None = None) -> Subject:
    """The model with its seeded inputs, or with `fill` in every element of them."""
    if not case.entry.backend.gives_outputs:
        fix = 'give it "{inputs}" and "{outputs}", or use `bench`'
        raise UsageError(f"{case.id} is a command, which gives no outputs; {fix}")
    # Asking for this one model outweighs the zoo's `accuracy: false`.
    subject = tree.prepare(case.with_keys(accuracy=True))
    if fill is None:
        return subject
    return replace(subject, inputs=tree.preparer.filled_inputs(subject, fill))


def verify_model(
    tree: WorkingTree, subject: Subject, criteria: Criteria
) -> tuple[Accuracy, Sequence[MetricResult], Arrays]:
    """The judgement, the metrics, and the outputs for the subject's own inputs."""
    trial = tree.trial(subject)
    outputs = trial.checker.check_first().get(Role.HEAD, {})
    require_working(trial)
    if criteria == Criteria():
        is_chosen = subject.inputs != tree.preparer.inputs(subject, seed=0)
        return *_by_the_zoo(trial, with_metrics=not is_chosen), outputs
    return _by_criteria(criteria, subject, outputs, reference_outputs(tree, subject)), (), outputs


def reference_outputs(tree: WorkingTree, subject: Subject) -> Arrays:
    try:
        return References(tree.workspace).outputs(subject, subject.inputs)
    except SideError as error:
        cause = f"{subject.case.id} cannot be checked: the reference failed: {error.failure.cause}"
        raise RunError(cause, log=error.failure.log) from error


def _by_the_zoo(trial: Trial, *, with_metrics: bool) -> tuple[Accuracy, Sequence[MetricResult]]:
    """The steps of `check`, with the shortest of bursts in place of its timing."""

    def run_again() -> None:
        for instance in trial.crew.loaded:
            instance.burst(2)
            trial.checker.check_timed([instance])

    trial.crew.survive(run_again)
    trial.checker.check_further()
    require_working(trial)
    rules = trial.recorder.rules
    metrics = judge_metrics(trial.record, rules, RunKind.CHECK) if with_metrics else ()
    accuracy = judge_accuracy(trial.record, rules, metrics)
    if accuracy.failure:
        raise RunError(f"{trial.record.id} ran, but cannot be checked: {accuracy.reason}")
    return accuracy, metrics


def _by_criteria(
    criteria: Criteria, subject: Subject, outputs: Arrays, expected: Arrays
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
