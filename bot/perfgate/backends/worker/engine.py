"""The embedded engine as a worker's runtime, reached through its public names only."""

import importlib
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from perfgate.backends.worker.runtime import Instance, Job, Message, OnProgress, Runtime
from perfgate.backends.worker.tracing import Tracer
from perfgate.system.arrays import Arrays


class EngineRuntime:
    def __init__(self, job: Job, on_progress: OnProgress) -> None:
        self._tracer = Tracer(enabled=job.traced)
        # Each side brings its own version of the engine, so the installed one's types say nothing.
        with self._tracer.watching():
            self._engine = importlib.import_module("perfgate_engine")
        if job.starts_device:
            self._engine.check_device(job.target)
        self._job = job
        self._on_progress = on_progress
        self._program: Any = None
        self.origin = str(next(iter(self._engine.__path__)))

    def load(self, feeds: Arrays) -> Instance:
        if self._program is None:
            job = self._job
            self._program = self._engine.compile(
                job.model,
                target=job.target,
                precision=job.precision,
                # With shapes it compiles here, outside the trace, which the plan makes needless.
                shapes={name: feed.shape for name, feed in feeds.items()},
                on_tuning=self._on_progress,
                **job.options,
            )
        with self._tracer.watching():
            instance: Instance = self._program.load(feeds)
        return instance

    def call(self, instance: Instance, feeds: Arrays) -> Mapping[str, Any]:
        outputs: Mapping[str, Any] = self._program.run(feeds)
        return outputs

    def watch_run(self, instance: Instance) -> None:
        with self._tracer.watching():
            instance.launch()
            instance.synchronize()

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
        job = self._job
        plan = self._engine.dry_run(
            job.model, target=job.target, precision=job.precision, shapes=shapes, **job.options
        )
        return _plan_message(plan)

    def profile(self, instance: Any) -> list[Message]:
        return [
            {
                "step": _step_message(timed.step),
                "ms": float(timed.ms),
                "kernel": str(timed.kernel),
            }
            for timed in instance.profile()
        ]


def open_runtime(job: Job, on_progress: OnProgress) -> Runtime:
    return EngineRuntime(job, on_progress)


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
    }
