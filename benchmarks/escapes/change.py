"""What is planted: a repository, a change to it, and the verdict that the change deserves."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from numpy.typing import NDArray

from benchmarks.escapes.edits import Edit
from benchmarks.escapes.symptoms import SAME, Symptom

Array = NDArray[Any]
Feeds = dict[str, Array]


class Deserves(StrEnum):
    RED = "red"
    """A fault, in a repository that holds enough to tell it from a deliberate change."""
    REVIEW = "review"
    """A fault that could be a retrained model, or that the zoo cannot measure. Red will do."""
    GREEN = "green"
    """A harmless change."""


@dataclass(frozen=True, kw_only=True)
class Repository:
    """`files` write a zoo, and an `app.py` that uses the repository as its own users would.

    The app's `load()` returns a function from inputs to outputs, both by name. A proof runs
    `build` in a fresh clone, and then calls the app with `feeds`, in the interpreter `python`.
    """

    kind: str
    name: str
    files: Sequence[Edit]
    feeds: Callable[[], list[Feeds]]
    build: Sequence[Sequence[str]] = ()
    python: str | None = None
    timed_calls: int = 20
    search_paths: Mapping[str, str] = field(default_factory=dict)
    """Folders of the working tree that the user's shell has first in variables such as PATH."""

    @property
    def id(self) -> str:
        return f"{self.kind}-{self.name}"


@dataclass(frozen=True)
class Change:
    deserves: Deserves
    name: str
    repository: Repository
    symptom: Symptom
    edits: Sequence[Edit]
    after: Sequence[Edit] = ()
    """Another pull request, which is checked first in the same clone."""
    like: str | None = None
    """A public report of such a fault on GitHub, as OWNER/NAME#NUMBER."""

    @property
    def id(self) -> str:
        return f"{self.repository.kind}/{self.name}"


def red(
    name: str,
    repository: Repository,
    symptom: Symptom,
    *edits: Edit,
    after: Sequence[Edit] = (),
    like: str | None = None,
) -> Change:
    return Change(Deserves.RED, name, repository, symptom, edits, after, like)


def review(
    name: str, repository: Repository, symptom: Symptom, *edits: Edit, like: str | None = None
) -> Change:
    return Change(Deserves.REVIEW, name, repository, symptom, edits, like=like)


def harmless(
    name: str,
    repository: Repository,
    *edits: Edit,
    symptom: Symptom = SAME,
    after: Sequence[Edit] = (),
) -> Change:
    return Change(Deserves.GREEN, f"harmless/{name}", repository, symptom, edits, after)
