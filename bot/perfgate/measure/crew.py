"""The workers of one case: when they start, when they load, and whether both fit in memory."""

import random
import time
from collections.abc import Iterator, Sequence

from perfgate.backends.model_worker import Loaded, ModelWorker
from perfgate.sides.sides import Role
from perfgate.sides.subjects import Inputs, ModelSubject
from perfgate.system.arrays import Arrays
from perfgate.system.environment import usable_memory_bytes
from perfgate.system.failure import SideError
from perfgate.system.target import Target
from perfgate.system.workspace import Workspace

# Loading holds a model's weights about this many times: the file, its parse and the arrays.
_COPIES_WHILE_LOADING = 3
# A model has hundreds of candidates. One line now and then shows that the search goes on.
_BETWEEN_TUNING_LINES_S = 5.0


class Crew:
    """Keeps workers alive from `turns` until `dismiss`.

    While `together`, the sides are in memory at the same time. `first_loads` has what each side's
    first instance showed; with `traced`, those instances can give their footprints.
    """

    def __init__(
        self, subjects: Sequence[ModelSubject], workspace: Workspace, *, traced: bool = False
    ) -> None:
        self._traced = traced
        self._quiet_until = 0.0
        self._workspace = workspace
        self._workers: dict[Role, ModelWorker] = {}
        self.first_loads: dict[Role, Loaded] = {}
        model_bytes = sum(subject.model.path.stat().st_size for subject in subjects)
        self.together = _COPIES_WHILE_LOADING * model_bytes <= usable_memory_bytes()

    @property
    def workers(self) -> list[ModelWorker]:
        return list(self._workers.values())

    def turns(self, subjects: Sequence[ModelSubject]) -> Iterator[list[ModelWorker]]:
        """Workers with fresh instances: all at once, or else one by one in random order."""
        if not self.together:
            for subject in random.sample(subjects, len(subjects)):
                yield self._load([subject])
                self.dismiss()
        elif subjects:
            yield self._load(subjects)

    def outputs(self, subject: ModelSubject, inputs: Inputs) -> Arrays:
        """From the instance that is loaded for `subject`, or else from a new one in its place."""
        worker = self._workers.get(subject.side.role)
        try:
            if worker is None or worker.subject != subject:
                self.dismiss()
                (worker,) = self._load([subject])
            return worker.outputs(inputs)
        except SideError:
            self.dismiss()
            raise

    def dismiss(self) -> None:
        for role in list(self._workers):
            self._workers.pop(role).close()

    def _load(self, subjects: Sequence[ModelSubject]) -> list[ModelWorker]:
        wanted = {subject.side.role: subject for subject in subjects}
        for role in self._workers.keys() - wanted.keys():
            self._workers.pop(role).close()
        for role, subject in wanted.items():
            if role not in self._workers:
                traced = self._traced and role not in self.first_loads
                self._workers[role] = ModelWorker(
                    subject, self._workspace, self._show_tuning, traced=traced
                )
        stale = [worker for worker in self.workers if not worker.is_fresh]
        # The first side to load tunes for both, and needs the card to itself to do that well.
        may_tune = self._workspace.target is Target.CUDA and not self.first_loads
        for group in [[worker] for worker in stale] if may_tune else [stale]:
            for worker in group:
                worker.start_loading(wanted[worker.role].inputs)
            for worker in group:
                self.first_loads.setdefault(worker.role, worker.finish_loading())
        return self.workers

    def _show_tuning(self, line: str) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _BETWEEN_TUNING_LINES_S
            self._workspace.progress.note(line)
