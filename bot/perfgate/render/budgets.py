"""Budgets, and a model's size, in words."""

from perfgate.records import Budgeted, BudgetResult, BudgetStatus, CaseResult
from perfgate.render import figures
from perfgate.units import format_size

NAMES = {
    Budgeted.P50: "p50 latency",
    Budgeted.P99: "p99 latency",
    Budgeted.SIZE: "size",
    Budgeted.PEAK_MEMORY: "peak memory",
}
_AMOUNTS = {Budgeted.SIZE: format_size, Budgeted.PEAK_MEMORY: figures.memory}
_LABELS = {
    BudgetStatus.OVER: "🔴 {} over budget",
    BudgetStatus.ALREADY_OVER: "⚠️ {} over budget",
    BudgetStatus.UNMEASURED: "⚠️ {} not measured",
}
_NEXT_STEPS = {
    BudgetStatus.OVER: "Bring its {} within the budget, or accept the change if that is meant.",
    BudgetStatus.ALREADY_OVER: (
        "The base is over this budget too: bring its {} down, or raise the budget in the zoo."
    ),
    BudgetStatus.UNMEASURED: (
        "Its {} was not measured: run it again with a larger `--budget` and `timeout`, or remove "
        "that budget from the zoo."
    ),
}


def unmet(row: CaseResult) -> list[BudgetResult]:
    """The gravest first."""
    return [each for status in _LABELS for each in row.budgets if each.status is status]


def label(result: BudgetResult) -> str:
    return _LABELS[result.status].format(NAMES[result.name])


def next_step(result: BudgetResult) -> str:
    return _NEXT_STEPS[result.status].format(NAMES[result.name])


def describe(result: BudgetResult) -> str:
    """Such as "p99 latency is 24 ms, over its budget of 20 ms; the base's is 18 ms"."""
    amount = _AMOUNTS.get(result.name, figures.milliseconds)
    name, budget = NAMES[result.name], f"its budget of {amount(result.limit)}"
    if result.head is None:
        return f"{name} could not be held to {budget}"
    if result.status is BudgetStatus.WITHIN:
        return f"{name} is {amount(result.head)}, within {budget}"
    base = "" if result.base is None else f"; the base's is {amount(result.base)}"
    return f"{name} is {amount(result.head)}, over {budget}{base}"


def size_change(row: CaseResult) -> str:
    """Such as "90.4 MB to 23 MB (-74.6%)"; nothing if the size is what it was."""
    old, new = row.bytes_base, row.bytes_head
    if not (old and new) or old == new:
        return ""
    if not round(new / old - 1, 3):
        return f"{old:,} B to {new:,} B"
    return f"{format_size(old)} to {format_size(new)} ({figures.percent(new / old - 1)})"
