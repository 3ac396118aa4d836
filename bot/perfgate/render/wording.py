"""The headline, the one sentence of why, and the labels and order of rows."""

from collections.abc import Iterable, Sequence

from perfgate.judge.rows import severity
from perfgate.judge.speed import slight_change
from perfgate.records import (
    AccuracyStatus,
    BudgetStatus,
    CaseResult,
    CostStatus,
    Crashes,
    MetricStatus,
    Report,
    RunKind,
    SpeedStatus,
    Verdict,
)
from perfgate.render import budgets, costs, diagnoses, overall, quality
from perfgate.render.escape import Quote
from perfgate.render.figures import counted

HEADLINES = {
    (RunKind.CHECK, Verdict.FAIL): "Not recommended to merge",
    (RunKind.CHECK, Verdict.REVIEW): "Check results before merging",
    (RunKind.CHECK, Verdict.PASS): "OK to merge",
    (RunKind.SWEEP, Verdict.FAIL): "The sweep found failures",
    (RunKind.SWEEP, Verdict.REVIEW): "Check the sweep's results",
    (RunKind.SWEEP, Verdict.PASS): "The sweep found nothing wrong",
    (RunKind.BASELINE, Verdict.FAIL): "The baseline is incomplete",
    (RunKind.BASELINE, Verdict.REVIEW): "Check the baseline",
    (RunKind.BASELINE, Verdict.PASS): "Baseline measured",
}
STORED_NAMES = {
    RunKind.CHECK: "stored run",
    RunKind.SWEEP: "baseline",
    RunKind.BASELINE: "previous baseline",
}
VERDICT_ICONS = {Verdict.FAIL: "🔴", Verdict.REVIEW: "⚠️", Verdict.PASS: "✅"}
_SPEED_LABELS = {
    SpeedStatus.UNCHANGED: "✅",
    SpeedStatus.FASTER: "🔆 faster",
    SpeedStatus.SLOWER: "🔴 slower",
    SpeedStatus.INCONCLUSIVE: "⚠️ inconclusive",
    SpeedStatus.NEW: "✅ new",
    SpeedStatus.REMOVED: "⚠️ removed",
    SpeedStatus.NO_BASELINE: "⚠️ no baseline",
    SpeedStatus.ERROR: "❌ error",
}
_ACCURACY_LABELS = {
    AccuracyStatus.PASS: "✅",
    AccuracyStatus.FAIL: "❌ fail",
    AccuracyStatus.KNOWN_FAILURE: "❌ known failure",
    AccuracyStatus.CHANGED: "⚠️ changed",
    AccuracyStatus.UNCHECKED: "⚠️ unchecked",
    AccuracyStatus.SKIPPED: "skipped",
}
# What is worth saying of a row, the gravest first. Pairs, because the enums share values.
_CONCERNS = (
    ("speed", SpeedStatus.ERROR, "fails to run"),
    ("metrics", MetricStatus.FAIL, "is past the limit of a metric"),
    ("accuracy", AccuracyStatus.FAIL, "gives wrong results"),
    ("breaks", None, "would break its callers"),
    ("speed", SpeedStatus.SLOWER, "is {change} slower"),
    ("budgets", BudgetStatus.OVER, "is over its budget"),
    ("costs", CostStatus.EXCEEDED, "is past its limit on {cost}"),
    ("crashes", None, "crashed in {crashes} attempts"),
    ("costs", CostStatus.UNDECIDED, "may be past its limit on {cost}"),
    ("accuracy", AccuracyStatus.CHANGED, "gives other outputs than the base"),
    ("accuracy", AccuracyStatus.UNCHECKED, "could not be checked for accuracy"),
    ("speed", SpeedStatus.INCONCLUSIVE, "could not be measured closely enough"),
    ("budgets", BudgetStatus.ALREADY_OVER, "is over its budget, as the base is"),
    ("budgets", BudgetStatus.UNMEASURED, "may be over its budget"),
    ("speed", SpeedStatus.NO_BASELINE, "has nothing to be compared with"),
    ("speed", SpeedStatus.REMOVED, "was removed"),
    ("accuracy", AccuracyStatus.KNOWN_FAILURE, "fails accuracy on the base too"),
    ("speed", SpeedStatus.FASTER, "is {change} faster"),
    ("speed", SpeedStatus.NEW, "is new"),
    ("slight", SpeedStatus.SLOWER, "is {change} slower"),
)


def headline(report: Report) -> str:
    return f"{VERDICT_ICONS[report.verdict]} {HEADLINES[report.kind, report.verdict]}"


def why(report: Report, *, name: Quote = str, prose: Quote = str) -> str:
    """One sentence. `name` and `prose` escape users' names and the phrases that may quote them."""
    if report.problems:
        return prose(report.problems[0])
    flagged = worst_first(row for row in report.cases if _counts_against(row))
    worst = max((row.verdict for row in flagged), key=severity, default=Verdict.PASS)
    if report.overall and severity(report.overall.verdict) > severity(worst):
        return _and_the_rest(overall.why(report.overall), flagged, "case")
    if not flagged:
        moved = prose(quality.headline(report.cases))
        return f"{_all_clear(report)[:-1]}; {moved}." if moved else _all_clear(report)
    first, others = flagged[0], flagged[1:]
    sentence = f"{name(first.id)} {_predicate(first)}"
    if len(report.runners) > 1:
        sentence += f" on {name(first.runner)}"
    if first.accepted:
        sentence += ", which was accepted"
    else:
        details = (prose(_own_cause(first, others) or ""), _found_cause(first, name))
        if detail := ", ".join(filter(None, details)):
            sentence += f" ({detail})"
    return _and_the_rest(sentence, others, "other")


def _and_the_rest(sentence: str, others: Sequence[CaseResult], noun: str) -> str:
    failing = sum(row.verdict is Verdict.FAIL for row in others)
    rest = [f"{counted(failing, 'more case')} failed"] if failing else []
    if count := len(others) - failing:
        rest.append(f"{counted(count, noun)} need{'s' if count == 1 else ''} a look")
    return f"{sentence}; {' and '.join(rest)}." if rest else f"{sentence}."


def computes_in(row: CaseResult) -> str:
    """What follows a row's id, where the precision in that id does not tell the whole of it."""
    return f" in {', '.join(row.computes_in)}" if row.computes_in else ""


def speed_words(row: CaseResult) -> str:
    """The status, but for a real change within the threshold, which is called what it is."""
    slight = slight_change(row.speed)
    return f"{slight}, within {100 * row.rules.threshold:g}%" if slight else row.speed.status


def speed_label(row: CaseResult) -> str:
    labels = [_SPEED_LABELS[row.speed.status], *map(costs.label, costs.past_limits(row))]
    labels += map(budgets.label, budgets.unmet(row))
    labels += [f"⚠️ {each.side} crashed in {_tally(each)} attempts" for each in row.crashes]
    if slight_change(row.speed):
        labels[0] += f" {speed_words(row)}"
    elif row.speed.status is SpeedStatus.UNCHANGED and row.speed.identical:
        labels[0] += " same code"
    label = ", ".join(labels[1:] if labels[0] == "✅" and labels[1:] else labels)
    if row.accepted:
        return f"{label} (accepted)"
    return label if row.rules.gate else f"{label} (not gating)"


def accuracy_label(row: CaseResult) -> str:
    label = _ACCURACY_LABELS[row.accuracy.status]
    return f"{label}, 🔴 interface".removeprefix("✅, ") if row.breaks else label


def needs_a_look(row: CaseResult) -> bool:
    return _concern(row) < len(_CONCERNS)


def fails(row: CaseResult) -> bool:
    return row.rules.gate and row.verdict is Verdict.FAIL


def worst_first(rows: Iterable[CaseResult]) -> list[CaseResult]:
    def rank(row: CaseResult) -> tuple[bool, bool, int, float]:
        return not fails(row), not _counts_against(row), _concern(row), -abs(row.speed.change or 0)

    return sorted(rows, key=rank)


def _counts_against(row: CaseResult) -> bool:
    return row.rules.gate and row.verdict is not Verdict.PASS


def _concern(row: CaseResult) -> int:
    matches = (
        index for index, (part, status, _) in enumerate(_CONCERNS) if _has(row, part, status)
    )
    return next(matches, len(_CONCERNS))


def _has(row: CaseResult, part: str, status: object) -> bool:
    if part == "slight":
        return slight_change(row.speed) is status
    if status is None:
        return bool(getattr(row, part))
    judged = getattr(row, part) if part in ("costs", "budgets", "metrics") else [getattr(row, part)]
    return any(each.status is status for each in judged)


def _predicate(row: CaseResult) -> str:
    _, _, phrase = _CONCERNS[_concern(row)]
    cost = "".join(costs.NAMES[change.cost] for change in costs.past_limits(row)[:1])
    crashes = "".join(map(_tally, row.crashes[:1]))
    return phrase.format(change=f"{abs(row.speed.change or 0):.1%}", cost=cost, crashes=crashes)


def _tally(crashes: Crashes) -> str:
    return f"{crashes.count} of {crashes.attempts}"


def _found_cause(row: CaseResult, name: Quote) -> str:
    """What the search for the row's gravest concern found, in a few words."""
    _, status, _ = _CONCERNS[_concern(row)]
    if status is AccuracyStatus.FAIL:
        return diagnoses.brief_fault(row, name)
    return diagnoses.brief_slowdown(row, name) if status is SpeedStatus.SLOWER else ""


def _own_cause(row: CaseResult, others: Iterable[CaseResult]) -> str | None:
    """The cause, unless other rows may share it: those are told once, further down."""
    part, status, _ = _CONCERNS[_concern(row)]
    if status is SpeedStatus.SLOWER or status is SpeedStatus.REMOVED:
        return None
    if part == "crashes":
        return f"{row.crashes[0].side}: {row.crashes[0].last.cause}"
    if part == "breaks":
        return row.breaks[0].description
    if part == "budgets":
        return budgets.describe(budgets.unmet(row)[0])
    if part == "costs":
        return costs.describe(costs.past_limits(row)[0])
    if any(_has(other, part, status) for other in others):
        return None
    return row.speed.reason if part == "speed" else row.accuracy.reason


def _all_clear(report: Report) -> str:
    if not report.cases:
        return "This shard has no cases."
    gated = [row for row in report.cases if row.rules.gate]
    if report.kind is RunKind.BASELINE:
        steady = sum(row.speed.status is SpeedStatus.NEW for row in report.cases)
        return f"{counted(steady, 'case')} gave a steady rate."
    tallies = {
        "faster": sum(row.speed.status is SpeedStatus.FASTER for row in gated),
        "new": sum(row.speed.status is SpeedStatus.NEW for row in gated),
        "already wrong": sum(row.accuracy.status is AccuracyStatus.KNOWN_FAILURE for row in gated),
        "not gating": len(report.cases) - len(gated),
    }
    extras = ", ".join(f"{count:,} {label}" for label, count in tallies.items() if count)
    checked = any(row.accuracy.status is not AccuracyStatus.SKIPPED for row in gated)
    subject = "No case" if len(gated) == len(report.cases) else "No gating case"
    sentence = f"{subject} became slower{' or wrong' if checked else ''}"
    if slight := sum(slight_change(row.speed) is SpeedStatus.SLOWER for row in gated):
        which = "1 case is" if slight == 1 else f"{slight:,} cases are"
        sentence = f"{which} slightly slower, but none is past its threshold"
        sentence += " or wrong" if checked else ""
    return f"{sentence} ({extras})." if extras else f"{sentence}."
