"""The search for the first slower or wrong commit (docs/history.md).

Every commit is measured against the good one, and read by the verdict's own rule. The search is a
function of those reports alone, so replaying kept reports resumes it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import pairwise

from perfgate.records import AccuracyStatus, CaseResult, Overall, Report, Speed, SpeedStatus

# One unlucky measurement sends a search into the wrong half. An answer that its commit does not
# bear out is therefore sought again, with this many attempts pooled for every commit.
MOST_ATTEMPTS = 2


class SymptomKind(StrEnum):
    SLOWER = "slower"
    WRONG = "wrong"
    CHANGED = "changed"  # a changed model gives other outputs
    SLOWER_SUITE = "slower as a whole"


@dataclass(frozen=True)
class Symptom:
    """What ails one case, or the suite. `change` is that of its rate."""

    case_id: str
    kind: SymptomKind
    change: float | None = None


@dataclass(frozen=True)
class Probe:
    """A comparison to make: for `symptoms` only, or for all selected cases if there are none.

    The one that `is_final` sets the culprit against the commit before it, and is reported in full.
    """

    base: str
    head: str
    symptoms: tuple[Symptom, ...] = ()
    attempts: int = 1
    is_final: bool = False


@dataclass(frozen=True)
class Culprit:
    """The first commit that was seen to have `symptoms`, and the last before it that was not.

    `skipped` lie between the two, and could not be measured. `report` compares the two, and
    `is_confirmed` says that this alone shows a symptom.
    """

    commit: str
    last_good: str
    skipped: tuple[str, ...]
    symptoms: tuple[Symptom, ...]
    report: Report
    is_confirmed: bool


Examine = Callable[[Probe], Report]


def find_culprit(
    line: Sequence[str], examine: Examine, only: tuple[Symptom, ...] = ()
) -> Culprit | Report:
    """`line` runs from the good commit to the bad one; `only` narrows what is looked for.

    If the bad commit is no worse than the good one, the result is the report that says so.
    """
    found: Culprit | None = None
    for attempts in range(1, MOST_ATTEMPTS + 1):
        ends = Probe(line[0], line[-1], only, attempts)
        report = examine(ends)
        symptoms = (shown_symptoms(report, only) or ()) if only else symptoms_of(report)
        found = _search(line, replace(ends, symptoms=symptoms), examine) if symptoms else None
        if found and found.is_confirmed:
            break
    return found or report


def symptoms_of(report: Report) -> tuple[Symptom, ...]:
    """Changed outputs, and cases that do not gate, count only if nothing graver is wrong."""
    by_rank: dict[tuple[bool, bool], list[Symptom]] = {}
    for row in report.cases:
        kinds = {
            SymptomKind.SLOWER: row.speed.status is SpeedStatus.SLOWER,
            SymptomKind.WRONG: row.accuracy.status is AccuracyStatus.FAIL,
            SymptomKind.CHANGED: row.accuracy.status is AccuracyStatus.CHANGED,
        }
        for kind in filter(kinds.__getitem__, kinds):
            rank = (not row.rules.gate, kind is SymptomKind.CHANGED)
            by_rank.setdefault(rank, []).append(Symptom(row.id, kind, row.speed.change))
    if (whole := report.overall) and whole.status is SpeedStatus.SLOWER:
        # A red row is cheaper to follow, since it needs no other case.
        by_rank.setdefault(
            (False, False), [Symptom("suite", SymptomKind.SLOWER_SUITE, whole.change)]
        )
    return tuple(by_rank[min(by_rank)]) if by_rank else ()


def shown_symptoms(report: Report, symptoms: Sequence[Symptom]) -> tuple[Symptom, ...] | None:
    """Those that the report shows. None if it shows none, yet cannot rule them all out."""
    if symptoms and symptoms[0].kind is SymptomKind.SLOWER_SUITE:
        return _shown_by_suite(report.overall, symptoms[0])
    rows = {row.id: row for row in report.cases}
    answers = {
        symptom: _shows(rows[symptom.case_id], symptom) if symptom.case_id in rows else None
        for symptom in symptoms
    }
    shown = tuple(
        replace(symptom, change=rows[symptom.case_id].speed.change)
        for symptom, answer in answers.items()
        if answer
    )
    return None if not shown and None in answers.values() else shown


def _search(line: Sequence[str], probe: Probe, examine: Examine) -> Culprit:
    good, bad, skipped = 0, len(line) - 1, set[int]()
    while (middle := _next_place(good, bad, skipped)) is not None:
        report = examine(replace(probe, head=line[middle]))
        shown = shown_symptoms(report, probe.symptoms)
        if shown is None:
            skipped.add(middle)
        elif shown:
            # Whatever this commit lacks began later, and so cannot lead to the first.
            bad, probe = middle, replace(probe, symptoms=shown)
        else:
            good = middle
    report = examine(replace(probe, base=line[good], head=line[bad], is_final=True))
    return Culprit(
        commit=line[bad],
        last_good=line[good],
        skipped=tuple(line[good + 1 : bad]),
        symptoms=probe.symptoms,
        report=report,
        is_confirmed=bool(shown_symptoms(report, probe.symptoms)),
    )


def _next_place(good: int, bad: int, skipped: set[int]) -> int | None:
    """The middle of the longest untried stretch, since broken commits tend to be neighbours."""
    tried = sorted({good, bad} | {place for place in skipped if good < place < bad})
    low, high = max(pairwise(tried), key=lambda gap: gap[1] - gap[0])
    return (low + high) // 2 if high - low > 1 else None


def _shows(row: CaseResult, symptom: Symptom) -> bool | None:
    """None where the row cannot tell."""
    if symptom.kind is SymptomKind.SLOWER:
        return _is_slower(row.speed, row.rules.threshold, symptom)
    status = row.accuracy.status
    if status in (AccuracyStatus.SKIPPED, AccuracyStatus.UNCHECKED):
        return None
    has_changed = symptom.kind is SymptomKind.CHANGED and status is AccuracyStatus.CHANGED
    return has_changed or status is AccuracyStatus.FAIL


def _shown_by_suite(whole: Overall | None, symptom: Symptom) -> tuple[Symptom, ...] | None:
    if whole is None or not whole.is_judged:
        return None
    is_slower = _is_slower(whole, whole.threshold, symptom)
    return (replace(symptom, change=whole.change),) if is_slower else ()


def _is_slower(speed: Speed | Overall, threshold: float, symptom: Symptom) -> bool | None:
    if speed.change is None:
        return None
    if speed.status is SpeedStatus.INCONCLUSIVE:
        # The drop is known to be somewhere, so a doubtful commit joins the side that it is nearer.
        return speed.change < max(-threshold, (symptom.change or 0) / 2)
    return speed.status is SpeedStatus.SLOWER
