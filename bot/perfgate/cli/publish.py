"""`perfgate publish`: post reports to GitHub, record trusted runs, and answer chat commands."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfgate.cli import options
from perfgate.cli.terminal import show, warn
from perfgate.errors import UsageError

if TYPE_CHECKING:
    from perfgate.github.client import Client
    from perfgate.github.delivery import Delivery
    from perfgate.github.events import PublishingJob
    from perfgate.records import Report


def publish(
    reports: Annotated[
        list[Path] | None,
        typer.Argument(metavar="REPORT...", help="report.json files, or folders that hold them."),
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(metavar="FOLDER|git:BRANCH", help="Record runs of the default branch here."),
    ] = None,
    runners: Annotated[
        list[str] | None,
        typer.Option(
            "--expect-runner", metavar="LABEL", help="Fail unless this one reports. Repeatable."
        ),
    ] = None,
    ignore_paths: Annotated[
        list[str] | None,
        typer.Option(
            "--ignore-path",
            metavar="GLOB",
            help="Expect no report of a change to such files alone. Repeatable.",
        ),
    ] = None,
    planned: Annotated[
        bool,
        typer.Option("--planned", help="Expect what the base's .github/perfgate.yml plans."),
    ] = False,
    listed_runners: Annotated[
        str | None,
        typer.Option(
            "--runners", metavar="JSON", help="Expect these runners, in place of that file's."
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Make the gate red, and exit 1, on review too.")
    ] = False,
    author: Annotated[
        str | None,
        typer.Option(
            metavar="LOGIN", help="The account behind the token, if it is a GitHub App's."
        ),
    ] = None,
    wait: Annotated[
        bool,
        typer.Option("--wait", help="After /perfgate rerun, wait for that run and give its id."),
    ] = False,
    run_id: Annotated[
        int | None,
        typer.Option("--run", metavar="ID", help="The reports are those of this workflow run."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what would be sent. Needs no token.")
    ] = False,
    zoo: options.ZoosOption = options.DEFAULT_ZOOS,
) -> None:
    """Merge reports, and post the comment, the gate, the summary or the sweep's issue.

    Reads the GITHUB_* variables. On issue_comment it needs no REPORT, and answers the chat command.
    Exits 0 on pass or review, 1 if the gate failed, 2 on bad input, and 3 if it could not post.
    """
    from perfgate.github import publishing
    from perfgate.github.checkout import find_checkout
    from perfgate.github.delivery import read_delivery
    from perfgate.github.events import find_origin, read_job, relayed_origin
    from perfgate.github.payloads import WorkflowRun
    from perfgate.github.plan import StepInputs
    from perfgate.github.submission import Submission
    from perfgate.workflow_settings import parse_runners

    environ = os.environ
    with _logging_to_stderr():
        if environ.get("GITHUB_EVENT_NAME") == "issue_comment" and run_id is None:
            _answer_command(environ, zoo, author, wait=wait, dry_run=dry_run)
            return
        if not reports:
            raise UsageError("name a report: perfgate publish reports/latest")
        delivery = read_delivery(reports)
        if dry_run and not environ.get("GITHUB_EVENT_NAME"):
            _exit(_preview_outside_ci(delivery, runners or [], strict=strict), delivery.problems)
            return
        job = read_job(environ)
        if run_id is None:
            origin = find_origin(job)
        elif dry_run:
            raise UsageError("--run has to ask GitHub, and --dry-run asks nothing; leave one out")
        else:
            run = _connect(environ, job, author).get(WorkflowRun, f"actions/runs/{run_id}")
            origin = relayed_origin(run, job.event.repository)
        offline = {"GIT_ALLOW_PROTOCOL": "none"} if dry_run else {}
        checkout = find_checkout(zoo, job, {**environ, **offline})
        submission = Submission(
            job=job,
            origin=origin,
            delivery=delivery,
            checkout=checkout,
            inputs=StepInputs(
                zoos=checkout.zoos_from_root,
                planned=planned,
                runners=parse_runners(listed_runners) if listed_runners else (),
                ignore_paths=tuple(ignore_paths or ()),
                strict=strict,
            ),
            runners=tuple(runners or ()),
        )
        report: Report | None
        if dry_run:
            report, sent = publishing.preview(submission)
            show(sent)
        else:
            report = publishing.publish(_connect(environ, job, author), submission, store)
            _show_verdict(report)
        # A run that died leaves no files, which is no mistake of the caller's.
        _exit(report, delivery.unreadable if submission.origin.bad_ending else delivery.problems)


def _answer_command(
    environ: Mapping[str, str], zoo: list[Path], author: str | None, *, wait: bool, dry_run: bool
) -> None:
    from perfgate.github.checkout import find_checkout
    from perfgate.github.commands import answer, find_command
    from perfgate.github.events import read_job
    from perfgate.github.rerun import await_rerun

    job = read_job(environ)
    command = find_command(job.event)
    if command is None:
        show("Nothing to do: this is no new /perfgate comment on a pull request.")
    elif dry_run:
        show(f"Would answer {command.author}: /perfgate {' '.join(command.words)}")
    else:
        client = _connect(environ, job, author)
        rerun = answer(client, job, find_checkout(zoo, job, environ), command)
        if rerun and wait:
            await_rerun(client, job, rerun)
            show(f"Run {rerun.run_id} has ended; publish its reports with --run {rerun.run_id}")
            if outputs := environ.get("GITHUB_OUTPUT"):
                with Path(outputs).open("a", encoding="utf-8") as file:
                    file.write(f"run={rerun.run_id}\n")


def _preview_outside_ci(delivery: "Delivery", runners: list[str], *, strict: bool) -> "Report":
    from perfgate.github.messages import fit
    from perfgate.github.strictness import strictly
    from perfgate.judge import judge_runs

    report = judge_runs(delivery.runs, runners=runners, problems=delivery.problems)
    report = strictly(report) if strict else report
    show(fit(report, None))
    return report


def _connect(environ: Mapping[str, str], job: "PublishingJob", author: str | None) -> "Client":
    from perfgate.github.client import ACTIONS_LOGIN, Client

    token = environ.get("GITHUB_TOKEN", "").strip()
    return Client(job.api_url, job.repository, token, author or ACTIONS_LOGIN)


def _show_verdict(report: "Report | None") -> None:
    from perfgate.render import headline, why

    if report:
        show(f"{headline(report)}\n{why(report)}")


def _exit(report: "Report | None", bad_input: tuple[str, ...]) -> None:
    from perfgate.records import Verdict

    if report and bad_input:
        raise UsageError("\n".join(bad_input))
    if report and report.verdict is Verdict.FAIL:
        raise typer.Exit(1)


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(f"{'warning: ' if record.levelno >= logging.WARNING else ''}{record.getMessage()}")


@contextmanager
def _logging_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("perfgate.github"), _Stderr()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
