"""Costs that moved, in words."""

from collections.abc import Iterable

from perfgate.records import CaseResult, Cost, CostChange, CostStatus
from perfgate.render.figures import memory, milliseconds, percent

NAMES = {
    Cost.COMPILE_TIME: "compile time",
    Cost.PEAK_MEMORY: "peak memory",
    Cost.STEPS: "step count",
    Cost.P99: "p99 latency",
    Cost.WHOLE_CALL: "whole call",
    Cost.SOAK_MEMORY: "memory over a soak",
    Cost.SOAK_TIME: "time over a soak",
}
_TO_FIND = {
    Cost.COMPILE_TIME: "what makes loading the model slower",
    Cost.PEAK_MEMORY: "what takes the added memory",
    Cost.STEPS: "what added steps to the plan",
    Cost.P99: "what holds up the slowest runs",
    Cost.WHOLE_CALL: "what slows the way of inputs in and outputs out",
    Cost.SOAK_MEMORY: "what each call allocates and never frees",
    Cost.SOAK_TIME: "what builds up from call to call",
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


def columns(rows: Iterable[CaseResult]) -> dict[Cost, str]:
    """The heading of each cost that moved in some row."""
    moved = {change.cost for row in rows for change in row.costs}
    return {
        cost: name.capitalize().replace("P99", "p99")
        for cost, name in NAMES.items()
        if cost in moved
    }


def next_step(change: CostChange) -> str:
    if change.status is CostStatus.UNDECIDED:
        return f"Run it again with more time, to settle {NAMES[change.cost]}."
    allow = f"raise {change.cost} under thresholds in the zoo if that is intended"
    return f"Find {_TO_FIND[change.cost]}, or {allow}."


def table_cell(row: CaseResult, cost: Cost) -> str:
    change = next((change for change in row.costs if change.cost is cost), None)
    return f"{_ICONS.get(change.status, '')} {describe(change)}".strip() if change else ""


def _amount(cost: Cost, value: float) -> str:
    match cost:
        case Cost.COMPILE_TIME:
            return f"{value:,.2f} s"
        case Cost.PEAK_MEMORY | Cost.SOAK_MEMORY:
            return memory(value)
        case Cost.STEPS:
            return f"{value:,.0f}"
        case Cost.P99 | Cost.WHOLE_CALL | Cost.SOAK_TIME:
            return milliseconds(value)
