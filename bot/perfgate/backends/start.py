"""The one place that knows which class runs which kind of backend."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager

from perfgate.backends.command import CommandBackend
from perfgate.backends.engine import EngineBackend
from perfgate.backends.launch import Launch
from perfgate.backends.module import ModuleBackend
from perfgate.backends.onnxruntime import OnnxRuntimeBackend
from perfgate.backends.protocol import Backend, Resident
from perfgate.backends.serve import ServeBackend
from perfgate.sides.subjects import Subject
from perfgate.system.failure import blaming
from perfgate.system.workspace import Workspace
from perfgate.zoo import (
    BackendSpec,
    CommandSpec,
    EngineSpec,
    ModuleSpec,
    OnnxRuntimeSpec,
    ServeSpec,
)

_CLASSES: Mapping[type[BackendSpec], Callable[[Launch], Backend]] = {
    EngineSpec: EngineBackend,
    OnnxRuntimeSpec: OnnxRuntimeBackend,
    ModuleSpec: ModuleBackend,
    ServeSpec: ServeBackend,
    CommandSpec: CommandBackend,
}


def start_backend(launch: Launch) -> Backend:
    """The caller closes it."""
    with blaming(launch.subject.role):
        return _CLASSES[type(launch.subject.backend)](launch)


@contextmanager
def loading(
    subject: Subject, workspace: Workspace, timeout_s: float = math.inf, *, profiles: bool = False
) -> Iterator[Resident]:
    """A process of its own with one instance, for a backend that stays loaded."""
    launch = Launch(subject, workspace, timeout_s=timeout_s, profiles=profiles)
    with closing(start_backend(launch)) as backend:
        resident = backend.resident
        assert resident is not None, "its spec says that it stays loaded"
        resident.start_loading()
        resident.finish_loading()
        yield resident
