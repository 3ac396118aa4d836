"""Runs a program and notes its peak memory: `python meter.py FILE PROGRAM [ARGUMENT ...]`.

Linux starts a child's peak at its parent's, so the parent must be a process as small as this one.
FILE gets the peak in bytes, or else why the program did not start. This ends as the program did.
"""

import os
import resource
import signal
import sys


def main(file: str, *argv: str) -> int:
    with open(file, "w") as note:  # noqa: PTH123 (importing pathlib would raise the peak)
        try:
            ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
            child = os.posix_spawnp(argv[0], argv, os.environ, setsigdef=ignored_by_python)
        except OSError as error:
            note.write(str(error.strerror))
            return 1
        _, status, usage = os.wait4(child, 0)
        note.write(str(usage.ru_maxrss * 1024))
    if os.WIFSIGNALED(status):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if (number := os.WTERMSIG(status)) != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    return os.WEXITSTATUS(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
