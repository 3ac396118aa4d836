"""The commit status that a branch rule can require, and the turns that calls take at setting it.

A turn starts by making the gate pending, so a call that dies leaves no older green in place.

The gate is no check run, because GitHub files one from GITHUB_TOKEN under any workflow of the
commit, and drops it when that workflow runs again (G-Research/fasttrackml#458). Posting both would
not help, since a branch rule requires both where they share a name.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from time import sleep

from perfgate.errors import UsageError
from perfgate.github.client import Client, GitHubError
from perfgate.github.journal import (
    GateState,
    Journal,
    StatusEntry,
    TurnStep,
    append,
    describe,
    read_journal,
)
from perfgate.github.payloads import PullRequest
from perfgate.github.pulls import sharing_head
from perfgate.judge.rows import severity
from perfgate.records import Verdict

# A turn takes seconds. A call that makes no progress for this long is taken to have died.
TURN_PATIENCE_S = 90
POLL_S = 3

_UNPUBLISHED = "The result could not be published; run the publishing job again"

log = logging.getLogger(__name__)


class NoTurnError(GitHubError):
    """The commit's statuses could not be written, or not read."""


@dataclass
class Turn:
    """While it lasts, no other call writes the commit's gate or its pull requests' comments."""

    client: Client
    claim: StatusEntry
    journal: Journal

    def record(self, result: StatusEntry) -> None:
        result = result.model_copy(update={"call": self.claim.call, "url": self.claim.url})
        append(self.client, self.journal.commit, GateState.PENDING, result)
        self.journal = replace(self.journal, entries=(*self.journal.entries, result))


@contextmanager
def take_turn(
    client: Client,
    commit: str,
    url: str,
    pulls: Sequence[PullRequest],
    *,
    run_id: int | None = None,
    attempt: int = 1,
    is_finished: bool = True,
) -> Iterator[Turn]:
    """Wait for earlier calls, and set the gate afterwards. `pulls` are those known to be open.

    The measuring run counts as published if it `is_finished` and the block raises nothing.
    """
    claim = StatusEntry(
        step=TurnStep.CLAIM, run_id=run_id, attempt=attempt, description="Publishing", url=url
    )
    try:
        append(client, commit, GateState.PENDING, claim)
        turn = Turn(client, claim, _await_turn(client, commit, claim.call))
    except GitHubError as error:
        raise NoTurnError(str(error), error.status) from None
    try:
        yield turn
        _release(turn, pulls, is_published=is_finished)
    except Exception as error:
        with suppress(GitHubError):  # the gate then stays pending
            _give_up(turn, error.message if isinstance(error, UsageError) else _UNPUBLISHED)
        raise


def announce_run(
    client: Client,
    commit: str,
    url: str,
    pulls: Sequence[PullRequest],
    run_id: int | None,
    attempt: int,
) -> None:
    """Keep the gate from green until that run is published, unless it already is."""
    with take_turn(client, commit, url, pulls, run_id=run_id, attempt=attempt, is_finished=False):
        pass


def settle_gate(client: Client, commit: str, url: str, run_id: int | None, attempt: int) -> None:
    """Set the gate anew after a run that brought no result, if a pull request still depends on it.

    The run was skipped, or its own pull request has closed or moved on.
    """
    journal = read_journal(client, commit)
    if not (pulls := sharing_head(client, commit, (), _numbers(journal))):
        return
    is_awaited = any(claim.run_id == run_id for claim in journal.unpublished())
    shown = journal.entries[-1].description
    if is_awaited or describe(_decide(journal, pulls).description) != shown:
        with take_turn(
            client, commit, url, pulls, run_id=run_id if is_awaited else None, attempt=attempt
        ):
            pass


def state_of(verdict: Verdict | None) -> GateState:
    """A status has no state between green and red, and `review` does not block a merge."""
    return GateState.FAILURE if verdict is Verdict.FAIL else GateState.SUCCESS


@dataclass(frozen=True)
class _Gate:
    state: GateState
    description: str
    url: str = ""


def _decide(journal: Journal, pulls: Sequence[PullRequest]) -> _Gate:
    """The worst result of the open pull requests. Green has to wait until all are in."""
    by_number = {pull.number: journal.result_for(pull) for pull in pulls}
    results = list(filter(None, by_number.values())) if pulls else journal.results[-1:]
    worst = max(results, key=lambda each: severity(each.verdict or Verdict.FAIL), default=None)
    if worst is None or worst.verdict is not Verdict.FAIL:
        # A pull request with conflicts gets no run, and cannot be merged either.
        awaited = [p.number for p in pulls if not by_number[p.number] and p.mergeable is not False]
        if running := journal.unpublished():
            return _Gate(GateState.PENDING, "Measuring; the result follows", running[-1].url)
        if awaited:
            fix = "if no run is under way, approve its run or close and reopen it"
            return _Gate(GateState.PENDING, f"Waiting for pull request {awaited[0]}; {fix}")
        if worst is None:
            return _Gate(GateState.PENDING, "Waiting for a result")
    whose = f"Pull request {worst.pull}: " if len(pulls) > 1 else ""
    return _Gate(state_of(worst.verdict), whose + worst.description, worst.url)


def _await_turn(client: Client, commit: str, call: str) -> Journal:
    journal, waited_s = read_journal(client, commit), 0
    while waited_s < TURN_PATIENCE_S * journal.calls_ahead(call):
        sleep(POLL_S)
        before, journal = journal, read_journal(client, commit)
        has_moved = any(
            each.step is not TurnStep.CLAIM for each in journal.entries[len(before.entries) :]
        )
        waited_s = 0 if has_moved else waited_s + POLL_S
    return journal


def _release(turn: Turn, known: Sequence[PullRequest], *, is_published: bool) -> None:
    client, claim, commit = turn.client, turn.claim, turn.journal.commit
    release = claim.model_copy(
        update={"step": TurnStep.RELEASE, "run_id": claim.run_id if is_published else None}
    )
    journal = replace(turn.journal, entries=(*turn.journal.entries, release))
    gate = _decide(journal, sharing_head(client, commit, known, _numbers(journal)))
    shown = {"description": gate.description, "url": gate.url or claim.url}
    append(client, commit, gate.state, release.model_copy(update=shown))
    log.info("set the gate of %s to %s", commit[:7], gate.state)


def _give_up(turn: Turn, cause: str) -> None:
    """End a turn that failed: red if its own result was, and never green."""
    own = [each for each in turn.journal.results if each.call == turn.claim.call]
    is_red = bool(own) and own[-1].verdict is Verdict.FAIL
    description = own[-1].description if is_red else cause
    release = StatusEntry(
        step=TurnStep.RELEASE, call=turn.claim.call, description=description, url=turn.claim.url
    )
    append(
        turn.client, turn.journal.commit, GateState.FAILURE if is_red else GateState.ERROR, release
    )


def _numbers(journal: Journal) -> set[int]:
    return {each.pull for each in journal.results if each.pull}
