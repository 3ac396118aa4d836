"""Profiles both sides of a slower case, in alternating rounds."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack

from perfgate.backends.parsers import Reading
from perfgate.backends.plans import TimedStep
from perfgate.backends.protocol import Resident
from perfgate.backends.start import loading
from perfgate.judge.profiles import Profile, ProfiledStep
from perfgate.measure.bursts import BURST_MS
from perfgate.sides.subjects import Subject
from perfgate.system.workspace import Workspace

# Enough for most steps to meet an undisturbed round on a busy host.
_ROUNDS = 7
_ROUNDS_S = 10.0


def profile_models(
    subjects: Sequence[Subject], workspace: Workspace, *, together: bool, limit_s: float
) -> list[Profile]:
    """A profile of each. Raises SideError if one breaks, or if they need over `limit_s`."""
    groups = [subjects] if together else [[subject] for subject in subjects]
    each_s = min(limit_s / len(subjects), *(subject.case.entry.timeout for subject in subjects))
    return [profile for group in groups for profile in _profile(group, workspace, each_s)]


def command_profile(calls: Sequence[Reading]) -> Profile:
    """From what each call printed. A name that some call lacks counts 0."""
    names = dict.fromkeys(name for call in calls for name in call.steps)
    steps = (
        ProfiledStep(
            kind=name,
            description=name,
            nodes=(name,),
            times_ms=tuple(call.steps.get(name, 0) for call in calls),
        )
        for name in names
    )
    return Profile(tuple(steps), run_ms=min(call.latency_ms for call in calls))


def _profile(subjects: Sequence[Subject], workspace: Workspace, timeout_s: float) -> list[Profile]:
    with ExitStack() as stack:
        loads = (loading(each, workspace, timeout_s, profiles=True) for each in subjects)
        workers = [stack.enter_context(each) for each in loads]
        return profile_loaded(workers, min(_ROUNDS_S, timeout_s / 2))


def profile_loaded(workers: Sequence[Resident], seconds: float = _ROUNDS_S) -> list[Profile]:
    """A profile of each. No new round starts after `seconds`."""
    runs = math.ceil(BURST_MS / max(worker.burst(1) for worker in workers))
    rounds: list[list[tuple[float, list[TimedStep]]]] = [[] for _ in workers]
    stop = time.monotonic() + seconds
    for _ in range(_ROUNDS):
        for worker, own in zip(workers, rounds, strict=True):
            own.append((worker.burst(runs), worker.profile()))
        if time.monotonic() > stop:
            break
    return [_gather(own) for own in rounds]


def _gather(rounds: Sequence[tuple[float, list[TimedStep]]]) -> Profile:
    """Where the steps depend on data, rounds that took another route than the last are left out."""
    route = [timed.step for timed in rounds[-1][1]]
    alike = [steps for _, steps in rounds if [timed.step for timed in steps] == route]
    steps = (
        ProfiledStep(
            kind=each[0].step.kind,
            description=each[0].step.description,
            nodes=each[0].step.nodes,
            on_host=each[0].step.on_host,
            kernel=each[0].kernel,
            times_ms=tuple(timed.ms for timed in each),
        )
        for each in zip(*alike, strict=True)
    )
    return Profile(tuple(steps), run_ms=min(run_ms for run_ms, _ in rounds))
