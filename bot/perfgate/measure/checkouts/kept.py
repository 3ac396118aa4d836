"""Copies of a side that outlive the run, so that its next build has only the changes to do.

The working tree is copied too. Its build then starts from what the base's does, and can neither
use nor replace what the user built by hand.
"""

import filecmp
import itertools
import json
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from perfgate.cache import cache_dir
from perfgate.files import write_atomically
from perfgate.measure.checkouts.git import find_repository
from perfgate.measure.checkouts.sides import Checkout, Side
from perfgate.measure.system.digests import digest_values
from perfgate.measure.system.workspace import Workspace


def keep_checkout(side: Side, workspace: Workspace) -> Checkout:
    """The side's files in a kept folder, which is this run's until the workspace closes."""
    checkout, commit = side.checkout, side.revision.commit
    repository = find_repository(side.working_tree.root, workspace.environ)
    if repository is None or commit is None:
        return checkout  # nothing tells sources from other files, and there is one side only
    if checkout is side.working_tree:
        tracked, others = (repository.working_files(tracked=each) for each in (True, False))
    else:
        files = (path for path in checkout.root.rglob("*") if path.is_symlink() or path.is_file())
        tracked, others = [path.relative_to(checkout.root).as_posix() for path in files], []
    root = _claim_folder(side, workspace)
    _remove_leftovers(root, {*tracked, *others})
    for name in tracked:
        _update_file(checkout.root / name, root / name)
    for name in others:
        # It may be the product of an old build, which must not look newer than its sources.
        if _update_file(checkout.root / name, root / name):
            shutil.copystat(checkout.root / name, root / name, follow_symlinks=False)
    repository.lend_history(commit, root)
    folder = root / checkout.folder.relative_to(checkout.root)
    folder.mkdir(parents=True, exist_ok=True)
    return replace(checkout, root=root, folder=folder)


def _claim_folder(side: Side, workspace: Workspace) -> Path:
    """The first of this side's folders that no other run is using."""
    project = cache_dir("checkouts").resolve() / digest_values(str(side.working_tree.root))[:16]
    project.mkdir(exist_ok=True)
    for number in itertools.count(1):
        root = project / f"{side.role}{number}"
        with suppress(Timeout):
            workspace.resources.enter_context(FileLock(root.with_suffix(".lock"), blocking=False))
            break
    root.mkdir(exist_ok=True)
    return root


def _remove_leftovers(root: Path, wanted: Collection[str]) -> None:
    """Delete what an earlier run copied here and this side lacks. What builds wrote stays."""
    listing = root.with_suffix(".json")
    try:
        copied = json.loads(listing.read_bytes())
    except (FileNotFoundError, ValueError):
        shutil.rmtree(root)
        root.mkdir()
        copied = []
    for path in (root / name for name in copied if name not in wanted):
        if path.parent == path.parent.resolve() and path.is_relative_to(root):
            _remove(path)
    write_atomically(listing, json.dumps(sorted(wanted)))


def _update_file(source: Path, copy: Path) -> bool:
    """Make `copy` equal to `source`, and tell whether it was not. An equal one keeps its time."""
    if _is_equal(source, copy):
        return False
    _remove(copy)
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, copy, follow_symlinks=False)
    return True


def _is_equal(source: Path, copy: Path) -> bool:
    if source.is_symlink() or copy.is_symlink():
        return source.is_symlink() and copy.is_symlink() and source.readlink() == copy.readlink()
    if not copy.is_file() or source.stat().st_mode != copy.stat().st_mode:
        return False
    return filecmp.cmp(source, copy, shallow=False)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
