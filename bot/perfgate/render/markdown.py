"""report.md, from the templates, cut to a size if need be."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote

import jinja2

from perfgate.judge.rows import severity
from perfgate.records import CaseResult, Overall, Report, Run, Verdict
from perfgate.render import (
    advice,
    context,
    costs,
    diagnoses,
    escape,
    figures,
    overall,
    quality,
    trends,
    wording,
)
from perfgate.render.causes import group_causes, log_excerpt
from perfgate.render.shortening import some_of_each
from perfgate.text import format_names

# No table row is shorter, which bounds how many a size limit can hold.
_SHORTEST_ROW_BYTES = 30


@dataclass(frozen=True)
class _Detail:
    """How much to show. `rows` limits flagged rows, notes and problems; None shows all."""

    rows: int | None = None
    full_table: bool = True
    logs: bool = True


@dataclass(frozen=True)
class _Runner:
    name: str
    verdict: Verdict
    runs: Sequence[Run]
    rows: Sequence[CaseResult]
    shown: Sequence[CaseResult]
    overalls: Sequence[Overall]


def render_markdown(
    report: Report, *, max_bytes: int | None = None, full_report_url: str | None = None
) -> str:
    """The report in GitHub's markdown, in at most `max_bytes` of UTF-8.

    To fit, it gives up the full table, then logs, then rows, and says where they are.
    """
    flagged = wording.worst_first(filter(wording.needs_a_look, report.cases))
    url = full_report_url and quote(full_report_url, safe="%/:?=&#+@,;~")

    def render(detail: _Detail) -> str:
        return _render(report, flagged, detail, url)

    if max_bytes is None:
        return render(_Detail())
    most = max_bytes // _SHORTEST_ROW_BYTES
    details = [_Detail(most, full_table=False), _Detail(most, full_table=False, logs=False)]
    if len(report.cases) <= most:
        details.insert(0, _Detail())
    for markdown in map(render, details):
        if len(markdown.encode()) <= max_bytes:
            return markdown

    def size(rows: int) -> int:
        return len(render(_Detail(rows, full_table=False, logs=False)).encode())

    if fitting := bisect.bisect_right(range(most), max_bytes, key=size):
        return render(_Detail(fitting - 1, full_table=False, logs=False))
    briefest = environment().get_template("brief.md.j2").render(report=report, url=url)
    return briefest.encode()[:max_bytes].decode(errors="ignore")


def _render(report: Report, flagged: Sequence[CaseResult], detail: _Detail, url: str | None) -> str:
    shown, left_out = some_of_each(flagged, detail.rows)
    runners = _runners(report, flagged, shown)
    commands = (
        command
        for runner in runners
        for command in (
            *context.suite_reproductions(runner.overalls, runner.runs),
            *context.reproductions(runner.shown, runner.runs),
        )
    )
    return (
        environment()
        .get_template("report.md.j2")
        .render(
            report=report,
            detail=detail,
            url=url,
            runners=runners,
            shown=shown,
            left_out=left_out,
            commands=list(dict.fromkeys(commands)),
            causes=group_causes(shown),
            old_side=context.old_side(report),
        )
    )


def _runners(
    report: Report, flagged: Sequence[CaseResult], shown: Sequence[CaseResult]
) -> list[_Runner]:
    """The runners, the one with the worst row first."""
    worst = list(dict.fromkeys(row.runner for row in flagged))
    runners = [
        _Runner(
            name=runner.name,
            verdict=runner.verdict,
            runs=[run for run in report.runs if run.id in runner.run_ids],
            rows=[row for row in report.cases if row.runner == runner.name],
            shown=[row for row in shown if row.runner == runner.name],
            overalls=[each for each in report.overalls if each.runner == runner.name],
        )
        for runner in report.runners
    ]
    runners.sort(key=lambda runner: [*worst, runner.name].index(runner.name))
    return sorted(runners, key=lambda runner: -severity(runner.verdict))


@cache
def environment() -> jinja2.Environment:
    """The Jinja environment, with the filters that escape users' text."""
    # The output is markdown: the filters below escape it, and HTML escaping would damage it.
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("perfgate.render"),
        undefined=jinja2.StrictUndefined,
        autoescape=False,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    filters = (escape.code, escape.cell, escape.text, escape.fence, log_excerpt, costs.past_limits)
    templates.filters |= {function.__name__: function for function in (*filters, format_names)}
    templates.globals |= {
        "advice": advice,
        "context": context,
        "costs": costs,
        "diagnoses": diagnoses,
        "escape": escape,
        "figures": figures,
        "overall": overall,
        "quality": quality,
        "trends": trends,
        "wording": wording,
    }
    return templates
