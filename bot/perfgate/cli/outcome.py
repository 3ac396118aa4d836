"""What check, refresh and sweep do around measuring: the report, the summary and the exit code."""

from collections.abc import Callable
from pathlib import Path

import typer

from perfgate.cli.options import check_report_out
from perfgate.cli.progress import open_progress
from perfgate.cli.terminal import show
from perfgate.errors import RunError
from perfgate.judge import judge_runs
from perfgate.measure.system.workspace import Progress
from perfgate.records import Report, Run, RunState, Verdict
from perfgate.render import render_summary, write_report

Measure = Callable[[Progress, Callable[[Run], None]], Run]


def measure_and_report(measure: Measure, out: Path) -> Report:
    """Measure, judge, write and print. Raises RunError, after all that, if the run broke off."""
    check_report_out(out)

    def replace_old_report(run: Run) -> None:
        """If this process is killed, the last run's pass must not be taken for this one's."""
        write_report(judge_runs([run], partial=True), out)

    try:
        with open_progress() as progress:
            run = measure(progress, replace_old_report)
    except KeyboardInterrupt:
        write_report(judge_runs([], problems=["The run was interrupted."]), out)
        raise
    report = judge_runs([run], partial=True)
    write_report(report, out)
    show(render_summary(report))
    show(f"Report: {out / 'report.md'}")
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
