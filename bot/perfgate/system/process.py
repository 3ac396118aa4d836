"""Child processes that cannot outlive perfgate, fill its memory, or see its tokens."""

import os
import re
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Self

LOG_LIMIT_BYTES = 32 * 1024
STDOUT_LIMIT_BYTES = 1024 * 1024

# Of a longer line, only this much is searched.
_LINE_START_BYTES = 4096

# Takes whole lines, and gives the one that is sought if it is among them.
Search = Callable[[str], str | None]

# How long to wait for the last output, which a descendant that left the group can hold open.
_DRAIN_S = 0.5
# A process stuck in a driver call ignores even SIGKILL for a while.
_REAP_S = 2.0
_SHELL_SIGNAL_OFFSET = 128

# Only perfgate holds the other end of this shell's stdin, so `read` returns however perfgate ends,
# SIGKILL included. Unlike PR_SET_PDEATHSIG, it also reaches what the child itself started.
_GUARD = ("/bin/sh", "-c", "read _; kill -s KILL 0")

_TOKEN_NAME = re.compile(r"(^|[_-])(TOKEN|PAT)$", re.IGNORECASE)
_SHORTEST_TOKEN = 8  # a shorter value would match innocent variables by chance


def without_tokens(environ: Mapping[str, str]) -> dict[str, str]:
    """`environ` less the variables named like a token, and those that repeat one's value."""
    tokens = [
        value
        for name, value in environ.items()
        if _TOKEN_NAME.search(name) and len(value) >= _SHORTEST_TOKEN
    ]
    return {
        name: value
        for name, value in environ.items()
        if not _TOKEN_NAME.search(name) and not any(token in value for token in tokens)
    }


class Tail:
    """Drains a pipe in the background and keeps its last `limit` bytes.

    `found` is the first line that `search` gave, wherever it stood. Ask after `text`.
    """

    def __init__(self, pipe: IO[bytes] | None, limit: int, search: Search | None = None) -> None:
        self.found: str | None = None
        self._search = search
        self._kept = b""
        self._limit = limit
        self._thread = threading.Thread(target=self._drain, args=(pipe,), daemon=True)
        self._thread.start()

    def text(self) -> str:
        """What was kept. Ask once the writers have ended, or the last lines may be missing."""
        self._thread.join(_DRAIN_S)
        return self._kept.decode(errors="replace")

    def _drain(self, pipe: IO[bytes] | None) -> None:
        if pipe is None:
            return
        unfinished = b""
        with pipe:
            while chunk := pipe.read(1 << 16):
                self._kept = (self._kept + chunk)[-self._limit :]
                lines, _, rest = (unfinished + chunk.replace(b"\r", b"\n")).rpartition(b"\n")
                unfinished = rest[:_LINE_START_BYTES]
                self._look_through(lines)
        self._look_through(unfinished)

    def _look_through(self, lines: bytes) -> None:
        if self._search and self.found is None:
            self.found = self._search(lines.decode(errors="replace"))


class Child:
    """A process in a group of its own, which ends as a whole on `kill` or when perfgate dies.

    Its stdout joins `log`, unless `own_stdout` asks to keep it apart.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        environ: Mapping[str, str],
        pass_fds: Sequence[int] = (),
        own_stdout: bool = False,
        search: Search | None = None,
    ) -> None:
        self._guard = subprocess.Popen(
            _GUARD,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            process_group=0,
        )
        with ExitStack() as on_failure:
            on_failure.callback(self._end_group)
            self._process = subprocess.Popen(
                argv,
                bufsize=0,
                cwd=cwd,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if own_stdout else subprocess.STDOUT,
                pass_fds=pass_fds,
                process_group=self._guard.pid,
            )
            on_failure.pop_all()
        stdout, stderr = self._process.stdout, self._process.stderr
        self.stdout = Tail(stdout if own_stdout else None, STDOUT_LIMIT_BYTES, search)
        self.log = Tail(stderr if own_stdout else stdout, LOG_LIMIT_BYTES, search)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()

    def wait(self, timeout_s: float | None) -> int | None:
        """The exit status, negative for a signal; None if it is still running."""
        try:
            return self._process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            return None

    def send_signal(self, number: int) -> None:
        """To the process alone, and not to its group."""
        self._process.send_signal(number)

    def kill(self) -> None:
        self._end_group()
        self._process.kill()  # it may have moved to a group of its own
        self.wait(_REAP_S)

    def _end_group(self) -> None:
        # Until the guard is reaped, the group's id cannot pass to anybody else.
        if self._guard.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()


def was_killed(status: int) -> bool:
    """Whether a signal ended the process, or the program that a shell script ran."""
    return status < 0 or status - _SHELL_SIGNAL_OFFSET in signal.valid_signals()


def describe_exit(status: int) -> str:
    """How a process ended, as a phrase such as "exited with status 2"."""
    if status >= 0:
        return f"exited with status {status}"
    if status == -signal.SIGKILL:
        return "was killed (SIGKILL), most likely for running out of memory"
    return f"crashed ({signal.strsignal(-status) or f'signal {-status}'})"
