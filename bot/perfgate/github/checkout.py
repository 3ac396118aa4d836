"""The publishing job's own clone. The base's zoo is read there, so no report sets its rules."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from perfgate.errors import PerfgateError, UsageError
from perfgate.github.events import Job
from perfgate.github.payloads import PullRequest
from perfgate.measure.checkouts.git import Repository, find_repository
from perfgate.records import Run
from perfgate.zoo import Zoo, load_zoo, parse_zoo

# git asks it only when the server wants a password, and the token stays out of files and arguments.
_CREDENTIAL_HELPER = '!f() { echo username=x-access-token; echo "password=$GITHUB_TOKEN"; }; f'

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkout:
    """`zoo` is the zoo's path, and `environ` the environment to run git in.

    `is_default_branch` says that the files on disk are merged code, and not the change's.
    """

    zoo: Path
    environ: Mapping[str, str]
    is_default_branch: bool


def find_checkout(zoo: Path, job: Job, environ: Mapping[str, str]) -> Checkout:
    """Its git can reach the job's server with the job's token."""
    index = int(environ.get("GIT_CONFIG_COUNT") or 0)
    access = {
        f"GIT_CONFIG_KEY_{index}": f"credential.{job.server_url}.helper",
        f"GIT_CONFIG_VALUE_{index}": _CREDENTIAL_HELPER,
        "GIT_CONFIG_COUNT": str(index + 1),
        "GIT_TERMINAL_PROMPT": "0",
    }
    is_default_branch = job.event_name in ("workflow_run", "issue_comment")
    return Checkout(zoo, {**environ, **access}, is_default_branch)


def read_base_zoo(
    checkout: Checkout, base: PullRequest | str | None, runs: Sequence[Run]
) -> Zoo | None:
    """The zoo of a pull request's base, or of a commit. None leaves the runs their own rules."""
    try:
        repository = find_repository(Path.cwd(), checkout.environ)
        if repository and base and (commit := _find_commit(repository, base, runs)):
            data = repository.read_file(commit, checkout.zoo.resolve())
            origin = f"the base's {checkout.zoo}"
            return None if data is None else parse_zoo(data, origin, is_merged=True)
    except PerfgateError as error:
        log.warning("could not read the base's zoo: %s", error.message)
    if not checkout.is_default_branch:
        return None
    try:
        zoo = load_zoo(checkout.zoo)
    except UsageError as error:
        log.warning("the reports' own thresholds are used: %s", error.message)
        return None
    log.info("the default branch's %s stands in for the base's", checkout.zoo)
    return zoo


def _find_commit(
    repository: Repository, base: PullRequest | str, runs: Sequence[Run]
) -> str | None:
    if isinstance(base, str):
        return repository.resolve(base)
    if base.base is None or (announced := repository.resolve(base.base.sha)) is None:
        return None
    # The base that GitHub announces can be older or newer than the one measured. The runs' own
    # word is taken if it names a commit of the base branch, no older than the change's start.
    claimed = next((run.base.commit for run in runs if run.base and run.base.commit), announced)
    start = repository.merge_base(announced, base.head.sha) or announced
    tip = repository.resolve(f"refs/remotes/origin/{base.base.ref}") or announced
    is_on_branch = repository.merge_base(claimed, tip) == claimed
    return claimed if is_on_branch and repository.merge_base(start, claimed) == start else announced
