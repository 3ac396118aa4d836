"""The two checkouts that are compared, and where each finds its files and its engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.records import Revision, Role
from perfgate.sides.revisions import Refs, find_base, resolve_ref
from perfgate.system.digests import digest_source
from perfgate.system.git import Repository, find_repository
from perfgate.system.threads import Once
from perfgate.zoo.datasets import DATASET_SUFFIXES
from perfgate.zoo.tensorflow_files import SAVED_MODEL


@dataclass(frozen=True)
class Checkout:
    """`folder` is the zoo's. `tracked` has git's files, from `root`; it is None outside git."""

    root: Path
    folder: Path
    tracked: frozenset[str] | None = None

    def tracks(self, path: str) -> bool:
        """Whether git holds the content of `path`, which is relative to the zoo."""
        return any(map(self._tracked_as, (path, f"{path}/{SAVED_MODEL}")))

    def tracks_rows_in(self, path: str) -> bool:
        """Whether git holds a dataset's file in the folder `path`, and not only a README."""
        folder = (self.folder / path).resolve()
        if not (folder.is_dir() and folder.is_relative_to(self.root)):
            return False
        names = (name for name in self.tracked or () if name.lower().endswith(DATASET_SUFFIXES))
        return any((self.root / name).is_relative_to(folder) for name in names)

    def empty_submodule(self, path: str) -> str | None:
        """The submodule that would hold `path`, had it been fetched."""
        name = self._tracked_as(path)
        is_empty = name and (self.root / name).is_dir() and not any((self.root / name).iterdir())
        return name if is_empty else None

    def find_above(self, path: str) -> Path | None:
        """The nearest folder, from the zoo's up to the root, that holds `path`."""
        folders = (self.folder, *self.folder.parents)
        inside = (folder for folder in folders if folder.is_relative_to(self.root))
        return next((folder for folder in inside if (folder / path).exists()), None)

    def _tracked_as(self, path: str) -> str | None:
        """Git's entry for `path`: the file itself, or the submodule around it."""
        file = (self.folder / path).resolve()
        if self.tracked is None or not file.is_relative_to(self.root):
            return None
        inside = file.relative_to(self.root)
        names = (each.as_posix() for each in (inside, *inside.parents))
        return next((name for name in names if name in self.tracked), None)


@dataclass(frozen=True, kw_only=True)
class Side:
    """`checkout` is the user's `working_tree` itself, or a copy: of a commit, or for `setup`.

    `changed` has the paths, from the root, in which the two sides differ. A side in a kept copy has
    `built_at`: when the run's first build ended, after which nothing that both use may change.
    A side that `is_merged` is history, whose zoo nobody can correct any more. `once` keeps what all
    of its cases would read alike.
    """

    role: Role
    revision: Revision
    checkout: Checkout
    working_tree: Checkout
    changed: frozenset[str] = frozenset()
    built_at: float | None = None
    is_merged: bool = False
    once: Once = field(default_factory=Once, init=False, compare=False, repr=False)

    @property
    def engine_root(self) -> Path | None:
        """The folder to import this side's own engine from, if it holds one."""
        project = self.checkout.find_above("engine/perfgate_engine")
        return project / "engine" if project else None

    @property
    def engine_digest(self) -> str | None:
        root = self.engine_root
        return self.once("engine's digest", lambda: digest_source(root)) if root else None

    @property
    def must_be_told_apart(self) -> bool:
        """Whether it matters whose code a process gets: not if the working tree is all there is."""
        return bool(self.changed) or self.checkout is not self.working_tree

    def locate(self, path: str) -> Path:
        """A file that the zoo names. What git does not track exists only in the working tree."""
        trees = self.checkout, self.working_tree
        in_git = any(tree.tracks(path) or tree.tracks_rows_in(path) for tree in trees)
        return (self.checkout if in_git else self.working_tree).folder / path


@dataclass(frozen=True, kw_only=True)
class Sides:
    """`zoo` is the zoo's path from the root. With `same_code`, nothing differs between the two.

    `moved` has the base's path for each of head's files that has another there.
    """

    base: Side
    head: Side
    zoo: Path
    same_code: bool
    moved: Mapping[str, str] = field(default_factory=dict)


def open_working_tree(zoo: Path, environ: Mapping[str, str]) -> Side:
    """The working tree around `zoo` as a head, for measuring one side alone."""
    folder = _zoo_folder(zoo)
    return _working_side(folder, find_repository(folder, environ))


def open_sides(zoo: Path, refs: Refs, environ: Mapping[str, str], scratch: Path) -> Sides:
    """Base and head of the repository around `zoo`. Commits are copied into `scratch`."""
    folder = _zoo_folder(zoo)
    repository = find_repository(folder, environ)
    head = _working_side(folder, repository)
    zoo = (folder / zoo.name).relative_to(head.checkout.root)
    if repository is None or head.revision.commit is None:
        if refs.base or refs.head:
            raise UsageError(f"{folder} has no git history: leave out --base and --head")
        return Sides(base=replace(head, role=Role.BASE), head=head, zoo=zoo, same_code=True)

    head_hash = resolve_ref(repository, refs.head, "--head") if refs.head else head.revision.commit
    if refs.head:
        head = replace(copy_side(repository, head_hash, head, scratch), is_merged=refs.are_merged)
    head_commit = repository.commit(head_hash)
    base_commit = repository.commit(find_base(repository, head_commit, refs))
    same_code = base_commit.tree == head_commit.tree and not head.revision.dirty
    base = replace(head, role=Role.BASE, revision=Revision(commit=base_commit.hash))
    if same_code:
        return Sides(base=base, head=head, zoo=zoo, same_code=True)
    commits = base_commit.hash, head_hash if refs.head else None
    changed, moved = repository.changed_files(*commits), repository.moved_files(*commits)
    base = copy_side(repository, base_commit.hash, replace(base, changed=changed), scratch)
    head = replace(head, changed=changed)
    return Sides(base=base, head=head, zoo=zoo, same_code=False, moved=moved)


def _zoo_folder(zoo: Path) -> Path:
    if not zoo.parent.is_dir():
        raise UsageError(f"cannot read the zoo {zoo}: no such folder; name another with --zoo")
    return zoo.parent.resolve()


def _working_side(folder: Path, repository: Repository | None) -> Side:
    commit = repository.resolve("HEAD") if repository else None
    if repository and commit:
        tree = Checkout(repository.root, folder, repository.tracked_files())
        revision = Revision(commit=commit, dirty=repository.is_dirty())
    else:
        tree = Checkout(repository.root if repository else folder, folder)
        revision = Revision()
    return Side(role=Role.HEAD, revision=revision, checkout=tree, working_tree=tree)


def copy_side(repository: Repository, commit: str, side: Side, scratch: Path) -> Side:
    """`side`, moved to a copy of `commit`."""
    root = scratch.resolve() / side.role
    repository.export(commit, root)
    folder = root / side.working_tree.folder.relative_to(repository.root)
    folder.mkdir(parents=True, exist_ok=True)
    checkout = Checkout(root, folder, repository.tracked_files(commit))
    return replace(side, revision=Revision(commit=commit), checkout=checkout)
