"""Copies of a side that outlive the run, so that the same build need not be made twice.

A build is used again only if all that went into it is the same, and the copy is still as the build
left it. Any other starts from the side's files alone: make and pip do not notice every change.
The working tree is copied too, so a build can neither use nor replace what the user built by hand.
"""

# Any text may be tried as a path here, and pathlib raises for one that is too long.
# ruff: noqa: PTH112, PTH113

import itertools
import os
import re
import shutil
import stat
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from perfgate.cache import cache_dir
from perfgate.files import remove_tree, write_atomically
from perfgate.sides.sides import Checkout, Side
from perfgate.system.digests import digest_values, file_sha256
from perfgate.system.git import Repository
from perfgate.system.workspace import Workspace

# What a build downloads without a pin can change, and nothing here can see that.
_LONGEST_REUSE_S = 12 * 3600
# These describe a session or a job, and differ between two runs of one build.
_INCIDENTAL = re.compile(
    r"(GITHUB|ACTIONS|RUNNER|CI|SSH|XDG_SESSION|TERM|TMUX|PYTEST|VSCODE|SYSTEMD)(_\w+)?"
    r"|_|(OLD)?PWD|SHLVL|COLUMNS|LINES|INVOCATION_ID|JOURNAL_STREAM|WINDOWID|GPG_TTY|TMPDIR"
)
_ABSOLUTE_PATH = re.compile(r"""(?<![\w./:-])/[^\s:;,'"()]+""")
_MOST_OUTSIDE_FILES = 5000


@dataclass(frozen=True)
class SetupStep:
    """One command of `setup`, with its folder from the root and the zoo's variables."""

    argv: tuple[str, ...]
    folder: str
    env: Mapping[str, str]


@dataclass(frozen=True)
class _Seal:
    """A finished build: a hash of what went in, and stamps of outside files and of its own."""

    key: str
    built_at: float
    outside: dict[str, str]
    files: dict[str, str]


class KeptCopy:
    """The side's files in a folder that is this run's until the workspace closes.

    Unless it `is_built`, it holds nothing else: run the steps there, and then call `seal`.
    """

    def __init__(
        self, side: Side, steps: Sequence[SetupStep], repository: Repository, workspace: Workspace
    ) -> None:
        assert side.revision.commit is not None
        source = side.checkout
        tracked, others = _source_files(side, repository)
        contents = {name: _content(source.root / name) for name in (*tracked, *others)}
        environ = {k: v for k, v in workspace.environ.items() if not _INCIDENTAL.fullmatch(k)}
        tools = _stamp_tools(steps, environ, side.working_tree.root)
        self._key = digest_values(
            side.revision.commit,
            repository.tags(),
            contents,
            list(map(vars, steps)),
            environ,
            tools,
        )
        self._root = root = _claim_folder(side, workspace)
        self._outside = _stamp_outside(_outside_paths(steps, side.working_tree.root))
        self.is_built = self._restore()
        if not self.is_built:
            self.unseal()
            remove_tree(root)
            root.mkdir()
            for name in (*others, *tracked):
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                # An untracked file may be an old product, which must look older than its sources.
                copy = shutil.copy2 if name in others else shutil.copy
                copy(source.root / name, root / name, follow_symlinks=False)
            repository.lend_history(side.revision.commit, root)
        folder = root / source.folder.relative_to(source.root)
        folder.mkdir(parents=True, exist_ok=True)
        self.checkout: Checkout = replace(source, root=root, folder=folder)

    def seal(self) -> None:
        # A path that changed meanwhile is one that the build writes to, such as a log.
        read = dict(self._outside.items() & _stamp_outside(self._outside).items())
        seal = _Seal(self._key, time.time(), read, dict(_stamp_files(self._root)))
        with suppress(ValueError):  # a file's name is not UTF-8
            write_atomically(self._root.with_suffix(".json"), TypeAdapter(_Seal).dump_json(seal))

    def unseal(self) -> None:
        self._root.with_suffix(".json").unlink(missing_ok=True)

    def _restore(self) -> bool:
        """Whether the folder holds this very build. What was added to it since is removed."""
        try:
            seal = TypeAdapter(_Seal).validate_json(self._root.with_suffix(".json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return False
        is_recent = 0 <= time.time() - seal.built_at < _LONGEST_REUSE_S
        if not (
            seal.key == self._key and is_recent and seal.outside.items() <= self._outside.items()
        ):
            return False
        files = dict(_stamp_files(self._root))
        if not seal.files.items() <= files.items():
            return False
        for name in sorted(files.keys() - seal.files.keys()):
            remove_tree(self._root / name)
        return True


def _source_files(side: Side, repository: Repository) -> tuple[list[str], frozenset[str]]:
    """Those that git tracks, and the others that it does not ignore."""
    root = side.checkout.root
    if side.checkout is side.working_tree:
        others = frozenset(repository.working_files(tracked=False))
        return repository.working_files(tracked=True), others
    files = (path for path in root.rglob("*") if path.is_symlink() or path.is_file())
    return [path.relative_to(root).as_posix() for path in files], frozenset()


def _content(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    return f"{file_sha256(path)} {os.access(path, os.X_OK)}"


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


def _stamp_tools(
    steps: Sequence[SetupStep], environ: Mapping[str, str], working_tree: Path
) -> dict[str, str]:
    """A stamp of each program and library that the variables lead to, so that upgrades count."""
    paths: set[Path] = set()
    folders = {Path(step.argv[0]).parent for step in steps if step.argv[0].startswith("/")}
    for variables in (environ, *(step.env for step in steps)):
        for name, value in variables.items():
            for path in filter(Path.is_absolute, map(Path, value.split(os.pathsep))):
                if name.endswith(("PATH", "LINKS")) and os.path.isdir(path):
                    paths.update(path.glob("*"))
                    folders.add(path)
                elif os.path.isfile(path) and os.access(path, os.X_OK):
                    paths.add(path)
    outside = [path for path in paths if not path.is_relative_to(working_tree)]
    outside += [each for path in folders for each in path.parent.glob("lib/python*/site-packages")]
    return {str(path): _stamp(path) for path in outside if path.name != "__pycache__"}


def _outside_paths(steps: Sequence[SetupStep], working_tree: Path) -> set[str]:
    """The full paths that the steps spell out."""
    texts = [text for step in steps for text in (*step.argv, *step.env.values())]
    paths = {*filter(os.path.isabs, texts), *(p for t in texts for p in _ABSOLUTE_PATH.findall(t))}
    return {path for path in paths if not working_tree.is_relative_to(path)}


def _stamp_outside(paths: Iterable[str]) -> dict[str, str]:
    def stamp(path: Path) -> str:
        inside = path.rglob("*") if os.path.isdir(path) else ()
        files = itertools.islice(inside, _MOST_OUTSIDE_FILES)
        return digest_values({str(each): _stamp(each) for each in (path, *files)})

    return {path: stamp(Path(path)) for path in paths}


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return "absent"
    return f"{status.st_size} {status.st_mtime_ns}"


def _stamp_files(root: Path) -> Iterator[tuple[str, str]]:
    """Everything in the copy but git's own files, which `git status` rewrites."""
    for folder, folders, files in os.walk(root):
        if folder == str(root) and ".git" in folders:
            folders.remove(".git")
        for name in (*folders, *files):
            path = f"{folder}/{name}"
            status = os.lstat(path)
            content = "" if stat.S_ISDIR(status.st_mode) else (status.st_size, status.st_mtime_ns)
            yield path.removeprefix(f"{root}/"), f"{status.st_mode:o} {content}"
