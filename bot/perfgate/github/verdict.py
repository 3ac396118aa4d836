"""Publishes a check: binds it to its commit, judges it again, and posts comment and gate."""

import logging
from dataclasses import replace
from http import HTTPStatus

from perfgate.errors import RunError
from perfgate.github.checkout import find_base, read_zoos
from perfgate.github.client import Client, GitHubError, RefusedError
from perfgate.github.expectations import expectations_of
from perfgate.github.gate import Gate, set_gate
from perfgate.github.ignored import is_ignored, named_paths
from perfgate.github.ledger import Ledger, add_earlier
from perfgate.github.messages import unmeasured_messages, verdict_messages, write_summary
from perfgate.github.payloads import PullRequest
from perfgate.github.pulls import changed_files, find_pull_request, lacks_commit
from perfgate.github.submission import Submission
from perfgate.github.thread import Thread, read_ledger, read_thread, write_thread
from perfgate.records import Acceptance, Report, Run, RunKind

log = logging.getLogger(__name__)


def publish_check(
    client: Client, submission: Submission, acceptances: tuple[Acceptance, ...]
) -> Report | None:
    """The report that was posted, or None where there was no verdict to give."""
    origin = submission.origin
    ledger = replace(first_ledger(submission), acceptances=acceptances)
    pull = origin.pull_request
    if origin.relayed and origin.is_pull_request:
        try:
            pull = find_pull_request(client, origin.relayed, submission.delivery.base_commits)
        except GitHubError as error:
            ledger = _with_problem(ledger, f"The pull request could not be looked up: {error}.")
        else:
            if pull is None:
                log.info("no open pull request has %s as its head any more", origin.commit[:7])
                return None
    thread = read_thread(client, pull.number) if pull else None
    earlier = read_ledger(client, thread, origin.commit)
    if earlier and earlier.is_newer_than(origin) and origin.bad_ending:
        log.info("a later run has already reported on %s", origin.commit[:7])
        return None
    if _was_rightly_skipped(client, submission, pull):
        nothing = Ledger(commit=origin.commit, acceptances=earlier.acceptances if earlier else ())
        # Nobody needs a first comment about it, but an older commit's must not stay.
        commented = thread if thread and thread.comments else None
        post(client, commented, *unmeasured_messages(nothing, submission.url))
        return None

    if origin.is_change and (stray := _stray_commit(client, ledger.runs, origin.commit)):
        problem = f"The reports measured {stray[:7]}, which lacks commit {origin.commit[:7]}."
        ledger = _with_problem(replace(ledger, runs=()), problem)
    ledger = add_earlier(ledger, earlier, origin)
    ledger, report = judge_ledger(ledger, submission, pull)
    summarised = write_summary(submission.job.summary_path, report, submission.reports_url)
    # A fork's own job is read-only by design. Its summary stands, and a trusted job posts.
    excused = summarised and origin.pull_request is not None
    post(client, thread, *verdict_messages(report, ledger, submission.url), excused=excused)
    return report


def first_ledger(submission: Submission) -> Ledger:
    """What this job alone knows."""
    origin, runs = submission.origin, submission.delivery.runs
    ledger = Ledger(
        commit=origin.commit,
        run_id=origin.run_id,
        attempt=origin.attempt,
        runs=runs,
        runners=submission.runners,
        problems=submission.problems,
    )
    if runs and runs[0].kind is not RunKind.CHECK:
        return _with_problem(replace(ledger, runs=()), f"A {runs[0].kind} is no check of a change.")
    return ledger


def judge_ledger(
    ledger: Ledger, submission: Submission, pull: PullRequest | None
) -> tuple[Ledger, Report]:
    """The ledger with what its base expects of it, and the verdict by its base's rules."""
    origin, checkout = submission.origin, submission.checkout
    base = _rules_commit(submission, pull, ledger.base)
    plan = submission.plan(base)
    ledger = replace(ledger, expected=expectations_of(plan, RunKind.CHECK), strict=plan.strict)
    zoos = read_zoos(checkout, base, plan.zoos) if ledger.runs and origin.is_change else {}
    return ledger, ledger.judge(zoos)


def _rules_commit(
    submission: Submission, pull: PullRequest | None, measured: str | None
) -> str | None:
    """For a change that is its base. Merged code follows its own rules."""
    origin, clone = submission.origin, submission.checkout.clone
    if pull:
        return find_base(submission.checkout, pull, measured)
    commit = origin.base_commit if origin.is_change else origin.commit
    return clone.obtain(commit) if clone and commit else None


def post(
    client: Client, thread: Thread | None, comment: str, gate: Gate, *, excused: bool = False
) -> None:
    """Write both, so that one's failure does not lose the other.

    `excused` lets a token that may write neither pass with a warning.
    """
    commented = False
    try:
        if thread:
            commented = write_thread(client, thread, gate.commit, comment)
    except GitHubError as error:
        log.warning("could not post the comment: %s%s", error, _fix(error, "pull-requests"))
    try:
        set_gate(client, gate)
    except GitHubError as error:
        message = f"could not set the gate: {error}{_fix(error, 'checks')}"
        # A refusal is how the token was set up. Any other fault is worth running the job again.
        is_enough = commented or (excused and _is_forbidden(error))
        if not (is_enough and isinstance(error, RefusedError)):
            raise RunError(message) from None
        log.warning("%s", message)
    else:
        log.info("set the gate of %s to %s", gate.commit[:7], gate.conclusion)


def _fix(error: GitHubError, scope: str) -> str:
    if not _is_forbidden(error):
        return ""
    return f"; the token needs `{scope}: write`, which a fork gets only through workflow_run"


def _is_forbidden(error: GitHubError) -> bool:
    return isinstance(error, RefusedError) and error.status == HTTPStatus.FORBIDDEN


def _was_rightly_skipped(client: Client, submission: Submission, pull: PullRequest | None) -> bool:
    if submission.delivery.runs or submission.delivery.unreadable or submission.origin.bad_ending:
        return False
    head, clone = submission.origin.commit, submission.checkout.clone
    announced = pull.base.sha if pull and pull.base else submission.origin.base_commit
    if announced is None:
        return False
    if clone and (newest := _rules_commit(submission, pull, None)) and clone.obtain(head):
        # The planner saw a test merge into one of these, or into a commit between them.
        merges = {base: clone.merged_tree(base, head) for base in (newest, announced)}
        if any(merges.values()):
            return any(
                merged and submission.plan(base).skips(clone, base, merged)
                for base, merged in merges.items()
            )
    globs = submission.plan(None).ignore_paths
    paths = changed_files(client, announced, head) if globs else None
    return paths is not None and is_ignored(paths, globs, _named_on_disk(submission))


def _named_on_disk(submission: Submission) -> set[str]:
    clone = submission.checkout.clone
    commit = clone and clone.resolve("HEAD")
    return named_paths(clone, commit, submission.plan(None).zoos) if clone and commit else set()


def _stray_commit(client: Client, runs: tuple[Run, ...], commit: str) -> str | None:
    """The measured commit, if it is neither `commit` nor a test merge of it."""
    measured = next((run.head.commit for run in runs if run.head.commit), None)
    return measured if measured and lacks_commit(client, measured, commit) else None


def _with_problem(ledger: Ledger, problem: str) -> Ledger:
    return replace(ledger, problems=(*ledger.problems, problem))
