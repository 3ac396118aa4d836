"""`perfgate sweep`: accuracy on many inputs, and drift from the baseline."""

import os
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from perfgate.cli import options
from perfgate.cli.cache import using_caches
from perfgate.cli.terminal import show

if TYPE_CHECKING:
    from perfgate.judge import SweepChanges


@using_caches()
def sweep(
    strict: options.StrictOption = False,
    zoo: options.ZoosOption = options.DEFAULT_ZOOS,
    suite: options.SuiteOption = None,
    models: options.ModelsOption = None,
    shard: options.ShardOption = "1/1",
    target: options.TargetOption = options.TargetChoice.AUTO,
    runner: options.RunnerOption = None,
    out: options.OutOption = options.DEFAULT_OUT,
    location: options.StoreOption = None,
    no_record: options.NoRecordOption = False,
    soak: Annotated[
        int,
        typer.Option(
            metavar="SECONDS",
            min=0,
            help="Call each case for this long, and fail if its memory or time grows. 0 skips it.",
        ),
    ] = 20,
) -> None:
    """Check accuracy on many inputs, and drift from the baseline.

    Meant for every night on the default branch. Writes report.json and report.md, and records the
    run in the store. Exits 1 if a case is wrong or broken, grows in its soak, or is slower
    than its baseline.
    """
    from perfgate.cli.outcome import exit_with_verdict, measure_and_report
    from perfgate.cli.zoos import open_zoos, reports_by_zoo
    from perfgate.jobs.job import Request
    from perfgate.jobs.sweep import changes_since_last_sweep, run_sweep

    request = Request(
        zoo=zoo[0],
        suite=suite,
        patterns=tuple(models or ()),
        shard=options.parse_shard(shard),
        target=target,
        runner=runner,
        causes_out=out,
    )
    with open_zoos(request, zoo, location) as parts:
        report = measure_and_report(partial(run_sweep, soak_s=soak), parts, out)
        for (each, store), own in zip(parts, reports_by_zoo(report), strict=True):
            if changes := changes_since_last_sweep(own, store, each.zoo.parent, os.environ):
                show(_describe(changes))
            if not no_record:
                store.record(own)
        if report.runs[0].head.dirty:
            show("Not recorded: the working tree has uncommitted changes.")
    exit_with_verdict(report, strict=strict)


def _describe(changes: "SweepChanges") -> str:
    from perfgate.render.figures import short_commit

    lines = [
        f"  {label}: {finding.id or 'the sweep'} ({finding.kind})"
        for label, findings in (("new", changes.new), ("recovered", changes.recovered))
        for finding in findings
    ]
    since = f"Since the last sweep ({short_commit(changes.since)})"
    return "\n".join([f"{since}:", *lines]) if lines else f"{since}, nothing changed."
