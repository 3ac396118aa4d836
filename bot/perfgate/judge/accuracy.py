"""A case's accuracy status, from its raw errors and the limits that govern it."""

from collections.abc import Iterable, Sequence

from perfgate.judge.rules import rounding_of, widened
from perfgate.records import (
    Accuracy,
    AccuracyCheck,
    AccuracyStatus,
    CaseRun,
    Comparison,
    OutputError,
    Rules,
    SideRun,
)

# An error that was there before may grow by this factor, since kernels differ in their rounding.
ERROR_GROWTH = 1.25

_MEASURES = {"l2": "L2 error", "worst": "worst-element error", "mismatch": "mismatch share"}


def violations(errors: Iterable[OutputError], rules: Rules) -> list[str]:
    """One phrase for each output that is outside the limits."""
    return [describe_error(error, rules) for error in errors if is_violation(error, rules)]


def is_violation(error: OutputError, rules: Rules) -> bool:
    if rules.comparison(error.name) is Comparison.IGNORE:
        return False
    return error.problem is not None or bool(_exceeded(error, rules))


def is_no_worse(error: OutputError, before: Iterable[OutputError], rules: Rules) -> bool:
    """Whether the same output was already wrong in the same way, and by about as much."""
    return any(
        old.name == error.name
        and is_violation(old, rules)
        and error.problem in (None, old.problem)
        and all(
            getattr(error, measure) <= ERROR_GROWTH * (getattr(old, measure) or 0)
            for measure in _exceeded(error, rules)
        )
        for old in before
    )


def judge_accuracy(case: CaseRun, rules: Rules) -> Accuracy:
    head = case.head
    if head is None or not rules.accuracy:
        return Accuracy(status=AccuracyStatus.SKIPPED)
    if not head.accuracy:
        was_timed = bool(case.pairs or head.observations)
        if was_timed and head.failure is None and head.backend != "command":
            return Accuracy(status=AccuracyStatus.UNCHECKED, reason="the outputs were not compared")
        return Accuracy(status=AccuracyStatus.SKIPPED)
    status, reason = _status(case, head.accuracy, rules)
    failures = (check.reference_failure for check in head.accuracy if check.reference_failure)
    return Accuracy(
        status=status,
        reason=reason,
        errors=_worst_errors(head.accuracy, widened(rules, head.accuracy)),
        failure=next(failures, None),
        cause=case.fault_search if status is AccuracyStatus.FAIL else None,
    )


def _status(
    case: CaseRun, checks: Sequence[AccuracyCheck], zoo_rules: Rules
) -> tuple[AccuracyStatus, str | None]:
    rules = widened(zoo_rules, checks)
    wrong = [(c, error) for c in checks for error in c.errors if is_violation(error, rules)]
    for check, error in wrong:
        if not is_no_worse(error, _errors_on(case.base, check.inputs), rules):
            several = len({each.inputs for each in checks}) > 1
            where = f" on {check.inputs}" if several else ""
            return AccuracyStatus.FAIL, describe_error(error, rules) + where
    # Quantising a model, or quantising it anew, is a change that a reviewer should hear of.
    if moved := violations(case.output_changes, zoo_rules):
        return AccuracyStatus.CHANGED, f"the model changed; compared with the base's, {moved[0]}"
    if doubt := _gap_in_checks(checks, rules):
        return AccuracyStatus.UNCHECKED, doubt
    if wrong:
        _, error = wrong[0]
        return AccuracyStatus.KNOWN_FAILURE, f"{describe_error(error, rules)}, as on the base"
    if all(error.compare is Comparison.IGNORE for check in checks for error in check.errors):
        return AccuracyStatus.SKIPPED, "every output is ignored"
    shifts = [error for check in checks for error in check.reference_shift]
    if shifts and not violations(shifts, rules):
        return AccuracyStatus.UNCHECKED, (
            "other inputs do not move the reference past the limit, so agreement proves nothing"
        )
    if rules != zoo_rules:
        file = f"a {rounding_of(checks)} file"
        return AccuracyStatus.PASS, f"inside the limits for {file} (L2 {rules.l2:g})"
    return AccuracyStatus.PASS, None


def _gap_in_checks(checks: Sequence[AccuracyCheck], rules: Rules) -> str | None:
    for check in checks:
        if check.reference_failure:
            return f"the reference failed: {check.reference_failure.cause}"
        if not check.errors:
            return "the outputs were not compared"
        for error in check.errors:
            wanted = rules.comparison(error.name)
            if wanted not in (error.compare, Comparison.IGNORE):
                return f"output {error.name} was compared as {error.compare}, not as {wanted}"
    return None


def _errors_on(side: SideRun | None, inputs: str) -> list[OutputError]:
    checks = side.accuracy if side else ()
    return [error for check in checks if check.inputs == inputs for error in check.errors]


def _exceeded(error: OutputError, rules: Rules) -> list[str]:
    """The names of the measures that are over their limits."""
    over = [name for name in _MEASURES if (getattr(error, name) or 0) > getattr(rules, name)]
    if error.compare is Comparison.TOPK and None not in (error.l2, error.mismatch):
        # A ranking may differ through near ties, or in the share of rows that the zoo allows.
        return over if "mismatch" in over and len(over) > 1 else []
    return over


def describe_error(error: OutputError, rules: Rules) -> str:
    if error.problem:
        return f"output {error.name} {error.problem}"
    measure = _exceeded(error, rules)[0]
    value, limit = getattr(error, measure), getattr(rules, measure)
    return f"output {error.name} has {_MEASURES[measure]} {value:.3g} (limit {limit:.3g})"


def _worst_errors(checks: Sequence[AccuracyCheck], rules: Rules) -> tuple[OutputError, ...]:
    def severity(error: OutputError) -> tuple[bool, bool, float, float]:
        broken = error.problem is not None
        return broken, is_violation(error, rules), error.l2 or 0, error.mismatch or 0

    worst: dict[str, OutputError] = {}
    for check in checks:
        for error in check.errors:
            worst[error.name] = max(worst.get(error.name, error), error, key=severity)
    return tuple(worst.values())
