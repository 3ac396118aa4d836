"""Tells a full disk from other failures.

It breaks both sides alike, which would otherwise read as an error that the base shares, and let a
change through that nobody measured.
"""

import errno
import os
from collections.abc import Iterable, Iterator

from perfgate.records import CaseRun, Failure

_NO_ROOM = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)))
_FIX = "free some space, or point TMPDIR and XDG_CACHE_HOME at a larger disk"


def full_disk(causes: Iterable[str]) -> Failure | None:
    """The runner's failure, if any of the causes is a write that found no room."""
    reasons = (reason for cause in causes for reason in _NO_ROOM if reason in cause)
    reason = next(reasons, None)
    return Failure(cause=f"a file could not be written ({reason}); {_FIX}") if reason else None


def causes_in(cases: Iterable[CaseRun]) -> Iterator[str]:
    """Why sides and references broke."""
    for side in (side for case in cases for side in (case.base, case.head) if side):
        failures = (side.failure, *(check.reference_failure for check in side.accuracy))
        yield from (failure.cause for failure in failures if failure)
