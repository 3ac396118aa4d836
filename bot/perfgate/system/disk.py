"""Tells a full disk from other failures.

It breaks both sides alike, which would otherwise read as an error that the base shares, and let a
change through that nobody measured.
"""

from collections.abc import Iterable, Iterator

from perfgate.records import CaseRun, Failure, Trouble

_FIX = "free some space, or point TMPDIR and XDG_CACHE_HOME at a larger disk"


def full_disk(failures: Iterable[Failure]) -> Failure | None:
    """The runner's failure, if any of these is a write that found no room."""
    cause = next((each.cause for each in failures if each.trouble is Trouble.FULL_DISK), None)
    return Failure(cause=f"a file could not be written ({cause}); {_FIX}") if cause else None


def failures_in(cases: Iterable[CaseRun]) -> Iterator[Failure]:
    """Those of sides and of references."""
    for side in (side for case in cases for side in (case.base, case.head) if side):
        references = (check.reference_failure for check in side.accuracy)
        yield from filter(None, (side.failure, *references))
