"""Drives the worker that runs one side's model, on the engine or on ONNX Runtime."""

import math
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from perfgate.backends.engine_code import Footprint
from perfgate.backends.plans import CompiledPlan, TimedStep, read_plan, read_profile
from perfgate.backends.worker.runtime import Job
from perfgate.records import MAX_LATENCY_MS, MIN_LATENCY_MS
from perfgate.sides.own_code import own_environ, own_imports
from perfgate.sides.subjects import FoundModel, Inputs, ModelSubject
from perfgate.system.arrays import Arrays, read_arrays
from perfgate.system.channel import Channel, thread_environ
from perfgate.system.failure import SideError, blaming
from perfgate.system.target import Target
from perfgate.system.workspace import Workspace
from perfgate.zoo import BuiltinBackend


@dataclass(frozen=True, kw_only=True)
class Loaded:
    """What loading an instance showed. `origin` is the folder of the runtime's code."""

    origin: Path
    load_s: float
    plan: CompiledPlan | None


class ModelWorker:
    """A worker process for `subject`. Every method raises SideError if that side breaks.

    It starts importing its runtime at once. Loading has two halves, so that two workers can load
    at the same time. `on_tuning` gets the engine's progress lines. `timeout_s` can only shorten
    the zoo's. A worker must be `traced` to give a footprint.
    """

    def __init__(
        self,
        subject: FoundModel,
        workspace: Workspace,
        on_tuning: Callable[[str], None] | None = None,
        *,
        timeout_s: float = math.inf,
        traced: bool = False,
    ) -> None:
        self.subject = subject
        self._workspace = workspace
        self._on_tuning = on_tuning
        self._on_gpu = workspace.target is Target.CUDA
        self._plan: CompiledPlan | None = None
        self._has_tuned = False
        self.is_traced = traced
        self.compile_s: float | None = None  # of an instance that compiled, and tuned nothing
        self.role = subject.side.role
        self.instances = 0
        self.is_fresh = False  # holds an instance that has not been timed
        self.run_s = 0.0  # roughly one run, once there has been one
        self._outputs_file = workspace.scratch / f"{self.role}.outputs"
        entry = subject.case.entry
        job = Job(
            backend=subject.backend,
            model=str(subject.model.path),
            target=workspace.target,
            precision=subject.case.precision,
            threads=entry.threads,
            options=entry.options,
            # Only a subject with inputs is sure to run; a dry run must leave the device alone.
            starts_device=self._on_gpu and isinstance(subject, ModelSubject),
            traced=traced,
        )
        self._channel = Channel(
            cwd=subject.side.checkout.folder,
            environ=_environ(subject, workspace),
            timeout_s=min(entry.timeout, timeout_s),
            on_progress=self._note_tuning,
            python=subject.python,
        )
        self._channel.send("open", job=asdict(job))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def start_loading(self, inputs: Inputs) -> None:
        """Replace the instance, if there is one, with a fresh one."""
        if self.instances:
            self._call("unload")
            self._channel.restart_timeout()
        self._send("load", inputs=str(inputs.path))

    def finish_loading(self) -> Loaded:
        reply = self._receive()
        self.instances += 1
        self.is_fresh = True
        self.compile_s = reply["load_s"] if self.instances == 1 and not self._has_tuned else None
        self._plan = self._read_plan(reply["plan"])
        return Loaded(origin=self._origin, load_s=reply["load_s"], plan=self._plan)

    def load(self, inputs: Inputs) -> Loaded:
        self.start_loading(inputs)
        return self.finish_loading()

    def outputs(self, inputs: Inputs | None = None) -> Arrays:
        """Run once more, on other `inputs` if they are given."""
        if inputs:
            self.is_fresh = False
            self._channel.restart_timeout()
            self._call("write", inputs=str(inputs.path))
        started = time.monotonic()
        self._call("run")
        self.run_s = time.monotonic() - started
        return self.last_outputs()

    def call_outputs(self, next_inputs: Inputs) -> Arrays:
        """Through the entry point that users call, on the timed inputs, after one more call."""
        self._call(
            "write_call_outputs", path=str(self._outputs_file), next_inputs=str(next_inputs.path)
        )
        return self._read_outputs()

    def last_outputs(self) -> Arrays:
        self._call("write_outputs", path=str(self._outputs_file))
        return self._read_outputs()

    def run_other(self, model: Path, inputs: Path) -> tuple[Arrays, CompiledPlan | None]:
        """Another model's outputs and plan, under the subject's settings. It replaces a load."""
        files = {"model": str(model), "inputs": str(inputs), "path": str(self._outputs_file)}
        self._channel.restart_timeout()
        plan = self._call("run_other", **files)
        return self._read_outputs(), self._read_plan(plan)

    def footprint(self) -> Footprint | None:
        """Ask once, after `outputs`. None if the engine cannot tell."""
        self.is_traced = False
        message = self._call("footprint")
        return TypeAdapter(Footprint).validate_python(message) if message else None

    def peak_bytes(self) -> int | None:
        """On a GPU, the plan's weights and arena. On the CPU, all that the process ever held."""
        if self._on_gpu and self._plan:
            return self._plan.weight_bytes + self._plan.arena_bytes
        peak: int | None = self._call("peak_resident_bytes")
        return peak

    def held_bytes(self) -> int:
        held: int = self._call("held_bytes")
        return held

    def restart_timeout(self) -> None:
        self._channel.restart_timeout()

    def calls(self, count: int) -> float:
        """Milliseconds for one of `count` whole calls in a row, with their copies in and out."""
        self.is_fresh = False
        latency_ms: float = self._call("calls", count=count)
        return latency_ms

    def single_runs(self, runs: int) -> list[float]:
        """Milliseconds for each of `runs` runs, one at a time."""
        self.is_fresh = False
        latencies_ms: list[float] = self._call("single_runs", runs=runs)
        return latencies_ms

    def burst(self, runs: int) -> float:
        """Milliseconds for one of `runs` runs in a row."""
        self.is_fresh = False
        latency_ms: float = self._call("burst", runs=runs)
        with blaming(self.role):
            if not MIN_LATENCY_MS <= latency_ms <= MAX_LATENCY_MS:
                raise SideError(f"a run took {latency_ms} ms, which cannot be right")
        self.run_s = latency_ms / 1e3
        return latency_ms

    def profile(self) -> list[TimedStep]:
        with blaming(self.role):
            return read_profile(self._call("profile"))

    def dry_run(self, shapes: Mapping[str, tuple[int, ...]]) -> CompiledPlan:
        return read_plan(self._call("dry_run", shapes=shapes))

    @cached_property
    def _origin(self) -> Path:
        """The answer to "open"."""
        return Path(self._receive()).resolve()

    def _note_tuning(self, line: str) -> None:
        self._has_tuned = True
        if self._on_tuning:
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

    def _send(self, call: str, **arguments: object) -> None:
        with blaming(self.role):
            _require_own_engine(self.subject, self._origin)
        self._channel.send(call, **arguments)

    def _receive(self) -> Any:
        with blaming(self.role), own_imports(self.subject.side, self._workspace):
            return self._channel.receive()

    def _call(self, call: str, **arguments: object) -> Any:
        self._send(call, **arguments)
        return self._receive()


def _environ(subject: FoundModel, workspace: Workspace) -> dict[str, str]:
    side, entry = subject.side, subject.case.entry
    environ = {**workspace.worker_environ, **thread_environ(entry.threads), **entry.env}
    if side.engine_root and subject.backend is BuiltinBackend.ENGINE:
        paths = (str(side.engine_root), environ.get("PYTHONPATH"))
        environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return own_environ(side, workspace, environ)


def _require_own_engine(subject: FoundModel, origin: Path) -> None:
    """Python falls back to the installed engine silently, and both sides would then be equal."""
    root = subject.side.engine_root
    if root is None or subject.backend is not BuiltinBackend.ENGINE:
        return
    if origin != (root / "perfgate_engine").resolve():
        raise SideError(
            f"the {subject.side.role} holds engine/perfgate_engine, but its worker loaded the "
            f"engine installed in {origin}; check that the folder has an __init__.py, and that "
            "nothing imports the engine when Python starts"
        )
