"""Proves that the GPU works, and takes it for this process alone."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from perfgate.errors import RunError
from perfgate.records import Failure
from perfgate.system.channel import Channel
from perfgate.system.environment import Card, Monitor
from perfgate.system.failure import SideError
from perfgate.system.target import Target
from perfgate.system.workspace import Workspace
from perfgate.zoo import BackendSpec, EngineSpec

# Not the temporary folder, which runners on one host each set for themselves.
_LOCKS = Path("/tmp")
_PROBE_TIMEOUT_S = 120.0


class BrokenDeviceError(RunError):
    """The GPU cannot be used. Measuring on the CPU instead would hide that."""

    def __init__(self, cause: str, log: str) -> None:
        super().__init__(cause)
        self.failure = Failure(cause=cause, log=log)


@contextmanager
def claim_device(
    workspace: Workspace, monitor: Monitor, backends: Iterable[BackendSpec]
) -> Iterator[None]:
    """Hold the lock of a GPU that works, and point `monitor` at it. The CPU needs no claim.

    Only the engine needs the `cuda` extra, so other backends ask no more than a working driver.
    """
    if workspace.target is Target.CPU:
        yield
        return
    card = _identify_card(workspace)
    monitor.watch(card)
    lock = FileLock(_LOCKS / f"perfgate-{card.uuid}.lock", mode=0o666)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        workspace.progress.note(f"Waiting for another perfgate job to finish with the {card.name}")
        lock.acquire()
    try:
        if EngineSpec() in backends:
            _check_engine(card, workspace)
        yield
    finally:
        lock.release()


def _identify_card(workspace: Workspace) -> Card:
    try:
        with _probe(workspace) as channel:
            return Card(**channel.call("identify_card"))
    except SideError as error:
        cause = f"no working GPU: {error.detail}; repair the driver, or use --target cpu"
        raise BrokenDeviceError(cause, error.failure.log) from error


def _check_engine(card: Card, workspace: Workspace) -> None:
    try:
        with _probe(workspace) as channel:
            channel.call("check_engine", target=Target.CUDA)
    except SideError as error:
        # Any other exception is a fault in the engine's code, which the rows will show.
        if error.exception in ("DeviceError", None):
            cause = f"the {card.name} cannot run the engine: {error.detail}"
            raise BrokenDeviceError(cause, error.failure.log) from error


def _probe(workspace: Workspace) -> Channel:
    return Channel(
        cwd=workspace.scratch, environ=workspace.worker_environ, timeout_s=_PROBE_TIMEOUT_S
    )
