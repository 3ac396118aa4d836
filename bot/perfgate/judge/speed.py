"""A case's speed status, and whether it needs more measuring."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from perfgate.judge import sequential, stalls
from perfgate.judge.rules import governing_rules
from perfgate.records import CaseRun, ModelOrigin, Observation, Rules, SideRun, Speed, SpeedStatus
from perfgate.zoo.backends import is_timed_from_outside

# The fewest instances whose median survives one disturbed instance.
UNPAIRED_OBSERVATIONS = 3
# Processes of the same code differ by up to 0.5% on a GPU, and a row's pairs may share them. On the
# recorded timings, about one clean row in a hundred has its whole interval beyond this.
_LEAST_REAL_CHANGE = 0.0075
# Units are 1,000 apart, so a change of unit is still noticed beside a slowdown of up to 50 times.
_UNLIKELY_GAIN = 20


def wants_another_pair(case: CaseRun, total_cases: int) -> bool:
    """Whether to measure one more pair. Ask before each, the first included."""
    rules = governing_rules(case)
    if obstacle(case) or (
        not case.pairs and (case.ran_head_for_both or passes_screen(case, rules))
    ):
        return False
    values = [sequential.log_ratio(pair) for pair in case.pairs]
    identical = is_identical(case)
    return not sequential.is_settled(values, rules.threshold, total_cases, identical=identical)


def wants_another_observation(side: SideRun) -> bool:
    """Whether a side that is measured alone needs one more instance for its rate."""
    return side.failure is None and len(side.observations) < UNPAIRED_OBSERVATIONS


def wants_watch(case: CaseRun) -> bool:
    """Whether to watch head's next instance for rare stalls: until one has gone without any."""
    threshold = governing_rules(case).threshold
    return all(stalls.struck(own.latencies_ms, other, threshold) for own, other in _turns(case))


def bursts_to_meet_stalls(case: CaseRun) -> int:
    """The least for the next instance: half of what it took to prove an earlier one's stalls."""
    threshold = governing_rules(case).threshold
    counts = (
        len(own.latencies_ms)
        for own, other in _turns(case)
        if own.cut_short or stalls.matter(own.latencies_ms, other, threshold)
    )
    return min(counts, default=0) // 2


def _turns(case: CaseRun) -> Iterator[tuple[Observation, stalls.Bursts | None]]:
    """Each of head's instances, with the base's bursts where the two took turns."""
    for observation in case.head.observations if case.head else ():
        yield observation, None
    for pair in case.pairs:
        yield pair.head, pair.base.latencies_ms if pair.interleaved else None


def passes_screen(case: CaseRun, rules: Rules) -> bool:
    """Whether head's own observations are within the threshold of the stored run."""
    if case.stored is None or case.stored.environment_changes:
        return False
    if case.head is None or not case.head.observations:
        return False
    change = case.stored.latency_ms / sequential.latency_ms(case.head.observations) - 1
    return abs(change) <= rules.threshold


def judge_speed(case: CaseRun, rules: Rules, total_cases: int, *, screened: bool = False) -> Speed:
    """`screened` says that the run compared head with the store before it measured any pair."""
    if case.pairs and case.base and case.base.failure:
        # A base that breaks later, as in a re-run, takes nothing from what its pairs have proved.
        paired = judge_pairs(case, rules, total_cases)
        if paired.status is SpeedStatus.SLOWER:
            return paired
    if blocked := obstacle(case):
        return blocked
    if case.pairs:
        return _in_another_unit(case) or judge_pairs(case, rules, total_cases)
    if case.ran_head_for_both and is_identical(case):
        reason = "only prose changed, and the sides run the same code, so head ran for both"
        speed = unpaired(case, SpeedStatus.UNCHANGED, reason)
        return replace(speed, rate_base=speed.rate_head, change=0, identical=True)
    if passes_screen(case, rules):
        return against_stored(case, SpeedStatus.UNCHANGED, "within the threshold of the stored run")
    if screened and case.stored is None:
        reason = "the store has no comparable run of the base or an ancestor"
        return unpaired(case, SpeedStatus.NO_BASELINE, reason)
    if screened and case.stored and case.stored.environment_changes:
        reason = f"the stored run is not comparable: {', '.join(case.stored.environment_changes)}"
        return unpaired(case, SpeedStatus.NO_BASELINE, reason)
    return against_stored(case, SpeedStatus.INCONCLUSIVE, "time ran out before the first pair")


def incomparability(base: SideRun, head: SideRun) -> str | None:
    """Why a stored rate says nothing about another run's, if it does not."""
    if base.threads != head.threads:
        return f"the thread count changed from {base.threads} to {head.threads}"
    if base.inputs and head.inputs and len(base.inputs) != len(head.inputs):
        return "the model's inputs changed"
    return _other_work(base, head)


def _other_work(base: SideRun, head: SideRun) -> str | None:
    """Why two sides cannot be compared. Threads, options and added inputs belong to the change."""
    if base.backend != head.backend:
        return f"the backend changed from {base.backend} to {head.backend}"
    if base.device and head.device and base.device != head.device:
        return f"the device changed from {base.device} to {head.device}"
    old, new = ({each.name: list(each.shape) for each in side.inputs} for side in (base, head))
    for name, shape in new.items():
        if old.get(name, shape) != shape:
            return f"the shape of input {name} changed from {old[name]} to {shape}"
    # An input that was only renamed does the same work.
    before, after = (Counter(each.shape for each in side.inputs) for side in (base, head))
    if not (before <= after or after <= before or old.keys() & new.keys()):
        return "the model's inputs changed"
    return None


def slight_change(speed: Speed) -> SpeedStatus | None:
    """`slower` or `faster`, for a row within its threshold whose interval shows a real change."""
    return _direction(speed.interval) if speed.status is SpeedStatus.UNCHANGED else None


def _direction(interval: tuple[float, float] | None) -> SpeedStatus | None:
    low, high = interval or (0, 0)
    if high < -_LEAST_REAL_CHANGE:
        return SpeedStatus.SLOWER
    return SpeedStatus.FASTER if low > _LEAST_REAL_CHANGE else None


def head_observations(case: CaseRun) -> list[Observation]:
    alone = case.head.observations if case.head else ()
    return [*alone, *(pair.head for pair in case.pairs)]


def head_rate(case: CaseRun) -> float | None:
    """Inferences per second over all of head's instances, if it has any."""
    seen = head_observations(case)
    return _rate(case, sequential.latency_ms(seen)) if seen else None


def unpaired(case: CaseRun, status: SpeedStatus, reason: str) -> Speed:
    """A row with head's rate, if there is one, and nothing to compare it with."""
    return Speed(status=status, rate_head=head_rate(case), reason=reason)


def against_stored(case: CaseRun, status: SpeedStatus, reason: str) -> Speed:
    """A row whose old rate comes from the store, if there is one."""
    speed = unpaired(case, status, reason)
    if case.stored is None:
        return speed
    rate_base = _rate(case, case.stored.latency_ms)
    change = None if speed.rate_head is None else speed.rate_head / rate_base - 1
    return replace(speed, rate_base=rate_base, change=change, stored=case.stored)


def obstacle(case: CaseRun) -> Speed | None:
    """The row of a case that pairs cannot judge."""
    base, head = case.base, case.head
    if head is None:
        return Speed(status=SpeedStatus.REMOVED, reason="the change removes this case")
    if head.failure:
        shared = "the base fails too: " if base and base.failure else ""
        reason = shared + head.failure.cause
        return Speed(status=SpeedStatus.ERROR, reason=reason, failure=head.failure)
    if base is None:
        if not (head.observations or head.accuracy):
            return unpaired(case, SpeedStatus.INCONCLUSIVE, "time ran out before this new case ran")
        return unpaired(case, SpeedStatus.NEW, "the base lacks this case")
    if base.failure:
        speed = unpaired(case, SpeedStatus.NO_BASELINE, f"the base failed: {base.failure.cause}")
        return replace(speed, failure=base.failure)
    if base.model_origin is ModelOrigin.UNPINNED:
        reason = "git does not track the model file; commit it, or set its sha256"
        return unpaired(case, SpeedStatus.NO_BASELINE, reason)
    if difference := _other_work(base, head):
        return unpaired(case, SpeedStatus.NO_BASELINE, difference)
    return None


def judge_pairs(case: CaseRun, rules: Rules, total_cases: int) -> Speed:
    values = [sequential.log_ratio(pair) for pair in case.pairs]
    found, identical = sequential.estimate(values), is_identical(case)
    can_wait = not (case.base and case.base.failure)
    status = sequential.decide(
        values, rules.threshold, total_cases, identical=identical, can_wait=can_wait
    )
    rate_base = _rate(case, sequential.latency_ms([pair.base for pair in case.pairs]))
    return Speed(
        status=status,
        rate_base=rate_base,
        # The paired estimate is steadier than the ratio of two medians, so head's rate follows it.
        rate_head=rate_base * (1 + found.change),
        change=found.change,
        interval=found.interval(),
        pairs=found.count,
        reason=_explain(status, found, rules.threshold, identical=identical),
        identical=identical,
        cause=case.slowdown if status is SpeedStatus.SLOWER or found.change < 0 else None,
    )


def _in_another_unit(case: CaseRun) -> Speed | None:
    """A program that tells its own time may change the unit, which would hide any slowdown."""
    gain = 1 + sequential.estimate([sequential.log_ratio(pair) for pair in case.pairs]).change
    if gain < _UNLIKELY_GAIN or not (case.head and is_timed_from_outside(case.head.backend)):
        return None
    reason = f"the time that it tells is {gain:,.0f} times shorter, so its unit may have changed"
    return unpaired(case, SpeedStatus.NO_BASELINE, reason)


def _explain(
    status: SpeedStatus, found: sequential.Estimate, threshold: float, *, identical: bool
) -> str:
    limit = f"the {100 * threshold:g}% threshold"
    pairs = f"{found.count} pair{'s' if found.count > 1 else ''}"
    direction = "lower" if found.change < 0 else "higher"
    if status is SpeedStatus.UNCHANGED and _direction(found.interval()):
        return f"the rate is {abs(found.change):.1%} {direction}, within {limit}, over {pairs}"
    if status is SpeedStatus.UNCHANGED:
        same = "both sides run the same code on the same plan, so one pair inside"
        return f"{same} {limit} is enough" if identical else f"within {limit}"
    if status is SpeedStatus.INCONCLUSIVE:
        too_noisy = found.count >= sequential.LOOKS[-1]
        return f"still undecided after {pairs}" if too_noisy else f"time ran out after {pairs}"
    if abs(found.change) <= threshold:
        return f"an earlier attempt proved a drop past {limit}, and {pairs} in all do not clear it"
    return f"the rate is {abs(found.change):.1%} {direction}, past {limit}, over {pairs}"


def is_identical(case: CaseRun) -> bool:
    """Whether the sides have the same fingerprint."""
    if case.base is None or case.head is None:
        return False
    return case.head.fingerprint is not None and case.head.fingerprint == case.base.fingerprint


def _rate(case: CaseRun, latency_ms: float) -> float:
    return 1000 * case.batch / latency_ms
