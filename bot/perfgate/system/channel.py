"""perfgate's end of a worker process: requests out, replies in, and a limit on the wait."""

import json
import os
import selectors
import signal
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NoReturn, Self

from perfgate.logs import find_cause
from perfgate.system.failure import SideError, TimedOutError
from perfgate.system.process import Child, describe_exit, was_killed
from perfgate.system.sharing import NO_COMPANY, Company
from perfgate.system.threads import notice_interruption

_PROGRAM = Path(__file__).parents[1] / "backends" / "worker" / "__main__.py"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

# A worker's own children can keep its pipe open after it died, so it is also asked directly.
_POLL_S = 0.25
# The largest reply is a profile, at some 300 bytes a step.
MAX_REPLY_BYTES = 64 << 20


def thread_environ(threads: int) -> dict[str, str]:
    return dict.fromkeys(_THREAD_VARIABLES, str(threads))


class Channel:
    """One worker. `send` returns at once, so that several can work while `receive` waits for one.

    All waits together may take `timeout_s`, until `restart_timeout`. Any failure ends the worker
    and raises SideError. `python` is the interpreter, if not perfgate's own. A worker that pauses
    has the device without its `company` until it has answered. In company, a wait counts in part.
    """

    def __init__(
        self,
        *,
        cwd: Path,
        environ: Mapping[str, str],
        timeout_s: float | None,
        on_progress: Callable[[str], None] | None = None,
        python: Path | None = None,
        company: Company = NO_COMPANY,
    ) -> None:
        self._timeout_s = timeout_s
        self._waited_s = 0.0
        self._on_progress, self._company = on_progress, company
        self._next: list[object] = []
        self._unread = bytearray()
        with ExitStack() as resources, ExitStack() as workers_ends:
            request_fd, self._requests = os.pipe()
            self._replies, reply_fd = os.pipe()
            for fd in (request_fd, reply_fd):
                workers_ends.callback(os.close, fd)
            for fd in (self._requests, self._replies):
                resources.callback(os.close, fd)
            self._selector = resources.enter_context(selectors.DefaultSelector())
            self._selector.register(self._replies, selectors.EVENT_READ)
            # faulthandler logs where a crash was.
            argv = [str(python or sys.executable), "-u", "-X", "faulthandler", str(_PROGRAM)]
            argv += [str(request_fd), str(reply_fd)]
            child = Child(argv, cwd=cwd, environ=environ, pass_fds=(request_fd, reply_fd))
            self._child = resources.enter_context(child)
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def log(self) -> str:
        """The end of what the worker printed. Ask once it is closed."""
        return self._child.log.text()

    def restart_timeout(self) -> None:
        self._waited_s = 0.0

    def send(self, call: str, **arguments: object) -> None:
        self._write_line(json.dumps({"call": call, "arguments": arguments}))

    def pauses(self) -> bool:
        """Wait until the worker has either answered or paused. `receive` goes on from there."""
        while not self._next:
            match message := self._read_message():
                case {"progress": str(line)}:
                    if self._on_progress:
                        self._on_progress(line)
                case _:
                    self._next.append(message)
        return self._next == [{"pauses": True}]

    def receive(self) -> Any:
        """The result of the oldest request that is still unanswered."""
        if self.pauses():
            with self._company.alone():
                self._next.clear()
                self._write_line("")
                return self.receive()
        match self._next.pop():
            case {"result": result}:
                return result
            case {"error": {"exception": str(exception), "message": str(message)} as error}:
                self._fail(message, exception, error.get("status"))
        return self._fail("the worker's reply was garbled")

    def call(self, call: str, **arguments: object) -> Any:
        self.send(call, **arguments)
        return self.receive()

    def _write_line(self, line: str) -> None:
        # If the worker is dead, `receive` finds out why.
        with suppress(BrokenPipeError), os.fdopen(self._requests, "wb", closefd=False) as pipe:
            pipe.write(line.encode() + b"\n")

    def _read_message(self) -> object:
        searched = 0
        while self._unread.find(b"\n", searched) < 0:
            searched = len(self._unread)
            if searched > MAX_REPLY_BYTES:
                self._fail(f"the worker's reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB")
            self._unread += self._read_some()
        line, _, self._unread = self._unread.partition(b"\n")
        try:
            return json.loads(line)
        except (RecursionError, ValueError):
            return None

    def _read_some(self) -> bytes:
        notice_interruption()
        if self._timeout_s is not None and self._waited_s > self._timeout_s:
            self._child.send_signal(signal.SIGUSR1)  # it logs where it hangs, and ends
            self._child.wait(_POLL_S)
            self.close()
            raise TimedOutError(f"timed out after {self._timeout_s:g} s", log=self.log())
        started = time.monotonic()
        ready = self._selector.select(_POLL_S)
        chunk = os.read(self._replies, 1 << 16) if ready else b""
        if not chunk:
            status = self._child.wait(_POLL_S if ready else 0)
            if status is not None:
                self._fail(f"the worker {describe_exit(status)}", status=status)
        self._waited_s += (time.monotonic() - started) / self._company.count()
        return chunk

    def _fail(
        self, cause: str, exception: str | None = None, status: int | None = None
    ) -> NoReturn:
        """`status` is that of the process which held the model, if it has ended."""
        self.close()
        log, killed = self.log(), status is not None and was_killed(status)
        if status and not killed and (said := find_cause(log)):
            cause += f": {said}"
        raise SideError(cause, log=log, exception=exception, killed=killed)
