"""Speed against the pinned baseline: what a refresh may pin, and how far a sweep has drifted."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median, pstdev

from perfgate.judge import sequential
from perfgate.judge.accuracy import judge_accuracy
from perfgate.judge.metrics import judge_metrics
from perfgate.judge.speed import (
    UNPAIRED_OBSERVATIONS,
    against_stored,
    head_observations,
    judge_speed,
    unpaired,
)
from perfgate.records import (
    AccuracyStatus,
    CaseRun,
    Observation,
    Rules,
    RunKind,
    SideRun,
    Speed,
    SpeedStatus,
)

# A rate that is kept for weeks deserves more instances than the first look takes.
PIN_LOOKS = sequential.LOOKS[1:]
# Without pairs, nothing cancels the machine's own wandering. A rate is then trusted no closer than
# this many deviations of its bursts.
BURST_DEVIATIONS = 2


def is_steady(side: SideRun) -> bool:
    """Whether a side's instances agree on its rate well enough to be compared with later."""
    if side.failure or len(side.observations) < PIN_LOOKS[0]:
        return False
    return _uncertainty(side.observations) <= _resolution(side.observations, side.rules)


def wants_steadier_rate(side: SideRun) -> bool:
    """Whether a refresh should load one more instance."""
    count = len(side.observations)
    if side.failure or count >= PIN_LOOKS[-1]:
        return False
    return count not in PIN_LOOKS or not is_steady(side)


def wants_drift_observation(case: CaseRun) -> bool:
    """Whether a sweep that wants no more pairs should measure head alone once more."""
    seen = head_observations(case)
    if case.stored is None or case.head is None:
        return len(seen) < UNPAIRED_OBSERVATIONS
    if len(seen) >= sequential.PAIRS_TO_EXCLUDE_FLIPS:
        return False
    if not case.pairs:
        return True
    change = case.stored.latency_ms / sequential.latency_ms(seen) - 1
    return change < -_resolution(seen, case.head.rules)


def judge_refresh(case: CaseRun, rules: Rules) -> Speed:
    """`new` if the case can be pinned. The old rate is that of the pin which it replaces."""
    head = case.head
    if head is None:
        return Speed(status=SpeedStatus.REMOVED, reason="the zoo lacks this case")
    if head.failure:
        return Speed(status=SpeedStatus.ERROR, reason=head.failure.cause, failure=head.failure)
    metrics = judge_metrics(case, rules, RunKind.BASELINE)
    if judge_accuracy(case, rules, metrics).status is AccuracyStatus.FAIL:
        reason = "its results are wrong, so no baseline was set; fix them, and refresh again"
        return against_stored(case, SpeedStatus.INCONCLUSIVE, reason)
    if is_steady(head):
        return against_stored(case, SpeedStatus.NEW, f"{len(head.observations)} instances agree")
    if len(head.observations) < PIN_LOOKS[0]:
        return against_stored(case, SpeedStatus.INCONCLUSIVE, "too few instances were measured")
    reason = (
        f"the rate is not steady: after {len(head.observations)} instances it is still "
        f"uncertain by {_uncertainty(head.observations):.1%}; refresh again on a quiet runner"
    )
    return against_stored(case, SpeedStatus.INCONCLUSIVE, reason)


def environment_cost(case: CaseRun) -> str | None:
    """What a changed environment did to the old pinned commit, which the refresh measured again."""
    stored, old = case.stored, case.base
    if stored is None or not stored.environment_changes:
        return None
    changes = f"The environment changed ({', '.join(stored.environment_changes)})"
    if old is None or old.failure or not old.observations:
        cause = f": {old.failure.cause}" if old and old.failure else ""
        return f"{changes}, and its cost for {case.id} could not be measured{cause}."
    cost = stored.latency_ms / sequential.latency_ms(old.observations) - 1
    return f"{changes}; that alone moved {case.id} by {cost:+.1%} on the old baseline's commit."


def judge_drift(case: CaseRun, rules: Rules, total_cases: int) -> Speed:
    """Head against its pin. A gain that a lost pin held must not vanish with it."""
    speed, lost, seen = (
        _against_pin(case, rules, total_cases),
        case.lost_pin,
        head_observations(case),
    )
    if lost is None or not seen or speed.status in (SpeedStatus.SLOWER, SpeedStatus.ERROR):
        return speed
    if lost.latency_ms / sequential.latency_ms(seen) - 1 >= -_resolution(seen, rules):
        return speed
    reason = (
        f"slower than the baseline at {lost.commit!s:.7}, which is no longer in this history; "
        "restore its speed, or run perfgate baseline refresh"
    )
    return against_stored(replace(case, stored=lost), SpeedStatus.INCONCLUSIVE, reason)


def _against_pin(case: CaseRun, rules: Rules, total_cases: int) -> Speed:
    """Against the pinned commit in pairs, or else against the pinned rate."""
    paired = judge_speed(case, rules, total_cases)
    if case.head is None or case.head.failure:
        return paired
    if case.stored is None:
        reason = "there is no comparable baseline; run perfgate baseline refresh"
        return unpaired(case, SpeedStatus.NO_BASELINE, reason)
    status = _against_pinned_rate(case, rules, total_cases)
    changes = ", ".join(case.stored.environment_changes)
    if paired.change is None or not case.pairs:
        if changes:
            reason = f"the baseline's commit cannot be measured here, and {changes} since then"
            return unpaired(case, SpeedStatus.NO_BASELINE, reason)
        obstacle = f" ({paired.reason})" if paired.status is SpeedStatus.NO_BASELINE else ""
        return against_stored(case, status, f"against the recorded rate, without pairs{obstacle}")
    if paired.status is SpeedStatus.UNCHANGED and status is SpeedStatus.SLOWER:
        reason = f"the baseline's commit is as slow now: {changes or 'the runner itself changed'}"
        return against_stored(case, SpeedStatus.INCONCLUSIVE, reason)
    return replace(paired, stored=case.stored)


def _against_pinned_rate(case: CaseRun, rules: Rules, total_cases: int) -> SpeedStatus:
    seen = head_observations(case)
    if case.stored is None or not seen:
        return SpeedStatus.INCONCLUSIVE
    values = [math.log(case.stored.latency_ms / sequential.latency_ms([each])) for each in seen]
    # A share of the rate stays below 1, however wild the bursts.
    threshold = min(_resolution(seen, rules), max(rules.threshold, 0.5))
    return sequential.look(sequential.estimate(values), threshold, total_cases, identical=False)


def _uncertainty(observations: Sequence[Observation]) -> float:
    """Half the width of the rate's confidence interval, as a share of the rate."""
    found = sequential.estimate([math.log(sequential.latency_ms([each])) for each in observations])
    return found.margin((1 - sequential.CONFIDENCE) / 2)


def _resolution(observations: Sequence[Observation], rules: Rules) -> float:
    """The smallest change that unpaired rates can show."""
    spread = median(pstdev(map(math.log, each.latencies_ms)) for each in observations)
    return max(rules.threshold, BURST_DEVIATIONS * spread)
