"""Questions put to git, and copies of commits. Nothing here writes inside the user's repository."""

import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from perfgate.errors import RunError
from perfgate.system.git_program import Git, GitError, NoGitError

# Each of these features would write under .git, start a daemon or leave files out of a copy.
_SETTINGS = (
    "core.splitIndex=false",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    f"core.hooksPath={os.devnull}",
    # A Git LFS file that cannot be fetched stays a pointer, which costs its own row and no other.
    "lfs.skipDownloadErrors=true",
)
_SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class Commit:
    hash: str
    tree: str
    parents: tuple[str, ...]
    subject: str


@dataclass(frozen=True)
class Repository:
    root: Path
    environ: Mapping[str, str]

    def resolve(self, ref: str) -> str | None:
        """The commit that `ref` names, if this clone has it."""
        return self._ask("rev-parse", "--verify", "-q", "--end-of-options", f"{ref}^{{commit}}")

    def commit(self, commit_hash: str) -> Commit:
        """Read from the object itself, which names its parents even in a shallow clone."""
        header, _, message = self._run("cat-file", "commit", commit_hash).partition("\n\n")
        fields = [line.partition(" ") for line in header.splitlines()]
        return Commit(
            hash=commit_hash,
            tree=next(value for key, _, value in fields if key == "tree"),
            parents=tuple(value for key, _, value in fields if key == "parent"),
            subject=message.partition("\n")[0],
        )

    def merge_base(self, one: str, other: str) -> str | None:
        return self._ask("merge-base", one, other)

    def is_shallow(self) -> bool:
        return self._ask("rev-parse", "--is-shallow-repository") == "true"

    def branches(self) -> list[str]:
        return self._run("for-each-ref", "--format=%(refname)", "refs/heads").splitlines()

    def follow(self, ref: str) -> str:
        """The ref that a symbolic one such as HEAD points to, or else `ref` itself."""
        return self._ask("symbolic-ref", "-q", ref) or ref

    def setting(self, name: str) -> str | None:
        return self._ask("config", "--get", name)

    def is_dirty(self) -> bool:
        """Settings that hide files or submodules from `git status` hide nothing here."""
        return self._has_status("--untracked-files=normal", "--ignore-submodules=none")

    def has_edits(self) -> bool:
        """Like `is_dirty`, but blind to files that git does not track."""
        return self._has_status("--untracked-files=no", "--ignore-submodules=untracked")

    def current_branch(self) -> str | None:
        return self._ask("branch", "--show-current") or None

    def parents(self, commit_hash: str) -> dict[str, tuple[str, ...]]:
        """Those of every commit that this one, a branch or a tag reaches."""
        refs = (commit_hash, "--branches", "--remotes", "--tags")
        lines = map(str.split, self._run("rev-list", "--parents", *refs, "--").splitlines())
        return {commit: tuple(parents) for commit, *parents in lines}

    def tags(self) -> str:
        """A line for each tag, as in git's packed-refs."""
        return self._run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")

    def changed_files(self, base: str, head: str | None) -> frozenset[str]:
        """The paths in which two commits differ. None stands for the working tree."""
        options = ("-z", "--no-renames", "--ignore-submodules=none")
        names = self._run("diff-tree", "-r", "--name-only", *options, base, head or "HEAD").split(
            "\0"
        )
        if head is None:
            edits = self._run("status", "--porcelain", "--untracked-files=all", *options)
            names += [*(line[3:] for line in edits.split("\0")), *self._hidden_edits()]
        return frozenset(filter(None, names))

    def moved_files(self, base: str, head: str | None) -> dict[str, str]:
        """The old path of each file that git takes for a moved one. None stands for the index."""
        command = ("diff-tree", "-r", base, head) if head else ("diff-index", "--cached", base)
        words = self._run(*command, "-z", "-M", "--diff-filter=R", "--name-status").split("\0")
        return dict(zip(words[2::3], words[1::3], strict=True))

    def tracked_files(self, commit_hash: str | None = None) -> frozenset[str]:
        """Paths from the root that the commit holds, or else the index."""
        if commit_hash is None:
            listing = self._run("ls-files", "-z")
        else:
            listing = self._run("ls-tree", "-r", "-z", "--name-only", commit_hash)
        return frozenset(filter(None, listing.split("\0")))

    def working_files(self, *, tracked: bool) -> list[str]:
        """The working tree's tracked files, or else its unignored others; submodules' too."""
        listed = self.tracked_files()
        others = self._run("ls-files", "-z", "--others", "--exclude-standard").split("\0")
        files = []
        for name in sorted(listed.union(filter(None, others))):
            path = self.root / name
            if not path.is_symlink() and (path / ".git").exists():
                inner = Repository(path, self.environ).working_files(tracked=tracked)
                files += [f"{name.rstrip('/')}/{each}" for each in inner]
            elif (name in listed) == tracked and (path.is_symlink() or path.is_file()):
                files.append(name)
        return files

    def read_file(self, commit_hash: str, file: str | Path) -> bytes | None:
        """What the commit has there, or None. A relative path starts at the root."""
        if not (path := self.root / file).is_relative_to(self.root):
            return None
        name = path.relative_to(self.root).as_posix()
        match self._run("--literal-pathspecs", "ls-tree", commit_hash, "--", name).split():
            case [_, "blob", blob, *_]:
                return os.fsencode(self._run("cat-file", "blob", blob))
            case _:
                return None

    def export(self, commit_hash: str, folder: Path) -> None:
        """Write the commit's files to the new `folder`, through an index of its own.

        `git worktree` would register the copy in the repository, and `git archive` would drop
        whatever is marked export-ignore. A submodule whose commit this clone lacks stays empty.
        """
        folder.mkdir(exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as scratch:
            private = Repository(self.root, {**self.environ, "GIT_INDEX_FILE": f"{scratch}/index"})
            options = ("--reset", "-u", "--no-recurse-submodules")
            private._run(f"--work-tree={folder}", "read-tree", *options, commit_hash)
        for line in self._run("ls-tree", "-r", "-z", commit_hash).split("\0"):
            if line.startswith(_SUBMODULE_MODE):
                description, _, path = line.partition("\t")
                commit = description.split()[-1]
                clones = self._submodule_clones(commit_hash, path, folder / path)
                if clone := next((each for each in clones if each.resolve(commit)), None):
                    clone.export(commit, folder / path)

    def lend_history(self, commit_hash: str, folder: Path) -> None:
        """Make `folder` a repository at that commit, for builds that ask git about themselves."""
        shutil.rmtree(folder / ".git", ignore_errors=True)
        # The tags are written as packed-refs, which a reftable repository would not read.
        borrower = Repository(folder, {**self.environ, "GIT_DEFAULT_REF_FORMAT": "files"})
        hashes = self._ask("rev-parse", "--show-object-format")
        borrower._run("init", "--quiet", "--template=", f"--object-format={hashes}")
        (folder / ".git/packed-refs").write_bytes(os.fsencode(self.tags()))
        (folder / ".git/objects/info/alternates").write_bytes(bytes(self._git_path("objects")))
        if self.is_shallow():
            shutil.copyfile(self._git_path("shallow"), folder / ".git/shallow")
        borrower._run("update-ref", "--no-deref", "HEAD", commit_hash)
        borrower._run("read-tree", commit_hash)

    def _submodule_clones(self, commit_hash: str, path: str, copy: Path) -> Iterator["Repository"]:
        """The submodule in the working tree, and then the clone that git keeps under its name."""
        if (self.root / path / ".git").exists():
            yield Repository(self.root / path, self.environ)
        listing = self._ask("config", "-z", f"--blob={commit_hash}:.gitmodules", "--list") or ""
        for key, _, value in (setting.partition("\n") for setting in listing.split("\0")):
            if key.endswith(".path") and value == path and ".." not in key:
                name = key.removeprefix("submodule.").removesuffix(".path")
                clone = self._git_path(f"modules/{name}")
                places = {"GIT_DIR": str(clone), "GIT_WORK_TREE": str(copy)}
                yield Repository(copy, {**self.environ, **places})

    def _has_status(self, *options: str) -> bool:
        return bool(self._run("status", "--porcelain", *options) or self._hidden_edits())

    def _hidden_edits(self) -> list[str]:
        """Edited files that git was told to overlook, by assume-unchanged or skip-worktree."""
        edited = []
        for line in filter(None, self._run("ls-files", "-z", "-v", "--stage").split("\0")):
            description, _, name = line.partition("\t")
            flag, _, blob, _ = description.split()
            path = self.root / name
            is_overlooked = (flag.islower() or flag == "S") and not path.is_symlink()
            if is_overlooked and path.is_file() and self._ask("hash-object", "--", name) != blob:
                edited.append(name)
        return edited

    def _git_path(self, name: str) -> Path:
        return self.root / self._run("rev-parse", "--git-path", name).removesuffix("\n")

    def _ask(self, *arguments: str) -> str | None:
        return Git(self.root, self.environ, _SETTINGS).ask(*arguments)

    def _run(self, *arguments: str) -> str:
        return os.fsdecode(Git(self.root, self.environ, _SETTINGS).run(*arguments))


def find_repository(folder: Path, environ: Mapping[str, str]) -> Repository | None:
    """The repository that holds `folder`, or None outside git.

    A repository that git refuses to read is an error: comparing its working tree with itself
    would pass every change.
    """
    if not folder.is_dir():
        return None
    # A hook's GIT_DIR and GIT_INDEX_FILE are relative to a folder that we do not run in.
    located = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environ = {name: value for name, value in environ.items() if name not in located}
    environ |= {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
    try:
        root = Git(folder, environ, _SETTINGS).run("rev-parse", "--show-toplevel")
    except NoGitError as error:
        if any((parent / ".git").exists() for parent in (folder, *folder.parents)):
            raise RunError(f"git is needed to find the base of {folder}: install it") from error
        return None
    except GitError as error:
        if "not a git repository (or any" in error.said:
            return None
        raise
    return Repository(Path(os.fsdecode(root).removesuffix("\n")).resolve(), environ)
