"""The short plain-text summary that a command prints."""

from collections.abc import Sequence

from perfgate.logs import printable
from perfgate.records import CaseResult, Report
from perfgate.render import advice, context, costs, diagnoses, figures, overall, quality, wording
from perfgate.render.causes import group_causes
from perfgate.render.shortening import some_of_each
from perfgate.text import format_names, format_table

# About one screen. The report has the rest.
_ROWS = 20
_LINES = 8
_HEADING = ("Case", "Rate new", "Rate old", "Diff", "Time", "Accuracy", "Speed")


def render_summary(report: Report) -> str:
    """The verdict, the rows (the worst first), their causes, and notes."""
    rows, left_out = some_of_each(wording.worst_first(report.cases), _ROWS)
    cells = [_HEADING, *(tuple(map(_one_line, _cells(row, report))) for row in rows)]
    table = format_table(cells, "<" * len(_HEADING)).split("\n") if rows else []
    if left_out:
        table.append(f"Not shown: {left_out}")
    causes = [
        f"{', '.join(dict.fromkeys(row.id for row in cause.rows))}: {cause.reason}"
        for cause in group_causes(rows)
    ]
    ages = [
        f"The {wording.STORED_NAMES[report.kind]} is of {commit}, {age} old."
        for commit, age in context.stored_ages(report)
    ]
    steps = advice.next_steps(rows, report.kind)
    blocks = (
        [
            wording.headline(report),
            wording.why(report),
            *overall.lines(report)[:_LINES],
            *report.problems[1:_LINES],
        ],
        table,
        causes[:_LINES],
        quality.lines(rows)[:_ROWS],
        _diagnoses(rows, report)[:_LINES],
        [
            *(f"Next, for the suite: {step}" for step in overall.next_steps(report)),
            *(f"Next, for {format_names(ids)}: {step}" for step, ids in steps.items()),
        ][:_LINES],
        [*ages[:_LINES], *report.notes[:_LINES]],
    )
    return "\n\n".join("\n".join(map(_one_line, block)) for block in blocks if block)


def _diagnoses(rows: Sequence[CaseResult], report: Report) -> list[str]:
    lines = []
    for first, *_ in diagnoses.faults(rows):
        lines.append(f"Why {first.id} is wrong: {diagnoses.fault_line(first)}")
        if command := context.reproducer_command(first, report):
            lines.append(f"To run only that part: {command}")
    for slowed in diagnoses.slowdowns(report, rows):
        name = slowed.rows[0].id
        why = f"the suite is slower, as {name} shows" if slowed.of_suite else f"{name} is slower"
        lines.append(f"Why {why}: {diagnoses.slowdown_line(slowed.cause)}")
    for row in rows:
        if moved := [f"{costs.NAMES[each.cost]} {costs.describe(each)}" for each in row.costs]:
            lines.append(f"{row.id}: {'; '.join(moved)}")
    return lines


def _cells(row: CaseResult, report: Report) -> tuple[str, ...]:
    several = len(report.runners) > 1
    return (
        row.id + wording.computes_in(row) + (f" on {row.runner}" if several else ""),
        figures.rate(row.speed.rate_head),
        figures.rate(row.speed.rate_base),
        figures.difference(row.speed),
        figures.run_time(row),
        row.accuracy.status,
        wording.speed_words(row) + ("" if row.rules.gate else " (not gating)"),
    )


def _one_line(line: str) -> str:
    return printable(line).replace("\n", " ")
