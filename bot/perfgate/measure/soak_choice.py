"""Which cases a check soaks because their code changed."""

from collections.abc import Iterable

from perfgate.judge import head_observations, latency_ms
from perfgate.measure.trial import Trial
from perfgate.records import Role

# A slower case would get no older in a soak than it got in its pairs.
_SLOWEST_MS = 50


def quickest_with_changed_code(trials: Iterable[Trial]) -> list[Trial]:
    """One for each backend. Ageing comes with the code, and quick calls show it soonest."""
    timed = [
        (latency_ms(seen), trial)
        for trial in trials
        if trial.checker.identity.is_other_code
        and len(trial.crew.subjects) == len(Role)
        and (seen := head_observations(trial.record))
    ]
    quickest: dict[str, Trial] = {}
    for ms, trial in sorted(timed, key=lambda each: each[0]):
        if ms < _SLOWEST_MS:
            backend = trial.crew.subjects[Role.HEAD].case.entry.backend
            quickest.setdefault(str(backend.written()), trial)
    return list(quickest.values())
