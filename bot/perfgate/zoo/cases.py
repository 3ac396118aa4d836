"""Cases: a zoo's models at each batch size, precision and dimension, and the choice among them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from perfgate.errors import UsageError
from perfgate.zoo.precision import Precision
from perfgate.zoo.schema import Entry, Zoo
from perfgate.zoo.spelling import suggest


@dataclass(frozen=True)
class Case:
    """One model at one batch size and precision, with one of each size and thread count."""

    entry: Entry = field(hash=False)
    batch: int
    precision: Precision
    dims: Mapping[str, int] = field(default_factory=dict, hash=False)
    threads: int = 1

    @property
    def id(self) -> str:
        """NAME-bBATCH-PRECISION, then each dimension, and `threads`, that is given as a list."""
        listed = [f"-{name}{self.dims[name]}" for name in listed_dims(self.entry)]
        listed += [f"-threads{self.threads}"] if self.names_threads else []
        listed.append(self.entry.id_suffix)
        return f"{self.entry.name}-b{self.batch}-{self.precision}{''.join(listed)}"

    @property
    def names_threads(self) -> bool:
        return isinstance(self.entry.threads, tuple)

    @property
    def computed_in(self) -> Precision:
        """What the backend makes of `precision`."""
        return self.entry.backend.computes_in(self.precision, self.entry.options)

    def with_keys(self, **keys: object) -> "Case":
        """The case, had its entry these values."""
        return replace(self, entry=self.entry.model_copy(update=keys))


def listed_dims(entry: Entry) -> list[str]:
    """Name the dimensions that are given as lists, and so tell an entry's cases apart."""
    return [name for name, sizes in entry.dims.items() if isinstance(sizes, tuple)]


def count_cases(entry: Entry) -> int:
    """Count an entry's cases without making them."""
    choices = (entry.batch, entry.precision, *_dim_sizes(entry), _as_tuple(entry.threads))
    return math.prod(map(len, choices))


def expand_cases(entry: Entry) -> list[Case]:
    """List an entry's cases, in the order in which its values are written."""
    return [
        Case(entry, batch, precision, dict(zip(entry.dims, sizes, strict=True)), threads)
        for batch in entry.batch
        for precision in entry.precision
        for sizes in itertools.product(*_dim_sizes(entry))
        for threads in _as_tuple(entry.threads)
    ]


def cases_by_id(zoo: Zoo) -> dict[str, Case]:
    """All of them, in the zoo's order."""
    return {case.id: case for entry in zoo.models for case in expand_cases(entry)}


def select_cases(zoo: Zoo, suite: str | None = None, patterns: Sequence[str] = ()) -> list[Case]:
    """List the cases of a suite whose name or id matches a pattern, in the zoo's order.

    Without a suite the default one is meant, but a pattern that matches nothing in it reaches
    the whole zoo. The list may be empty, because one side of a change may lack a suite or a
    model; `check_selection` refuses what neither side has.
    """
    cases = list(cases_by_id(zoo).values())
    wanted_suite = suite or zoo.default_suite
    in_suite = [case for case in cases if not wanted_suite or wanted_suite in case.entry.suites]
    if not patterns:
        return in_suite
    chosen: set[str] = set()
    for pattern in patterns:
        chosen |= _matching_ids(in_suite, pattern) or _matching_ids([] if suite else cases, pattern)
    return [case for case in cases if case.id in chosen]


def check_selection(zoos: Sequence[Zoo], suite: str | None, patterns: Sequence[str] = ()) -> None:
    """Raise UsageError for a suite or a pattern that selects nothing in any of the zoos."""
    entries = [entry for zoo in zoos for entry in zoo.models]
    suites = [name for entry in entries for name in entry.suites]
    if suite and suite not in suites:
        raise UsageError(f"the zoo has no suite {suite!r}; {suggest(suite, suites)}")
    names = [entry.name for entry in entries if not suite or suite in entry.suites]
    for pattern in patterns:
        if not any(select_cases(zoo, suite, [pattern]) for zoo in zoos):
            place = f"suite {suite!r}" if suite else "the zoo"
            raise UsageError(f"no model in {place} matches {pattern!r}; {suggest(pattern, names)}")


def _dim_sizes(entry: Entry) -> list[tuple[int, ...]]:
    return [_as_tuple(sizes) for sizes in entry.dims.values()]


def _as_tuple(values: int | tuple[int, ...]) -> tuple[int, ...]:
    return values if isinstance(values, tuple) else (values,)


def _matching_ids(cases: Sequence[Case], pattern: str) -> set[str]:
    # A name may hold brackets or stars, so the pattern is first tried as plain text.
    exact = {case.id for case in cases if pattern in (case.entry.name, case.id)}
    return exact or {
        case.id
        for case in cases
        if fnmatchcase(case.entry.name, pattern) or fnmatchcase(case.id, pattern)
    }
