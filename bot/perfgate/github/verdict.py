"""Publishes a check: binds it to its pull request, judges it again, and posts comment and gate."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus

from perfgate.errors import RunError
from perfgate.github.binding import choose_pull, is_off_base, was_rightly_skipped
from perfgate.github.checkout import read_zoos
from perfgate.github.client import Client, GitHubError, RefusedError
from perfgate.github.gate import NoTurnError, Turn, announce_run, settle_gate, take_turn
from perfgate.github.journal import StatusEntry, TurnStep
from perfgate.github.ledger import Ledger, add_earlier, as_attempt, with_lost
from perfgate.github.messages import Message, unmeasured_message, verdict_message, write_summary
from perfgate.github.payloads import PullRequest
from perfgate.github.plan import expectations_of
from perfgate.github.pulls import find_pull_requests, has_been_skipped, lacks_commit
from perfgate.github.submission import Submission
from perfgate.github.thread import Thread, read_thread, write_thread
from perfgate.records import Acceptance, Report, RunKind

Inherit = Callable[[], tuple[Acceptance, ...]]

log = logging.getLogger(__name__)


def publish_check(client: Client, submission: Submission, inherit: Inherit) -> Report | None:
    """The report that was posted, or None where there was no verdict to give.

    `inherit` gives what was accepted in the pull requests that a queue entry or a push brings in.
    """
    origin, url = submission.origin, submission.url
    try:
        pulls, trouble = find_pull_requests(client, origin), None
    except GitHubError as error:
        pulls, trouble = [], error
    if origin.was_skipped or (origin.is_pull_request and not (pulls or trouble)):
        log.info("this run has no result for an open pull request")
        settle_gate(client, origin.commit, url, origin.run_id, origin.attempt)
        return None
    commit, run_id, attempt = origin.commit, origin.run_id, origin.attempt
    try:
        if origin.is_running:
            # A skipped run may have been settled already, and nothing would end this wait.
            if not has_been_skipped(client, run_id):
                announce_run(client, commit, submission.reports_url, pulls, run_id, attempt)
            return None
        with take_turn(client, commit, url, pulls, run_id=run_id, attempt=attempt) as turn:
            if trouble:
                raise GitHubError(f"could not look up the pull request: {trouble}")
            return _publish(turn, submission, pulls, inherit)
    except NoTurnError as error:
        return _publish_without_gate(client, submission, pulls, error)


def first_ledger(submission: Submission, pull: PullRequest | None) -> Ledger:
    """What this job alone knows."""
    origin, runs = submission.origin, submission.delivery.runs
    ledger = Ledger(
        commit=origin.commit,
        branch=pull.base_branch if pull else "",
        run_id=origin.run_id,
        attempt=origin.attempt,
        runs=tuple(map(as_attempt, runs)),
        runners=submission.runners,
        problems=submission.problems,
    )
    if runs and runs[0].kind is not RunKind.CHECK:
        return _refused(ledger, f"A {runs[0].kind} is no check of a change.")
    return ledger


def judge_ledger(
    ledger: Ledger, submission: Submission, pull: PullRequest | None
) -> tuple[Ledger, Report]:
    """The ledger with what its base expects of it, and the verdict by its base's rules."""
    base = submission.rules_commit(pull, ledger.base)
    plan = submission.plan(base)
    ledger = replace(ledger, expected=expectations_of(plan, RunKind.CHECK), strict=plan.strict)
    has_base_rules = ledger.runs and submission.origin.is_change
    zoos = read_zoos(submission.checkout, base, plan.zoos) if has_base_rules else {}
    return ledger, ledger.judge(zoos)


def post(
    turn: Turn, pull: PullRequest | None, thread: Thread | None, ledger: Ledger, message: Message
) -> None:
    """Enter the result in the journal, and then write the comment that it seals."""
    turn.record(
        StatusEntry(
            step=TurnStep.RESULT,
            run_id=ledger.run_id,
            attempt=ledger.attempt,
            pull=pull.number if pull else None,
            branch=ledger.branch,
            verdict=message.verdict,
            seal=message.seal,
            red=".".join(message.red),
            description=message.title,
        )
    )
    try:
        if thread:
            write_thread(turn.client, thread, ledger.commit, message)
    except RefusedError as error:
        # That is how the token was set up, or the conversation is locked. The gate still counts.
        log.warning("could not post the comment: %s%s", error, _fix(error, "pull-requests"))


def _publish(
    turn: Turn, submission: Submission, pulls: Sequence[PullRequest], inherit: Inherit
) -> Report | None:
    client, origin = turn.client, submission.origin
    pull = choose_pull(client, submission, pulls, turn.journal)
    ledger = _checked(client, first_ledger(submission, pull), submission, pull)
    result = turn.journal.result_for(pull)
    if result and pull and is_off_base(submission, pull):
        log.info("these reports are of another base than pull request %d has", pull.number)
        return None
    thread, unread = None, None
    try:
        thread = read_thread(client, pull.number, turn.journal) if pull else None
    except RefusedError as error:
        log.warning("could not read the comments: %s", error)
    except GitHubError as error:
        unread = error
    earlier = thread.ledger if thread else None
    if _is_superseded(ledger, earlier, result, has_died=bool(origin.bad_ending)):
        log.info("a later run has already reported on %s", origin.commit[:7])
        return None
    if was_rightly_skipped(client, submission, pull):
        ledger = replace(add_earlier(ledger, earlier, origin), runs=(), runners=(), outdated=())
        # Nobody needs a first comment about it, but an older commit's must not stay.
        commented = thread if thread and thread.comments else None
        post(turn, pull, commented, ledger, unmeasured_message(ledger, submission.url))
        report = None
    else:
        ledger = add_earlier(replace(ledger, acceptances=inherit()), earlier, origin)
        ledger = with_lost(ledger, earlier, result)
        ledger, report = judge_ledger(ledger, submission, pull)
        write_summary(submission.job.summary_path, report, submission.reports_url)
        post(turn, pull, thread, ledger, verdict_message(report, ledger, submission.url))
    if unread:
        raise RunError(f"could not read the comments: {unread}")
    return report


def _checked(
    client: Client, ledger: Ledger, submission: Submission, pull: PullRequest | None
) -> Ledger:
    """The ledger, without its runs if they measured something else than this change."""
    origin = submission.origin
    measured = next((run.head.commit for run in ledger.runs if run.head.commit), None)
    if origin.is_change and measured and lacks_commit(client, measured, origin.commit):
        problem = f"The reports measured {measured[:7]}, which lacks commit {origin.commit[:7]}."
        return _refused(ledger, problem)
    if pull and ledger.base and is_off_base(submission, pull):
        return _refused(
            ledger,
            f"The reports compared with {ledger.base[:7]}, which is not this pull request's base; "
            "if no new run is under way, close and reopen it.",
        )
    return ledger


def _is_superseded(
    ledger: Ledger, earlier: Ledger | None, result: StatusEntry | None, *, has_died: bool
) -> bool:
    """Whether a later run has reported, to which this one has nothing to add."""
    known = earlier if earlier and earlier.commit == ledger.commit else result
    if not (known and known.run_id and ledger.run_id):
        return False
    if (known.run_id, known.attempt) <= (ledger.run_id, ledger.attempt):
        return False
    return has_died or not (isinstance(known, Ledger) and ledger.has_base_of(known))


def _publish_without_gate(
    client: Client, submission: Submission, pulls: Sequence[PullRequest], error: NoTurnError
) -> Report | None:
    """Show what this job alone knows, wherever that overwrites nothing that is remembered."""
    origin, pull = submission.origin, pulls[0] if len(pulls) == 1 else None
    message = f"could not set the gate: {error}{_fix(error, 'statuses')}"
    if origin.is_running or not (submission.delivery.runs or submission.problems):
        raise RunError(message)
    ledger, report = judge_ledger(first_ledger(submission, pull), submission, pull)
    summarised = write_summary(submission.job.summary_path, report, submission.reports_url)
    commented = False
    with suppress(GitHubError):
        if pull and (thread := read_thread(client, pull.number)).ledger is None:
            comment = verdict_message(report, ledger, submission.url)
            commented = write_thread(client, thread, origin.commit, comment)
    # A fork's own job is read-only by design. Its summary stands, and a trusted job posts.
    is_read_only = error.status == HTTPStatus.FORBIDDEN and not commented
    if not (is_read_only and summarised and origin.pull_request):
        raise RunError(message)
    log.warning("%s", message)
    return report


def _fix(error: GitHubError, scope: str) -> str:
    if error.status != HTTPStatus.FORBIDDEN:
        return ""
    return f"; the token needs `{scope}: write`, which a fork gets only through workflow_run"


def _refused(ledger: Ledger, problem: str) -> Ledger:
    return replace(ledger, runs=(), problems=(*ledger.problems, problem))
