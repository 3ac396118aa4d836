"""Costs that moved, in words."""

from perfgate.records import CaseResult, Cost, CostChange, CostStatus
from perfgate.render.figures import milliseconds, percent

NAMES = {
    Cost.COMPILE_TIME: "compile time",
    Cost.PEAK_MEMORY: "peak memory",
    Cost.STEPS: "step count",
    Cost.P99: "p99 latency",
}
_ICONS = {CostStatus.EXCEEDED: "🔴", CostStatus.UNDECIDED: "⚠️"}


def describe(change: CostChange) -> str:
    """Such as "57 to 106 (+86.0%)", with the limit where the cost is past it."""
    values = f"{_amount(change.cost, change.base)} to {_amount(change.cost, change.head)}"
    remarks = [percent(change.head / change.base - 1)] if change.base else []
    if change.status is not CostStatus.MOVED:
        remarks.append(f"limit {100 * (change.limit or 0):g}%")
    return f"{values} ({', '.join(remarks)})" if remarks else values


def past_limits(row: CaseResult) -> list[CostChange]:
    """The costs that count against the row, those that are proved first."""
    past = (change for change in row.costs if change.status is not CostStatus.MOVED)
    return sorted(past, key=lambda change: change.status is CostStatus.UNDECIDED)


def label(change: CostChange) -> str:
    return f"{_ICONS[change.status]} {NAMES[change.cost]}"


def table_cell(row: CaseResult, cost: Cost) -> str:
    change = next((change for change in row.costs if change.cost is cost), None)
    return f"{_ICONS.get(change.status, '')} {describe(change)}".strip() if change else ""


def _amount(cost: Cost, value: float) -> str:
    match cost:
        case Cost.COMPILE_TIME:
            return f"{value:,.2f} s"
        case Cost.PEAK_MEMORY:
            return f"{value / 2**20:,.0f} MiB"
        case Cost.STEPS:
            return f"{value:,.0f}"
        case Cost.P99:
            return milliseconds(value)
