"""A run cut down to what its verdict and its history need."""

import math
from dataclasses import replace

from perfgate.judge.costs import judge_costs
from perfgate.judge.rules import governing_rules
from perfgate.judge.sequential import latency_ms, log_ratio
from perfgate.records import (
    MAX_LATENCY_MS,
    MIN_LATENCY_MS,
    CaseRun,
    Failure,
    Observation,
    Pair,
    Run,
    RunKind,
    SideRun,
)

# Keeps a rate to about one part in a million, far below any runner's noise.
_DIGITS = 7
# Enough of a digest to tell two apart.
DIGEST_LENGTH = 12


def condense(run: Run) -> Run:
    """Drop logs, and bursts where they no longer count. It still merges, pools and judges the same.

    Refreshes and sweeps keep their bursts, whose spread says how far an unpaired rate is trusted.
    """
    cases = [
        replace(case, base=_brief_side(case.base), head=_brief_side(case.head))
        for case in run.cases
    ]
    if run.kind is RunKind.CHECK:
        cases = [_without_bursts(_without_idle_usages(case)) for case in cases]
    return replace(run, failure=_without_log(run.failure), cases=tuple(cases))


def _brief_side(side: SideRun | None) -> SideRun | None:
    if side is None:
        return None
    checks = (
        replace(check, reference_failure=_without_log(check.reference_failure))
        for check in side.accuracy
    )
    return replace(
        side,
        model_sha256=side.model_sha256 and side.model_sha256[:DIGEST_LENGTH],
        fingerprint=side.fingerprint and side.fingerprint[:DIGEST_LENGTH],
        failure=_without_log(side.failure),
        crashes=tuple(Failure(cause=crash.cause) for crash in side.crashes),
        accuracy=tuple(checks),
    )


def _without_log(failure: Failure | None) -> Failure | None:
    return None if failure is None else Failure(cause=failure.cause)


def _without_idle_usages(case: CaseRun) -> CaseRun:
    rules = governing_rules(case)
    if rules.cost_limits or rules.budgets or judge_costs(case, rules):
        return case
    base, head = (side and replace(side, usages=()) for side in (case.base, case.head))
    return replace(case, base=base, head=head)


def _without_bursts(case: CaseRun) -> CaseRun:
    pairs = tuple(map(_single_pair, case.pairs))
    return replace(case, base=_singles(case.base), head=_singles(case.head), pairs=pairs)


def _singles(side: SideRun | None) -> SideRun | None:
    if side is None:
        return None
    singles = (_single(latency_ms([each])) for each in side.observations)
    return replace(side, observations=tuple(singles))


def _single_pair(pair: Pair) -> Pair:
    base_ms = latency_ms([pair.base])
    return Pair(base=_single(base_ms), head=_single(base_ms / math.exp(log_ratio(pair))))


def _single(run_ms: float) -> Observation:
    possible = min(max(run_ms, MIN_LATENCY_MS), MAX_LATENCY_MS)
    return Observation(latencies_ms=(float(f"{possible:.{_DIGITS}g}"),))
