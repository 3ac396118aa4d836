"""The failures that end a command with a message and an exit code instead of a traceback."""

from typing import ClassVar


class PerfgateError(Exception):
    """A failure whose message names the cause and the fix. `--debug` also shows its `log`."""

    exit_code: ClassVar[int] = 3

    def __init__(self, message: str, *, log: str = "") -> None:
        super().__init__(message)
        self.message, self.log = message, log


class UsageError(PerfgateError):
    """The command line, or a file that it names, is wrong."""

    exit_code = 2


class RunError(PerfgateError):
    """The request was sound, but nothing could be measured, fetched or posted."""

    exit_code = 3
