"""What changed since the last sweep: new failures, and recoveries."""

from collections.abc import Collection
from dataclasses import dataclass

from perfgate.judge.soaks import describe_excess
from perfgate.records import (
    AccuracyStatus,
    CaseResult,
    Finding,
    FindingKind,
    Report,
    SpeedStatus,
    SweepState,
)


@dataclass(frozen=True)
class SweepChanges:
    """`state` is to be kept for the next sweep; `since` is the commit of the one before."""

    new: tuple[Finding, ...]
    recovered: tuple[Finding, ...]
    state: SweepState
    since: str | None
    retired: tuple[Finding, ...] = ()


def sweep_changes(
    previous: SweepState | None, report: Report, runners: Collection[str] = ()
) -> SweepChanges:
    """Compare a sweep with the state before it. A finding stands until a sweep disproves it.

    Where `runners` names all that still sweep, the findings of any other are `retired`.
    """
    previous = previous or SweepState()
    active = {"", *runners, *(runner.name for runner in report.runners)}
    retired = tuple(each for each in previous.findings if runners and each.runner not in active)
    before = {_key(finding): finding for finding in previous.findings if finding not in retired}
    now = {_key(finding): finding for finding in _findings(report)}
    rows = {(row.runner, row.id): row for row in report.cases}
    # A case is gone, rather than unreported, only if its runner swept its whole selection.
    finished = set() if report.problems else {row.runner for row in report.cases}
    if any(run.patterns for run in report.runs):
        finished = set()
    soaked = {case.id for run in report.runs for case in run.cases if case.head and case.head.soaks}

    def has_recovered(finding: Finding) -> bool:
        if row := rows.get((finding.runner, finding.id)):
            return _disproves(row, finding.kind, was_soaked=row.id in soaked)
        return finding.kind is FindingKind.INCOMPLETE or finding.runner in finished

    absent = [finding for key, finding in before.items() if key not in now]
    standing = [finding for finding in absent if not has_recovered(finding)]
    commit = next((run.head.commit for run in report.runs), previous.commit)
    return SweepChanges(
        new=tuple(finding for key, finding in now.items() if key not in before),
        recovered=tuple(filter(has_recovered, absent)),
        state=SweepState(commit=commit, findings=(*now.values(), *standing)),
        since=previous.commit,
        retired=retired,
    )


def _key(finding: Finding) -> tuple[FindingKind, str, str]:
    return finding.kind, finding.runner, finding.id


def _findings(report: Report) -> list[Finding]:
    found = []
    if report.problems:
        found.append(Finding(kind=FindingKind.INCOMPLETE, reason=" ".join(report.problems)))
    for row in report.cases:
        is_below_lost_pin = bool(row.speed.stored and row.speed.stored.is_lost)
        grown = describe_excess(row.costs)
        shown = {
            FindingKind.ERROR: (row.speed.status is SpeedStatus.ERROR, row.speed.reason),
            FindingKind.SLOWER: (row.speed.status is SpeedStatus.SLOWER, row.speed.reason),
            FindingKind.LOST_PIN: (is_below_lost_pin, row.speed.reason),
            FindingKind.WRONG: (row.accuracy.status is AccuracyStatus.FAIL, row.accuracy.reason),
            FindingKind.GROWS: (bool(grown), grown),
        }
        found += [
            Finding(kind=kind, runner=row.runner, id=row.id, reason=reason or "")
            for kind, (is_shown, reason) in shown.items()
            if is_shown and row.rules.gate
        ]
    return found


def _disproves(row: CaseResult, kind: FindingKind, *, was_soaked: bool) -> bool:
    if not row.rules.gate:
        return True
    if kind is FindingKind.WRONG:
        return row.accuracy.status is AccuracyStatus.PASS or not row.rules.accuracy
    if kind is FindingKind.GROWS:
        return was_soaked and not row.costs
    if kind in (FindingKind.SLOWER, FindingKind.LOST_PIN):
        return row.speed.status in (SpeedStatus.UNCHANGED, SpeedStatus.FASTER)
    return row.speed.rate_head is not None
