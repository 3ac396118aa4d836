"""Whether a case's task metrics are inside their limits."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from perfgate.records import (
    CaseRun,
    MetricResult,
    MetricRule,
    MetricStatus,
    MetricValue,
    Rules,
    RunKind,
)

# A value that is exactly at its limit passes, whatever rounding makes of the two.
_ROUNDING = 1e-9
# Accepted code is measured again on other runners, where a near tie may fall the other way.
_ACCEPTED_SPREAD = 1e-3


def judge_metrics(case: CaseRun, rules: Rules, kind: RunKind) -> tuple[MetricResult, ...]:
    """By the governing `rules`. A metric that the change adds is held to its own limits."""
    if case.head is None or case.head.failure:
        return ()
    own = {rule.name: rule for rule in (*case.head.rules.metrics, *rules.metrics)}
    before = case.base.metrics if case.base else ()
    # Small drops, each inside its limit, add up against the pin. A refresh makes a new start.
    if kind is not RunKind.CHECK:
        before = case.stored.metrics if case.stored and kind is RunKind.SWEEP else ()
    needs_base = case.base is not None and kind is RunKind.CHECK
    return tuple(
        _judge(case, rule, before, needs_base=needs_base and rule in rules.metrics)
        for rule in own.values()
    )


def vouch_for_model(case: CaseRun, results: Sequence[MetricResult], rules: Rules) -> bool:
    """Whether the base's own metrics show that a changed model is good enough."""
    edited = {each.name for each in case.head.metrics if each.may_be_edited} if case.head else ()
    return bool(rules.metrics and results) and all(
        result.status is MetricStatus.PASS and result.base is not None and result.name not in edited
        for result in results
        if result.rule in rules.metrics
    )


def is_no_lower(result: MetricResult, accepted: Iterable[MetricResult]) -> bool:
    return any(
        old.name == result.name
        and old.head is not None
        and result.head is not None
        and _loss(result.rule, old.head, result.head) <= _ACCEPTED_SPREAD * abs(old.head)
        for old in accepted
    )


def metric_loosenings(governing: Rules, wanted: Rules) -> Iterator[str]:
    after = {rule.name: rule for rule in wanted.metrics}
    for old in governing.metrics:
        if (new := after.get(old.name)) is None:
            yield f"metric {old.name} removed"
            continue
        if new.definition != old.definition:
            yield f"metric {old.name} defined anew"
        for limit, sign in (("min", -1), ("max", 1), ("max_drop", 1)):
            was, now = getattr(old, limit), getattr(new, limit)
            if was is not None and (now is None or sign * now > sign * was):
                scale, unit = (100, "%") if limit == "max_drop" else (1, "")
                end = "none" if now is None else f"{scale * now:g}{unit}"
                yield f"{limit} of {old.name} from {scale * was:g}{unit} to {end}"


def _judge(
    case: CaseRun, rule: MetricRule, before: Sequence[MetricValue], *, needs_base: bool
) -> MetricResult:
    assert case.head is not None
    absent = MetricValue(name=rule.name, problem="it was not measured")
    head, base = (
        next((each for each in side if each.name == rule.name), absent)
        for side in (case.head.metrics, before)
    )
    result = MetricResult(
        name=rule.name,
        base=base.value if base.basis == head.basis else None,
        head=head.value,
        status=MetricStatus.PASS,
        rule=rule,
        rows=head.rows,
        pairing=next((each for each in case.metric_pairings if each.name == rule.name), None),
    )
    if head.value is None:
        reason = f"metric {rule.name} has no value: {head.problem}"
        return replace(result, status=MetricStatus.ERROR, reason=reason)
    result = replace(result, rows_needed=_rows_needed(result))
    if missed := missed_limit(rule, result.base, head.value):
        return replace(result, status=MetricStatus.FAIL, reason=f"{rule.name} {missed}")
    if needs_base and result.base is None and rule.max_drop is not None:
        reason = f"metric {rule.name} has no value on the base: {base.problem or 'other data'}"
        return replace(result, status=MetricStatus.ERROR, reason=reason)
    return result


def missed_limit(rule: MetricRule, base: float | None, head: float) -> str | None:
    """A phrase to follow the metric's name."""
    moved = f"is {head:.4g}" if base in (None, head) else f"went from {base:.4g} to {head:.4g}"
    slack = _ROUNDING * abs(head)
    if rule.min is not None and head + slack < rule.min:
        return f"{moved}, under its minimum of {rule.min:g}"
    if rule.max is not None and head - slack > rule.max:
        return f"{moved}, over its maximum of {rule.max:g}"
    if base is None or rule.max_drop is None:
        return None
    is_past = _loss(rule, base, head) - slack > rule.max_drop * abs(base)
    return f"{moved}, which is over {100 * rule.max_drop:g}% worse" if is_past else None


def _loss(rule: MetricRule, base: float, head: float) -> float:
    return head - base if rule.lower_is_better else base - head


def _rows_needed(result: MetricResult) -> int | None:
    """An interval narrows with the root of the rows, and should be no wider than the limit."""
    rule, pairing = result.rule, result.pairing
    if pairing is None or not (rule.max_drop and result.base):
        return None
    (low, high), allowed = pairing.interval, rule.max_drop * abs(result.base)
    edge = allowed if rule.lower_is_better else -allowed
    if not low < edge < high or (ratio := (high - low) / 2 / allowed) <= 1:
        return None
    # With no row flipped, it narrows with the rows themselves.
    needed = result.rows * (ratio**2 if pairing.worse or pairing.better else ratio)
    return min(math.ceil(float(f"{needed:.2g}")), 10**12)
