"""A trial's timing: pairs, single observations and costs, as long as the judge wants more."""

import random
from collections.abc import Sequence

from perfgate.backends.parsers import Reading
from perfgate.backends.protocol import Backend, Resident
from perfgate.judge import latency_ms
from perfgate.judge.budgets import needs_usages, wants_usage_for_budget
from perfgate.judge.costs import wants_another_usage, wants_sample
from perfgate.judge.speed import bursts_to_meet_stalls, wants_watch
from perfgate.measure.approach import Approach
from perfgate.measure.bursts import MAX_TIMING_S, PATIENCE_S, shortest_s, take_turns
from perfgate.measure.checker import Checker
from perfgate.measure.crew import Crew, residents
from perfgate.measure.recorder import Recorder
from perfgate.measure.soak import Soaker
from perfgate.measure.usage import measure_usages, times_calls
from perfgate.records import Cost, Observation, Pair, Role, Usage
from perfgate.system.environment import Monitor
from perfgate.system.target import Target

# As many as the verdict's first look needs; see `can_keep_processes`.
_INSTANCES_PER_GPU_WORKER = 3


class Timer:
    """`readings` has each call of a backend that does not stay loaded, to explain a slowdown."""

    def __init__(
        self, crew: Crew, recorder: Recorder, approach: Approach, checker: Checker, soaker: Soaker
    ) -> None:
        self._crew, self._recorder = crew, recorder
        self._approach, self._checker, self._soaker = approach, checker, soaker
        self._timeout_s = min(case.entry.timeout for case in recorder.cases.values())
        self.readings: dict[Role, list[Reading]] = {}

    def wants_more(self) -> bool:
        return bool(self._roles()) or self._wants_usages()

    def time_once(self, monitor: Monitor, spare_s: float) -> None:
        """Add one pair, or one observation of a side that has no partner, or only costs.

        Bursts beyond the minimum stop well before a side's timeout. They stop at `spare_s` too,
        unless they follow up a stall: a pair that left one in doubt would prove nothing.
        """
        limit_s = min(MAX_TIMING_S, spare_s, self._timeout_s / 4)
        if self._roles():
            self._crew.survive(lambda: self._observe(monitor, limit_s))
        else:
            self._crew.survive(self._weigh_again)

    def loaded_timing_s(self) -> float | None:
        """The least that `time_once` would take on instances that are loaded already."""
        loaded = self._crew.loaded
        return sum(shortest_s(each.run_s) for each in loaded) if loaded else None

    def can_keep_processes(self) -> bool:
        """Whether the next instances may load in these same processes.

        On a GPU, starting a process costs more than a pair's bursts, and instances rebuilt in one
        process differ nearly as much as processes do (0.25% against 0.5% on an H200). Evidence
        of a change still comes from new processes only.
        """
        loaded, record = self._crew.loaded, self._recorder.record
        if self._crew.workspace.target is not Target.CUDA or not loaded or not self._roles():
            return False
        if loaded[0].instances >= _INSTANCES_PER_GPU_WORKER:
            return False
        if not record.pairs:
            return record.stored is None and self._approach.shares_processes()
        change = latency_ms([record.pairs[-1].base]) / latency_ms([record.pairs[-1].head]) - 1
        return abs(change) <= self._recorder.rules.threshold / 2

    def _roles(self) -> list[Role]:
        recorder, subjects = self._recorder, self._crew.subjects
        if Role.HEAD in subjects:
            return self._approach.next_sides(recorder.record)
        # Only a timed call can tell whether the base's command shares head's failure.
        base = subjects.get(Role.BASE)
        if base is None or base.backend.stays_loaded:
            return []
        return [] if recorder.record.pairs or recorder.side(Role.BASE).observations else [Role.BASE]

    def _observe(self, monitor: Monitor, limit_s: float) -> None:
        crew, recorder, roles = self._crew, self._recorder, self._roles()
        is_wanted = len(roles) == len(Role) or needs_usages(recorder.rules)
        weighs = self._approach.weighs_costs() and is_wanted
        weighs_calls = weighs and wants_sample(recorder.record, Cost.PEAK_MEMORY)
        seen: dict[Role, Observation] = {}
        for backends in crew.turns([crew.subjects[r] for r in random.sample(roles, len(roles))]):
            if loaded := residents(backends):
                if weighs:
                    self._prepare_calls(loaded)
                with crew.seat.alone():
                    with self._soaker.watching(loaded if weighs else ()):
                        seen |= self._time_bursts(loaded, limit_s)
                    monitor.read_clocks(crew.seat.cards)
                    if weighs:
                        self._weigh(loaded)
            for backend in (each for each in backends if not each.resident):
                seen[backend.role] = self._time_call(backend, weigh=weighs_calls)
                monitor.read_clocks(crew.seat.cards)
            self._checker.check_timed(backends)
        if len(seen) == len(Role):
            base, head = seen[Role.BASE], seen[Role.HEAD]
            recorder.add_pair(Pair(base=base, head=head, interleaved=crew.together))
            return
        for role, observation in seen.items():
            recorder.add_observation(role, observation)

    def _time_bursts(self, loaded: Sequence[Resident], limit_s: float) -> dict[Role, Observation]:
        record, timeout_s = self._recorder.record, self._timeout_s
        head_last = sorted(loaded, key=lambda each: each.role is Role.HEAD)
        observations = take_turns(
            head_last,
            threshold=self._recorder.rules.threshold,
            limit_s=limit_s,
            identical=self._approach.times_same_code(record, len(loaded)),
            least_bursts=bursts_to_meet_stalls(record),
            watch=self._approach.watch().within(timeout_s / 8) if wants_watch(record) else None,
            patience_s=min(PATIENCE_S, timeout_s / 4),
        )
        return {each.role: seen for each, seen in zip(head_last, observations, strict=True)}

    def _time_call(self, backend: Backend, *, weigh: bool) -> Observation:
        reading = backend.time_once(weigh=weigh)
        if weigh:
            self._recorder.add_usage(backend.role, Usage(peak_bytes=reading.peak_bytes))
        self.readings.setdefault(backend.role, []).append(reading)
        return Observation(latencies_ms=(reading.latency_ms,))

    def _wants_usages(self) -> bool:
        record = self._recorder.record
        roles = {role for role, each in self._crew.subjects.items() if each.backend.stays_loaded}
        if not (self._approach.weighs_costs() and Role.HEAD in roles):
            return False
        has_base = Role.BASE in roles and not record.ran_head_for_both
        return (has_base and wants_another_usage(record)) or wants_usage_for_budget(record)

    def _weigh_again(self) -> None:
        for backends in self._crew.turns(list(self._crew.subjects.values())):
            self._prepare_calls(residents(backends))
            with self._crew.seat.alone():
                self._weigh(residents(backends))

    def _prepare_calls(self, loaded: Sequence[Resident]) -> None:
        """The first whole call may load, for which other cases need not wait."""
        if times_calls(self._recorder.record, self._checker.same_code):
            for each in loaded:
                self._checker.vary_calls(each)
                if self._crew.seat.is_shared:
                    each.calls(1)

    def _weigh(self, loaded: Sequence[Resident]) -> None:
        record, same_code = self._recorder.record, self._checker.same_code
        usages = measure_usages(loaded, record, self._timeout_s, same_code=same_code)
        for each, usage in zip(loaded, usages, strict=True):
            self._recorder.add_usage(each.role, usage)
