"""Answers `/perfgate rerun` and `/perfgate accept SHA REASON` in a pull request's comments."""

import logging
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from urllib.parse import quote

from perfgate.errors import UsageError
from perfgate.github.checkout import Checkout, find_base, read_zoos
from perfgate.github.client import Client, GitHubError, RefusedError
from perfgate.github.comment import MAX_BODY_BYTES, keep_comment, own_comments
from perfgate.github.events import Job
from perfgate.github.ledger import Ledger, hide_ledger
from perfgate.github.messages import verdict_messages, write_summary
from perfgate.github.payloads import Event, Permission, PullRequest
from perfgate.github.strictness import to_review
from perfgate.github.thread import Thread, read_thread, write_thread
from perfgate.github.verdict import post
from perfgate.judge import accept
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


def answer(client: Client, job: Job, checkout: Checkout, command: Command) -> None:
    """Carry the command out, or tell its author why not."""
    if not _may_write(client, command.author):
        # No reply, or anybody could make the bot write.
        log.warning("%s has no write access, so the command is ignored", command.author)
        _react(client, command, "-1")
        return
    try:
        match command.words:
            case ["rerun"]:
                _rerun(client, command)
            case ["accept", sha, *reason] if reason:
                _accept(client, job, checkout, command, sha.lower(), " ".join(reason))
            case _:
                raise UsageError(_USAGE)
    except UsageError as refusal:
        log.warning("%s", refusal.message)
        _reply(client, command, f"Not done: {text(refusal.message)}.")
    else:
        _react(client, command, "+1")


def _rerun(client: Client, command: Command) -> None:
    # A re-run keeps its commit and its read-only token, so a later push cannot slip into it.
    _, _, ledger = _newest_results(client, command)
    if ledger.run_id is None:
        raise UsageError("no workflow run is known for this commit; push again")
    try:
        client.send("POST", f"actions/runs/{ledger.run_id}/rerun")
    except RefusedError as error:
        raise UsageError(f"GitHub refused the re-run: {error}") from None
    log.info("started run %d again", ledger.run_id)


def _accept(
    client: Client, job: Job, checkout: Checkout, command: Command, sha: str, reason: str
) -> None:
    pull, thread, ledger = _newest_results(client, command)
    if not (re.fullmatch(r"[0-9a-f]{7,64}", sha) and ledger.commit.startswith(sha)):
        raise UsageError(f"the newest commit is {ledger.commit}; read its results and name it")
    zoos = read_zoos(checkout, find_base(checkout, pull, ledger.base), _zoo_paths(ledger, checkout))
    shown_report = ledger.judge(zoos)
    acceptance = accept(
        shown_report,
        pull_request=pull.number,
        commit=ledger.commit,
        author=command.author,
        reason=reason[:MAX_REASON_CHARACTERS],
        at=datetime.now(UTC),
        reviewed=to_review(shown_report) if ledger.strict else (),
    )
    if any(_covers(old, acceptance) for old in ledger.acceptances):
        raise UsageError("these results were already accepted")
    ledger = replace(ledger, acceptances=(*ledger.acceptances, acceptance))
    report = ledger.judge(zoos)
    if not ledger.trimmed:
        write_summary(job.summary_path, report, None)
        post(client, thread, *verdict_messages(report, ledger, job.url))
        return
    shown = thread.comments[0].body.rstrip().rpartition("\n")[0]
    state = hide_ledger(ledger, report, max_bytes=MAX_BODY_BYTES - len(shown.encode()) - 1)
    write_thread(client, thread, ledger.commit, f"{shown}\n{state}")
    _reply(
        client,
        command,
        "Accepted. The results were too many to keep: `/perfgate rerun` applies it.",
    )


def _covers(old: Acceptance, new: Acceptance) -> bool:
    return set(new.regressions) <= set(old.regressions) and set(new.reviewed) <= set(old.reviewed)


def _zoo_paths(ledger: Ledger, checkout: Checkout) -> list[str]:
    return [each.zoo for each in ledger.expected] or [checkout.zoo_from_root]


def _newest_results(client: Client, command: Command) -> tuple[PullRequest, Thread, Ledger]:
    pull = client.get(PullRequest, f"pulls/{command.pull_request}")
    thread = read_thread(client, pull.number)
    if thread.error:
        raise thread.error
    ledger = thread.ledger
    if ledger is None or ledger.commit != pull.head.sha:
        raise UsageError(f"there are no results for {pull.head.sha[:7]} yet; wait for them")
    return pull, thread, ledger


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
