"""Questions about pull requests, commits and runs. GitHub answers them, never a report."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress

from perfgate.github.client import Client, GitHubError, RefusedError
from perfgate.github.events import Origin
from perfgate.github.payloads import CommitRange, PullRequest, WorkflowRun

# The compare API lists no more, so a list this long may be incomplete.
MAX_LISTED_FILES = 300
# One push can merge several pull requests. This many commits cover any merge queue's batch.
MAX_MERGED_COMMITS = 100

log = logging.getLogger(__name__)


def find_pull_requests(client: Client, origin: Origin) -> list[PullRequest]:
    """The open pull requests of the measured branch that still have the measured head."""
    own, run = origin.pull_request, origin.relayed
    if own:
        source, branch, told = own.head.repo, own.head.ref, [own]
    elif run and origin.is_pull_request:
        source, branch, told = run.head_repository, run.head_branch, list(run.pull_requests)
    else:
        return []
    if source is None:
        return told if own else []
    query = {"state": "open", "head": f"{source.full_name.partition('/')[0]}:{branch}"}
    try:
        listed = list(client.each(PullRequest, "pulls", query))
    except RefusedError as error:
        if not told:  # always so for a fork
            raise
        log.warning("could not list pull requests, so the event's list is used: %s", error)
        listed = told
    found = {
        pull.number: pull
        for pull in listed
        if pull.head.sha == origin.commit and pull.head.repo and pull.head.repo.id == source.id
    }
    return list((found | ({own.number: own} if own else {})).values())


def sharing_head(
    client: Client, commit: str, known: Sequence[PullRequest], numbers: Collection[int]
) -> list[PullRequest]:
    """Those of `known` and `numbers` that are open with this head right now."""
    pulls = {pull.number: pull for pull in known}
    for number in sorted({*pulls, *numbers}):
        with suppress(RefusedError):
            pulls[number] = client.get(PullRequest, f"pulls/{number}")
    return [pull for pull in pulls.values() if pull.state == "open" and pull.head.sha == commit]


def has_been_skipped(client: Client, run_id: int | None) -> bool:
    """False where GitHub cannot tell."""
    with suppress(GitHubError):
        return client.get(WorkflowRun, f"actions/runs/{run_id}").conclusion == "skipped"
    return False


def has_moved_on(client: Client, number: int, commit: str) -> bool:
    """Whether the pull request now has another head than `commit`."""
    try:
        return client.get(PullRequest, f"pulls/{number}").head.sha != commit
    except RefusedError as error:
        log.warning("could not check that %s is still the newest commit: %s", commit[:7], error)
        return False


def merged_pull_requests(client: Client, base: str | None, head: str) -> list[int]:
    """The numbers of the pull requests that a push from `base` to `head` brought in."""
    commits = [commit.sha for commit in _compare(client, base, head).commits] if base else []
    try:
        return sorted(
            {
                pull.number
                for commit in commits[-MAX_MERGED_COMMITS:] or [head]
                for pull in client.each(PullRequest, f"commits/{commit}/pulls")
            }
        )
    except RefusedError as error:
        log.warning("could not find the pull request behind %s: %s", head[:7], error)
        return []


def lacks_commit(client: Client, measured: str, commit: str) -> bool:
    """Whether GitHub says that `measured` neither is `commit` nor descends from it."""
    if measured == commit:
        return False
    return _compare(client, commit, measured).status in ("behind", "diverged")


def changed_files(client: Client, base: str, head: str) -> list[str] | None:
    """The paths that `head` changed since it left `base`, if GitHub lists them all."""
    files = _compare(client, base, head).files
    if files is None or len(files) >= MAX_LISTED_FILES:
        return None
    return [path for file in files for path in (file.filename, file.previous_filename) if path]


def _compare(client: Client, base: str, head: str) -> CommitRange:
    """Empty where GitHub cannot tell."""
    try:
        return client.get(CommitRange, f"compare/{base}...{head}")
    except RefusedError as error:
        log.info("could not compare %s with %s: %s", head[:7], base[:7], error)
        return CommitRange()
