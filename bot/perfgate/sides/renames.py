"""Follows a case to the id that it had on the base, by its source."""

import os
from collections.abc import Callable

from perfgate.sides.sides import Checkout, Sides
from perfgate.zoo import Case, Entry, FileSource, Zoo
from perfgate.zoo.cases import cases_by_id

_TELLING_KEYS = ("backend", "options", "env", "inputs")


def find_renames(base: Zoo, head: Zoo, sides: Sides) -> dict[str, Case]:
    """The base's case for each id that only head has, where a case of the same model has gone."""
    old, new = cases_by_id(base), cases_by_id(head)
    gone = [case for case in old.values() if case.id not in new]
    added = [case for case in new.values() if case.id not in old]

    def has_same_source(before: Case, after: Case) -> bool:
        was = source_path(before.entry, sides.base.checkout)
        now = source_path(after.entry, sides.head.checkout)
        if was and now:
            return was in (now, sides.moved.get(now))
        if before.entry.source is None and after.entry.source is None:
            return before.entry.backend == after.entry.backend
        return before.entry.source == after.entry.source

    def is_same_entry(before: Case, after: Case) -> bool:
        same = all(getattr(before.entry, k) == getattr(after.entry, k) for k in _TELLING_KEYS)
        return same and before.threads == after.threads and has_same_source(before, after)

    # One file may be listed several times, so the closest likeness chooses first.
    likenesses: tuple[Callable[[Case, Case], bool], ...] = (
        is_same_entry,
        has_same_source,
        lambda before, after: before.entry.name == after.entry.name,
    )
    renames: dict[str, Case] = {}
    for is_alike in likenesses:
        for after in (case for case in added if case.id not in renames):
            fitting = (case for case in gone if _can_compare(case, after))
            if before := next((case for case in fitting if is_alike(case, after)), None):
                renames[after.id] = before
                gone.remove(before)
    return renames


def source_path(entry: Entry, checkout: Checkout) -> str | None:
    """The model file's path from the root, if the source is a file."""
    source = entry.source
    if not isinstance(source, FileSource):
        return None
    return os.path.normpath(checkout.folder.relative_to(checkout.root) / source.path)


def _can_compare(before: Case, after: Case) -> bool:
    """An id that names a thread count must run with it, so it is not held to another."""
    fits_threads = before.threads == after.threads or not after.names_threads
    return _size(before) == _size(after) and fits_threads


def _size(case: Case) -> tuple[object, ...]:
    return case.batch, case.precision, sorted(case.dims.values())
