"""Answers `/perfgate rerun` and `/perfgate accept SHA REASON` in a pull request's comments."""

import logging
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from urllib.parse import quote

from perfgate.errors import UsageError
from perfgate.github.checkout import JobCheckout, find_base, read_zoos
from perfgate.github.client import Client, GitHubError, RefusedError
from perfgate.github.comment import keep_comment, own_comments
from perfgate.github.events import PublishingJob
from perfgate.github.gate import take_turn
from perfgate.github.journal import Journal, read_journal
from perfgate.github.ledger import Ledger, with_lost
from perfgate.github.messages import verdict_message, write_summary
from perfgate.github.payloads import Event, Permission, PullRequest
from perfgate.github.rerun import Rerun, start_rerun
from perfgate.github.strictness import to_review
from perfgate.github.thread import Thread, read_thread
from perfgate.github.verdict import post
from perfgate.judge import accept, regressions
from perfgate.records import Acceptance
from perfgate.render import text

MAX_REASON_CHARACTERS = 300
_WRITE_PERMISSIONS = ("write", "admin", "owner")  # Gitea's word for an owner is its own
_USAGE = "write /perfgate rerun, or /perfgate accept SHA REASON"

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Command:
    """`words` follow `/perfgate` on the comment's first line."""

    words: tuple[str, ...]
    author: str
    pull_request: int
    comment_id: int


def find_command(event: Event) -> Command | None:
    """Only a new comment counts: an edit can be made by someone other than the author."""
    issue, comment = event.issue, event.comment
    if event.action != "created" or not (issue and issue.pull_request and comment and comment.user):
        return None
    first, *words = comment.body.strip().partition("\n")[0].split() or [""]
    if first != "/perfgate":
        return None
    return Command(
        words=tuple(words),
        author=comment.user.login,
        pull_request=issue.number,
        comment_id=comment.id,
    )


def answer(
    client: Client, job: PublishingJob, checkout: JobCheckout, command: Command
) -> Rerun | None:
    """Carry the command out, or tell its author why not. Gives the re-run that it started."""
    if not _may_write(client, command.author):
        # No reply, or anybody could make the bot write.
        log.warning("%s has no write access, so the command is ignored", command.author)
        _react(client, command, "-1")
        return None
    rerun = None
    try:
        match command.words:
            case ["rerun"]:
                rerun = start_rerun(
                    client, client.get(PullRequest, f"pulls/{command.pull_request}")
                )
            case ["accept", sha, *reason] if reason:
                _accept(client, job, checkout, command, sha.lower(), " ".join(reason))
            case _:
                raise UsageError(_USAGE)
    except UsageError as refusal:
        log.warning("%s", refusal.message)
        _reply(client, command, f"Not done: {text(refusal.message)}.")
    else:
        _react(client, command, "+1")
    return rerun


def _accept(
    client: Client,
    job: PublishingJob,
    checkout: JobCheckout,
    command: Command,
    sha: str,
    reason: str,
) -> None:
    pull = client.get(PullRequest, f"pulls/{command.pull_request}")
    journal = read_journal(client, pull.head.sha)
    thread = read_thread(client, pull.number, journal)
    shown = _ledger_of(pull, thread, journal)
    if not (re.fullmatch(r"[0-9a-f]{7,64}", sha) and shown.commit.startswith(sha)):
        raise UsageError(f"the newest commit is {shown.commit}; read its results and name it")
    zoos = read_zoos(checkout, find_base(checkout, pull, shown.base), _zoo_paths(shown, checkout))
    report = shown.judge(zoos)
    added: tuple[Acceptance, ...] = ()
    if regressions(report) or not shown.lost:
        acceptance = accept(
            report,
            pull_request=pull.number,
            commit=shown.commit,
            author=command.author,
            reason=reason[:MAX_REASON_CHARACTERS],
            at=datetime.now(UTC),
            reviewed=to_review(report) if shown.strict else (),
        )
        if not any(_covers(old, acceptance) for old in shown.acceptances):
            added = (acceptance,)
    if not (added or shown.lost):
        raise UsageError("these results were already accepted")
    url = job.url or f"{job.home}/pull/{pull.number}"
    with take_turn(client, shown.commit, url, [pull]) as turn:
        # Results that came in meanwhile stay, and are not among what was accepted.
        thread = read_thread(client, pull.number, turn.journal)
        ledger = _ledger_of(pull, thread, turn.journal)
        lost = tuple(mark for mark in ledger.lost if mark not in shown.lost)
        ledger = replace(ledger, acceptances=(*ledger.acceptances, *added), lost=lost)
        report = ledger.judge(zoos)
        write_summary(job.summary_path, report, None)
        post(turn, pull, thread, ledger, verdict_message(report, ledger, job.url))
    if ledger.trimmed:
        reply = "Accepted. The results were too many to keep: `/perfgate rerun` applies it."
        _reply(client, command, reply)


def _ledger_of(pull: PullRequest, thread: Thread, journal: Journal) -> Ledger:
    """The ledger of the pull request's present head and base."""
    ledger, result = thread.ledger, journal.result_for(pull)
    if not (ledger and ledger.is_of(pull)):
        fix = "bring them back with /perfgate rerun" if result else "wait for them"
        raise UsageError(f"there are no results for {pull.head.sha[:7]} yet; {fix}")
    return with_lost(ledger, None, result)


def _covers(old: Acceptance, new: Acceptance) -> bool:
    return set(new.regressions) <= set(old.regressions) and set(new.reviewed) <= set(old.reviewed)


def _zoo_paths(ledger: Ledger, checkout: JobCheckout) -> list[str]:
    return [each.zoo for each in ledger.expected] or list(checkout.zoos_from_root)


def _may_write(client: Client, login: str) -> bool:
    # `author_association` in the event misreports private members, so GitHub is asked.
    try:
        found = client.get(Permission, f"collaborators/{quote(login, safe='')}/permission")
    except RefusedError as error:
        log.warning("could not read the permission of %s: %s", login, error)
        return False
    return found.permission in _WRITE_PERMISSIONS


def _react(client: Client, command: Command, content: str) -> None:
    try:
        client.send("POST", f"issues/comments/{command.comment_id}/reactions", {"content": content})
    except GitHubError as error:
        log.warning("could not react to the command: %s", error)


def _reply(client: Client, command: Command, markdown: str) -> None:
    marker = f"<!-- perfgate:reply:{command.comment_id} -->"
    existing = own_comments(client, command.pull_request, marker)
    keep_comment(client, command.pull_request, f"{marker}\n{markdown}\n", existing)
