"""Finds what is valid in a zoo, yet would do nothing, or not what its author meant."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from perfgate.records import Comparison
from perfgate.zoo.cases import Case, expand_cases
from perfgate.zoo.document import LikelyMistake, Position
from perfgate.zoo.placeholders import (
    FOR_BACKEND,
    FOR_DATASET,
    FOR_METRIC,
    FOR_SOURCE,
    misspelt_placeholders,
    placeholders_in,
)
from perfgate.zoo.schema import Entry
from perfgate.zoo.sources import CommandDataset, CommandSource

# The keys that decide what runs, beside the values that make a case.
_WHAT_RUNS = {"source", "backend", "options", "env", "setup", "python", "inputs"}


@dataclass(frozen=True)
class Written:
    """An entry, its line, and where each of its keys stands, such as `batch` or `dims.length`.

    Entries that share a key, through `defaults` or an anchor, have the same place for it.
    """

    entry: Entry
    line: int
    places: Mapping[str, Position]

    def line_of(self, key: str) -> int:
        return self.places[key].line if key in self.places else self.line


def find_doubts(models: Sequence[Written]) -> Iterator[LikelyMistake]:
    yield from _similar_suites(models)
    # A misspelt placeholder explains why its key does nothing.
    if misspelt := [doubt for model in models for doubt in _unfilled(model)]:
        yield from misspelt
    else:
        yield from _keys_without_effect(models)
        yield from _equal_runs(models)


def _similar_suites(models: Sequence[Written]) -> Iterator[LikelyMistake]:
    """A model would drop out of the suite that its author spelled in another way."""
    first_spellings: dict[str, str] = {}
    suites = {suite for model in models for suite in model.entry.suites}
    for model in models:
        for suite in model.entry.suites:
            plain = re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", suite).casefold())
            parts = re.split(r"[\s;|]+", suite)
            if (first := first_spellings.setdefault(plain, suite)) != suite:
                message = f"{suite!r} and {first!r} would be two suites; spell them alike"
            elif len(parts) > 1 and suites.intersection(parts):
                fix = f"write [{', '.join(parts)}], or join the words with -"
                message = f"{suite!r} would be one suite; {fix}"
            else:
                continue
            yield LikelyMistake(model.line_of("suites"), f"suites: {message}")


def _unfilled(model: Written) -> Iterator[LikelyMistake]:
    entry = model.entry
    for_backend = entry.backend.placeholders(entry.options, entry.dims)
    commands = [("backend", program, for_backend) for program in entry.backend.programs]
    if isinstance(entry.source, CommandSource):
        commands.append(("source", entry.source.command, (*FOR_SOURCE, *entry.dims)))
    if isinstance(entry.dataset, CommandDataset):
        commands.append(("dataset", entry.dataset.command, FOR_DATASET))
    for name, metric in entry.metrics.items():
        commands.append((f"metrics.{name}", metric.command or (), (*FOR_METRIC, *entry.dims)))
    for key, arguments, known in commands:
        for message in misspelt_placeholders(arguments, known):
            yield LikelyMistake(model.line_of(key), f"{key}: {message}")
    never_filled = {"setup": sum(entry.setup, ()), "env": tuple(entry.env.values())}
    for key, texts in never_filled.items():
        for name in placeholders_in(texts) & {*FOR_BACKEND, *entry.dims}:
            fix = "write its value, or move it to the command of `backend` or `source`"
            yield LikelyMistake(
                model.line_of(key), f"{key}: {{{name}}} is not filled in here; {fix}"
            )


def _keys_without_effect(models: Sequence[Written]) -> Iterator[LikelyMistake]:
    """A key that several models share needs to work for one of them."""
    doubts: dict[Position, LikelyMistake] = {}
    working = set()
    for model in models:
        fixes = dict(idle_keys(model.entry))
        for key, place in model.places.items():
            if key in fixes:
                message = f"{key} would do nothing for {model.entry.name!r}; {fixes[key]}"
                doubts.setdefault(place, LikelyMistake(place.line, message))
            else:
                working.add(place)
    yield from (doubt for place, doubt in doubts.items() if place not in working)


def idle_keys(entry: Entry) -> Iterator[tuple[str, str]]:
    """Yield each key that nothing would read for this entry, with the edit."""
    if entry.source is None:
        yield "sha256", "remove it, or add the `source` that it is the checksum of"
        yield "budgets.size", "remove it, or add the `source` that it limits"
    scripts = [metric.command for metric in entry.metrics.values() if metric.command]
    scripts += [entry.dataset.command] if isinstance(entry.dataset, CommandDataset) else []
    if not (entry.setup or scripts or isinstance(entry.source, CommandSource)):
        yield "setup_timeout", "remove it; `timeout` limits the model itself"
    for name in (name for name, metric in entry.metrics.items() if metric.kind):
        if entry.dataset is None:
            yield f"metrics.{name}", "add the `dataset` that it is computed on"
        elif not (entry.accuracy and entry.backend.gives_outputs):
            yield f"metrics.{name}", "it needs outputs that are checked; or give it a `command`"
    compared = {output.compare for output in entry.outputs.values()}
    for limit, needed in (("kl", Comparison.LOGITS), ("cosine", Comparison.COSINE)):
        if needed not in compared:
            yield f"tolerance.{limit}", f"remove it, or give an output `compare: {needed}`"
    backend = entry.backend
    yield from backend.idle_keys(entry.options)

    def add(placeholders: str) -> str:
        return f"remove it, or add {placeholders} to the command"

    for name in ("python", *(f"options.{name}" for name in entry.options)):
        if not _reaches(entry, name) and not any(name in placeholders_in(x) for x in scripts):
            yield name, add(f'"{{{name}}}"')
    for name, sizes in entry.dims.items():
        if isinstance(sizes, int) and not (backend.needs_inputs or _reaches(entry, name)):
            yield f"dims.{name}", add(f'"{{{name}}}"')
    if not backend.needs_inputs:
        yield from ((f"inputs.{name}", add('"{inputs}"')) for name in entry.inputs)
        yield "dataset", add('"{inputs}"')
        yield "reference", add('"{inputs}" and "{outputs}"')
    if not backend.gives_outputs:
        keys = [f"outputs.{name}" for name in entry.outputs]
        keys += [f"tolerance.{name}" for name in entry.tolerance.model_fields_set]
        for key in [*keys, "accuracy"] if entry.accuracy else keys:
            yield key, add('"{inputs}" and "{outputs}"')


def _equal_runs(models: Sequence[Written]) -> Iterator[LikelyMistake]:
    """Two cases of a model that run the same thing would claim different work for one time."""
    first_cases: dict[object, Case] = {}
    for model in models:
        settings = model.entry.model_dump_json(include=_WHAT_RUNS)
        for case in expand_cases(model.entry):
            first = first_cases.setdefault((case.entry.name, settings, *_told(case)), case)
            if first.id != case.id:
                yield LikelyMistake(model.line, _explain_equal_runs(first, case))
                break


def _told(case: Case) -> list[tuple[str, object]]:
    """Those of a case's values that reach what runs it."""
    entry, sizes = case.entry, {**case.dims, "batch": case.batch}
    precision = entry.backend.told_precision(case.precision, entry.options)
    return [
        *((name, size) for name, size in sizes.items() if _reaches(entry, name)),
        ("precision", case.precision if "precision" in _filled_in_source(entry) else precision),
        ("threads", case.threads),
    ]


def _reaches(entry: Entry, name: str) -> bool:
    return entry.backend.is_told(name) or name in _filled_in_source(entry)


def _explain_equal_runs(first: Case, second: Case) -> str:
    old, new = _values(first), _values(second)
    name = next((name for name in old | new if old.get(name) != new.get(name)), "batch")
    fix = second.entry.backend.how_to_tell(name)
    return f"{first.id!r} and {second.id!r} would run the same thing; {fix}"


def _values(case: Case) -> dict[str, object]:
    return {**case.dims, "batch": case.batch, "precision": case.precision}


def _filled_in_source(entry: Entry) -> set[str]:
    return placeholders_in(entry.source.command if isinstance(entry.source, CommandSource) else ())
