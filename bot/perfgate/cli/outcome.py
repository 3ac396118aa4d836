"""What check, refresh and sweep do around measuring: the report, the summary and the exit code."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import typer

from perfgate.cli.options import check_report_out
from perfgate.cli.progress import open_progress
from perfgate.cli.terminal import show
from perfgate.cli.zoos import AnyRequest
from perfgate.errors import RunError
from perfgate.judge import judge_runs
from perfgate.records import Report, Run, RunState, Verdict
from perfgate.render import render_summary, write_report
from perfgate.store import Store
from perfgate.system.progress import Progress

Measure = Callable[[AnyRequest, Store, Mapping[str, str], Progress, Callable[[Run], None]], Run]


def measure_and_report(
    measure: Measure[AnyRequest], parts: Sequence[tuple[AnyRequest, Store]], out: Path
) -> Report:
    """Measure each zoo, judge, write and print. Raises RunError, after that, if a run broke off."""
    check_report_out(out)
    runs: list[Run] = []

    def judge(*latest: Run) -> Report:
        waiting = parts[len(runs) + len(latest) :]
        problems = [f"The zoo {request.zoo} was not measured." for request, _ in waiting]
        return judge_runs([*runs, *latest], problems=problems, partial=True)

    def replace_old_report(run: Run) -> None:
        """If this process is killed, the last run's pass must not be taken for this one's."""
        write_report(judge(run), out)

    try:
        for request, store in parts:
            with open_progress() as progress:
                runs.append(measure(request, store, os.environ, progress, replace_old_report))
            if runs[-1].state is not RunState.COMPLETE:
                break
    except KeyboardInterrupt:
        write_report(judge_runs(runs, problems=["The run was interrupted."], partial=True), out)
        raise
    report = judge()
    write_report(report, out)
    show(render_summary(report))
    show(f"Report: {out / 'report.md'}")
    for run in reversed(runs):
        _require_measurements(run, report)
    return report


def exit_with_verdict(report: Report, *, strict: bool = False) -> None:
    if report.verdict is Verdict.FAIL or (strict and report.verdict is Verdict.REVIEW):
        raise typer.Exit(1)


def _require_measurements(run: Run, report: Report) -> None:
    """Raise where the gate is red for want of measurements, and not for what they show."""
    if run.failure:
        raise RunError(f"runner {run.runner}: {run.failure.cause}")
    if run.state is RunState.INTERRUPTED:
        raise RunError("interrupted; the report holds what was measured so far")
    if run.total_cases == 0:
        raise RunError("the zoo has no models, so nothing was measured; add one under `models`")
    if report.problems and all(row.verdict is not Verdict.FAIL for row in report.cases):
        raise RunError("nothing could be measured; the report has each case's cause")
