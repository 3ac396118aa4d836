"""Which thresholds and limits govern a case, and how a change tried to loosen them."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from perfgate.judge.metrics import metric_loosenings
from perfgate.records import (
    AccuracyCheck,
    Budget,
    Budgeted,
    CaseRun,
    Comparison,
    Cost,
    CostLimit,
    MetricRule,
    OutputRule,
    Quantisation,
    Rules,
)
from perfgate.records.rules import DEFAULT_COSINE, DEFAULT_KL
from perfgate.zoo import Case, Precision
from perfgate.zoo.metrics import Metric

# Relative L2 limits. Rounding alone gives real networks about 1e-6 in fp32, up to 6e-3 in fp16
# and up to 3.6e-2 in bf16; tf32 keeps as many fraction bits as fp16, but only for products.
L2_LIMITS = {Precision.FP32: 1e-4, Precision.TF32: 1e-2, Precision.FP16: 2e-2, Precision.BF16: 6e-2}
# The worst of many elements lies several deviations out.
WORST_OVER_L2 = 5
# A value that rounds the other way is off by a whole step, and the next layer flips more.
# docs/accuracy.md has how far ONNX Runtime then differs from itself.
QUANTISED_LIMITS = {Quantisation.STATIC: (0.04, 0.06), Quantisation.DYNAMIC: (0.3, 0.2)}
# Half the distance between two numbers of the type, relative to them.
_EPSILONS = {
    Precision.FP32: 2**-24,
    Precision.TF32: 2**-11,
    Precision.FP16: 2**-11,
    Precision.BF16: 2**-8,
}
_EPSILON_OF_BYTES = 2**-8
# MLPerf asks 99% of the fp32 model's score.
DEFAULT_DROP = 0.01
# How much a cost may grow where the zoo is silent. Instances of the same code differ by up to 6%
# in time, which a soak's limit must exceed.
DEFAULT_GROWTH = {
    Cost.COMPILE_TIME: 1.0,
    Cost.PEAK_MEMORY: 1.0,
    Cost.P99: 1.0,
    Cost.WHOLE_CALL: 1.0,
    Cost.SOAK_MEMORY: 0.0,
    Cost.SOAK_TIME: 0.25,
}


def rules_of(case: Case) -> Rules:
    """The rules that a zoo gives one of its cases."""
    entry, tolerance = case.entry, case.entry.tolerance
    l2 = L2_LIMITS[case.computed_in] if tolerance.l2 is None else tolerance.l2
    return Rules(
        threshold=entry.threshold,
        suite_threshold=entry.suite_threshold,
        l2=l2,
        worst=WORST_OVER_L2 * l2 if tolerance.worst is None else tolerance.worst,
        mismatch=tolerance.mismatch or 0.0,
        kl=DEFAULT_KL if tolerance.kl is None else tolerance.kl,
        cosine=DEFAULT_COSINE if tolerance.cosine is None else tolerance.cosine,
        outputs=tuple(
            OutputRule(name=name, compare=output.compare, mask=output.mask)
            for name, output in entry.outputs.items()
        ),
        epsilon=_EPSILONS[case.computed_in],
        metrics=tuple(_metric_rule(*each) for each in entry.metrics.items()),
        accuracy=entry.accuracy,
        gate=entry.gate,
        reference=_shown(entry.reference) if entry.reference else None,
        given_limits=tuple(
            name for name in ("l2", "worst", "mismatch") if getattr(tolerance, name) is not None
        ),
        budgets=tuple(
            Budget(name=name, limit=limit)
            for name in Budgeted
            if (limit := getattr(entry.budgets, name)) is not None
        ),
        cost_limits=tuple(
            CostLimit(cost=cost, growth=growth)
            for cost in Cost
            if (growth := getattr(entry.thresholds, cost)) is not None
        ),
    )


def _shown(reference: str) -> str:
    """Of an address only the file's name, since a login or a query may be secret."""
    return PurePosixPath(urlsplit(reference).path).name if "://" in reference else reference


def _metric_rule(name: str, metric: Metric) -> MetricRule:
    worst = metric.max if metric.lower_is_better else metric.min
    is_unlimited = worst is None and metric.max_drop is None
    return MetricRule(
        name=name,
        definition=hashlib.sha256(metric.definition.encode()).hexdigest()[:12],
        lower_is_better=metric.lower_is_better,
        min=metric.min,
        max=metric.max,
        max_drop=DEFAULT_DROP if is_unlimited else metric.max_drop,
    )


def widened(rules: Rules, checks: Sequence[AccuracyCheck]) -> Rules:
    """The rules for these checks: a quantised or 16-bit file has wider limits than the default."""
    limits = [QUANTISED_LIMITS[check.quantisation] for check in checks if check.quantisation]
    halves = [Precision(check.half_float) for check in checks if check.half_float]
    epsilons = [_EPSILON_OF_BYTES] * len(limits) + [_EPSILONS[half] for half in halves]
    rules = replace(rules, epsilon=max([rules.epsilon, *epsilons]))
    limits += [(L2_LIMITS[half], WORST_OVER_L2 * L2_LIMITS[half]) for half in halves]
    if not limits or "l2" in rules.given_limits:
        return rules
    l2, worst = map(max, zip((rules.l2, rules.worst), *limits, strict=True))
    return replace(rules, l2=l2, worst=rules.worst if "worst" in rules.given_limits else worst)


def rounding_of(checks: Sequence[AccuracyCheck]) -> str:
    """What to call a file whose limits were widened."""
    return "quantised" if any(check.quantisation for check in checks) else "16-bit"


def governing_rules(case: CaseRun, trusted: Mapping[str, Rules] | None = None) -> Rules:
    """The base's rules, so that a change cannot loosen its own gate; head's for a new case.

    `trusted` has rules by case id that were read from the base's zoo, and not from a run.
    """
    if trusted and case.id in trusted:
        return trusted[case.id]
    side = case.base or case.head
    assert side is not None
    return side.rules


def allowed_growth(rules: Rules, cost: Cost) -> float:
    given = rules.limit(cost)
    return DEFAULT_GROWTH.get(cost, math.inf) if given is None else given


def loosenings(governing: Rules, wanted: Rules) -> list[str]:
    """A phrase for each way in which `wanted` could pass what `governing` fails."""
    found = []
    for key in ("threshold", "suite_threshold"):
        old, new = getattr(governing, key), getattr(wanted, key)
        if new > old:
            found.append(f"{key} from {100 * old:g}% to {100 * new:g}%")
    for limit in ("l2", "worst", "mismatch", "kl", "cosine"):
        old, new = getattr(governing, limit), getattr(wanted, limit)
        if new < old if limit == "cosine" else new > old:
            found.append(f"{limit} tolerance from {old:g} to {new:g}")
    for name in dict.fromkeys(rule.name for rule in governing.outputs + wanted.outputs):
        before, after = governing.comparison(name), wanted.comparison(name)
        is_stricter = (before, after) == (Comparison.TENSOR, Comparison.CHANNELS)
        if before not in (after, Comparison.IGNORE) and not is_stricter:
            found.append(f"comparison of output {name} from {before} to {after}")
        if wanted.mask(name) not in (None, governing.mask(name)):
            found.append(f"output {name} masked by {wanted.mask(name)}")
    for cost in Cost:
        old, new = allowed_growth(governing, cost), allowed_growth(wanted, cost)
        if new > old:
            change = "removed" if math.isinf(new) else f"from {100 * old:g}% to {100 * new:g}%"
            found.append(f"{cost} threshold {change}")
    for budget in governing.budgets:
        if (given := wanted.budget(budget.name)) is None or given > budget.limit:
            found.append(f"{budget.name} budget {'removed' if given is None else 'raised'}")
    found += metric_loosenings(governing, wanted)
    if governing.accuracy and not wanted.accuracy:
        found.append("accuracy switched off")
    if governing.gate and not wanted.gate:
        found.append("gate switched off")
    return found
