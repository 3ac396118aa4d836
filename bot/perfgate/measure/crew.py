"""The backends of one case: which sides still work, when they load, and whether both fit."""

import math
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

from perfgate.backends.device import VISIBLE
from perfgate.backends.launch import Launch
from perfgate.backends.protocol import Backend, Loaded, Resident
from perfgate.backends.start import start_backend
from perfgate.measure.recorder import Recorder
from perfgate.measure.seats import Seat
from perfgate.records import Role
from perfgate.sides.subjects import Inputs, Subject
from perfgate.system.arrays import Arrays
from perfgate.system.environment import usable_memory_bytes
from perfgate.system.failure import SideError
from perfgate.system.target import Target
from perfgate.system.workspace import Workspace

# Loading holds a model's weights about this many times: the file, its parse and the arrays.
_COPIES_WHILE_LOADING = 3
# Python, with a runtime and a CUDA context: 190 MiB of its own on an H100, before any kernels.
_WORKER_BYTES = 512 << 20
# A model has hundreds of candidates. One line now and then shows that the search goes on.
_BETWEEN_TUNING_LINES_S = 5.0


def residents(backends: Iterable[Backend]) -> list[Resident]:
    return [backend.resident for backend in backends if backend.resident]


def _at_once(workers: Sequence[Resident], start: Callable[[Resident], None]) -> list[int]:
    for each in workers:
        start(each)
    return [each.finish() for each in workers]


class Crew:
    """Keeps backends alive from `turns` until `dismiss`. `subjects` are the sides that work.

    While `together`, the sides are in memory at the same time. `first_loads` has what each side's
    first instance showed. `host_bytes` is roughly what the workers need of the host's memory.
    `for_both` is passed on to each `Launch`.
    """

    def __init__(
        self, subjects: Mapping[Role, Subject], recorder: Recorder, workspace: Workspace, seat: Seat
    ) -> None:
        if seat.is_moved:
            environ = {**workspace.environ, VISIBLE: seat.cards[0].uuid}
            workspace = replace(workspace, environ=environ)
        self.workspace, self.seat = workspace, seat
        self.first_loads: dict[Role, Loaded] = {}
        self.for_both = False
        self._subjects = dict(subjects)
        self._recorder = recorder
        self._backends: dict[Role, Backend] = {}
        self._quiet_until = 0.0
        self._can_pause = False
        held = (each.model.loaded for each in subjects.values() if each.backend.stays_loaded)
        model_bytes = sum(file.stat().st_size for file in held)
        self.together = _COPIES_WHILE_LOADING * model_bytes <= usable_memory_bytes()
        self.host_bytes = _COPIES_WHILE_LOADING * model_bytes + _WORKER_BYTES * len(subjects)

    @property
    def subjects(self) -> Mapping[Role, Subject]:
        return self._subjects

    @property
    def loaded(self) -> list[Resident]:
        return residents(self._backends.values())

    def survive(self, step: Callable[[], None]) -> None:
        """Repeat `step` without the side that broke it, or with more room on the card.

        A side that a signal ended gets one more try first, and its record keeps the crash.
        """
        while True:
            try:
                return step()
            except SideError as error:
                was_crowded, role = len(self.loaded) > 1, error.role
                self.dismiss()
                had_neighbours = error.out_of_memory and self.seat.ask_for_all()
                if had_neighbours or (was_crowded and error.out_of_memory):
                    self.together = self.together and had_neighbours
                    if error.killed:
                        self._recorder.crashed(role, error.failure)
                elif error.killed and not self._recorder.side(role).crashes:
                    self._recorder.crashed(role, error.failure)
                else:
                    self._subjects = {r: s for r, s in self._subjects.items() if r is not role}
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
        """From the instance that is loaded for `subject`, or else from a new one in its place.

        The card is then left to others, until this case next needs it.
        """
        backend = self._backends.get(subject.role)
        try:
            if backend is None or backend.subject != subject:
                self.dismiss()
                (backend,) = self._load([subject])
            self.seat.step_on()
            return backend.outputs(inputs)
        except SideError:
            self.dismiss()
            raise
        finally:
            self.seat.step_off()

    def dismiss(self) -> None:
        try:
            for role in list(self._backends):
                self._close(role)
        finally:
            self.seat.leave()

    def _close(self, role: Role) -> None:
        self.seat.step_on()  # the driver frees its memory
        backend = self._backends.pop(role)
        backend.close()
        self._recorder.introduced(role, backend.about)

    def _load(self, subjects: Sequence[Subject]) -> list[Backend]:
        roles = [subject.role for subject in subjects]
        for role in self._backends.keys() - roles:
            self._close(role)
        self.start(subjects)
        self.seat.step_on()
        if len(subjects) > 1 and not any(each.instances for each in self.loaded):
            # Lets others' contexts get made first: the driver holds up all loads for them.
            with self.seat.alone():
                pass
        stale = [each for each in self.loaded if not each.is_fresh]
        # A runtime that does not pause to tune must not meet the other side while it does.
        in_turn = self.workspace.target is Target.CUDA and not (self.first_loads or self._can_pause)
        for group in [[each] for each in stale] if in_turn else [stale]:
            self._load_together(group)
        return [self._backends[role] for role in roles]

    def _load_together(self, group: Sequence[Resident]) -> None:
        for each in group:
            each.start_loading()
        paused = [each for each in group if each.pauses()]
        # The first to go on tunes for both.
        with self.seat.alone() if paused else nullcontext():
            loads = [each.finish_loading() for each in group]
        # Other cases made both sides wait, which would dilute a growth in compile time.
        common_s = min(x.idle_s for x in loads) if self.seat.is_shared and len(loads) > 1 else 0
        for each, load in zip(group, loads, strict=True):
            self.first_loads.setdefault(each.role, replace(load, load_s=load.load_s - common_s))
            each.compile_s = each.compile_s and each.compile_s - common_s

    def start(self, subjects: Sequence[Subject]) -> None:
        """Bring them to where they can load. On a GPU, only their contexts hold up timing."""
        missing = [each for each in subjects if each.role not in self._backends]
        if self.workspace.target is Target.CPU or not missing:
            for subject in missing:
                self._start(subject)
            return
        self.seat.step_off()
        were_alive = bool(self._backends)
        with self.workspace.cores.lending(len(missing)):
            started = residents([self._start(subject) for subject in missing])
            sizes = [x or math.inf for x in _at_once(started, lambda each: each.start_planning())]
        self._can_pause = math.inf not in sizes
        card_bytes = sum(sizes) if self.together and not were_alive else math.inf
        self.seat.sit(card_bytes, lambda: _at_once(started, lambda each: each.start_device()))
        if self.seat.is_shared:
            self.seat.step_off()
            self._prepare(started)

    def _prepare(self, started: Sequence[Resident]) -> None:
        """The sides mostly need the same kernels, so one compiles them."""
        cores = self.workspace.cores
        with cores.lending(len(started)):
            untuned = _at_once(started, lambda each: each.start_preparing(0))
        if any(untuned):
            neediest, threads = started[untuned.index(max(untuned))], max(int(cores.total) // 2, 1)
            with cores.lending(threads):
                _at_once([neediest], lambda each: each.start_preparing(threads))

    def _start(self, subject: Subject) -> Backend:
        others = (each for each in self._subjects.values() if each.role is not subject.role)
        other = None if subject.role in self.first_loads else next(others, None)
        launch = Launch(
            subject,
            self.workspace,
            on_tuning=self._show_tuning,
            company=self.seat.company,
            other=other,
            for_both=self.for_both,
        )
        backend = self._backends[subject.role] = start_backend(launch)
        return backend

    def _show_tuning(self, line: str) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _BETWEEN_TUNING_LINES_S
            self.workspace.progress.note(line)
