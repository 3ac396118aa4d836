"""What to do next about each row that is not green, in one sentence."""

from collections.abc import Iterable

from perfgate.grouping import names_by
from perfgate.records import AccuracyStatus, BudgetStatus, CaseResult, RunKind, SpeedStatus, Verdict
from perfgate.render import budgets, costs, escape

_FOR_SPEED = {
    SpeedStatus.ERROR: "Fix the error that is shown for it, so that the model runs.",
    SpeedStatus.SLOWER: "Make it as fast as it was, or accept the change if it is worth the time.",
    SpeedStatus.INCONCLUSIVE: (
        "Run it again, on a quieter machine or with a larger `--budget`, to settle its speed."
    ),
    SpeedStatus.NO_BASELINE: (
        "Its rates cannot be compared: remove the reason that is shown, or judge them yourself."
    ),
    SpeedStatus.REMOVED: "Merge if this case is meant to go; otherwise put it back in the zoo.",
}
_AGAINST_A_PIN = {
    SpeedStatus.SLOWER: (
        "Find the commit with `perfgate bisect`, or run `perfgate baseline refresh` if the loss "
        "is meant."
    ),
    SpeedStatus.INCONCLUSIVE: (
        "Deal with the reason that is shown, and run it again on a quiet machine."
    ),
    SpeedStatus.NO_BASELINE: "Run `perfgate baseline refresh` on this runner.",
}
_BASE_IS_BROKEN = "The base branch is broken too: mend it first, or merge if this change mends it."
_CRASHED = "Read the crash's log before you merge: one that comes and goes is often a race."
_KEEP_THE_INTERFACE = (
    "Give it the inputs and outputs that it had, or update its callers and accept the change."
)
_ACCEPTED = "Nothing more is needed: a maintainer has accepted this."
_RUN_AGAIN = "Run the check again, to have these outputs explained."


def next_steps(rows: Iterable[CaseResult], kind: RunKind) -> dict[str, list[str]]:
    """The ids of the rows that each sentence is for."""
    return names_by(
        (next_step(row, kind), row.id)
        for row in rows
        if row.verdict is not Verdict.PASS or row.accuracy.status is AccuracyStatus.KNOWN_FAILURE
    )


def next_step(row: CaseResult, kind: RunKind) -> str:
    """For the row's gravest concern."""
    speed, past = row.speed, costs.past_limits(row)
    for_speed = _FOR_SPEED if kind is RunKind.CHECK else _FOR_SPEED | _AGAINST_A_PIN
    if row.accepted:
        return _ACCEPTED
    if speed.status is SpeedStatus.ERROR:
        return for_speed[speed.status] if row.verdict is Verdict.FAIL else _BASE_IS_BROKEN
    if row.accuracy.status is AccuracyStatus.FAIL:
        return row.accuracy.advice or _RUN_AGAIN
    if row.breaks:
        return _KEEP_THE_INTERFACE
    if speed.status is SpeedStatus.SLOWER:
        return for_speed[speed.status]
    unmet = budgets.unmet(row)
    if unmet and unmet[0].status is BudgetStatus.OVER:
        return budgets.next_step(unmet[0])
    if past:
        return costs.next_step(past[0])
    if row.crashes:
        return _CRASHED
    if row.accuracy.status in (AccuracyStatus.CHANGED, AccuracyStatus.UNCHECKED):
        return row.accuracy.advice or _RUN_AGAIN
    if unmet:
        return budgets.next_step(unmet[0])
    if speed.failure:
        return "The base cannot run this case: merge if this change mends it, and its rate is fine."
    return for_speed.get(speed.status) or row.accuracy.advice or _RUN_AGAIN


def as_markdown(sentence: str) -> str:
    """Keeps its code spans. A report from elsewhere may hold anything, so the rest is escaped."""
    words = []
    for place, part in enumerate(sentence.split("`")):
        lead = part[: len(part) - len(part.lstrip(" ,.;:"))]
        tail = " " if part.endswith(" ") and part != lead else ""
        words.append(
            escape.code(part) if place % 2 else lead + escape.text(part[len(lead) :]) + tail
        )
    return "".join(words)
