"""Finds what is valid in a zoo, yet would do nothing, or not what its author meant."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from perfgate.zoo.backends import BuiltinBackend, CommandBackend
from perfgate.zoo.cases import Case, expand_cases
from perfgate.zoo.document import Doubt, Place
from perfgate.zoo.placeholders import (
    FOR_BACKEND,
    FOR_SOURCE,
    misspelt_placeholders,
    placeholders_in,
)
from perfgate.zoo.schema import Comparison, Entry, Precision
from perfgate.zoo.sources import CommandSource

# The keys that decide what runs, beside the values that make a case.
_WHAT_RUNS = {"source", "backend", "options", "env", "setup", "python", "threads", "inputs"}


@dataclass(frozen=True)
class Written:
    """An entry, its line, and where each of its keys stands, such as `batch` or `dims.length`.

    Entries that share a key, through `defaults` or an anchor, have the same place for it.
    """

    entry: Entry
    line: int
    places: Mapping[str, Place]

    def line_of(self, key: str) -> int:
        return self.places[key].line if key in self.places else self.line


def find_doubts(models: Sequence[Written]) -> Iterator[Doubt]:
    yield from _similar_suites(models)
    # A misspelt placeholder explains why its key does nothing.
    if misspelt := [doubt for model in models for doubt in _unfilled(model)]:
        yield from misspelt
    else:
        yield from _keys_without_effect(models)
        yield from _equal_runs(models)


def _similar_suites(models: Sequence[Written]) -> Iterator[Doubt]:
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
            yield Doubt(model.line_of("suites"), f"suites: {message}")


def _unfilled(model: Written) -> Iterator[Doubt]:
    entry = model.entry
    commands = {}
    if isinstance(entry.backend, CommandBackend):
        options = (f"options.{name}" for name in entry.options)
        commands["backend"] = entry.backend.command, (*FOR_BACKEND, *entry.dims, *options)
    if isinstance(entry.source, CommandSource):
        commands["source"] = entry.source.command, (*FOR_SOURCE, *entry.dims)
    for key, (arguments, known) in commands.items():
        for message in misspelt_placeholders(arguments, known):
            yield Doubt(model.line_of(key), f"{key}: {message}")
    never_filled = {"setup": sum(entry.setup, ()), "env": tuple(entry.env.values())}
    for key, texts in never_filled.items():
        for name in placeholders_in(texts) & {*FOR_BACKEND, *entry.dims}:
            fix = "write its value, or move it to the command of `backend` or `source`"
            yield Doubt(model.line_of(key), f"{key}: {{{name}}} is not filled in here; {fix}")


def _keys_without_effect(models: Sequence[Written]) -> Iterator[Doubt]:
    """A key that several models share needs to work for one of them."""
    doubts: dict[Place, Doubt] = {}
    working = set()
    for model in models:
        fixes = dict(_idle_keys(model.entry))
        for key, place in model.places.items():
            if key in fixes:
                message = f"{key} would do nothing for {model.entry.name!r}; {fixes[key]}"
                doubts.setdefault(place, Doubt(place.line, message))
            else:
                working.add(place)
    yield from (doubt for place, doubt in doubts.items() if place not in working)


def _idle_keys(entry: Entry) -> Iterator[tuple[str, str]]:
    """Yield each key that nothing would read for this entry, with the edit."""
    if entry.source is None:
        yield "sha256", "remove it, or add the `source` that it is the checksum of"
        yield "budgets.size", "remove it, or add the `source` that it limits"
    if not (entry.setup or isinstance(entry.source, CommandSource)):
        yield "setup_timeout", "remove it; `timeout` limits the model itself"
    compared = {output.compare for output in entry.outputs.values()}
    for limit, needed in (("kl", Comparison.LOGITS), ("cosine", Comparison.COSINE)):
        if needed not in compared:
            yield f"tolerance.{limit}", f"remove it, or give an output `compare: {needed}`"
    if entry.backend is not BuiltinBackend.ENGINE:
        yield "thresholds.steps", "remove it, since only the engine has a plan of steps"
    if entry.backend is BuiltinBackend.ONNXRUNTIME and "provider" not in entry.options:
        for name in ("provider_options", "cpu_fallback"):
            yield f"options.{name}", "remove it, or name the `provider` that it is for"
    if not isinstance(command := entry.backend, CommandBackend):
        return
    for cost in ("compile_time", "p99", "whole_call", "soak_memory", "soak_time"):
        yield f"thresholds.{cost}", "remove it, since a command's only cost is its `peak_memory`"
    yield "budgets.p99", "use `p50`, since a command prints only one time"

    def add(placeholders: str) -> str:
        return f"remove it, or add {placeholders} to the command"

    filled = placeholders_in(command.command) | _filled_in_source(entry)
    if "python" not in filled:
        yield "python", add('"{python}"')
    for name in entry.options:
        if not filled & {"options", f"options.{name}"}:
            yield f"options.{name}", add(f'"{{options.{name}}}"')
    if not command.needs_inputs:
        yield from ((f"inputs.{name}", add('"{inputs}"')) for name in entry.inputs)
        yield "reference", add('"{inputs}" and "{outputs}"')
        for name, sizes in entry.dims.items():
            if name not in filled and isinstance(sizes, int):
                yield f"dims.{name}", add(f'"{{{name}}}"')
    if not entry.gives_outputs:
        keys = [f"outputs.{name}" for name in entry.outputs]
        keys += [f"tolerance.{name}" for name in entry.tolerance.model_fields_set]
        for key in [*keys, "accuracy"] if entry.accuracy else keys:
            yield key, add('"{inputs}" and "{outputs}"')


def _equal_runs(models: Sequence[Written]) -> Iterator[Doubt]:
    """Two cases of a model that run the same thing would claim different work for one time."""
    first_cases: dict[object, Case] = {}
    for model in models:
        if model.entry.backend is BuiltinBackend.ENGINE:
            continue
        settings = model.entry.model_dump_json(include=_WHAT_RUNS)
        for case in expand_cases(model.entry):
            first = first_cases.setdefault((case.entry.name, settings, *_told(case)), case)
            if first.id != case.id:
                yield Doubt(model.line, _explain_equal_runs(first, case))
                break


def _told(case: Case) -> list[tuple[str, object]]:
    """Those of a case's values that reach what runs it."""
    entry, backend = case.entry, case.entry.backend
    filled = _filled_in_source(entry)
    if isinstance(backend, CommandBackend):
        filled |= placeholders_in(backend.command)
    if not isinstance(backend, CommandBackend) or backend.needs_inputs:
        filled |= {"batch", *case.dims}
    told = [(name, value) for name, value in _values(case).items() if name in filled]
    provider = str(entry.options.get("provider", "cpu")).lower()
    if backend is BuiltinBackend.ONNXRUNTIME and not provider.startswith("cpu"):
        told.append(("keeps off TF32", case.precision is Precision.FP32))
    return told


def _explain_equal_runs(first: Case, second: Case) -> str:
    old, new = _values(first), _values(second)
    name = next((name for name in old | new if old.get(name) != new.get(name)), "batch")
    if isinstance(second.entry.backend, CommandBackend):
        fix = f'add "{{{name}}}" to the command, or keep one value of {name}'
    else:
        fix = "ONNX Runtime runs the file as it is, so give each precision its own `source`"
    return f"{first.id!r} and {second.id!r} would run the same thing; {fix}"


def _values(case: Case) -> dict[str, object]:
    return {**case.dims, "batch": case.batch, "precision": case.precision}


def _filled_in_source(entry: Entry) -> set[str]:
    return placeholders_in(entry.source.command if isinstance(entry.source, CommandSource) else ())
