"""Chooses the commit that head is compared with."""

import re
from dataclasses import dataclass

from perfgate.errors import UsageError
from perfgate.system.git import Commit, Repository

_TEST_MERGE_SUBJECT = re.compile(r"Merge [0-9a-f]{40,64} into [0-9a-f]{40,64}")
_FETCH_HISTORY = "run `git fetch --unshallow` (in actions/checkout, set `fetch-depth: 0`)"


@dataclass(frozen=True, kw_only=True)
class Refs:
    """What the user and the CI service say about the two sides.

    `target_branch` is the branch that a pull request wants to join. `test_merge` names the commit
    in which the service merged the two for testing. `are_merged` says that head is history too.
    """

    base: str | None = None
    head: str | None = None
    target_branch: str | None = None
    test_merge: str | None = None
    are_merged: bool = False


def resolve_ref(repository: Repository, ref: str, flag: str) -> str:
    """The commit of `ref`. CI clones often have a branch only as `origin/BRANCH`."""
    commit = repository.resolve(ref) or repository.resolve(f"refs/remotes/origin/{ref}")
    if commit is None:
        fix = _FETCH_HISTORY if repository.is_shallow() else "check the name, or fetch it"
        raise UsageError(f"{flag} {ref} is no commit in this repository: {fix}")
    return commit


def find_base(repository: Repository, head: Commit, refs: Refs) -> str:
    """The first parent of a test merge, or else the merge base of `head` and the base branch."""
    if _is_test_merge(repository, head, refs):
        if repository.resolve(head.parents[0]) is None:
            raise UsageError(
                "this shallow clone lacks the parents of the pull request's merge commit: "
                "run `git fetch --deepen=1` (in actions/checkout, set `fetch-depth: 2`)"
            )
        return head.parents[0]
    ref = refs.base or default_branch(repository, refs.target_branch)
    base = repository.merge_base(head.hash, resolve_ref(repository, ref, "--base"))
    if base is None:
        fix = _FETCH_HISTORY if repository.is_shallow() else "name another with --base"
        raise UsageError(f"head and {ref} have no commit in common in this clone: {fix}")
    return base


def _is_test_merge(repository: Repository, head: Commit, refs: Refs) -> bool:
    if len(head.parents) != 2:
        return False
    named = refs.test_merge is not None and repository.resolve(refs.test_merge) == head.hash
    return named or _TEST_MERGE_SUBJECT.fullmatch(head.subject) is not None


def default_branch(repository: Repository, target_branch: str | None = None) -> str:
    """The full name of the branch that changes are made for. Raises UsageError if unclear."""
    names = [target_branch, "HEAD", "main", "master", repository.setting("init.defaultBranch")]
    for name in filter(None, names):
        for ref in (f"refs/remotes/origin/{name}", f"refs/heads/{name}"):
            if repository.resolve(ref):
                return ref
    # A shallow clone's only branch is the one under test, not the one that it was cut from.
    branches = repository.branches()
    if len(branches) == 1 and not repository.is_shallow():
        return branches[0]
    fix = f", and {_FETCH_HISTORY}" if repository.is_shallow() else ""
    raise UsageError(f"cannot tell which branch is the default one: name it with --base{fix}")
