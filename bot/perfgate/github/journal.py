"""A commit's `perfgate` statuses, read as the journal of the `publish` calls that wrote them.

GitHub keeps every status in order, and nobody can edit or delete one. So each carries an entry in
its link's fragment, and the entries give what comments cannot: an order among calls that run at
once, and proof of which hidden state perfgate itself wrote.
"""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from itertools import takewhile
from urllib.parse import parse_qsl, urlencode, urlsplit

from pydantic import Field, ValidationError

from perfgate.github.client import Client
from perfgate.github.payloads import Payload, PullRequest, Status
from perfgate.records import Verdict

NAME = "perfgate"
MAX_DESCRIPTION_CHARACTERS = 140


class GateState(StrEnum):
    PENDING = "pending"
    SUCCESS = "success"
    FAILURE = "failure"
    ERROR = "error"


class TurnStep(StrEnum):
    CLAIM = "claim"  # a call asks for its turn
    RESULT = "result"  # its verdict for one pull request, or for a commit that has none
    RELEASE = "release"  # it sets the gate, and its turn ends


class StatusEntry(Payload):
    """`run_id` and `attempt` name a measuring run; a release names it only once it is published.

    A result also has the `pull` request and its base `branch`, the `seal` of its ledger, and in
    `red` the marks of the runs behind a red row. `description` and `url` are the status's own.
    """

    step: TurnStep
    call: str = Field(default_factory=lambda: secrets.token_hex(4))
    run_id: int | None = None
    attempt: int = 1
    pull: int | None = None
    branch: str = ""
    verdict: Verdict | None = None
    seal: str = ""
    red: str = ""
    description: str = Field(default="", exclude=True)
    url: str = Field(default="", exclude=True)


@dataclass(frozen=True)
class Journal:
    """Oldest first. `unmarked` are the statuses of the same name that hold no entry."""

    commit: str
    entries: tuple[StatusEntry, ...] = ()
    unmarked: tuple[Status, ...] = ()

    @property
    def results(self) -> list[StatusEntry]:
        return [entry for entry in self.entries if entry.step is TurnStep.RESULT]

    def result_for(self, pull: PullRequest | None) -> StatusEntry | None:
        """The newest, unless the pull request has had its base branch changed since."""
        number, branch = (pull.number, pull.base_branch) if pull else (None, "")
        newest = next((each for each in reversed(self.results) if each.pull == number), None)
        return newest if newest and is_same_branch(newest.branch, branch) else None

    def calls_ahead(self, call: str) -> int:
        """How many calls hold or await a turn before this one. A release gives up on older ones."""
        claims = [entry.call for entry in self.entries if entry.step is TurnStep.CLAIM]
        earlier = claims[: claims.index(call)] if call in claims else claims
        released = {entry.call for entry in self.entries if entry.step is TurnStep.RELEASE}
        return len(list(takewhile(lambda each: each not in released, reversed(earlier))))

    def unpublished(self) -> list[StatusEntry]:
        """The claims of runs that were not published, and that no later run has made up for."""
        waiting: list[StatusEntry] = []
        published: dict[int, int] = {}
        for entry in self.entries:
            if entry.run_id and entry.step is TurnStep.CLAIM:
                waiting.append(entry)
            elif entry.run_id and entry.step is TurnStep.RELEASE:
                published[entry.run_id] = max(entry.attempt, published.get(entry.run_id, 0))
                waiting = [claim for claim in waiting if (claim.run_id or 0) >= entry.run_id]
        return [claim for claim in waiting if claim.attempt > published.get(claim.run_id or 0, 0)]


def is_same_branch(one: str, other: str) -> bool:
    """A name that is not known may be any."""
    return one == other or not (one and other)


def read_journal(client: Client, commit: str) -> Journal:
    listed = [each for each in _statuses(client, commit) if each.context.lower() == NAME]
    # GitHub lists the newest first. Gitea sorts by whole seconds, so there only the ids tell.
    listed.reverse()
    read = [(each, _entry(each)) for each in sorted(listed, key=lambda each: each.id)]
    return Journal(
        commit,
        entries=tuple(entry for _, entry in read if entry),
        unmarked=tuple(status for status, entry in read if entry is None),
    )


def append(client: Client, commit: str, state: GateState, entry: StatusEntry) -> None:
    written = entry.model_dump(mode="json", exclude_defaults=True) | {"call": entry.call}
    link = f"{entry.url}#{urlencode(written)}"
    fields = {
        "context": NAME,
        "state": state,
        "description": describe(entry.description),
        "target_url": link,
    }

    def find() -> Status | None:
        return next((each for each in _statuses(client, commit) if each.target_url == link), None)

    client.create(Status, f"statuses/{commit}", fields, find)


def describe(text: str) -> str:
    """What a status can show of it. It refuses four-byte characters, such as most emoji."""
    plain = " ".join("".join(each for each in text if ord(each) <= 0xFFFF).split())
    if len(plain) <= MAX_DESCRIPTION_CHARACTERS:
        return plain
    return plain[: MAX_DESCRIPTION_CHARACTERS - 3] + "..."


def _statuses(client: Client, commit: str) -> list[Status]:
    return list(client.each(Status, f"commits/{commit}/statuses"))


def _entry(status: Status) -> StatusEntry | None:
    link = urlsplit(status.target_url)
    shown = {"description": status.description, "url": link._replace(fragment="").geturl()}
    with suppress(ValidationError):
        return StatusEntry.model_validate(dict(parse_qsl(link.fragment)) | shown)
    return None
