"""The exception for anything that stops one side of one case: it costs a row, not the run."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from perfgate.errors import PerfgateError
from perfgate.records import Failure
from perfgate.render.logs import printable
from perfgate.sides.sides import Role

_CAUSE_LIMIT = 600
# The engine cannot say this itself: it knows nothing of zoos.
_UNSUPPORTED_FIX = "; export the model without it, or use `backend: onnxruntime`"
_OUT_OF_MEMORY = re.compile(
    r"out[ _]?of[ _]?memory|MemoryError|bad_alloc|ALLOC(ATION)?_FAILED|MemoryAllocation"
    r"|(to|cannot) allocate",
    re.IGNORECASE,
)


class SideError(Exception):
    """`detail` is one line. `kind` names the exception, where a worker raised one.

    `killed` says that a signal ended the process, which may not happen a second time.
    """

    role = Role.HEAD

    def __init__(
        self, detail: str, *, log: str = "", kind: str | None = None, killed: bool = False
    ) -> None:
        self.detail = " ".join(printable(detail).split())[:_CAUSE_LIMIT]
        if kind == "UnsupportedError":
            self.detail += _UNSUPPORTED_FIX
        self.kind = kind
        self.killed = killed
        self.failure = Failure(cause=": ".join(filter(None, (kind, self.detail))), log=log)
        super().__init__(self.failure.cause)

    def during(self, occasion: str) -> "SideError":
        """The same error, with a cause that starts with the occasion."""
        self.failure = replace(self.failure, cause=f"{occasion}: {self.failure.cause}")
        return self

    @property
    def out_of_memory(self) -> bool:
        return _OUT_OF_MEMORY.search(self.failure.cause) is not None


def failure_of(error: Exception) -> Failure:
    """An exception of this process as a record. Only an unforeseen one logs its traceback."""
    if isinstance(error, SideError):
        return error.failure
    if isinstance(error, PerfgateError):
        return SideError(error.message, log="\n".join(getattr(error, "__notes__", ()))).failure
    log = "".join(traceback.format_exception(error))
    return SideError(str(error), log=log, kind=type(error).__name__).failure


@contextmanager
def blaming(role: Role) -> Iterator[None]:
    """Mark a SideError from the block as that of `role`."""
    try:
        yield
    except SideError as error:
        error.role = role
        raise
