"""Reads a commit's lineage from git."""

from collections.abc import Mapping
from pathlib import Path

from perfgate.judge.lineage import Lineage
from perfgate.measure.checkouts.git import Repository, find_repository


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
    return read_lineage(find_repository(folder, environ) if folder.is_dir() else None, "HEAD")
