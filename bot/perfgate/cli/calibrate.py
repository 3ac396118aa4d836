"""`perfgate calibrate`: how noisy this runner is, and what it can therefore detect."""

import os
from typing import Annotated

import typer

from perfgate.cli import options
from perfgate.cli.cache import using_caches
from perfgate.cli.terminal import show
from perfgate.errors import RunError

# Four checks' worth on a quiet runner, and a deviation that is known to about a fifth.
_DEFAULT_PAIRS = 12


@using_caches()
def calibrate(
    pairs: Annotated[
        int, typer.Option(min=3, max=1000, metavar="N", help="Pairs to measure for each case.")
    ] = _DEFAULT_PAIRS,
    budget: options.BudgetOption = None,
    zoo: options.ZooOption = options.DEFAULT_ZOO,
    suite: options.SuiteOption = None,
    models: options.ModelsOption = None,
    target: options.TargetOption = options.TargetChoice.AUTO,
    runner: options.RunnerOption = None,
    out: options.OutOption = options.DEFAULT_OUT,
) -> None:
    """Measure this runner's noise, by comparing the same code with itself.

    Shows each case's noise, false alarms and smallest detectable drop, and what disturbed the
    runner. Exits 3 if it was interrupted or nothing could be measured, and else 0.
    """
    from perfgate.cli.noise import format_noise
    from perfgate.cli.progress import open_progress
    from perfgate.jobs.calibrate import CalibrateRequest, run_calibration
    from perfgate.judge import judge_runs
    from perfgate.judge.calibration import calibrate_case
    from perfgate.records import RunState, Shard
    from perfgate.render import write_report
    from perfgate.store import open_store

    options.check_budget(budget)
    options.check_report_out(out)
    request = CalibrateRequest(
        pairs=pairs,
        budget_s=budget,
        zoo=zoo,
        suite=suite,
        patterns=tuple(models or ()),
        shard=Shard(),
        target=target,
        runner=runner,
    )
    with open_store(None, zoo.parent, os.environ) as store, open_progress() as progress:
        run, load = run_calibration(request, store, os.environ, progress)
    write_report(judge_runs([run]), out)
    if run.failure:
        raise RunError(f"runner {run.runner}: {run.failure.cause}")
    found = {case.id: calibrate_case(case, run.total_cases) for case in run.cases}
    show(format_noise(run, found, load))
    show(f"Measurements:  {out / 'report.json'}")
    if run.state is RunState.INTERRUPTED:
        raise RunError("interrupted; the table holds what was measured so far")
    if not any(found.values()):
        raise RunError("no case could be calibrated; each one's cause is above")
