"""Remarks for a report's reader, which leave the verdict alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from perfgate.judge.drift import environment_cost
from perfgate.judge.merge import RunnerResults
from perfgate.judge.rules import governing_rules, loosenings, widened
from perfgate.records import CaseRun, Rules, Run, RunKind


def notes_on(merged: Sequence[RunnerResults], trusted: Mapping[str, Rules]) -> tuple[str, ...]:
    """The runs' own notes, and what judging them brought to light. Each is given once."""
    runs = [run for results in merged for run in results.runs]
    cases = [case for results in merged for case in results.cases]
    notes = [note for run in runs for note in run.notes]
    if runs and runs[0].kind is RunKind.BASELINE:
        return tuple(dict.fromkeys([*notes, *filter(None, map(environment_cost, cases))]))
    if runs and runs[0].kind is RunKind.CHECK and all(run.same_code for run in runs):
        notes.insert(0, "Both sides are the same code, so any difference in rate is noise.")
    notes += [
        f"The limits for a quantised file apply to {models}: {limits}. "
        "Set its tolerance in the zoo for others."
        for limits, models in _by_phrase(_wider_limits(cases, trusted))
    ]
    notes += [
        f"This change loosens the rules for {models} ({attempts}). "
        "The base's rules were applied; the new ones count once it is merged."
        for attempts, models in _by_phrase(_looser_rules(cases, trusted))
    ]
    return tuple(dict.fromkeys(notes))


def shard_notes(runs: Iterable[Run]) -> list[str]:
    """For shards that are judged without the others."""
    return [
        f"This is shard {run.shard.index} of {run.shard.count}. "
        "The change's verdict needs them all: merge their reports with perfgate publish."
        for run in runs
        if run.shard.count > 1
    ]


def _wider_limits(
    cases: Iterable[CaseRun], trusted: Mapping[str, Rules]
) -> Iterator[tuple[str, str]]:
    for case in cases:
        rules = governing_rules(case, trusted)
        if case.head and (wide := widened(rules, case.head.accuracy)) != rules:
            yield f"{wide.l2:g} in L2 and {wide.worst:g} in the worst element", case.model


def _looser_rules(
    cases: Iterable[CaseRun], trusted: Mapping[str, Rules]
) -> Iterator[tuple[str, str]]:
    for case in cases:
        if case.head and (attempts := loosenings(governing_rules(case, trusted), case.head.rules)):
            yield ", ".join(attempts), case.model


def _by_phrase(found: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Each phrase, with the list of the models that it was found for."""
    models: dict[str, list[str]] = defaultdict(list)
    for phrase, model in dict.fromkeys(found):
        models[phrase].append(model)
    return [(phrase, ", ".join(names)) for phrase, names in models.items()]
