"""The embedded engine as a worker's runtime, reached through its public names only."""

import importlib
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from perfgate.backends.worker.runtime import Host, Instance, Message, Runtime, Task
from perfgate.backends.worker.tracing import Tracer
from perfgate.system.arrays import Arrays

# A CUDA context, which is 560 MiB on an H100, with cuDNN's and cuBLAS's kernels and workspaces.
_CONTEXT_BYTES = 768 << 20


class EngineRuntime(Runtime):
    def __init__(self, task: Task, host: Host) -> None:
        self._tracer = Tracer(enabled=task.traced)
        # Each side brings its own version of the engine, so the installed one's types say nothing.
        with self._tracer.watching():
            self._engine = importlib.import_module("perfgate_engine")
        self._starts_device = task.starts_device
        self._callbacks: dict[str, object] = {"on_tuning": host.tell}
        # The base's engine may be a release that cannot share a card, and tells no `plan` ahead.
        if task.starts_device and hasattr(self._engine, "import_libraries"):
            self._engine.import_libraries(task.target)
            self._callbacks["before_timing"] = host.wait_for_device
        self._task = task
        self._program: Any = None
        self.origin = str(next(iter(self._engine.__path__)))

    def plan(self, shapes: Mapping[str, tuple[int, ...]]) -> int | None:
        self._compile(shapes)
        if (plan := getattr(self._program, "plan", None)) is None or plan.host_steps:
            return None
        # Whole calls have an instance of their own, and tuning keeps two copies of a result.
        return int(_CONTEXT_BYTES + 2 * plan.weight_bytes + 4 * plan.arena_bytes)

    def start_device(self) -> None:
        if self._starts_device:
            self._engine.check_device(self._task.target)
            self._starts_device = False

    def prepare(self, threads: int) -> int:
        with self._tracer.watching():
            return int(self._program.prepare(threads)) if hasattr(self._program, "prepare") else 0

    def load(self, feeds: Arrays) -> Instance:
        self._compile({name: feed.shape for name, feed in feeds.items()})
        with self._tracer.watching():
            instance: Instance = self._program.load(feeds)
        return instance

    def call(self, instance: Instance, feeds: Arrays) -> Mapping[str, Any]:
        outputs: Mapping[str, Any] = self._program.run(feeds)
        return outputs

    def run(self, instance: Instance) -> None:
        with self._tracer.watching():
            super().run(instance)

    def footprint(self, instance: Any) -> Message | None:
        """None where the engine has no fingerprint, or a faulty one. Tracing ends here."""
        tracer, self._tracer = self._tracer, Tracer(enabled=False)
        with suppress(Exception):
            found, entered = instance.fingerprint(), tracer.entered(self.origin + os.sep)
            covers = [str(glob) for glob in found.covers]
            return {"plan": str(found.digest), "covers": covers, "entered": entered}
        return None

    def describe(self, instance: Any) -> Message:
        return _plan_message(instance.plan)

    def dry_run(self, shapes: dict[str, tuple[int, ...]]) -> Message:
        task = self._task
        plan = self._engine.dry_run(
            task.model, target=task.target, precision=task.precision, shapes=shapes, **task.options
        )
        return _plan_message(plan)

    def profile(self, instance: Any, floors: bool = False) -> list[Message]:
        floor_ms = getattr(self._engine, "floor_ms", None) if floors else None
        return [
            {
                "step": _step_message(timed.step),
                "ms": float(timed.ms),
                "kernel": str(timed.kernel),
                "floor_ms": floor_ms and float(floor_ms(timed.step, self._task.target)),
            }
            for timed in instance.profile()
        ]

    def _compile(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        if self._program is None:
            task = self._task
            self._program = self._engine.compile(
                task.model,
                target=task.target,
                precision=task.precision,
                # With shapes it compiles here, outside the trace, which the plan makes needless.
                shapes=shapes,
                **self._callbacks,
                **task.options,
            )


def open_runtime(task: Task, host: Host) -> Runtime:
    return EngineRuntime(task, host)


def _plan_message(plan: Any) -> Message:
    return {
        "steps": [_step_message(step) for step in plan.steps],
        "arena_bytes": int(plan.arena_bytes),
        "peak_live_bytes": int(plan.peak_live_bytes),
        "weight_bytes": int(plan.weight_bytes),
        # The base's engine may be a release that does not tell.
        "kept_wide": [
            {"reason": str(values.reason), "nodes": [str(node) for node in values.nodes]}
            for values in getattr(plan, "kept_wide", ())
        ],
    }


def _step_message(step: Any) -> Message:
    return {
        "kind": str(step.kind),
        "description": str(step.description),
        "nodes": [str(node) for node in step.nodes],
        "on_host": bool(step.on_host),
        "flops": int(step.flops),
        "bytes_moved": int(step.bytes_moved),
        "rows": getattr(step, "rows", None),
    }
