"""`perfgate bisect`: find the first commit that is slower or wrong."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from perfgate.cli import options
from perfgate.cli.cache import using_caches
from perfgate.cli.terminal import show
from perfgate.errors import PerfgateError, RunError, UsageError

if TYPE_CHECKING:
    from perfgate.jobs.bisect import Answer
    from perfgate.records import Report


@using_caches()
def bisect(
    good: Annotated[str, typer.Option(metavar="REF", help="A commit from before the fault.")],
    bad: Annotated[
        str, typer.Option(metavar="REF", help="A later one that is slower or wrong.")
    ] = "HEAD",
    zoo: options.ZooOption = options.DEFAULT_ZOO,
    suite: options.SuiteOption = None,
    models: options.ModelsOption = None,
    target: options.TargetOption = options.TargetChoice.AUTO,
    runner: options.RunnerOption = None,
    out: options.OutOption = options.DEFAULT_OUT,
    location: options.StoreOption = None,
) -> None:
    """Find the first commit that is slower or wrong, and print its hash last.

    Commits that do not run are skipped. After an interruption, the same command resumes. Exits 0
    with an answer, 2 if the bad commit is no worse, and 3 if the two cannot be compared.
    """
    from perfgate.cli.progress import open_progress
    from perfgate.jobs.bisect import Answer, BisectRequest, run_bisect
    from perfgate.records import Shard
    from perfgate.render import write_report
    from perfgate.store import open_store

    options.check_report_out(out)
    request = BisectRequest(
        good=good,
        bad=bad,
        zoo=zoo,
        suite=suite,
        patterns=tuple(models or ()),
        shard=Shard(),
        target=target,
        runner=runner,
        causes_out=out,
    )
    try:
        with open_store(location, zoo.parent, os.environ) as store, open_progress() as progress:
            found = run_bisect(request, store, os.environ, progress)
    except KeyboardInterrupt:
        raise RunError("interrupted; run the same command again to resume") from None
    if not isinstance(found, Answer):
        write_report(found, out)
        raise _nothing_to_find(found, good, bad)
    show(_describe(found))
    write_report(found.culprit.report, out)
    show(f"Report: {out / 'report.md'}")
    show(found.culprit.commit)


def _nothing_to_find(report: "Report", good: str, bad: str) -> PerfgateError:
    from perfgate.records import SpeedStatus

    settled = (SpeedStatus.UNCHANGED, SpeedStatus.FASTER)
    doubts = [
        f"{row.id}: {row.speed.reason}" for row in report.cases if row.speed.status not in settled
    ]
    if len(doubts) == len(report.cases):
        cause = next(iter([*doubts, *report.problems]))
        return RunError(f"cannot compare {bad} with {good} ({cause}); choose two commits that run")
    doubt = f" (not compared: {doubts[0]})" if doubts else ""
    return UsageError(
        f"{bad} is neither slower nor wrong against {good}{doubt}; try an older --good"
    )


def _describe(answer: "Answer") -> str:
    from perfgate.render import render_summary
    from perfgate.render.figures import short_commit

    culprit = answer.culprit
    commit, last_good = short_commit(culprit.commit), short_commit(culprit.last_good)
    lines = [
        f"The check of {commit} against the last good commit, {last_good}:\n",
        f"{render_summary(culprit.report)}\n",
        f"First bad commit: {commit} {answer.subject}",
        *(f"Merged by {short_commit(each.hash)} {each.subject}" for each in answer.merges),
    ]
    if not culprit.is_confirmed:
        lines.append(
            "It does not show the fault by itself: earlier commits bear part of the loss, "
            "and this one took it past the limit."
        )
    if culprit.skipped:
        skipped = ", ".join(map(short_commit, culprit.skipped))
        lines.append(f"The fault may have begun in a skipped commit, which did not run: {skipped}")
    return "\n".join(lines)
