"""The suite as a whole: which cases count towards it, its verdict, and the pairs that it needs."""

import math
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from perfgate.judge import sequential
from perfgate.judge.acceptance import is_overall_covered
from perfgate.judge.condense import DIGEST_LENGTH
from perfgate.judge.geomean import SUITE_LOOKS, Geomean, Sample
from perfgate.judge.merge import RunnerResults
from perfgate.judge.rows import severity
from perfgate.judge.rules import governing_rules
from perfgate.judge.speed import judge_pairs, judge_speed
from perfgate.records import (
    Acceptance,
    CaseResult,
    CaseRun,
    Overall,
    Rules,
    RunKind,
    Speed,
    SpeedStatus,
    Verdict,
)

_COMPARED = (
    SpeedStatus.UNCHANGED,
    SpeedStatus.FASTER,
    SpeedStatus.SLOWER,
    SpeedStatus.INCONCLUSIVE,
)
# How often the cases that passed at a glance are measured in full for nothing.
_NEEDLESS_FOLLOW_UPS = 0.01


@dataclass(frozen=True)
class _Member:
    """A gated case whose rate was compared. `run` is the id of the newest that has it."""

    case: CaseRun
    speed: Speed
    rules: Rules
    run: str = ""

    @property
    def is_same_code(self) -> bool:
        return self.speed.identical and self.speed.status is SpeedStatus.UNCHANGED

    @property
    def shown(self) -> float:
        """The log of the row's ratio, which may have been rounded to zero."""
        return math.log(max(1 + (self.speed.change or 0), sys.float_info.epsilon))


def judge_overall(
    results: RunnerResults, rows: Sequence[CaseResult], acceptances: Sequence[Acceptance]
) -> list[Overall]:
    """All of a runner's cases; then each zoo that is not green alone, which the rest may hide."""
    by_zoo: dict[str, list[_Member]] = {}
    for case, row in zip(results.cases, rows, strict=True):
        run, speed = results.sources[case.id], row.speed
        if speed.status is SpeedStatus.NO_BASELINE and case.pairs and speed.failure:
            # A base that breaks later, as in a re-run, takes nothing from what its pairs showed.
            speed = judge_pairs(case, row.rules, run.total_cases)
        if run.kind is RunKind.CHECK and not run.compared and _counts(speed, row.rules):
            by_zoo.setdefault(run.zoo, []).append(_Member(case, speed, row.rules, run.id))
    if not by_zoo:
        return []
    slower = {row.id for row in rows if row.speed.status is SpeedStatus.SLOWER}
    accepted = slower & {row.id for row in rows if row.accepted}
    known = (each for one in acceptances for each in one.regressions if each.change is not None)
    slower |= {each.id for each in known if each.runner == results.name}

    def judged(members: Sequence[_Member], zoo: str | None = None) -> Overall:
        overall = _judge(members, results, zoo)
        if overall.verdict is Verdict.PASS:
            return overall
        rest = _judge(_without(members, slower), results, zoo)
        lowest = rest.interval[0] if rest.interval else rest.change
        overall = replace(overall, rest=rest.change, lowest_rest=lowest)
        is_accepted = is_overall_covered(overall, acceptances) or (
            _judge(_without(members, accepted), results, zoo).verdict is Verdict.PASS
        )
        return replace(overall, verdict=Verdict.REVIEW, accepted=True) if is_accepted else overall

    whole = judged([member for members in by_zoo.values() for member in members])
    zoos = [judged(members, zoo) for zoo, members in by_zoo.items() if len(by_zoo) > 1]
    return [whole, *(each for each in zoos if each.verdict is not Verdict.PASS)]


def worst_overall(overalls: Sequence[Overall]) -> Overall | None:
    def rank(each: Overall) -> tuple[int, bool, float]:
        return severity(each.verdict), each.is_judged, -each.change

    return max(overalls, key=rank, default=None)


def explain_overall(overall: Overall) -> str:
    limit = f"the {100 * overall.threshold:g}% suite threshold"
    if overall.status is SpeedStatus.SLOWER and overall.change >= -overall.threshold:
        return f"an earlier attempt proved a drop past {limit}, and the re-runs do not clear it"
    drop = f"the rates of {overall.cases} cases are {-overall.change:.1%} lower as a whole"
    proof = "" if overall.status is SpeedStatus.SLOWER else "not proved to be "
    return f"{drop}, which is {proof}past {limit}"


def pairs_for_suite(cases: Sequence[CaseRun], total_cases: int) -> dict[str, int]:
    """The pairs that cases should have, by id, to settle the suite. Ask once all rows are settled.

    `cases` may be one shard of `total_cases`. A red row decides the verdict, and so needs none.
    """
    members, share = _own_members(cases, total_cases)
    if not members or any(each.speed.status is SpeedStatus.SLOWER for each in members):
        return {}
    threshold, first = _threshold(members), SUITE_LOOKS[0]
    glanced = [each for each in members if each.speed.status is SpeedStatus.UNCHANGED]
    glanced = [each for each in glanced if each.speed.pairs < first]
    if _suggest_drop(glanced, threshold):
        return {each.case.id: first for each in glanced}
    samples = _samples(members)
    count = Geomean(samples, share=share).next_look(threshold)
    return {
        member.case.id: count
        for member, sample in zip(members, samples, strict=True)
        if count and (sample.values or not member.is_same_code)
    }


def seems_slower(cases: Sequence[CaseRun], total_cases: int) -> bool:
    """Whether the suite is slower, if any other shards are like these cases."""
    members, share = _own_members(cases, total_cases)
    if not members:
        return False
    return Geomean(_samples(members), share=share).look(_threshold(members)) is SpeedStatus.SLOWER


def _own_members(cases: Sequence[CaseRun], total_cases: int) -> tuple[list[_Member], float]:
    """Those of one run, unless the suite has too few, and their share of the suite."""
    ruled = ((case, governing_rules(case)) for case in cases)
    judged = (_Member(case, judge_speed(case, rules, total_cases), rules) for case, rules in ruled)
    members = [each for each in judged if _counts(each.speed, each.rules)]
    elsewhere = max(total_cases - len(cases), 0)
    if len(members) + elsewhere < Overall.LEAST_CASES:
        return [], 1
    return members, len(cases) / (len(cases) + elsewhere)


def _counts(speed: Speed, rules: Rules) -> bool:
    return rules.gate and speed.status in _COMPARED and speed.change is not None


def _judge(members: Sequence[_Member], results: RunnerResults, zoo: str | None) -> Overall:
    samples, threshold = _samples(members), _threshold(members)
    found = Geomean(samples)
    status, change, interval = found.look(threshold), math.expm1(found.mean), found.interval()
    if status is SpeedStatus.INCONCLUSIVE and results.pooled and _was_proved(members, threshold):
        status = SpeedStatus.SLOWER
    same_code = all(each.is_same_code for each in members) and not found.pairs
    overall = Overall(
        change=change,
        interval=(0, 0) if same_code else interval,
        status=status,
        cases=len(members),
        threshold=threshold,
        same_code=same_code,
        runner=results.name,
        zoo=zoo,
    )
    if not overall.is_judged:
        is_proved = status in (SpeedStatus.SLOWER, SpeedStatus.FASTER)
        return replace(overall, status=SpeedStatus.INCONCLUSIVE if is_proved else status)
    if status is SpeedStatus.SLOWER:
        return replace(overall, verdict=Verdict.FAIL)
    is_likely = change < -threshold and interval is not None and interval[1] < 0
    return replace(overall, verdict=Verdict.REVIEW if is_likely else Verdict.PASS)


def _was_proved(members: Sequence[_Member], threshold: float) -> bool:
    """As for a row, a lucky re-run that only adds doubt does not clear what was proved.

    The same code's single pairs add up over attempts, and would then cut all cases down to as few.
    """
    return any(
        Geomean(samples, most_pairs=count).look(threshold) is SpeedStatus.SLOWER
        for samples in (_samples(members), _samples(members, trusts_same_code=True))
        for count in SUITE_LOOKS
        if count <= Geomean(samples).pairs
    )


def _samples(members: Sequence[_Member], *, trusts_same_code: bool = False) -> list[Sample]:
    """The same code has the same rate, whatever its one pair shows, unless all were followed up."""
    same = [each.speed.pairs for each in members if each.is_same_code]
    is_trusted = trusts_same_code or min(same, default=0) < SUITE_LOOKS[0]

    def sample(member: _Member) -> Sample:
        case = member.case
        file = case.head and case.head.model_sha256
        model = file[:DIGEST_LENGTH] if file else case.model
        if is_trusted and member.is_same_code:
            return Sample(shown=0, values=(), model=model)
        values = [sequential.log_ratio(pair) for pair in case.pairs]
        return Sample(shown=member.shown, values=values, model=model, run=member.run)

    return list(map(sample, members))


def _threshold(members: Sequence[_Member]) -> float:
    """Each case has its own zoo's, so this is a mean too."""
    return round(fmean(each.rules.suite_threshold for each in members), 12)


def _suggest_drop(glanced: Sequence[_Member], threshold: float) -> bool:
    """Whether cases that passed on one pair, or against a stored run, look slower together."""
    if not glanced:
        return False
    found = sequential.estimate([each.shown for each in glanced])
    return found.change < -threshold and found.mean + found.margin(_NEEDLESS_FOLLOW_UPS) < 0


def _without(members: Sequence[_Member], ids: Collection[str]) -> list[_Member]:
    """As if these rows had not changed, so that none is blamed or excused twice."""
    unmoved = Speed(status=SpeedStatus.UNCHANGED, change=0)
    return [
        replace(each, case=replace(each.case, pairs=()), speed=unmoved)
        if each.case.id in ids
        else each
        for each in members
    ]
