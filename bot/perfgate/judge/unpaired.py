"""The speed status of a case whose sides were measured apart, as in `perfgate compare`."""

import math
from collections.abc import Sequence

from perfgate.judge import sequential
from perfgate.judge.speed import obstacle, unpaired
from perfgate.records import CaseRun, Observation, Rules, Speed, SpeedStatus


def judge_unpaired(case: CaseRun, rules: Rules) -> Speed:
    """The threshold decides. Where both sides have a spread, its interval can withhold that."""
    if blocked := obstacle(case):
        return blocked
    old, new = (side.observations if side else () for side in (case.base, case.head))
    if not (old and new):
        return unpaired(case, SpeedStatus.INCONCLUSIVE, "a file ends before this case was timed")
    found = _estimate(old, new)
    status = SpeedStatus.UNCHANGED if old == new else _status(found, rules.threshold)
    rate_base = 1000 * case.batch / sequential.latency_ms(old)
    return Speed(
        status=status,
        rate_base=rate_base,
        rate_head=rate_base * math.exp(found.mean),
        change=found.change,
        interval=found.interval(),
        reason=_explain(status, found, rules.threshold),
    )


def _estimate(old: Sequence[Observation], new: Sequence[Observation]) -> sequential.Estimate:
    """Welch's standard error, with the smaller side's count for the degrees of freedom."""
    errors = [
        sequential.estimate([math.log(sequential.latency_ms([each])) for each in side]).error
        for side in (old, new)
    ]
    return sequential.Estimate(
        math.log(sequential.latency_ms(old) / sequential.latency_ms(new)),
        None if None in errors else math.hypot(*filter(None, errors)),
        min(len(old), len(new)),
    )


def _status(found: sequential.Estimate, threshold: float) -> SpeedStatus:
    low, high = found.interval() or (found.change, found.change)
    # Rounding must not decide a change that is exactly the threshold.
    if round(abs(found.change), 12) <= threshold:
        holds = round(low, 12) >= -threshold
        return SpeedStatus.UNCHANGED if holds else SpeedStatus.INCONCLUSIVE
    allowance = threshold * sequential.BIAS_ALLOWANCE
    if high < -allowance:
        return SpeedStatus.SLOWER
    return SpeedStatus.FASTER if low > allowance else SpeedStatus.INCONCLUSIVE


def _explain(status: SpeedStatus, found: sequential.Estimate, threshold: float) -> str:
    if status is SpeedStatus.INCONCLUSIVE:
        return "the files' times vary too much to tell"
    limit = f"the {100 * threshold:g}% threshold"
    basis = "; one measurement gives no interval" if found.error is None else ""
    if status is SpeedStatus.UNCHANGED:
        return f"within {limit}{basis}"
    direction = "lower" if status is SpeedStatus.SLOWER else "higher"
    return f"the rate is {abs(found.change):.1%} {direction}, past {limit}{basis}"
