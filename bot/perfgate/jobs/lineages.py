"""Reads a commit's lineage from git."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.judge.lineage import Lineage
from perfgate.sides.revisions import default_branch, resolve_ref
from perfgate.store import Store
from perfgate.system.git import Repository, find_repository


def read_lineage(repository: Repository | None, ref: str | None) -> Lineage:
    """That of a folder outside git, if `ref` names no commit."""
    tip = repository.resolve(ref) if repository and ref else None
    if repository is None or tip is None:
        return Lineage()
    is_checked_out = tip == repository.resolve("HEAD")
    return Lineage(
        tip=tip,
        branch=repository.current_branch() if is_checked_out else None,
        parents=repository.parents(tip),
        is_shallow=repository.is_shallow(),
    )


def checkout_lineage(folder: Path, environ: Mapping[str, str]) -> Lineage:
    """That of the commit which is checked out in `folder`."""
    return read_lineage(find_repository(folder, environ), "HEAD")


def stored_lineage(
    store: Store, folder: Path, environ: Mapping[str, str], branch: str | None
) -> Lineage:
    """That of `branch`, or else of the checkout or the default branch, whichever has more runs.

    It is empty if the store has runs of none of their commits, as beside another repository.
    """
    repository = find_repository(folder, environ)
    if repository is None:
        if branch:
            raise UsageError(f"{folder} is not in a git repository, so leave out --branch")
        return Lineage()
    if branch:
        tip = resolve_ref(repository, branch, "--branch")
        return replace(read_lineage(repository, tip), branch=branch)
    lineages = [read_lineage(repository, "HEAD")]
    with suppress(UsageError):
        default = repository.follow(default_branch(repository))
        name = default.removeprefix("refs/heads/").removeprefix("refs/remotes/")
        lineages.append(replace(read_lineage(repository, default), branch=name))
    stored = {entry.commit for entry in store.index() if entry.commit}
    best = max(lineages, key=lambda lineage: len(stored & lineage.order.keys()))
    return Lineage(is_shallow=best.is_shallow) if stored.isdisjoint(best.parents) else best
