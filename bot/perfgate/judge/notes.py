"""Remarks for a report's reader, which leave the verdict alone."""

from collections.abc import Iterable, Mapping, Sequence

from perfgate.grouping import names_by
from perfgate.judge.drift import environment_cost
from perfgate.judge.merge import RunnerResults
from perfgate.judge.rules import governing_rules, loosenings, rounding_of, widened
from perfgate.records import CaseRun, Rules, Run, RunKind
from perfgate.text import format_names


def notes_on(merged: Sequence[RunnerResults], trusted: Mapping[str, Rules]) -> tuple[str, ...]:
    """The runs' own notes, and what judging them brought to light. Each is given once."""
    runs = [run for results in merged for run in results.runs]
    cases = [case for results in merged for case in results.cases]
    notes = [note for run in runs for note in run.notes]
    if runs and runs[0].kind is RunKind.BASELINE:
        return tuple(dict.fromkeys([*notes, *filter(None, map(environment_cost, cases))]))
    if runs and runs[0].kind is RunKind.CHECK and all(run.same_code for run in runs):
        notes.insert(0, "Both sides are the same code, so any difference in rate is noise.")
    notes += _interface_notes(cases)
    notes += _limit_notes(cases, trusted) + _loosening_notes(cases, trusted)
    return tuple(dict.fromkeys(notes))


def shard_notes(runs: Iterable[Run]) -> list[str]:
    """For shards that are judged without the others."""
    return [
        f"This is shard {run.shard.index} of {run.shard.count}. "
        "The change's verdict needs them all: merge their reports with perfgate publish."
        for run in runs
        if run.shard.count > 1
    ]


def _interface_notes(cases: Iterable[CaseRun]) -> list[str]:
    notes = []
    for case in cases:
        old, new = ([each.name for each in s.inputs] if s else [] for s in (case.base, case.head))
        if old and new and len(old) != len(new):
            notes.append(
                f"This change takes the inputs of {case.model} from {format_names(old, 8)} to "
                f"{format_names(new, 8)}."
            )
    return notes


def _limit_notes(cases: Iterable[CaseRun], trusted: Mapping[str, Rules]) -> list[str]:
    def wider(case: CaseRun) -> tuple[str, float, float] | None:
        rules, checks = governing_rules(case, trusted), case.head.accuracy if case.head else ()
        wide = widened(rules, checks)
        return (rounding_of(checks), wide.l2, wide.worst) if wide.l2 != rules.l2 else None

    models = names_by((limits, case.model) for case in cases if (limits := wider(case)))
    return [
        f"The limits for a {rounding} file apply to {', '.join(names)}: {l2:g} in L2 and "
        f"{worst:g} in the worst element. Set its tolerance in the zoo for others."
        for (rounding, l2, worst), names in models.items()
    ]


def _loosening_notes(cases: Iterable[CaseRun], trusted: Mapping[str, Rules]) -> list[str]:
    models = names_by(
        (", ".join(attempts), case.model)
        for case in cases
        if case.head and (attempts := loosenings(governing_rules(case, trusted), case.head.rules))
    )
    return [
        f"This change loosens the rules for {', '.join(names)} ({attempts}). "
        "The base's rules were applied; the new ones count once it is merged."
        for attempts, names in models.items()
    ]
