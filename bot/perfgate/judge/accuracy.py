"""A case's accuracy status, from its raw errors and the limits that govern it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from perfgate.judge.evidence import missing_evidence
from perfgate.judge.limits import (
    ERROR_GROWTH,
    describe_error,
    describe_growth,
    is_no_worse,
    is_violation,
    violations,
    worst_errors,
)
from perfgate.judge.metrics import vouch_for_model
from perfgate.judge.rules import rounding_of, widened
from perfgate.records import (
    Accuracy,
    AccuracyCheck,
    AccuracyStatus,
    CaseRun,
    Comparison,
    MetricResult,
    MetricStatus,
    OutputError,
    Rules,
)
from perfgate.zoo.backends import is_timed_from_outside

# An error past its limit may grow by no more than two runs of one kernel differ. Any real
# allowance would be taken anew from each base, and so compound.
_SAME_ERROR = 1.001
# Another file moves the error by more only if it is another model, and no mere re-export.
_REEXPORT = 1.05

_FIX = "Fix the wrong output, or accept the change if it is meant."
_STAY_CLOSE = "Export or quantise the model with less loss, or accept the change if it is meant."
_JUDGE_THE_MODEL = "If the model is meant to change, check its quality on real data, and merge."
_WIN_IT_BACK = "Win the lost quality back, or accept the change if the loss is worth it."
_MEND_THE_METRIC = "Mend the metric by the cause that is shown, so that both sides have a value."


def judge_accuracy(case: CaseRun, rules: Rules, metrics: Sequence[MetricResult] = ()) -> Accuracy:
    """A metric that does not pass outweighs any lesser finding."""
    outputs = _judge_outputs(case, rules, is_vouched_for=vouch_for_model(case, metrics, rules))
    for status, own, advice in _metric_findings(case, metrics):
        if own and (status is AccuracyStatus.FAIL or outputs.status is not AccuracyStatus.FAIL):
            also = [outputs.reason] if outputs.status is AccuracyStatus.FAIL else []
            reason = "; ".join(filter(None, [*(each.reason for each in own), *also]))
            return replace(outputs, status=status, reason=reason, advice=advice)
    if metrics and outputs.status is AccuracyStatus.SKIPPED:
        return replace(outputs, status=AccuracyStatus.PASS, reason="only its metrics were checked")
    return outputs


def _metric_findings(
    case: CaseRun, metrics: Sequence[MetricResult]
) -> Iterator[tuple[AccuracyStatus, list[MetricResult], str]]:
    """The gravest first. A metric that the base cannot give either is not this change's fault."""
    yield AccuracyStatus.FAIL, [m for m in metrics if m.status is MetricStatus.FAIL], _WIN_IT_BACK
    errors = [each for each in metrics if each.status is MetricStatus.ERROR]
    broken = {each.name for each in case.base.metrics if each.problem} if case.base else set()
    own = [each for each in errors if each.head is None and each.name not in broken]
    yield AccuracyStatus.FAIL, own, _MEND_THE_METRIC
    yield AccuracyStatus.UNCHECKED, errors, _MEND_THE_METRIC


def _judge_outputs(case: CaseRun, rules: Rules, *, is_vouched_for: bool) -> Accuracy:
    head = case.head
    if head is None or not rules.accuracy:
        return Accuracy(status=AccuracyStatus.SKIPPED)
    if not head.accuracy:
        was_timed = bool(case.pairs or head.observations)
        if was_timed and head.failure is None and not is_timed_from_outside(head.backend):
            return next(missing_evidence([AccuracyCheck()], rules))
        return Accuracy(status=AccuracyStatus.SKIPPED)
    changes = case.output_changes
    if is_vouched_for and case.base and case.base.model_sha256 != head.model_sha256:
        case = replace(case, output_changes=())
    found = next(_findings(case, head.accuracy, rules))
    failures = (check.reference_failure for check in head.accuracy if check.reference_failure)
    errors = [*case.damage, *(error for check in head.accuracy for error in check.errors)]
    errors += _moved_too_far(case, rules)
    return replace(
        found,
        errors=worst_errors(errors, widened(rules, head.accuracy)),
        changes=changes,
        rows=max(check.rows for check in head.accuracy),
        failure=next(failures, None),
        cause=case.fault_search if found.status is AccuracyStatus.FAIL else None,
    )


def _findings(case: CaseRun, checks: Sequence[AccuracyCheck], zoo: Rules) -> Iterator[Accuracy]:
    """All that can be said of the outputs, the gravest first."""
    rules = widened(zoo, checks)
    for error in case.damage:
        if is_violation(error, rules):
            reason = f"the model changed, and its {describe_error(error, rules)}"
            advice = "Export the model again, or accept the change if it is meant."
            yield Accuracy(status=AccuracyStatus.FAIL, reason=reason, advice=advice)
    for error in _moved_too_far(case, zoo):
        reason = f"the model changed; compared with the base's, {describe_error(error, zoo)}"
        yield Accuracy(status=AccuracyStatus.FAIL, reason=reason, advice=_STAY_CLOSE)
    wrong = [(c, error) for c in checks for error in c.errors if is_violation(error, rules)]
    same_model = bool(case.base and case.head and case.base.model_sha256 == case.head.model_sha256)
    yield from _worse(case, wrong, rules, ERROR_GROWTH if same_model else _REEXPORT)
    for found in _worse(case, wrong, rules, _SAME_ERROR):
        advice = "The output was wrong before and is worse now: find out why before you merge."
        yield replace(found, status=AccuracyStatus.CHANGED, advice=advice)
    # Quantising a model, or quantising it anew, is a change that a reviewer should hear of.
    for moved in violations(case.output_changes, zoo):
        what = "the wrong results" if same_model and wrong else "the model"
        reason = f"{what} changed; compared with the base's, {moved}"
        yield Accuracy(status=AccuracyStatus.CHANGED, reason=reason, advice=_JUDGE_THE_MODEL)
    yield from missing_evidence(checks, rules)
    for _, error in wrong:
        reason = f"{describe_error(error, rules)}, as on the base"
        advice = "This change is not the cause: fix the output in a change of its own."
        yield Accuracy(status=AccuracyStatus.KNOWN_FAILURE, reason=reason, advice=advice)
    if all(error.compare is Comparison.IGNORE for check in checks for error in check.errors):
        yield Accuracy(status=AccuracyStatus.SKIPPED, reason="every output is ignored")
    if rules.l2 != zoo.l2:
        reason = f"inside the limits for a {rounding_of(checks)} file (L2 {rules.l2:g})"
        yield Accuracy(status=AccuracyStatus.PASS, reason=reason)
    yield Accuracy(status=AccuracyStatus.PASS)


def _moved_too_far(case: CaseRun, rules: Rules) -> list[OutputError]:
    """A zoo that asks for `logits` or `cosine` has said how far a new file may move."""
    is_new = case.base and case.head and case.base.model_sha256 != case.head.model_sha256
    moved = (error for error in case.output_changes if is_new and error.vectors)
    return [error for error in moved if is_violation(error, rules)]


def _worse(
    case: CaseRun, wrong: Sequence[tuple[AccuracyCheck, OutputError]], rules: Rules, growth: float
) -> Iterator[Accuracy]:
    """A failure for each wrong output that the base lacks, or that grew by more than `growth`."""
    for check, error in wrong:
        on_base = case.base.accuracy if case.base else ()
        before = [old for each in on_base if each.inputs == check.inputs for old in each.errors]
        if not is_no_worse(error, before, rules, growth):
            assert case.head is not None
            where = "" if check.inputs == case.head.accuracy[0].inputs else f" on {check.inputs}"
            reason = describe_error(error, rules) + where + describe_growth(error, before, rules)
            yield Accuracy(status=AccuracyStatus.FAIL, reason=reason, advice=_FIX)
