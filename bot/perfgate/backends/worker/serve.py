"""A user's long-lived program as a worker's runtime: lines of JSON and raw arrays.

docs/backends.md has the requests. The worker's own clock times them, as for any other runtime.
"""

import json
import math
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from perfgate.backends.worker.processes import descendants
from perfgate.backends.worker.runtime import (
    BackendError,
    Host,
    Instance,
    Message,
    Runtime,
    Task,
    timed_step,
)
from perfgate.system.arrays import Arrays, dtype_named
from perfgate.system.process import describe_exit

_MAX_ANSWER_BYTES = 16 << 20
_EXIT_S = 5.0
_OUTPUT = '{"name": "y", "type": "float32", "shape": [1, 10], "file": PATH}'


class Program:
    """Its stderr joins the worker's log, and it ends with the worker's process group."""

    def __init__(self, argv: Sequence[str]) -> None:
        try:
            self._process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            fix = "it must be an executable file, on PATH or relative to the zoo"
            raise BackendError(f"cannot start {argv[0]}: {error.strerror}; {fix}") from error
        self.pid = self._process.pid

    def ask(self, call: str, **arguments: object) -> Message:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        with suppress(BrokenPipeError):  # then no answer comes either
            request = json.dumps({"call": call, **arguments}, ensure_ascii=False)
            requests.write(request.encode(errors="surrogateescape") + b"\n")
            requests.flush()
        line = answers.readline(_MAX_ANSWER_BYTES) or self._ended(call)
        answer = None
        with suppress(ValueError, RecursionError):
            answer = json.loads(line)
        if not isinstance(answer, dict):
            printed = line.decode(errors="replace").strip()[:80]
            fix = "stdout is for one JSON object a request, so print all else to stderr"
            raise BackendError(f"the program answered `{call}` with {printed!r}; {fix}")
        if answer.get("error"):
            raise BackendError(f"the program could not `{call}`: {answer['error']}")
        return answer

    def _ended(self, call: str) -> NoReturn:
        try:
            status = self._process.wait(_EXIT_S)
        except subprocess.TimeoutExpired:
            raise BackendError(f"the program closed its stdout during `{call}`") from None
        raise BackendError(f"the program {describe_exit(status)} during `{call}`", status=status)


class ServedInstance:
    """Launches are counted, and go to the program as one request when they are waited for."""

    def __init__(self, program: Program, task: Task, feeds: Arrays) -> None:
        self._program, self._task = program, task
        self._folder = Path(tempfile.mkdtemp())
        self._launched = 0
        program.ask(
            "load",
            model=task.model,
            device=task.target.upper(),
            precision=task.precision,
            threads=task.threads,
            options=task.options,
            inputs=self._as_files(feeds),
        )

    def write(self, feeds: Arrays) -> None:
        self._program.ask("write", inputs=self._as_files(feeds))

    def launch(self) -> None:
        self._launched += 1

    def synchronize(self) -> None:
        runs, self._launched = self._launched, 0
        if (done := self._program.ask("run", runs=runs).get("runs")) != runs:
            fix = 'answer {"runs": N} once all N have ended'
            raise BackendError(
                f"the program was asked for {runs} runs, and said {done!r:.80}; {fix}"
            )

    def outputs(self) -> Mapping[str, Any]:
        """An empty folder each time, so that an old file cannot pass for a new one."""
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            listed: Any = self._program.ask("outputs", folder=folder).get("outputs")
            try:
                arrays = [_read_array(each, Path(folder)) for each in listed]
                names = (each.get("name") for each in listed)
            except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
                cause = f"the program's outputs cannot be read ({type(error).__name__}: {error})"
                raise BackendError(f"{cause}; list each as {_OUTPUT}") from error
        in_order = iter(self._task.outputs)
        return {str(name or next(in_order, "")): x for name, x in zip(names, arrays, strict=True)}

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _as_files(self, feeds: Arrays) -> list[Message]:
        listed = []
        for place, name in enumerate(each for each in self._task.inputs if each in feeds):
            array, file = feeds[name], self._folder / f"input{place}.bin"
            if array.dtype.kind in "OSU":
                raise BackendError(f"input {name} holds text, which `serve` cannot pass")
            file.write_bytes(array.tobytes())
            shape = list(array.shape)
            listed.append(
                {"name": name, "type": array.dtype.name, "shape": shape, "file": str(file)}
            )
        return listed


class ServedRuntime(Runtime):
    def __init__(self, task: Task) -> None:
        self._task, self._program = task, Program(task.program)
        version = self._program.ask("version").get("version")
        self.version = str(version) if version else Path(task.program[0]).name

    def for_task(self, task: Task, host: Host) -> Runtime:
        self._task = task
        return self

    def load(self, feeds: Arrays) -> Instance:
        return ServedInstance(self._program, self._task, feeds)

    def call(self, instance: ServedInstance, feeds: Arrays) -> Mapping[str, Any]:
        instance.write(feeds)
        self.run(instance)
        return instance.outputs()

    def profile(self, instance: ServedInstance) -> list[Message]:
        steps = self._program.ask("profile").get("steps")
        return [timed_step(*each) for each in steps.items()] if isinstance(steps, dict) else []

    def processes(self) -> list[int]:
        return descendants(self._program.pid)


def open_runtime(task: Task, host: Host) -> Runtime:
    return ServedRuntime(task)


def _read_array(listed: Message, folder: Path) -> np.ndarray:
    dtype, shape = dtype_named(listed["type"]), listed["shape"]
    file = folder / listed["file"]
    if (size := file.stat().st_size) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"{file.name} has {size} bytes, which is no {dtype.name} of shape {shape}")
    return np.frombuffer(file.read_bytes(), dtype).reshape(shape)
