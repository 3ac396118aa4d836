"""perfgate's end of a worker that holds a model. Each kind of runtime has a subclass."""

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

from perfgate.backends.launch import Launch
from perfgate.backends.parsers import Reading
from perfgate.backends.plans import CompiledPlan, TimedStep, read_plan, read_profile
from perfgate.backends.protocol import About, Called, Code, Loaded
from perfgate.backends.worker.runtime import Message, Task
from perfgate.logs import find_cause
from perfgate.records import MAX_LATENCY_MS, MIN_LATENCY_MS
from perfgate.sides.own_code import own_environ, own_imports
from perfgate.sides.subjects import Inputs
from perfgate.system.arrays import Arrays, read_arrays
from perfgate.system.channel import Channel
from perfgate.system.failure import SideError, blaming
from perfgate.system.target import Target
from perfgate.zoo.model_file import read_model


def task_of(launch: Launch, runtime: str) -> Task:
    """`runtime` names the module in `worker/` that runs it."""
    case = launch.subject.case
    return Task(
        runtime=runtime,
        model=str(launch.subject.model.loaded),
        target=launch.workspace.target,
        precision=case.precision,
        threads=case.threads,
        options=case.entry.options,
    )


def names_in(model: Path) -> tuple[list[str], list[str]]:
    """Those of the graph's inputs, and of its outputs."""
    graph = read_model(model).graph
    return [each.name for each in graph.input], [each.name for each in graph.output]


class WorkerBackend(ABC):
    """A `Resident`. It starts importing its runtime at once. `variables` outweigh the zoo's.

    With `own_python`, the worker runs in the side's interpreter, if the zoo names one.
    """

    def __init__(
        self,
        launch: Launch,
        task: Task,
        variables: Mapping[str, str] | None = None,
        *,
        own_python: bool = True,
    ) -> None:
        self.subject = subject = launch.subject
        self.role = subject.role
        self.about = About()
        self.instances = 0
        self.is_fresh = False
        self.run_s = 0.0
        self.compile_s: float | None = None
        self._workspace = workspace = launch.workspace
        self._on_tuning = launch.on_tuning
        self._python = subject.python if own_python else None
        self._takes_names = bool(task.outputs)
        self._has_tuned = False
        self._opened: Message | None = None
        self._plan: CompiledPlan | None = None
        self._outputs_file = workspace.scratch / f"outputs-{uuid.uuid4().hex}.npz"
        environ = {**workspace.worker_environ, **launch.variables, **(variables or {})}
        self._channel = Channel(
            cwd=subject.side.checkout.folder,
            environ=own_environ(subject.side, workspace, environ),
            timeout_s=launch.limit_s,
            on_progress=self._note_tuning,
            python=self._python,
            company=launch.company,
        )
        self._channel.send("open", task=asdict(task), notes_files=launch.for_both)

    @abstractmethod
    def code(self) -> Code: ...

    @property
    def resident(self) -> Self:
        return self

    def close(self) -> None:
        self._channel.close()
        self._outputs_file.unlink(missing_ok=True)

    def start_planning(self) -> None:
        self._send("plan", shapes={x.name: x.shape for x in self.subject.inputs.shapes})

    def start_device(self) -> None:
        self._send("start_device")

    def start_preparing(self, threads: int) -> None:
        self._send("prepare", threads=threads)

    def finish(self) -> int:
        return int(self._receive() or 0)

    def start_loading(self) -> None:
        if self.instances:
            self._call("unload")
            self.restart_timeout()
        self._send("load", inputs=str(self.subject.inputs.path))

    def pauses(self) -> bool:
        with blaming(self.role), own_imports(self.subject.side, self._workspace):
            return self._channel.pauses()

    def finish_loading(self) -> Loaded:
        reply = self._receive()
        self.instances += 1
        self.is_fresh = True
        self.compile_s = reply["load_s"] if self.instances == 1 and not self._has_tuned else None
        self._plan = self._read_plan(reply["plan"])
        return Loaded(load_s=reply["load_s"], idle_s=reply["idle_s"], plan=self._plan)

    def outputs(self, inputs: Inputs | None = None) -> Arrays:
        if inputs:
            self.is_fresh = False
            self.restart_timeout()
            if inputs.runs:
                self._call("run_stack", inputs=str(inputs.path), path=str(self._outputs_file))
                return self._read_outputs()
            self._call("write", inputs=str(inputs.path))
        started = time.monotonic()
        self._call("run")
        self.run_s = time.monotonic() - started
        return self.timed_outputs()

    def timed_outputs(self) -> Arrays:
        self._call("write_outputs", path=str(self._outputs_file))
        return self._read_outputs()

    def call_outputs(self, inputs: Inputs, next_inputs: Inputs) -> Called:
        files = {"inputs": str(inputs.path), "next_inputs": str(next_inputs.path)}
        overwritten = self._call("write_call_outputs", path=str(self._outputs_file), **files)
        return Called(self._read_outputs(), tuple(overwritten))

    def farthest_outputs(self) -> Arrays:
        self._call("write_farthest_outputs", path=str(self._outputs_file))
        return self._read_outputs()

    def run_other(self, model: Path, inputs: Inputs) -> tuple[Arrays, CompiledPlan | None]:
        self.restart_timeout()
        files = {"inputs": str(inputs.path), "path": str(self._outputs_file)}
        plan = self._call("run_other", changes=self._task_changes(model), **files)
        return self._read_outputs(), self._read_plan(plan)

    def time_once(self, *, weigh: bool = False) -> Reading:
        return Reading(self.burst(1), peak_bytes=self.peak_bytes() if weigh else None)

    def burst(self, runs: int) -> float:
        self.is_fresh = False
        latency_ms: float = self._call("burst", runs=runs)
        with blaming(self.role):
            if not MIN_LATENCY_MS <= latency_ms <= MAX_LATENCY_MS:
                raise SideError(f"a run took {latency_ms} ms, which cannot be right")
        self.run_s = latency_ms / 1e3
        return latency_ms

    def single_runs(self, runs: int) -> list[float]:
        self.is_fresh = False
        latencies_ms: list[float] = self._call("single_runs", runs=runs)
        return latencies_ms

    def vary_calls(self, other: Inputs) -> None:
        self._call("vary_calls", inputs=str(other.path))

    def calls(self, count: int, *, watched: bool = False) -> float:
        self.is_fresh = False
        latency_ms: float = self._call("calls", count=count, watched=watched)
        return latency_ms

    def profile(self, *, floors: bool = False) -> list[TimedStep]:
        with blaming(self.role):
            return read_profile(self._call("profile", floors=floors))

    def peak_bytes(self) -> int | None:
        """On a GPU, the plan's weights and arena. Otherwise all that the runtime ever held."""
        if self._workspace.target is Target.CUDA and self._plan:
            return self._plan.weight_bytes + self._plan.arena_bytes
        peak: int | None = self._call("peak_resident_bytes")
        return peak

    def held_bytes(self) -> int:
        held: int = self._call("held_bytes")
        return held

    def has_opened_changes(self) -> bool:
        side = self.subject.side
        files = [str(side.checkout.root / name) for name in side.changed]
        return bool(self._call("has_opened", files=files))

    def restart_timeout(self) -> None:
        self._channel.restart_timeout()

    def _task_changes(self, model: Path) -> Message:
        """The fields of the task that differ for another model."""
        inputs, outputs = names_in(model) if self._takes_names else ([], [])
        return {"model": str(model), "inputs": inputs, "outputs": outputs}

    def _open(self) -> Message:
        """The answer to the first request."""
        if self._opened is None:
            try:
                self._opened = opened = self._receive()
            except SideError as error:
                self._explain_interpreter(error)
                raise
            self.about = About.said(opened["version"], opened["device"])
        return self._opened

    def _explain_interpreter(self, error: SideError) -> None:
        entry, failure = self.subject.case.entry, error.failure
        lacks_library = error.exception in (None, "ImportError", "ModuleNotFoundError")
        if self._python and lacks_library and not (failure.foreign_code or error.killed):
            said = find_cause(failure.log) or error
            needs = " and ".join(filter(None, ("NumPy", entry.backend.package)))
            fix = f"give it {needs}, as in a `setup` command"
            cause = f"python {entry.python} cannot run a worker ({said}); {fix}"
            error.failure = replace(failure, cause=cause)

    def _note_tuning(self, line: str) -> None:
        self._has_tuned = True
        self._on_tuning(line)

    def _read_plan(self, message: object) -> CompiledPlan | None:
        with blaming(self.role):
            return read_plan(message) if message else None

    def _read_outputs(self) -> Arrays:
        with blaming(self.role):
            try:
                return read_arrays(self._outputs_file)
            except ValueError as error:
                raise SideError(f"the worker's outputs cannot be read: {error}") from error

    def _receive(self) -> Any:
        with blaming(self.role), own_imports(self.subject.side, self._workspace):
            return self._channel.receive()

    def _send(self, call: str, **arguments: object) -> None:
        self._open()
        self._channel.send(call, **arguments)

    def _call(self, call: str, **arguments: object) -> Any:
        self._send(call, **arguments)
        return self._receive()
