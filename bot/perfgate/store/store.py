"""Runs and pins. Files are added and never changed; only thinning removes any."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from perfgate.errors import UsageError
from perfgate.judge.lineage import Lineage
from perfgate.records import (
    Acceptance,
    NewerFormatError,
    Pin,
    Report,
    Run,
    RunKind,
    from_json,
    to_json,
)
from perfgate.scratch import scratch_dir
from perfgate.store import layout
from perfgate.store.branch import Branch
from perfgate.store.folder import Folder
from perfgate.store.outline import RunOutline, read_outline
from perfgate.store.pinning import as_kept, is_worth_keeping, pins_of
from perfgate.store.remote import find_remote

Parsed = TypeVar("Parsed")

DEFAULT_FOLDER = Path(".perfgate", "store")
# How far back a search goes, so that its cost does not grow with the store. Pins count beyond it.
RECENT_RUNS = 56
_GIT_PREFIX = "git:"
# Runs are read as they are asked for, since most searches end at the first few.
_FIRST_BATCH = 8
_LARGEST_BATCH = 512


class Files(Protocol):
    """Files by their path from the store's root, with forward slashes."""

    def paths(self, folder: str) -> Iterable[str]:
        """Every file under `folder`, in descending order: for one runner, the newest first."""

    def read(self, paths: Sequence[str]) -> Sequence[bytes | None]:
        """None for a file that was removed since it was listed."""

    def add(self, files: Mapping[str, bytes], message: str) -> None:
        """Add each file whole, and leave alone any that is there. `message` says what they are."""

    def remove(self, paths: Sequence[str], message: str) -> None: ...


class Store:
    """`skipped` gains a sentence for each damaged file that a search passed over."""

    def __init__(self, files: Files, zoo: str | None = None) -> None:
        self._files = files
        self._zoo = zoo
        self.skipped: list[str] = []

    def of_zoo(self, zoo: str) -> "Store":
        """This store, with only that zoo's runs and pins: another's cases may have the same ids."""
        view = Store(self._files, zoo)
        view.skipped = self.skipped
        return view

    def record(self, report: Report, acceptances: Sequence[Acceptance] = ()) -> list[Pin]:
        """Keep the runs of a trusted report, never a pull request's, and return what that pinned.

        A refresh pins its cases that are steady and not wrong. The check of a merge pins the
        slowdowns that `acceptances` cover. Runs that were cut short, measured nothing or had
        uncommitted changes are left out. Recording a report again changes nothing.
        """
        runs = [as_kept(run) for run in report.runs if is_worth_keeping(run)]
        pins = pins_of(report, runs, acceptances)
        files = {layout.path_of(layout.RUNS, run): to_json(run) for run in runs}
        files |= {layout.path_of(layout.PINS, pin.run): to_json(pin) for pin in pins}
        if runs:
            commit = runs[0].head.commit or "a folder outside git"
            self._files.add(files, f"Record the {report.kind} of {commit}\n")
        return pins

    def runs(
        self,
        runner: tuple[str, str] | None = None,
        *,
        kind: RunKind | None = None,
        past: Lineage | None = None,
    ) -> Iterator[Run]:
        """Newest first. `runner` is a runner's name and target.

        With `past`, only runs of its commits, and of each `RECENT_RUNS` the nearest first.
        """
        entries = (each for each in self._entries(layout.RUNS, runner) if kind in (None, each.kind))
        runs = self._read(_nearest_first(entries, past, RECENT_RUNS), partial(from_json, Run))
        return (run for run in runs if self._zoo in (None, run.zoo))

    def pins(
        self, runner: tuple[str, str] | None = None, *, past: Lineage | None = None
    ) -> Iterator[Pin]:
        """Newest first. With `past`, only pins of its commits, the nearest first."""
        entries = _nearest_first(self._entries(layout.PINS, runner), past, None)
        pins = self._read(entries, partial(from_json, Pin))
        return (pin for pin in pins if self._zoo in (None, pin.run.zoo))

    def outlines(self) -> Iterator[RunOutline]:
        """Every run, oldest first, with only what a history shows."""
        return self._read(reversed(self.index()), read_outline)

    def index(self) -> list[layout.StoredFile]:
        """What the names of all runs say, newest first. No file is read."""
        return list(self._entries(layout.RUNS, None))

    def remove(self, runs: Sequence[layout.StoredFile]) -> None:
        self._files.remove([entry.path for entry in runs], f"Thin out {len(runs)} old runs\n")

    def _entries(self, section: str, runner: tuple[str, str] | None) -> Iterator[layout.StoredFile]:
        folder = f"{section}/{layout.runner_key(*runner)}" if runner else section
        entries = filter(None, map(layout.parse_path, self._files.paths(folder)))
        yield from entries if runner else sorted(entries, reverse=True)

    def _read(
        self, entries: Iterator[layout.StoredFile], parse: Callable[[bytes, str], Parsed]
    ) -> Iterator[Parsed]:
        size = _FIRST_BATCH
        while paths := [entry.path for entry in itertools.islice(entries, size)]:
            for path, content in zip(paths, self._files.read(paths), strict=True):
                try:
                    if content is not None:
                        yield parse(content, f"the store's {path}")
                except NewerFormatError:
                    raise
                except UsageError as error:
                    # Nothing deletes a bad file, so it must not block every later run.
                    if (sentence := f"Skipped: {error.message}.") not in self.skipped:
                        self.skipped.append(sentence)
            size = min(2 * size, _LARGEST_BATCH)


def _nearest_first(
    entries: Iterator[layout.StoredFile], past: Lineage | None, window: int | None
) -> Iterator[layout.StoredFile]:
    """Sorts `window` entries at a time, so that a search never lists the old ones."""
    if past is None:
        yield from entries
        return
    own = (entry for entry in entries if entry.commit in past.nearness)
    while batch := list(itertools.islice(own, window)):
        yield from sorted(batch, key=lambda entry: -past.nearness[entry.commit])


@contextmanager
def open_store(location: str | None, zoo_dir: Path, environ: Mapping[str, str]) -> Iterator[Store]:
    """`location` is a folder, git:BRANCH, git:BRANCH@REPOSITORY, or None for the zoo's folder."""
    if not location or not location.startswith(_GIT_PREFIX):
        root = Path(location) if location else zoo_dir / DEFAULT_FOLDER
        if root.exists() and not root.is_dir():
            raise UsageError(f"the store {root} is a file; give a folder or git:BRANCH")
        yield Store(Folder(root))
        return
    name, _, url = location.removeprefix(_GIT_PREFIX).partition("@")
    remote = find_remote(url or None, zoo_dir, environ)
    with scratch_dir() as scratch:
        yield Store(Branch(name, remote, scratch))
