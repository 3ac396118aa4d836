"""Which cases a check soaks because their code changed."""

from collections.abc import Iterable

from perfgate.judge import head_observations, latency_ms
from perfgate.judge.speed import is_identical
from perfgate.measure.trial import Trial
from perfgate.records import Role

# A slower case would get no older in a soak than it got in its pairs.
_SLOWEST_MS = 50


def quickest_with_changed_code(trials: Iterable[Trial]) -> list[Trial]:
    """One for each backend. Ageing comes with the code, and quick calls show it soonest.

    A case that decides the verdict comes first, and then one that runs the changed code.
    """
    timed = [
        (latency_ms(seen), trial)
        for trial in trials
        if trial.checker.identity.is_other_code
        and len(trial.crew.subjects) == len(Role)
        and (seen := head_observations(trial.record))
    ]
    quickest: dict[str, Trial] = {}
    for ms, trial in sorted(timed, key=lambda each: (*_drawbacks(each[1]), each[0])):
        if ms < _SLOWEST_MS:
            backend = trial.crew.subjects[Role.HEAD].case.entry.backend
            quickest.setdefault(str(backend.written()), trial)
    return list(quickest.values())


def _drawbacks(trial: Trial) -> tuple[bool, bool]:
    return not trial.recorder.rules.gate, is_identical(trial.record)
