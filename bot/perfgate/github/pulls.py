"""Questions about pull requests and commits. GitHub answers them, never a report."""

import logging
from collections.abc import Collection

from perfgate.github.client import Client, GitHubError, RefusedError
from perfgate.github.payloads import Comparison, PullRequest, WorkflowRun

# The compare API lists no more, so a list this long may be incomplete.
MAX_LISTED_FILES = 300
# One push can merge several pull requests. This many commits cover any merge queue's batch.
MAX_MERGED_COMMITS = 100

log = logging.getLogger(__name__)


def find_pull_request(
    client: Client, run: WorkflowRun, base_commits: Collection[str]
) -> PullRequest | None:
    """The open pull request whose head `run` measured, or None if it has moved on or closed.

    One branch can have several. The reports' `base_commits` only choose among those that match.
    """
    source = run.head_repository
    if source is None:
        return None
    owner = source.full_name.partition("/")[0]
    query = {"state": "open", "head": f"{owner}:{run.head_branch}"}
    try:
        pulls = list(client.each(PullRequest, "pulls", query))
    except GitHubError as error:
        if not run.pull_requests:  # always so for a fork
            raise
        log.warning("could not list pull requests, so the event's list is used: %s", error)
        pulls = list(run.pull_requests)
    matches = [
        pull
        for pull in pulls
        if pull.head.sha == run.head_sha and pull.head.repo and pull.head.repo.id == source.id
    ]
    on_base = [pull for pull in matches if pull.base and pull.base.sha in base_commits]
    return min(on_base or matches, key=lambda pull: pull.number, default=None)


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
    except GitHubError as error:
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


def _compare(client: Client, base: str, head: str) -> Comparison:
    """Empty where GitHub cannot tell."""
    try:
        return client.get(Comparison, f"compare/{base}...{head}")
    except GitHubError as error:
        log.info("could not compare %s with %s: %s", head[:7], base[:7], error)
        return Comparison()
