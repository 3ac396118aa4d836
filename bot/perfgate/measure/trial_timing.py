"""A trial's second part: pairs, single observations and costs, as long as the judge wants more."""

import random
from collections.abc import Sequence
from dataclasses import replace

from perfgate.backends.command import read_command
from perfgate.backends.model_worker import ModelWorker
from perfgate.judge import governing_rules, latency_ms
from perfgate.judge.budgets import needs_usages, wants_usage_for_budget
from perfgate.judge.costs import wants_another_usage, wants_sample
from perfgate.judge.speed import bursts_to_meet_stalls, is_identical, wants_watch
from perfgate.measure.bursts import MAX_TIMING_S, PATIENCE_S, shortest_s, take_turns
from perfgate.measure.trial import Trial
from perfgate.measure.trial_accuracy import verify_timed, verify_timed_call
from perfgate.measure.usage import measure_usages
from perfgate.records import Cost, Observation, Pair, Usage
from perfgate.sides.sides import Role
from perfgate.sides.subjects import CommandSubject, ModelSubject
from perfgate.system.environment import Monitor
from perfgate.system.target import Target

# As many as the verdict's first look needs; see `can_keep_workers`.
_INSTANCES_PER_GPU_WORKER = 3


def wants_timing(trial: Trial) -> bool:
    return bool(_roles_to_time(trial)) or _wants_usages(trial)


def time_once(trial: Trial, monitor: Monitor, spare_s: float) -> None:
    """Add one pair, or one observation of a side that has no partner, or only costs.

    Bursts beyond the minimum stop well before a side's timeout. They stop at `spare_s` too, unless
    they follow up a stall: a pair that left one in doubt would prove nothing.
    """
    limit_s = min(MAX_TIMING_S, spare_s, trial.timeout_s / 4)
    if _roles_to_time(trial):
        trial.survive(lambda: _observe(trial, _roles_to_time(trial), monitor, limit_s))
    else:
        trial.survive(lambda: _weigh_again(trial))


def loaded_timing_s(trial: Trial) -> float | None:
    """The least that `time_once` would take on instances that are loaded already."""
    workers = trial.crew.workers
    return sum(shortest_s(worker.run_s) for worker in workers) if workers else None


def can_keep_workers(trial: Trial) -> bool:
    """Whether the next instances may load in these same processes.

    On a GPU, starting a process costs more than a pair's bursts, and instances rebuilt in one
    process differ nearly as much as processes do (0.25% against 0.5% on an H200). Evidence
    of a change still comes from new processes only.
    """
    workers, pairs = trial.crew.workers, trial.record.pairs
    if trial.workspace.target is not Target.CUDA or not workers or not _roles_to_time(trial):
        return False
    if workers[0].instances >= _INSTANCES_PER_GPU_WORKER:
        return False
    if not pairs:
        return trial.record.stored is None and not trial.approach.pins_rate
    change = latency_ms([pairs[-1].base]) / latency_ms([pairs[-1].head]) - 1
    return abs(change) <= governing_rules(trial.record).threshold / 2


def _roles_to_time(trial: Trial) -> list[Role]:
    record = trial.record
    if Role.HEAD not in trial.subjects:
        # Only a call can tell whether the base's command shares head's failure.
        is_command = isinstance(trial.subjects.get(Role.BASE), CommandSubject)
        is_untried = is_command and not (record.pairs or trial.side(Role.BASE).observations)
        return [Role.BASE] if is_untried else []
    return trial.approach.next_sides(record, trial.total_cases)


def _observe(trial: Trial, roles: list[Role], monitor: Monitor, limit_s: float) -> None:
    subjects = [trial.subjects[role] for role in random.sample(roles, len(roles))]
    is_wanted = len(subjects) == len(Role) or needs_usages(governing_rules(trial.record))
    weighs_costs = trial.approach.weighs_costs and is_wanted
    seen: dict[Role, Observation] = {}
    for workers in trial.crew.turns([s for s in subjects if isinstance(s, ModelSubject)]):
        seen |= _time_bursts(trial, workers, limit_s)
        monitor.read_clocks()
        if weighs_costs:
            _weigh(trial, workers)
        verify_timed(trial, workers)
    weigh = weighs_costs and wants_sample(trial.record, Cost.PEAK_MEMORY)
    for subject in subjects:
        if isinstance(subject, CommandSubject):
            reading = read_command(subject, trial.workspace, weigh=weigh)
            if weigh:
                _add_usage(trial, subject.side.role, Usage(peak_bytes=reading.peak_bytes))
            trial.readings.setdefault(subject.side.role, []).append(reading)
            seen[subject.side.role] = Observation(latencies_ms=(reading.latency_ms,))
            monitor.read_clocks()
            verify_timed_call(trial, subject)
    if len(seen) == len(Role):
        pair = Pair(base=seen[Role.BASE], head=seen[Role.HEAD], interleaved=trial.crew.together)
        trial.record = replace(trial.record, pairs=(*trial.record.pairs, pair))
        return
    for role, observation in seen.items():
        trial.update(role, observations=(*trial.side(role).observations, observation))


def _time_bursts(
    trial: Trial, workers: Sequence[ModelWorker], limit_s: float
) -> dict[Role, Observation]:
    record = trial.record
    head_last = sorted(workers, key=lambda worker: worker.role is Role.HEAD)
    observations = take_turns(
        head_last,
        threshold=governing_rules(record).threshold,
        limit_s=limit_s,
        identical=len(workers) > 1 and is_identical(record),
        least_bursts=bursts_to_meet_stalls(record),
        watch=trial.approach.watch.within(trial.timeout_s / 8) if wants_watch(record) else None,
        patience_s=min(PATIENCE_S, trial.timeout_s / 4),
    )
    return {worker.role: each for worker, each in zip(head_last, observations, strict=True)}


def _wants_usages(trial: Trial) -> bool:
    roles = {subject.side.role for subject in trial.models()}
    if not (trial.approach.weighs_costs and Role.HEAD in roles):
        return False
    is_compared = Role.BASE in roles and wants_another_usage(trial.record)
    return is_compared or wants_usage_for_budget(trial.record)


def _weigh_again(trial: Trial) -> None:
    for workers in trial.crew.turns(trial.models()):
        _weigh(trial, workers)


def _weigh(trial: Trial, workers: Sequence[ModelWorker]) -> None:
    usages = measure_usages(workers, trial.record, trial.timeout_s)
    for worker, usage in zip(workers, usages, strict=True):
        _add_usage(trial, worker.role, usage)


def _add_usage(trial: Trial, role: Role, usage: Usage) -> None:
    trial.update(role, usages=(*trial.side(role).usages, usage))
