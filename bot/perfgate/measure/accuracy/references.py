"""ONNX Runtime's outputs for a model and inputs: computed in workers, and kept in a cache."""

import shutil
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from math import inf
from pathlib import Path

from perfgate.cache import cache_dir
from perfgate.files import make_ignored_dir, replacing, write_atomically
from perfgate.records import Failure
from perfgate.sides.subjects import Inputs, Subject
from perfgate.system.arrays import Arrays, read_arrays
from perfgate.system.channel import Channel
from perfgate.system.digests import digest_values, file_sha256
from perfgate.system.environment import installed_libraries
from perfgate.system.failure import SideError
from perfgate.system.workspace import ReferenceSettings, Workspace

# An unoptimised graph gains little from more threads, so further cores go to further models.
_THREADS_EACH = 4
_MAX_WORKERS = 8


@dataclass(frozen=True)
class Wanted:
    """The reference of a subject's model on some sets of inputs."""

    subject: Subject
    inputs: tuple[Inputs, ...]


class References:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        is_usual = workspace.reference == ReferenceSettings()
        self._cache = (
            cache_dir("references") if is_usual else make_ignored_dir(workspace.scratch / "unusual")
        )
        self._runtime = [
            library.version
            for library in installed_libraries(workspace.target)
            if library.name == "onnxruntime"
        ]
        self._failures: dict[str, SideError] = {}
        self._intact: set[str] = set()
        self._computing: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def outputs(self, subject: Subject, inputs: Inputs) -> Arrays:
        """The reference's outputs. Raises SideError if it broke."""
        self.compute([Wanted(subject, (inputs,))])
        key = self._key(subject, inputs)
        if key in self._failures:
            raise self._failures[key]
        return read_arrays(self._cache / key)

    def failure(self, subject: Subject, batches: Sequence[Inputs]) -> Failure | None:
        """Why the reference has no outputs for one of these, once all are computed."""
        self.compute([Wanted(subject, tuple(batches))])
        errors = (self._failures.get(self._key(subject, inputs)) for inputs in batches)
        return next((error.failure for error in errors if error), None)

    def compute(self, wanted: Sequence[Wanted]) -> None:
        """Fill the cache. No worker is left when it returns."""
        if not (jobs := self._missing(wanted)):
            return
        cores = self._workspace.cores
        # Cases that overlap share the cores, and may want the same outputs.
        count = min(cores.total, _THREADS_EACH * len(jobs) if self._workspace.overlaps else inf)
        with ExitStack() as held:
            for model in sorted({job.subject.reference_model.sha256 for job in jobs}):
                held.enter_context(self._computing[model])
            held.enter_context(cores.lending(count))
            self._compute(self._missing(jobs), int(count))

    def _compute(self, jobs: Sequence[Wanted], cores: int) -> None:
        width = max(1, min(len(jobs), cores // _THREADS_EACH, _MAX_WORKERS))
        threads = min(cores // width, _THREADS_EACH * _MAX_WORKERS)
        running: deque[tuple[Wanted, Channel]] = deque()
        with ExitStack() as channels:
            for job in jobs:
                if len(running) == width:
                    self._finish(*running.popleft(), alone=width == 1)
                running.append((job, self._start(job, threads, channels)))
            while running:
                self._finish(*running.popleft(), alone=width == 1)

    def _missing(self, wanted: Sequence[Wanted]) -> list[Wanted]:
        jobs, taken = [], set(self._failures)
        for each in wanted:
            by_key = {self._key(each.subject, inputs): inputs for inputs in each.inputs}
            missing = [key for key in by_key if key not in taken and not self._is_cached(key)]
            taken |= by_key.keys()
            if missing:
                jobs.append(Wanted(each.subject, tuple(by_key[key] for key in missing)))
        return jobs

    def _start(self, job: Wanted, threads: int, channels: ExitStack) -> Channel:
        workspace, subject = self._workspace, job.subject
        workspace.progress.note(f"Computing the reference for {subject.case.id}")
        timeout_s = subject.case.entry.timeout * len(job.inputs)
        channel = Channel(
            cwd=workspace.scratch, environ=workspace.worker_environ, timeout_s=timeout_s
        )
        channels.enter_context(channel)
        files = [
            (str(inputs.path), str(workspace.scratch / self._key(subject, inputs)), inputs.runs > 0)
            for inputs in job.inputs
        ]
        channel.send(
            "write_references",
            model=str(subject.reference_model.path),
            files=files,
            **asdict(workspace.reference) | {"threads": workspace.reference.threads or threads},
        )
        return channel

    def _finish(self, job: Wanted, channel: Channel, *, alone: bool) -> None:
        """What is neither stored nor blamed here is tried again when it is asked for."""
        keys = [self._key(job.subject, inputs) for inputs in job.inputs]
        done = keys
        try:
            with channel:
                channel.receive()
        except SideError as error:
            done = [key for key in keys if (self._workspace.scratch / key).exists()]
            if alone or not error.out_of_memory:
                # A model that ran on some inputs broke on the next set only.
                blamed = keys[len(done) : len(done) + 1] if done else keys
                model = job.subject.reference_model.path
                self._failures |= dict.fromkeys(blamed, _without_path(error, model))
        if self._workspace.reference.verbose:
            self._workspace.progress.note(channel.log())
        for key in done:
            self._store(key)

    def _key(self, subject: Subject, inputs: Inputs) -> str:
        return digest_values(subject.reference_model.sha256, inputs.sha256, self._runtime)

    def _store(self, key: str) -> None:
        computed = self._workspace.scratch / key
        checksum = file_sha256(computed)
        with replacing(self._cache / key) as partial:
            shutil.move(computed, partial)
        write_atomically(self._cache / f"{key}.sha256", checksum)

    def _is_cached(self, key: str) -> bool:
        with suppress(FileNotFoundError):
            stored = self._cache / f"{key}.sha256"
            if (
                key in self._intact
                or stored.read_bytes() == file_sha256(self._cache / key).encode()
            ):
                self._intact.add(key)
        return key in self._intact


def _without_path(error: SideError, model: Path) -> SideError:
    """The same error less the model's path, so that one cause reads the same for every model."""
    detail, log = (text.replace(str(model), "MODEL") for text in (error.detail, error.failure.log))
    return SideError(detail, log=log, exception=error.exception)
