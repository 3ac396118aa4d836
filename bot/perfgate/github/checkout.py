"""The publishing job's own clone. Plan and rules are read there, so that no report sets them."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from perfgate.errors import PerfgateError, UsageError
from perfgate.github.events import PublishingJob
from perfgate.github.payloads import PullRequest
from perfgate.system.git import Repository, find_repository
from perfgate.system.git_program import with_settings
from perfgate.zoo import Zoo, load_zoo, parse_zoo

_LINK_MODE = "120000"
# git asks it only when the server wants a password, and the token stays out of files and arguments.
_CREDENTIAL_HELPER = '!f() { echo username=x-access-token; echo "password=$GITHUB_TOKEN"; }; f'

log = logging.getLogger(__name__)


class Clone(Repository):
    """A workflow job's own, which may fetch commits and merge them in its object store."""

    def obtain(self, commit: str) -> str | None:
        """The commit, fetched if need be: a fork's are on none of the repository's branches."""
        if self.resolve(commit) is None:
            self._ask("fetch", "--quiet", "--no-tags", "--end-of-options", "origin", commit)
        return self.resolve(commit)

    def tip(self, branch: str) -> str | None:
        return self.resolve(f"refs/remotes/origin/{branch}")

    def descends(self, commit: str, ancestor: str) -> bool:
        return self._ask("merge-base", "--is-ancestor", ancestor, commit) is not None

    def merged_tree(self, base: str, head: str) -> str | None:
        """The files of GitHub's test merge. None where the two conflict."""
        return self._ask("merge-tree", "--write-tree", "--no-messages", base, head)

    def links(self, commit: str) -> list[str]:
        entries = self._run("ls-tree", "-r", "-z", commit).split("\0")
        return [entry.partition("\t")[2] for entry in entries if entry.startswith(_LINK_MODE)]


def find_clone(folder: Path, environ: Mapping[str, str]) -> Clone | None:
    repository = find_repository(folder, environ)
    return Clone(repository.root, repository.environ) if repository else None


@dataclass(frozen=True)
class JobCheckout:
    """`zoos` are the zoos' paths, and `environ` the environment to run git in.

    `is_default_branch` says that the files on disk are merged code, and not the change's.
    """

    zoos: Sequence[Path]
    environ: Mapping[str, str]
    clone: Clone | None
    is_default_branch: bool

    @property
    def root(self) -> Path:
        return self.clone.root if self.clone else Path.cwd()

    @property
    def zoos_from_root(self) -> tuple[str, ...]:
        paths = (os.path.relpath(zoo.resolve(), self.root) for zoo in self.zoos)
        return tuple(Path(path).as_posix() for path in paths)


def find_checkout(
    zoos: Sequence[Path], job: PublishingJob, environ: Mapping[str, str]
) -> JobCheckout:
    environ = with_token(environ, job.server_url)
    try:
        clone = find_clone(Path.cwd(), environ)
    except PerfgateError as error:
        log.warning("could not read this job's clone: %s", error.message)
        clone = None
    return JobCheckout(zoos, environ, clone, job.event_name in ("workflow_run", "issue_comment"))


def with_token(environ: Mapping[str, str], server_url: str) -> dict[str, str]:
    """An environment in which git reaches that server with GITHUB_TOKEN."""
    return with_settings(environ, [(f"credential.{server_url}.helper", _CREDENTIAL_HELPER)])


def find_base(checkout: JobCheckout, pull: PullRequest, measured: str | None) -> str | None:
    """The commit of the pull request's base to read the rules from, if the clone has one.

    The base that GitHub announces can be older or newer than the one measured. The runs' own word
    is taken if it names a commit of the base branch, no older than the change's start.
    """
    clone = checkout.clone
    if not (clone and pull.base and (announced := clone.obtain(pull.base.sha))):
        return None
    tip = clone.tip(pull.base.ref) or announced
    if measured is None:
        return tip if clone.descends(tip, announced) else announced
    clone.obtain(pull.head.sha)
    start = clone.merge_base(announced, pull.head.sha) or announced
    fits = clone.descends(tip, measured) and clone.descends(measured, start)
    return measured if fits else announced


def read_zoos(checkout: JobCheckout, commit: str | None, paths: Collection[str]) -> dict[str, Zoo]:
    """The commit's zoos, by path from the root. Where one is missing, runs keep their rules."""
    found = {path: _read_zoo(checkout, commit, path) for path in paths}
    return {path: zoo for path, zoo in found.items() if zoo}


def _read_zoo(checkout: JobCheckout, commit: str | None, path: str) -> Zoo | None:
    try:
        if checkout.clone and commit:
            data = checkout.clone.read_file(commit, path)
            return None if data is None else parse_zoo(data, f"the base's {path}", is_merged=True)
    except PerfgateError as error:
        log.warning("could not read the base's zoo: %s", error.message)
    if not checkout.is_default_branch:
        return None
    try:
        zoo = load_zoo(checkout.root / path, is_merged=True)
    except UsageError as error:
        log.warning("the reports' own thresholds are used: %s", error.message)
        return None
    log.info("the default branch's %s stands in for the base's", path)
    return zoo
