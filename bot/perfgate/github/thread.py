"""A pull request's conversation, as far as it is ours: the one comment, and the ledger in it."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace

from perfgate.github.client import Client, GitHubError
from perfgate.github.comment import keep_comment, own_comments
from perfgate.github.gate import find_check_run
from perfgate.github.hidden import reveal
from perfgate.github.ledger import Ledger
from perfgate.github.messages import MARKER
from perfgate.github.payloads import Comment
from perfgate.github.pulls import has_moved_on
from perfgate.records import Acceptance

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Thread:
    """`comments` are ours. If they could not be listed, `error` says why."""

    number: int
    comments: tuple[Comment, ...] = ()
    error: GitHubError | None = None

    @property
    def ledger(self) -> Ledger | None:
        return reveal(Ledger, self.comments[0].body) if self.comments else None


def read_thread(client: Client, number: int) -> Thread:
    try:
        return Thread(number, tuple(own_comments(client, number, MARKER)))
    except GitHubError as error:
        return Thread(number, error=error)


def write_thread(client: Client, thread: Thread, commit: str, body: str) -> bool:
    """Make `body` the comment. False if `commit` is no longer the pull request's newest."""
    if thread.error:
        raise thread.error  # a new comment might be a second one
    if has_moved_on(client, thread.number, commit):
        log.info("%s is no longer the newest commit, so the comment is left alone", commit[:7])
        return False
    keep_comment(client, thread.number, body, thread.comments)
    log.info("updated the comment on pull request %d", thread.number)
    return True


def read_ledger(client: Client, thread: Thread | None, commit: str) -> Ledger | None:
    """The commit's ledger, from the comment or else its check run; failing both, the last one."""
    in_comment = thread.ledger if thread else None
    if in_comment and in_comment.commit == commit:
        return in_comment
    try:
        check_run = find_check_run(client, commit)
    except GitHubError as error:
        log.warning("could not read earlier results for %s: %s", commit[:7], error)
        return in_comment
    in_gate = reveal(Ledger, check_run.output.text) if check_run and check_run.output else None
    if in_gate and thread:
        # A check run belongs to its commit, which may be the head of other pull requests too.
        own = (each for each in in_gate.acceptances if each.pull_request == thread.number)
        return replace(in_gate, acceptances=tuple(own))
    return in_gate or in_comment


def read_acceptances(client: Client, numbers: Iterable[int]) -> tuple[Acceptance, ...]:
    found: list[Acceptance] = []
    for number in numbers:
        thread = read_thread(client, number)
        if thread.error:
            log.warning("could not read what pull request %d accepted: %s", number, thread.error)
        elif ledger := thread.ledger:
            found += ledger.acceptances
    return tuple(found)
