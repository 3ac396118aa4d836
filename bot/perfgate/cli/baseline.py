"""`perfgate baseline`: record this commit's rates, show the baselines, and thin the store."""

import os
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated

import typer

from perfgate.cli import options
from perfgate.cli.cache import using_caches
from perfgate.cli.terminal import show, warn
from perfgate.errors import RunError

if TYPE_CHECKING:
    from perfgate.records import CaseRun
    from perfgate.store import StoredCase

baseline = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Record the rates that the nightly sweep measures drift from.",
)


@baseline.command()
@using_caches()
def refresh(
    zoo: options.ZoosOption = options.DEFAULT_ZOOS,
    suite: options.SuiteOption = None,
    models: options.ModelsOption = None,
    shard: options.ShardOption = "1/1",
    target: options.TargetOption = options.TargetChoice.AUTO,
    runner: options.RunnerOption = None,
    out: options.OutOption = options.DEFAULT_OUT,
    location: options.StoreOption = None,
    no_record: options.NoRecordOption = False,
) -> None:
    """Measure this commit, and make it the baseline of each case that is right and steady.

    Other cases keep their baselines. Exits 1 if a case was wrong or unsteady, and 3 if nothing
    could be measured.
    """
    from perfgate.cli.outcome import exit_with_verdict, measure_and_report
    from perfgate.cli.zoos import open_zoos, reports_by_zoo
    from perfgate.jobs.job import Request
    from perfgate.jobs.refresh import run_refresh
    from perfgate.render.figures import counted

    request = Request(
        zoo=zoo[0],
        suite=suite,
        patterns=tuple(models or ()),
        shard=options.parse_shard(shard),
        target=target,
        runner=runner,
    )
    with open_zoos(request, zoo, location) as parts:
        report = measure_and_report(run_refresh, parts, out)
        if report.cases and all(row.speed.rate_head is None for row in report.cases):
            raise RunError("no case could be measured, so no baseline was set")
        if no_record:
            show("No baseline is set yet: give report.json to perfgate publish --store.")
        else:
            reports = zip(parts, reports_by_zoo(report), strict=True)
            pins = [pin for (_, store), own in reports for pin in store.record(own)]
            pinned = sum(len(pin.run.cases) for pin in pins)
            show(f"Set the baseline for {pinned} of {counted(len(report.cases), 'case')}.")
    exit_with_verdict(report)


@baseline.command("show")
def show_pins(
    zoo: options.ZooOption = options.DEFAULT_ZOO,
    suite: Annotated[str | None, typer.Option(metavar="NAME", help="Only this suite.")] = None,
    models: options.ModelsOption = None,
    target: Annotated[
        options.TargetChoice,
        typer.Option(case_sensitive=False, help="Only this target; auto shows both."),
    ] = options.TargetChoice.AUTO,
    runner: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Only this kind of machine.")
    ] = None,
    location: options.StoreOption = None,
) -> None:
    """Show each case's baseline for this commit, beside its latest stored rate."""
    from perfgate.cli.pins import format_pins
    from perfgate.jobs.baselines import find_baselines
    from perfgate.render.trends import describe_lost_pin
    from perfgate.store import open_store
    from perfgate.zoo import check_selection, load_zoo, select_cases

    in_suite = None
    if suite:
        loaded = load_zoo(zoo)
        check_selection([loaded], suite)
        in_suite = {case.id for case in select_cases(loaded, suite)}

    def is_chosen(pin: "StoredCase") -> bool:
        return (
            runner in (None, pin.run.runner)
            and target in (options.TargetChoice.AUTO, pin.run.target)
            and (in_suite is None or pin.case.id in in_suite)
            and (not models or any(_matches(pin.case, pattern) for pattern in models))
        )

    with open_store(location, zoo.parent, os.environ) as store:
        found = find_baselines(store, zoo.parent, os.environ)
    if found.lineage.is_shallow:
        warn("This clone is shallow, so these are the newest baselines of any branch.")
    if pins := list(filter(is_chosen, found.held)):
        show(format_pins(pins, found.later, datetime.now(UTC)))
    else:
        where = " in this commit's history" if found.lineage.is_whole else ""
        what = "No baseline matches" if found.held else f"No baseline is set{where}"
        show(f"{what}; run perfgate baseline refresh.")
    for line in dict.fromkeys(describe_lost_pin(pin.run) for pin in filter(is_chosen, found.lost)):
        show(line)
    for line in store.skipped:
        warn(line)


@baseline.command()
def thin(
    keep_days: Annotated[
        int, typer.Option(min=0, max=100_000, metavar="N", help="Keep every run of these days.")
    ] = 90,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would go.")] = False,
    branch: options.BranchOption = None,
    zoo: options.ZooOption = options.DEFAULT_ZOO,
    location: options.StoreOption = None,
) -> None:
    """Remove old runs from the store, down to one commit a week.

    Baselines stay, and so do the commits around each change point and each fault.
    """
    from perfgate.jobs.lineages import stored_lineage
    from perfgate.render.figures import counted
    from perfgate.store import open_store
    from perfgate.store.thinning import surplus_runs

    with open_store(location, zoo.parent, os.environ) as store:
        lineage = stored_lineage(store, zoo.parent, os.environ, branch)
        surplus = surplus_runs(store, lineage, datetime.now(UTC) - timedelta(days=keep_days))
        share = f"{len(surplus):,} of {counted(len(store.index()), 'run')}"
        if not dry_run:
            store.remove(surplus)
    for line in store.skipped:
        warn(line)
    show(f"{'Would remove' if dry_run else 'Removed'} {share}.")


def _matches(case: "CaseRun", pattern: str) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for name in (case.model, case.id))
