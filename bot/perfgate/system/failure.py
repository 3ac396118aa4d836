"""The exception for anything that stops one side of one case: it costs a row, not the run."""

import errno
import os
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from perfgate.errors import PerfgateError
from perfgate.logs import printable
from perfgate.records import CaseRun, Failure, Role, Trouble

_CAUSE_LIMIT = 600
# The engine cannot say this itself: it knows nothing of zoos.
_UNSUPPORTED_FIX = "; export the model without it, or use `backend: onnxruntime`"
_FULL_DISK_FIX = "free some space, or point TMPDIR and XDG_CACHE_HOME at a larger disk"
_OF_EXCEPTION = {
    "DeviceError": Trouble.DEVICE,
    "ModelError": Trouble.MODEL,
    "UnsupportedError": Trouble.MODEL,
}
# Other programs and native libraries say these two only in words. They are read here, once.
_OF_WORDS = {
    "|".join(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))): Trouble.FULL_DISK,
    r"(?i)out[ _]?of[ _]?memory|MemoryError|bad_alloc|ALLOC(ATION)?_FAILED|MemoryAllocation"
    r"|(to|cannot) allocate": Trouble.OUT_OF_MEMORY,
}


class SideError(Exception):
    """`detail` is one line. `exception` names the type, where a worker raised one.

    `killed` says that a signal ended the process, which may not happen a second time.
    """

    role = Role.HEAD

    def __init__(
        self, detail: str, *, log: str = "", exception: str | None = None, killed: bool = False
    ) -> None:
        self.detail = " ".join(printable(detail).split())[:_CAUSE_LIMIT]
        if exception == "UnsupportedError":
            self.detail += _UNSUPPORTED_FIX
        self.exception = exception
        self.killed = killed
        cause = ": ".join(filter(None, (exception, self.detail)))
        said = (trouble for words, trouble in _OF_WORDS.items() if re.search(words, cause))
        trouble = next(said, _OF_EXCEPTION.get(exception or ""))
        self.failure = Failure(cause=cause, log=log, trouble=trouble, detail=self.detail)
        super().__init__(cause)

    def during(self, occasion: str) -> "SideError":
        """The same error, with a cause that starts with the occasion."""
        cause, detail = (f"{occasion}: {x}" for x in (self.failure.cause, self.failure.detail))
        self.failure = replace(self.failure, cause=cause, detail=detail)
        return self

    @property
    def out_of_memory(self) -> bool:
        return self.failure.trouble is Trouble.OUT_OF_MEMORY


class TimedOutError(SideError):
    """A worker gave no answer in time."""


def failure_of(error: Exception) -> Failure:
    """An exception of this process as a record. Only an unforeseen one logs its traceback."""
    if isinstance(error, SideError):
        return error.failure
    if isinstance(error, PerfgateError):
        return SideError(error.message, log=error.log).failure
    log = "".join(traceback.format_exception(error))
    return SideError(str(error), log=log, exception=type(error).__name__).failure


@contextmanager
def blaming(role: Role) -> Iterator[None]:
    """Mark a SideError from the block as that of `role`."""
    try:
        yield
    except SideError as error:
        error.role = role
        raise


def full_disk(failures: Iterable[Failure]) -> Failure | None:
    """The runner's failure, if any of these is a write that found no room.

    A full disk breaks both sides alike, which would otherwise read as an error that the base
    shares, and let a change through that nobody measured.
    """
    cause = next((each.cause for each in failures if each.trouble is Trouble.FULL_DISK), None)
    return (
        Failure(cause=f"a file could not be written ({cause}); {_FULL_DISK_FIX}") if cause else None
    )


def failures_in(cases: Iterable[CaseRun]) -> Iterator[Failure]:
    """Those of sides and of references."""
    for side in (side for case in cases for side in (case.base, case.head) if side):
        references = (check.reference_failure for check in side.accuracy)
        yield from filter(None, (side.failure, *references))
