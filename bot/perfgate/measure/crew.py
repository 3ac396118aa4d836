"""The backends of one case: which sides still work, when they load, and whether both fit."""

import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from perfgate.backends.launch import Launch
from perfgate.backends.protocol import Backend, Loaded, Resident
from perfgate.backends.start import start_backend
from perfgate.measure.recorder import Recorder
from perfgate.records import Role
from perfgate.sides.subjects import Inputs, Subject
from perfgate.system.arrays import Arrays
from perfgate.system.environment import usable_memory_bytes
from perfgate.system.failure import SideError
from perfgate.system.target import Target
from perfgate.system.workspace import Workspace

# Loading holds a model's weights about this many times: the file, its parse and the arrays.
_COPIES_WHILE_LOADING = 3
# A model has hundreds of candidates. One line now and then shows that the search goes on.
_BETWEEN_TUNING_LINES_S = 5.0


def residents(backends: Iterable[Backend]) -> list[Resident]:
    return [backend.resident for backend in backends if backend.resident]


class Crew:
    """Keeps backends alive from `turns` until `dismiss`. `subjects` are the sides that work.

    While `together`, the sides are in memory at the same time. `first_loads` has what each side's
    first instance showed.
    """

    def __init__(
        self, subjects: Mapping[Role, Subject], recorder: Recorder, workspace: Workspace
    ) -> None:
        self.workspace = workspace
        self.first_loads: dict[Role, Loaded] = {}
        self._subjects = dict(subjects)
        self._recorder = recorder
        self._backends: dict[Role, Backend] = {}
        self._quiet_until = 0.0
        held = (each.model.loaded for each in subjects.values() if each.backend.stays_loaded)
        model_bytes = sum(file.stat().st_size for file in held)
        self.together = _COPIES_WHILE_LOADING * model_bytes <= usable_memory_bytes()

    @property
    def subjects(self) -> Mapping[Role, Subject]:
        return self._subjects

    @property
    def loaded(self) -> list[Resident]:
        return residents(self._backends.values())

    def survive(self, step: Callable[[], None]) -> None:
        """Repeat `step` without the side that broke it, or with the sides taking turns.

        A side that a signal ended gets one more try first, and its record keeps the crash.
        """
        while True:
            try:
                return step()
            except SideError as error:
                was_crowded, role = len(self.loaded) > 1, error.role
                self.dismiss()
                if was_crowded and error.out_of_memory:
                    self.together = False
                    if error.killed:
                        self._recorder.crashed(role, error.failure)
                elif error.killed and not self._recorder.side(role).crashes:
                    self._recorder.crashed(role, error.failure)
                else:
                    self._subjects.pop(role, None)
                    self._recorder.fail(role, error.failure)

    def turns(self, subjects: Sequence[Subject]) -> Iterator[list[Backend]]:
        """Backends with fresh instances: all at once, or else one by one in random order."""
        if not self.together:
            for subject in random.sample(subjects, len(subjects)):
                yield self._load([subject])
                self.dismiss()
        elif subjects:
            yield self._load(subjects)

    def outputs(self, subject: Subject, inputs: Inputs) -> Arrays:
        """From the instance that is loaded for `subject`, or else from a new one in its place."""
        backend = self._backends.get(subject.role)
        try:
            if backend is None or backend.subject != subject:
                self.dismiss()
                (backend,) = self._load([subject])
            return backend.outputs(inputs)
        except SideError:
            self.dismiss()
            raise

    def dismiss(self) -> None:
        for role in list(self._backends):
            self._close(role)

    def _close(self, role: Role) -> None:
        backend = self._backends.pop(role)
        backend.close()
        self._recorder.introduced(role, backend.about)

    def _load(self, subjects: Sequence[Subject]) -> list[Backend]:
        roles = [subject.role for subject in subjects]
        for role in self._backends.keys() - roles:
            self._close(role)
        for subject in subjects:
            if subject.role not in self._backends:
                self._backends[subject.role] = self._start(subject)
        stale = [each for each in self.loaded if not each.is_fresh]
        # The first side to load tunes for both, and needs the card to itself to do that well.
        may_tune = self.workspace.target is Target.CUDA and not self.first_loads
        for group in [[each] for each in stale] if may_tune else [stale]:
            for each in group:
                each.start_loading()
            for each in group:
                self.first_loads.setdefault(each.role, each.finish_loading())
        return [self._backends[role] for role in roles]

    def _start(self, subject: Subject) -> Backend:
        others = (each for each in self._subjects.values() if each.role is not subject.role)
        other = None if subject.role in self.first_loads else next(others, None)
        launch = Launch(subject, self.workspace, on_tuning=self._show_tuning, other=other)
        return start_backend(launch)

    def _show_tuning(self, line: str) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _BETWEEN_TUNING_LINES_S
            self.workspace.progress.note(line)
