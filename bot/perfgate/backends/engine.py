"""The embedded engine as a backend. A side that holds its source runs that."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from perfgate.backends.changed_files import (
    brings_other_code,
    engine_may_use_changed_files,
    may_use_changed_files,
)
from perfgate.backends.device import ONE_QUEUE
from perfgate.backends.engine_code import Footprint, read_source
from perfgate.backends.in_worker import WorkerBackend, task_of
from perfgate.backends.launch import Launch
from perfgate.backends.plans import CompiledPlan, read_plan
from perfgate.backends.protocol import About, Code
from perfgate.backends.worker.runtime import Message
from perfgate.packages import engine_version
from perfgate.sides.subjects import Subject
from perfgate.system.failure import SideError, blaming
from perfgate.system.target import Target


class EngineBackend(WorkerBackend):
    """Where the sides' engines differ, it is traced, to tell which differences this model meets."""

    def __init__(self, launch: Launch) -> None:
        subject, workspace = launch.subject, launch.workspace
        self._root = subject.side.engine_root
        self._is_traced = _engines_differ(subject, launch.other)
        task = replace(
            task_of(launch, "engine"),
            # Only a subject with inputs is sure to run; a dry run must leave the device alone.
            starts_device=workspace.target is Target.CUDA and subject.is_fed,
            traced=self._is_traced,
        )
        # The engine has one stream. Sides that are compared get CUDA as their users do.
        queues = ONE_QUEUE if launch.for_both else {}
        environ = {**queues, **workspace.worker_environ, **launch.variables}
        paths = os.pathsep.join(filter(None, (str(self._root), environ.get("PYTHONPATH"))))
        super().__init__(launch, task, environ | ({"PYTHONPATH": paths} if self._root else {}))

    def code(self) -> Code:
        subject, package = self.subject, Path(self._open()["origin"]).resolve()
        side, root = subject.side, self._root or package
        is_whole = not (
            brings_other_code(subject)
            or may_use_changed_files(subject)
            or side.once(root, lambda: engine_may_use_changed_files(side, root))
        )
        if not self._is_traced:
            return Code(is_whole=is_whole, rest=side.engine_digest or str(package))
        message = self._call("footprint")
        footprint = TypeAdapter(Footprint).validate_python(message) if message else None
        source = side.once("engine's source", lambda: read_source(root.resolve(), package))
        return Code(is_whole=is_whole, source=source, footprint=footprint)

    def dry_run(self, shapes: Mapping[str, tuple[int, ...]]) -> CompiledPlan:
        return read_plan(self._call("dry_run", shapes=shapes))

    def _open(self) -> Message:
        """Python falls back to the installed engine silently, which would make the sides equal."""
        is_new, opened = self._opened is None, super()._open()
        self.about = About(engine_version())
        if is_new and self._root:
            with blaming(self.role):
                self._require_own(self._root, Path(opened["origin"]).resolve())
        return opened

    def _require_own(self, root: Path, origin: Path) -> None:
        if origin != (root / "perfgate_engine").resolve():
            raise SideError(
                f"the {self.role} holds engine/perfgate_engine, but its worker loaded the "
                f"engine installed in {origin}; check that the folder has an __init__.py, and that "
                "nothing imports the engine when Python starts"
            )


def _engines_differ(subject: Subject, other: Subject | None) -> bool:
    if other is None or other.backend != subject.backend:
        return False
    ours, theirs = subject.side, other.side
    return ours.engine_root != theirs.engine_root and ours.engine_digest != theirs.engine_digest
