"""One case's measurements: runs whichever sides still work, and keeps the record up to date."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from perfgate.judge import governing_rules, latency_ms, rules_of, violations
from perfgate.judge.costs import wants_another_usage
from perfgate.judge.rules import widened
from perfgate.judge.speed import is_identical
from perfgate.measure.accuracy import Examiner
from perfgate.measure.approach import Approach
from perfgate.measure.backends.command import command_outputs, read_command
from perfgate.measure.backends.model_worker import ModelWorker
from perfgate.measure.backends.parsers import Reading
from perfgate.measure.bursts import MAX_TIMING_S, shortest_s, take_turns
from perfgate.measure.checkouts.sides import Role, Side
from perfgate.measure.crew import Crew
from perfgate.measure.engine_code import Footprint
from perfgate.measure.fingerprint import engines_differ, identify
from perfgate.measure.placement import named_device
from perfgate.measure.subjects import (
    CommandSubject,
    Inputs,
    ModelSubject,
    Preparer,
    Subject,
    checked_model,
    fed_model,
    model_origin,
)
from perfgate.measure.system.environment import Monitor
from perfgate.measure.system.failure import SideError, failure_of
from perfgate.measure.system.target import Target
from perfgate.measure.system.workspace import Workspace
from perfgate.measure.usage import measure_usages
from perfgate.measure.worker.arrays import Arrays
from perfgate.records import AccuracyCheck, CaseRun, Failure, Observation, Pair, SideRun
from perfgate.zoo import Case, CommandBackend

# As many as the verdict's first look needs; see `Trial.can_keep_workers`.
_INSTANCES_PER_GPU_WORKER = 3


class Trial:
    """Call `prepare`, `verify` and `verify_further`, and `time` while `wants_timing`.

    `cases` has the case as each side defines it; with head's only, that side is measured alone.
    A side that breaks is recorded in `record`, and never raises. `subjects` are the sides that
    work. `changed_code` and a command's `readings` are kept for finding a slowdown's cause.
    """

    def __init__(
        self, cases: Mapping[Side, Case], workspace: Workspace, total_cases: int, approach: Approach
    ) -> None:
        self._approach = approach
        self._cases = cases
        self._workspace = workspace
        self._total_cases = total_cases
        self._timeout_s = min(case.entry.timeout for case in cases.values())
        self._subjects: dict[Role, Subject] = {}
        self._crew = Crew([], workspace)
        self._wrong_inputs: Inputs | None = None
        self.further_inputs: list[Inputs] = []
        self.changed_code: tuple[str, ...] = ()
        self.readings: dict[Role, list[Reading]] = {}
        sides = {side.role: _blank_side(side, case) for side, case in cases.items()}
        case = next(iter(cases.values()))
        self.record = CaseRun(
            id=case.id,
            model=case.entry.name,
            batch=case.batch,
            precision=case.precision,
            base=sides.get(Role.BASE),
            head=sides.get(Role.HEAD),
        )

    @property
    def subjects(self) -> Mapping[Role, Subject]:
        return self._subjects

    def prepare(self, preparer: Preparer) -> None:
        if self.record.head is None:
            return
        for side, case in self._cases.items():
            if self._side(side.role).failure is None:
                self._prepare_side(side, case, preparer)
        models = self._models()
        self._crew = Crew(models, self._workspace, traced=engines_differ(models))
        self.record = replace(self.record, stored=self._approach.find_stored(self.record))
        if head := self.subject_to_check():
            self.further_inputs = self._approach.further_inputs(head, preparer)

    def subject_to_check(self) -> ModelSubject | None:
        """Head's subject, if its outputs are to be compared with a reference."""
        wanted = governing_rules(self.record).accuracy
        return checked_model(self._subjects.get(Role.HEAD)) if wanted else None

    def verify(self, examiner: Examiner, *, fingerprints: bool) -> None:
        """Run each side's model once and check accuracy. The instances stay, for the first pair."""
        outputs: dict[Role, Arrays] = {}
        footprints: dict[Role, Footprint | None] = {}

        def collect_outputs() -> None:
            pending = [subject for subject in self._models() if subject.side.role not in outputs]
            for workers in self._crew.turns(pending):
                for worker in workers:
                    outputs[worker.role] = worker.outputs()
                    if worker.is_traced:
                        footprints[worker.role] = worker.footprint()
            for role in Role:
                if role not in outputs and (command := self._command_to_check(role)):
                    outputs[role] = command_outputs(command, self._workspace)

        self._survive(collect_outputs)
        self._describe(footprints, fingerprints=fingerprints)
        if head := self.subject_to_check():
            self._check_accuracy(head, outputs, examiner)

    def verify_further(self, examiner: Examiner) -> None:
        """Check head on `further_inputs`, in its worker if it still has one. The workers end."""
        for inputs in self.further_inputs:
            if not (head := self.subject_to_check()):
                break
            try:
                if command := self._command_to_check(Role.HEAD):
                    outputs = command_outputs(command, self._workspace, inputs)
                else:
                    outputs = self._crew.outputs_alone(replace(head, inputs=inputs))
            except SideError as error:
                cause = f"on {inputs.label}: {error.failure.cause}"
                self.fail(Role.HEAD, replace(error.failure, cause=cause))
            else:
                rules = governing_rules(self.record)
                self._add_check(examiner.check_on(head, inputs, outputs, rules), inputs)
        self.dismiss()

    def wrong_subject(self) -> ModelSubject | None:
        """Head's subject, on the first inputs that it got wrong, if its nodes have a reference."""
        head = self._subjects.get(Role.HEAD)
        if not (isinstance(head, ModelSubject) and self._wrong_inputs) or head.reference:
            return None
        return replace(head, inputs=self._wrong_inputs)

    def wants_timing(self) -> bool:
        return bool(self._roles_to_time()) or self._wants_usages()

    def time(self, monitor: Monitor, spare_s: float) -> None:
        """Add one pair, or one observation of a side that has no partner, or only costs.

        Bursts beyond the minimum stop at `spare_s`, and well before a side's timeout.
        """
        limit_s = min(MAX_TIMING_S, spare_s, self._timeout_s / 4)
        if self._roles_to_time():
            self._survive(lambda: self._observe(self._roles_to_time(), monitor, limit_s))
        else:
            self._survive(self._weigh_again)

    def loaded_timing_s(self) -> float | None:
        """The least that `time` would take on instances that are loaded already."""
        workers = self._crew.workers
        return sum(shortest_s(worker.run_s) for worker in workers) if workers else None

    def can_keep_workers(self) -> bool:
        """Whether the next instances may load in these same processes.

        On a GPU, starting a process costs more than a pair's bursts, and instances rebuilt in one
        process differ nearly as much as processes do (0.25% against 0.5% on an H200). Evidence
        of a change still comes from new processes only.
        """
        workers, pairs = self._crew.workers, self.record.pairs
        if self._workspace.target is not Target.CUDA or not workers or not self._roles_to_time():
            return False
        if workers[0].instances >= _INSTANCES_PER_GPU_WORKER:
            return False
        if not pairs:
            return self.record.stored is None and not self._approach.pins_rate
        change = latency_ms([pairs[-1].base]) / latency_ms([pairs[-1].head]) - 1
        return abs(change) <= governing_rules(self.record).threshold / 2

    def dismiss(self) -> None:
        self._crew.dismiss()

    def fail(self, role: Role, failure: Failure) -> None:
        """Give up on one side. Paths inside its checkout become relative, as users know them."""
        self._subjects.pop(role, None)
        for side in self._cases:
            if side.role is role:
                root = f"{side.checkout.root}/"
                cause, log = (text.replace(root, "") for text in (failure.cause, failure.log))
                self._update(role, failure=Failure(cause=cause, log=log))

    def _prepare_side(self, side: Side, case: Case, preparer: Preparer) -> None:
        try:
            self._subjects[side.role] = subject = preparer.prepare(side, case)
        except Exception as error:  # whatever a model file provokes, it costs only its own row
            self.fail(side.role, failure_of(error))
            return
        if fed := fed_model(subject):
            shapes, sha256 = fed.inputs.shapes, fed.model.sha256
            self._update(side.role, inputs=shapes, model_sha256=sha256, runtime=fed.runtime)

    def _describe(self, footprints: Mapping[Role, Footprint | None], *, fingerprints: bool) -> None:
        loads = {each.side.role: self._crew.first_loads[each.side.role] for each in self._models()}
        origins = {role: loaded.origin for role, loaded in loads.items()}
        identity = identify(self._models(), origins, footprints, self._workspace.target)
        self.changed_code = identity.changed_code
        for role, loaded in loads.items():
            self._update(
                role,
                compile_s=loaded.load_s,
                plan=loaded.plan.summary() if loaded.plan else None,
                fingerprint=identity.fingerprints[role] if fingerprints else None,
            )

    def _check_accuracy(
        self, head: ModelSubject, outputs: Mapping[Role, Arrays], examiner: Examiner
    ) -> None:
        rules = governing_rules(self.record)
        check = examiner.check(head, outputs[Role.HEAD], rules)
        self._add_check(check, head.inputs)
        base = checked_model(self._subjects.get(Role.BASE))
        if not (base and self._approach.checks_base):
            return
        if violations(check.errors, rules):
            self._update(Role.BASE, accuracy=(examiner.check(base, outputs[Role.BASE], rules),))
        changes = examiner.changes(base, outputs[Role.BASE], head, outputs[Role.HEAD], rules)
        self.record = replace(self.record, output_changes=changes)

    def _add_check(self, check: AccuracyCheck, inputs: Inputs) -> None:
        if violations(check.errors, widened(governing_rules(self.record), [check])):
            self._wrong_inputs = self._wrong_inputs or inputs
        self._update(Role.HEAD, accuracy=(*self._side(Role.HEAD).accuracy, check))

    def _command_to_check(self, role: Role) -> CommandSubject | None:
        """That side's command, if it writes outputs that are to be compared."""
        subject, wanted = self._subjects.get(role), governing_rules(self.record).accuracy
        if wanted and isinstance(subject, CommandSubject) and checked_model(subject):
            return subject
        return None

    def _roles_to_time(self) -> list[Role]:
        record = self.record
        if Role.HEAD not in self._subjects:
            # Only a call can tell whether the base's command shares head's failure.
            is_command = isinstance(self._subjects.get(Role.BASE), CommandSubject)
            is_untried = is_command and not (record.pairs or self._side(Role.BASE).observations)
            return [Role.BASE] if is_untried else []
        return self._approach.next_sides(record, self._total_cases)

    def _observe(self, roles: list[Role], monitor: Monitor, limit_s: float) -> None:
        threshold = governing_rules(self.record).threshold
        subjects = [self._subjects[role] for role in random.sample(roles, len(roles))]
        seen: dict[Role, Observation] = {}
        for workers in self._crew.turns([s for s in subjects if isinstance(s, ModelSubject)]):
            identical = len(workers) > 1 and is_identical(self.record)
            observations = take_turns(
                workers, threshold=threshold, limit_s=limit_s, identical=identical
            )
            seen |= zip((worker.role for worker in workers), observations, strict=True)
            monitor.read_clocks()
            if self._approach.weighs_costs and len(subjects) == len(Role):
                self._weigh(workers)
        for subject in subjects:
            if isinstance(subject, CommandSubject):
                reading = read_command(subject, self._workspace)
                self.readings.setdefault(subject.side.role, []).append(reading)
                seen[subject.side.role] = Observation(latencies_ms=(reading.latency_ms,))
                monitor.read_clocks()
        if len(seen) == len(Role):
            pair = Pair(base=seen[Role.BASE], head=seen[Role.HEAD], interleaved=self._crew.together)
            self.record = replace(self.record, pairs=(*self.record.pairs, pair))
            return
        for role, observation in seen.items():
            self._update(role, observations=(*self._side(role).observations, observation))

    def _wants_usages(self) -> bool:
        has_both = self._approach.weighs_costs and len(self._models()) == len(Role)
        return has_both and wants_another_usage(self.record)

    def _weigh_again(self) -> None:
        for workers in self._crew.turns(self._models()):
            self._weigh(workers)

    def _weigh(self, workers: Sequence[ModelWorker]) -> None:
        usages = measure_usages(workers, self.record, self._timeout_s)
        for worker, usage in zip(workers, usages, strict=True):
            self._update(worker.role, usages=(*self._side(worker.role).usages, usage))

    def _survive(self, step: Callable[[], None]) -> None:
        """Repeat `step` without the side that broke it, or with the sides taking turns."""
        while True:
            try:
                return step()
            except SideError as error:
                was_crowded = len(self._crew.workers) > 1
                self._crew.dismiss()
                if was_crowded and error.out_of_memory:
                    self._crew.together = False
                else:
                    self.fail(error.role, error.failure)

    def _models(self) -> list[ModelSubject]:
        return [each for each in self._subjects.values() if isinstance(each, ModelSubject)]

    def _side(self, role: Role) -> SideRun:
        side: SideRun = getattr(self.record, role)
        return side

    def _update(self, role: Role, **fields: Any) -> None:
        changed: dict[str, Any] = {role: replace(self._side(role), **fields)}
        self.record = replace(self.record, **changed)


def _blank_side(side: Side, case: Case) -> SideRun:
    backend = case.entry.backend
    return SideRun(
        backend="command" if isinstance(backend, CommandBackend) else backend,
        rules=rules_of(case),
        threads=case.entry.threads,
        device=named_device(case.entry),
        model_origin=model_origin(side, case),
    )
