"""Sends a submission where its kind belongs: the pull request, the tracking issue, the store."""

import logging
from collections.abc import Sequence

from perfgate.errors import RunError
from perfgate.github.client import Client
from perfgate.github.gate import state_of
from perfgate.github.ledger import as_attempt
from perfgate.github.messages import fit, verdict_message, write_summary
from perfgate.github.plan import expectations_of, unmet
from perfgate.github.pulls import merged_pull_requests
from perfgate.github.strictness import strictly
from perfgate.github.submission import Submission
from perfgate.github.thread import read_acceptances
from perfgate.github.tracking import issue_body, publish_sweep
from perfgate.github.verdict import first_ledger, judge_ledger, publish_check
from perfgate.judge import judge_runs, sweep_changes
from perfgate.records import Acceptance, Report, RunKind
from perfgate.render import render_markdown
from perfgate.store import open_store

log = logging.getLogger(__name__)


def publish(client: Client, submission: Submission, store: str | None) -> Report | None:
    """The report that was published, or None where there was no verdict to give."""
    kind = _kind(submission)
    if kind is None:
        log.info("the run measured nothing, so there is nothing to publish")
        return None
    inherited: list[Acceptance] = []

    def inherit() -> tuple[Acceptance, ...]:
        inherited.extend(_inherited_acceptances(client, submission))
        return tuple(inherited)

    # Recording comes last, so that it cannot hold up the gate, and happens even if GitHub is down.
    try:
        if kind is RunKind.CHECK:
            report = publish_check(client, submission, inherit)
        else:
            report = _post(client, submission, kind)
    except RunError:
        _record(submission, store, inherited)
        raise
    _record(submission, store, inherited)
    return report


def preview(submission: Submission) -> tuple[Report, str]:
    """The report, and what `publish` would send if GitHub held nothing yet. It asks nothing."""
    origin, kind = submission.origin, _kind(submission) or RunKind.CHECK
    if kind is not RunKind.CHECK:
        report = _judge(submission, kind)
        changes = sweep_changes(None, report)
        if kind is RunKind.SWEEP and origin.trusted and changes.new:
            body = issue_body(submission, report, changes, is_first=True)
            return report, f"Tracking issue in {submission.job.repository}:\n\n{body}"
        return report, f"Job summary:\n\n{render_markdown(report)}"
    pull = origin.pull_request
    ledger, report = judge_ledger(first_ledger(submission, pull), submission, pull)
    heading = f"Gate on {origin.commit} in {submission.job.repository}: {state_of(report.verdict)}"
    if not origin.is_pull_request:
        return report, f"{heading}\n\n{fit(report, submission.url)}"
    comment = verdict_message(report, ledger, submission.url).comment
    number = pull.number if pull else "with that head"
    return report, f"{heading}\nComment on pull request {number}:\n\n{comment}"


def _post(client: Client, submission: Submission, kind: RunKind) -> Report:
    report = _judge(submission, kind)
    write_summary(submission.job.summary_path, report, submission.reports_url)
    if kind is RunKind.SWEEP and submission.origin.trusted:
        # A job that publishes for itself, and is told of no other runner, cannot know of them.
        knows_all = submission.runners or submission.inputs.planned or submission.inputs.runners
        is_whole = submission.origin.relayed and not report.problems
        names = [runner.name for runner in report.runners] if knows_all or is_whole else []
        publish_sweep(client, submission, report, names)
    return report


def _kind(submission: Submission) -> RunKind | None:
    """What the run was for; the event has to say so where no report arrived."""
    origin, delivery = submission.origin, submission.delivery
    if origin.is_change:
        return RunKind.CHECK
    if origin.is_running or origin.was_skipped:
        return None
    if delivery.runs:
        return delivery.runs[0].kind
    if origin.event_name == "schedule":
        return RunKind.SWEEP
    ended_well = origin.relayed is not None and not submission.problems
    if origin.event_name == "push":
        # Merged code decided by the same path rules that there was nothing to measure.
        has_rules = submission.inputs.planned or submission.inputs.ignore_paths
        return None if ended_well and origin.trusted and has_rules else RunKind.CHECK
    if ended_well:
        return None
    raise RunError(f"no report arrived; see why at {submission.reports_url}")


def _judge(submission: Submission, kind: RunKind) -> Report:
    runs, problems = submission.delivery.runs, submission.problems
    if kind is not RunKind.SWEEP:  # a refresh may be asked of one kind of runner alone
        return judge_runs(runs, problems=problems)
    plan = submission.plan(submission.rules_commit(None, None))
    report = judge_runs(
        runs,
        runners=(*submission.runners, *(runner.name for runner in plan.runners)),
        problems=(*problems, *unmet(expectations_of(plan, kind), runs)),
    )
    return strictly(report) if plan.strict else report


def _inherited_acceptances(client: Client, submission: Submission) -> tuple[Acceptance, ...]:
    """What was accepted in the pull requests that a queue entry or a push brings in."""
    origin, runs = submission.origin, submission.delivery.runs
    if origin.queued_pull_request:
        return read_acceptances(client, [origin.queued_pull_request])
    if origin.event_name == "push" and runs:
        base = submission.delivery.base
        return read_acceptances(client, merged_pull_requests(client, base, origin.commit))
    return ()


def _record(
    submission: Submission, location: str | None, acceptances: Sequence[Acceptance]
) -> None:
    origin, runs, checkout = submission.origin, submission.delivery.runs, submission.checkout
    if not location:
        return
    if not origin.trusted:
        log.info("only runs of the default branch are recorded, and this is none")
    elif any(run.head.commit != origin.commit for run in runs):
        log.warning("not recorded: the reports did not measure %s", origin.commit[:7])
    elif runs:
        if origin.event_name == "push":
            runs = tuple(as_attempt(run) if run.kind is RunKind.CHECK else run for run in runs)
        if any(run.head.dirty for run in runs):
            log.warning("a run had uncommitted changes, so it is not recorded")
        with open_store(location, checkout.zoos[0].parent, checkout.environ) as store:
            pins = store.record(judge_runs(runs, acceptances=acceptances), acceptances)
        pinned = sum(len(pin.run.cases) for pin in pins)
        log.info("the store is up to date; baselines set: %d", pinned)
