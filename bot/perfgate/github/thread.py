"""A pull request's conversation, as far as it is ours: the comment, and the ledger in it.

All of a repository's workflows comment as one account, so the author proves little. A ledger is
believed only if the journal of its commit has its seal.
"""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, takewhile

from perfgate.github.client import Client, RefusedError
from perfgate.github.comment import delete_comments, keep_comment, marker_of, own_comments
from perfgate.github.hidden import reveal, seal_of
from perfgate.github.journal import NAME, Journal, read_journal
from perfgate.github.ledger import Ledger
from perfgate.github.messages import MARKER, MARKER_START, Message, overflow_marker
from perfgate.github.payloads import CheckRun, Comment
from perfgate.github.pulls import has_moved_on
from perfgate.records import Acceptance, NewerFormatError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Thread:
    """`comments` are those of our account that start like one of ours."""

    number: int
    comments: tuple[Comment, ...]
    ledger: Ledger | None = None

    def under(self, marker: str) -> list[Comment]:
        return [comment for comment in self.comments if marker_of(comment.body) == marker]

    @property
    def overflow(self) -> list[list[Comment]]:
        return list(takewhile(bool, (self.under(overflow_marker(n)) for n in count(1))))


def read_thread(client: Client, number: int, journal: Journal | None = None) -> Thread:
    """`journal` is that of the pull request's head, where the caller has it."""
    thread = Thread(number, tuple(own_comments(client, number, MARKER_START)))
    return Thread(number, thread.comments, _find_ledger(client, thread, journal))


def write_thread(client: Client, thread: Thread, commit: str, message: Message) -> bool:
    """False if `commit` is no longer the pull request's newest."""
    if has_moved_on(client, thread.number, commit):
        log.info("%s is no longer the newest commit, so the comment is left alone", commit[:7])
        return False
    for body in (message.comment, *message.overflow):
        keep_comment(client, thread.number, body, thread.under(marker_of(body)))
    for unused in thread.overflow[len(message.overflow) :]:
        delete_comments(client, unused)
    log.info("updated the comment on pull request %d", thread.number)
    return True


def read_acceptances(client: Client, numbers: Iterable[int]) -> tuple[Acceptance, ...]:
    found: list[Acceptance] = []
    for number in numbers:
        try:
            ledger = read_thread(client, number).ledger
        except RefusedError as error:
            log.warning("could not read what pull request %d accepted: %s", number, error)
        else:
            found += ledger.acceptances if ledger else ()
    return tuple(found)


def _find_ledger(client: Client, thread: Thread, head: Journal | None) -> Ledger | None:
    """The head's newest, if a comment has it. Failing that, the oldest comment's."""
    overflow = [comments[0].body for comments in thread.overflow]
    journals = {head.commit: head} if head else {}
    believed: list[tuple[int, Ledger]] = []
    newer: NewerFormatError | None = None
    for index, comment in enumerate(thread.under(MARKER)):
        try:
            ledger = reveal(Ledger, comment.body, *overflow)
        except NewerFormatError as error:
            newer = error
            continue
        if ledger is None:
            continue
        if ledger.commit not in journals:
            journals[ledger.commit] = _journal_of(client, ledger.commit)
        journal, seal = journals[ledger.commit], seal_of(comment.body, *overflow)
        results = enumerate(journal.results, 1)
        places = {each.seal: place for place, each in results if each.pull == thread.number}
        if seal in places:
            believed.append((places[seal] if journal is head else 0, ledger))
        elif index == 0 and _predates_seals(client, journal, comment):
            believed.append((0, ledger))
        else:
            log.warning("comment %d holds results that perfgate did not write", comment.id)
    if newer and not believed:
        raise newer
    return max(believed, key=lambda each: each[0])[1] if believed else None


def _journal_of(client: Client, commit: str) -> Journal:
    try:
        return read_journal(client, commit)
    except RefusedError:  # no such commit
        return Journal(commit)


def _predates_seals(client: Client, journal: Journal, comment: Comment) -> bool:
    """Whether version 0.1.0, which sealed nothing, set this commit's gate after the comment came.

    It overwrote the oldest comment before each gate, so what that one holds is its own.
    """
    times = [status.created_at for status in journal.unmarked]
    path, query = f"commits/{journal.commit}/check-runs", {"check_name": NAME}
    try:
        runs = list(client.each(CheckRun, path, query, key="check_runs"))
    except RefusedError:
        runs = []
    times += [run.completed_at for run in runs if run.external_id == NAME]
    return any(not (time and comment.created_at) or comment.created_at <= time for time in times)
