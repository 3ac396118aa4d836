"""One case's figures over the commits that one kind of machine has measured."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from perfgate.records import Rules


class Aside(StrEnum):
    """Why a commit is no part of the history that is shown."""

    BRANCH = "on another branch"
    ORPHAN = "orphaned"


@dataclass(frozen=True, kw_only=True)
class Point:
    """A commit in one environment, and what changed in that since the point before.

    `name` tells it from the timeline's other points, and stays when the store grows.
    `number` counts the branch's commits, measured or not, up to this one; None where git cannot.
    """

    commit: str | None
    name: str
    measured_at: datetime
    run_ids: tuple[str, ...]
    number: int | None = None
    aside: Aside | None = None
    environment_changes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Timeline:
    """Points in the order of their ancestry. Each device of a runner has its own."""

    runner: str
    target: str
    device: str
    points: list[Point]


@dataclass(frozen=True, kw_only=True)
class Checks:
    """What accuracy checks found, by position in a series and by the name of a set of inputs.

    `right` has the positions at which a set passed. `cleared` has those that speak for every set:
    a whole sweep or refresh passed, or the zoo no longer asks for accuracy.
    `usual` are the sets that a check or a bisection uses too.
    """

    wrong: Mapping[int, Mapping[str, str]] = field(default_factory=dict)
    right: Mapping[str, Set[int]] = field(default_factory=dict)
    cleared: Set[int] = frozenset()
    usual: Set[str] = frozenset()


@dataclass(frozen=True, kw_only=True, eq=False)
class Series:
    """The arrays have an entry for each of `places`, the timeline's points that ran this case.

    `margins` are half the 95% interval of the log rate, and `errors` the largest relative L2 error.
    Unknown figures are NaN. `crashes` say why the case did not run, and `soaks` what grew, if
    anything; they, `pins` and `baseline`, the pin that holds now, are by position in the arrays.
    `rules` and `last_run_at` are the newest commit's.
    `name` is the case's id, with its zoo if an earlier zoo has used that id.
    """

    timeline: Timeline
    name: str
    zoo: str
    case_id: str
    precision: str
    rules: Rules
    places: NDArray[np.int64]
    rates: NDArray[np.float64]
    margins: NDArray[np.float64]
    errors: NDArray[np.float64]
    metrics: Mapping[str, NDArray[np.float64]]
    checks: Checks
    crashes: Mapping[int, str]
    soaks: Mapping[int, str | None]
    pins: tuple[int, ...]
    baseline: int | None
    last_run_at: datetime
    is_retired: bool

    def point(self, position: int) -> Point:
        return self.timeline.points[int(self.places[position])]

    @cached_property
    def line(self) -> list[int]:
        """The positions that belong to the branch."""
        points = self.timeline.points
        return [at for at, place in enumerate(self.places.tolist()) if not points[place].aside]

    @cached_property
    def line_rates(self) -> NDArray[np.float64]:
        """`rates`, with NaN for the commits that are aside."""
        rates = np.full_like(self.rates, np.nan)
        rates[self.line] = self.rates[self.line]
        return rates
