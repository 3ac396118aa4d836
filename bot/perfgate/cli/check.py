"""`perfgate check`: verify, measure and judge head against its base."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from perfgate.cli import options
from perfgate.cli.cache import using_caches

if TYPE_CHECKING:
    from perfgate.sides.revisions import Refs


class BaselineChoice(StrEnum):
    PAIRED = "paired"
    STORED = "stored"


@using_caches()
def check(
    base: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Compare with the merge base of this and head."),
    ] = None,
    head: Annotated[
        str | None, typer.Option(metavar="REF", help="Measure this commit, not the working tree.")
    ] = None,
    baseline: Annotated[
        BaselineChoice,
        typer.Option(help="stored measures the base only where head is far from a stored run."),
    ] = BaselineChoice.PAIRED,
    budget: options.BudgetOption = None,
    strict: options.StrictOption = False,
    no_shortcut: Annotated[
        bool, typer.Option("--no-shortcut", help="Measure in full where both sides are the same.")
    ] = False,
    zoo: options.ZoosOption = options.DEFAULT_ZOOS,
    suite: options.SuiteOption = None,
    models: options.ModelsOption = None,
    shard: options.ShardOption = "1/1",
    target: options.TargetOption = options.TargetChoice.AUTO,
    runner: options.RunnerOption = None,
    out: options.OutOption = options.DEFAULT_OUT,
    location: options.StoreOption = None,
) -> None:
    """Tell whether head is slower or wrong, against its base.

    Writes report.json and report.md. Exits 0 on pass or review, 1 if the gate failed, 2 on bad
    input, and 3 if it was interrupted or nothing could be measured.
    """
    from perfgate.cli.outcome import exit_with_verdict, measure_and_report
    from perfgate.cli.zoos import open_zoos
    from perfgate.jobs.check import CheckRequest, run_check
    from perfgate.records import BaselineMode

    options.check_budget(budget)
    request = CheckRequest(
        zoo=zoo[0],
        refs=_refs(base, head, os.environ),
        suite=suite,
        patterns=tuple(models or ()),
        target=target,
        runner=runner,
        shard=options.parse_shard(shard),
        baseline=BaselineMode(baseline),
        fingerprints=not no_shortcut,
        causes_out=out,
    )
    with open_zoos(request, zoo, location) as parts:
        share_s = budget and budget / len(parts)
        parts = [(replace(each, budget_s=share_s), store) for each, store in parts]
        report = measure_and_report(run_check, parts, out)
    exit_with_verdict(report, strict=strict)


def _refs(base: str | None, head: str | None, environ: Mapping[str, str]) -> "Refs":
    from perfgate.sides.revisions import Refs

    on_test_merge = re.fullmatch(r"refs/pull/\d+/merge", environ.get("GITHUB_REF", ""))
    return Refs(
        base=base or None,
        head=head or None,
        target_branch=environ.get("GITHUB_BASE_REF") or None,
        test_merge=environ.get("GITHUB_SHA", "HEAD") if on_test_merge else None,
    )
