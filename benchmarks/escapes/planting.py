"""Make each repository once, with a branch for each change."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from benchmarks.escapes.change import Change, Repository
from benchmarks.escapes.edits import Edit, StaleEditError, together

PROJECT = Path(__file__).parents[2]
CACHE = platformdirs.user_cache_path("perfgate-escapes")
BASE = "main"

# Weights hardly compress, and trying takes most of a commit's time.
_SETTINGS = ("core.compression=0", "pack.window=0", "gc.auto=0")
_IDENTITY = ("user.name=Benchmark", "user.email=benchmark@example.com")


@dataclass(frozen=True)
class Planted:
    """`origin` has the change on a branch named by its id. `trees` names both sides' content."""

    change: Change
    origin: Path
    trees: str


def earlier_branch(change: Change) -> str:
    return f"earlier/{change.id}"


def current_folder(cache: Path) -> Path:
    """Where the repositories of today's benchmark and engine go. Outdated ones are deleted."""
    sources = [*Path(__file__).parent.rglob("*"), *(PROJECT / "engine").rglob("*")]
    files = sorted(path for path in sources if path.is_file() and path.suffix != ".pyc")
    folder = cache / digest(*(path.read_bytes() for path in files))
    for outdated in set(cache.glob("*")) - {folder}:
        shutil.rmtree(outdated)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def make_repository(repository: Repository, folder: Path) -> Path:
    origin = folder / repository.id
    if not origin.exists():
        with tempfile.TemporaryDirectory(dir=folder) as root:
            git(Path(root), "init", "--initial-branch", BASE)
            commit(Path(root), repository.files)
            git(Path(root), "config", "core.bare", "true")
            Path(root, ".git").rename(origin)
    return origin


def plant(change: Change, origin: Path) -> Planted:
    for branch, edits in [(change.id, change.edits), (earlier_branch(change), change.after)]:
        if edits and not git(origin, "branch", "--list", branch):
            with clone(origin, BASE) as root:
                commit(root, edits)
                git(origin, "fetch", os.fspath(root), f"HEAD:refs/heads/{branch}")
    trees = git(origin, "rev-parse", f"{BASE}^{{tree}}", f"{change.id}^{{tree}}")
    return Planted(change, origin, "-".join(trees.split()))


@contextmanager
def clone(origin: Path, branch: str) -> Iterator[Path]:
    """A working tree, in a scratch folder of its own."""
    with tempfile.TemporaryDirectory(prefix="perfgate-escapes-") as scratch:
        git(Path(scratch), "clone", "--shared", "--no-checkout", os.fspath(origin), "repository")
        root = Path(scratch, "repository")
        git(root, "checkout", branch)
        yield root


def commit(root: Path, edits: Sequence[Edit]) -> None:
    together(*edits)(root)
    git(root, "add", "--all")
    if not git(root, "status", "--porcelain"):
        raise StaleEditError("the edits change nothing")
    git(root, "commit", "--message", "Change")


def git(folder: Path, *arguments: str) -> str:
    settings = [word for setting in _SETTINGS + _IDENTITY for word in ("-c", setting)]
    command = ["git", *settings, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"git {' '.join(arguments)}: {done.stderr.strip()}")
    return done.stdout.strip()


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]
