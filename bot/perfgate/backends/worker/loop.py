"""The worker's loop: one line of JSON in, one line out, on pipes that carry nothing else.

A request is `{"call": NAME, "arguments": {...}}`, naming a method of `Session`. Its answer is
`{"result": ...}` or `{"error": {"exception": ..., "message": ...}}`, after any number of
`{"progress": LINE}`. A worker that is about to time something by itself sends
`{"pauses": true}`, once for a request, and waits for an empty line: it then has the device alone.
"""

import faulthandler
import importlib
import json
import os
import signal
import sys
import time
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from perfgate.backends.worker.calls import Caller
from perfgate.backends.worker.driver import list_cards, used_card_bytes
from perfgate.backends.worker.engine import EngineRuntime
from perfgate.backends.worker.processes import own_clock_s, status_bytes
from perfgate.backends.worker.runtime import (
    BackendError,
    Host,
    Instance,
    Message,
    Runtime,
    Task,
    open_runtime,
)
from perfgate.system.arrays import flatten_outputs, read_arrays, write_arrays
from perfgate.system.stacks import run_each


class Session:
    """The calls that a worker answers. It holds one runtime, and one instance at a time."""

    _task: Task
    _runtime: Runtime
    _instance: Instance
    _caller: Caller

    def __init__(self, host: Host) -> None:
        self._host = host
        self._planning_s = 0.0
        self._opened: set[str] = set()

    def open(self, task: Message, notes_files: bool = False) -> Message:
        """Import the task's runtime, and say what it is."""
        if notes_files:
            sys.addaudithook(self._note_file)
        self._task = Task(**task)
        self._runtime = runtime = open_runtime(self._task, self._host)
        return {"origin": runtime.origin, "version": runtime.version, "device": runtime.device}

    def plan(self, shapes: dict[str, list[int]]) -> int | None:
        """See `Runtime.plan`. Its time counts as the next load's."""
        started = own_clock_s()
        card_bytes = self._runtime.plan({name: tuple(shape) for name, shape in shapes.items()})
        self._planning_s = own_clock_s() - started
        return card_bytes

    def start_device(self) -> None:
        self._runtime.start_device()

    def prepare(self, threads: int) -> int:
        """See `Runtime.prepare`. Without threads, its time counts as the next load's."""
        started = own_clock_s()
        untuned = self._runtime.prepare(threads)
        self._planning_s += 0 if threads else own_clock_s() - started
        return untuned

    def load(self, inputs: str) -> Message:
        feeds = read_arrays(Path(inputs))
        self.start_device()
        started, busy = own_clock_s() - self._host.paused_s, time.thread_time()
        self._instance = self._runtime.load(feeds)
        # A wait for a core during a pause is taken off twice.
        own_s = max(own_clock_s() - self._host.paused_s - started, 0.0)
        idle_s = max(own_s - (time.thread_time() - busy), 0.0)
        self._caller = Caller(partial(self._runtime.call, self._instance), feeds)
        load_s, self._planning_s = own_s + self._planning_s, 0.0
        return {"load_s": load_s, "idle_s": idle_s, "plan": self._runtime.describe(self._instance)}

    def unload(self) -> None:
        self._instance.close()
        del self._instance, self._caller

    def write(self, inputs: str) -> None:
        self._instance.write(read_arrays(Path(inputs)))

    def run(self) -> None:
        self._runtime.run(self._instance)

    def run_stack(self, inputs: str, path: str) -> None:
        """A whole call for each batch, since rows may differ in shape."""
        call = partial(self._runtime.call, self._instance)
        write_arrays(Path(path), run_each(call, read_arrays(Path(inputs))))

    def write_outputs(self, path: str) -> None:
        """Those of the latest run."""
        write_arrays(Path(path), flatten_outputs(self._instance.outputs()))

    def write_call_outputs(self, path: str, inputs: str, next_inputs: str) -> list[str]:
        """A caller keeps them while it makes its next call. Gives the inputs that were changed."""
        feeds = read_arrays(Path(inputs))
        given = {name: values.copy() for name, values in feeds.items()}
        outputs = self._runtime.call(self._instance, dict(given))
        self._runtime.call(self._instance, read_arrays(Path(next_inputs)))
        write_arrays(Path(path), flatten_outputs(outputs))
        return [name for name in feeds if given[name].tobytes() != feeds[name].tobytes()]

    def footprint(self) -> Message | None:
        """After one more run, since a first one may take paths of its own."""
        self.run()
        return self._engine().footprint(self._instance)

    def run_other(self, changes: Message, inputs: str, path: str) -> Message | None:
        """Write another model's outputs under this task's settings, and give its plan."""
        task = replace(self._task, **changes)
        self._runtime = self._runtime.for_task(task, self._host)
        plan: Message | None = self.load(inputs)["plan"]
        self.run()
        self.write_outputs(path)
        self.unload()
        return plan

    def burst(self, runs: int) -> float:
        """Milliseconds for one run, on our own clock and up to the end of the device's work."""
        launch = self._instance.launch
        started = time.perf_counter()
        for _ in range(runs):
            launch()
        self._instance.synchronize()
        return (time.perf_counter() - started) * 1e3 / runs

    def vary_calls(self, inputs: str) -> None:
        self._caller.vary(Path(inputs))

    def calls(self, count: int, watched: bool) -> float:
        """Milliseconds for one whole call, with its copies in and out."""
        return self._caller.time_and_watch(count) if watched else self._caller.time(count)

    def write_farthest_outputs(self, path: str) -> None:
        write_arrays(Path(path), self._caller.farthest)

    def single_runs(self, runs: int) -> list[float]:
        """Milliseconds for each run, with a wait for the device after each."""
        return [self.burst(1) for _ in range(runs)]

    def peak_resident_bytes(self) -> int | None:
        """None off Linux. `getrusage` would not do: its peak includes the parent's."""
        return status_bytes(self._runtime.processes(), "VmHWM")

    def held_bytes(self) -> int:
        """The memory in use now, on the host and on the card together."""
        on_card = used_card_bytes() if self._task.target == "cuda" else 0
        return (status_bytes(self._runtime.processes(), "VmRSS") or 0) + on_card

    def profile(self, floors: bool) -> list[Message]:
        if floors and isinstance(self._runtime, EngineRuntime):
            return self._runtime.profile(self._instance, floors=True)
        return self._runtime.profile(self._instance)

    def code_files(self) -> list[str]:
        return sorted(self._runtime.code_files())

    def has_opened(self, files: list[str]) -> bool:
        """Whether Python opened any of them, by whatever path, since `open` with `notes_files`."""
        opened = {os.path.realpath(path) for path in list(self._opened)}
        return not opened.isdisjoint(map(os.path.realpath, files))

    def dry_run(self, shapes: dict[str, list[int]]) -> Message:
        return self._engine().dry_run({name: tuple(shape) for name, shape in shapes.items()})

    def write_references(self, **arguments: Any) -> None:
        from perfgate.backends.worker.onnxruntime import write_references

        write_references(**arguments)

    def nodes_run(self, **arguments: Any) -> list[str]:
        from perfgate.backends.worker.onnxruntime import nodes_run

        return nodes_run(**arguments)

    def list_cards(self) -> list[Message]:
        return list_cards()

    def check_engine(self, target: str) -> None:
        importlib.import_module("perfgate_engine").check_device(target)

    def _note_file(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            self._opened.add(str(Path(os.fsdecode(arguments[0])).absolute()))

    def _engine(self) -> EngineRuntime:
        if not isinstance(self._runtime, EngineRuntime):
            raise TypeError("only the engine backend has a plan of steps")
        return self._runtime


class _Pipes:
    """A `Host` at the other end of two pipes."""

    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._requests, self._replies = requests, replies
        self._has_device = False
        self.paused_s = 0.0

    def answer_all(self, session: Session) -> None:
        for line in self._requests:
            self._has_device = False
            self._send(_answer(session, json.loads(line)))

    def tell(self, line: str) -> None:
        self._send({"progress": str(line)})

    def wait_for_device(self) -> None:
        if not self._has_device:
            self._has_device, started = True, time.perf_counter()
            self._send({"pauses": True})
            self._requests.readline()
            self.paused_s += time.perf_counter() - started

    def _send(self, message: Message) -> None:
        self._replies.write(json.dumps(message).encode() + b"\n")
        self._replies.flush()


def serve(request_fd: int, reply_fd: int) -> None:
    faulthandler.register(signal.SIGUSR1, chain=True)
    for fd in (request_fd, reply_fd):
        os.set_inheritable(fd, False)
    with os.fdopen(request_fd, "rb") as requests, os.fdopen(reply_fd, "wb") as replies:
        pipes = _Pipes(requests, replies)
        pipes.answer_all(Session(pipes))


def _answer(session: Session, request: Message) -> Message:
    try:
        return {"result": getattr(session, request["call"])(**request["arguments"])}
    except BackendError as error:
        return {"error": {"exception": "", "message": str(error), "status": error.status}}
    except Exception as error:
        traceback.print_exc()
        sys.stderr.flush()
        return {"error": {"exception": type(error).__name__, "message": str(error)}}
