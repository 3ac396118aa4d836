"""Turns `models.yaml` into a Zoo, or into one error that lists every mistake with its line."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.zoo.backends.spec import BackendSpec
from perfgate.zoo.cases import count_cases, expand_cases
from perfgate.zoo.document import (
    LikelyMistake,
    LinedDict,
    LinedList,
    Mistake,
    Position,
    check_expansion,
    count_values,
    read_document,
)
from perfgate.zoo.doubts import Written, find_doubts
from perfgate.zoo.limits import MAX_CASES, MAX_ZOO_BYTES
from perfgate.zoo.linking import link_entries
from perfgate.zoo.mistakes import refusal, validate
from perfgate.zoo.schema import ANCHOR_KEYS, Entry, Zoo
from perfgate.zoo.spelling import suggest
from perfgate.zoo.syntax import UnreadableError

_LIMITS = ("metrics", "tolerance", "thresholds", "budgets")
_MERGED_BY_KEY = ("dims", "inputs", "outputs", "options", "env", *_LIMITS)
_EXAMPLE = "models: [{name: my-model, source: model.onnx}]"


def load_zoo(path: Path, *, is_merged: bool = False) -> Zoo:
    """Read a zoo file. Raises UsageError with a line for each mistake."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_ZOO_BYTES + 1)
    except OSError as error:
        fix = "create it with `perfgate init`, or name another with --zoo"
        raise UsageError(f"cannot read the zoo {path}: {error.strerror}; {fix}") from None
    return parse_zoo(data, str(path), is_merged=is_merged)


def parse_zoo(data: bytes, origin: str | Path, *, is_merged: bool = False) -> Zoo:
    """Read a zoo's bytes; `origin` names them in errors. Entries come with defaults applied.

    A zoo that `is_merged` is read in spite of doubts: nobody can edit it, and the change that
    corrects it must still be compared with it.
    """
    try:
        document, mistakes = read_document(data, _LIMITS)
        zoo = _build_zoo(document, mistakes, is_merged)
    except UnreadableError as error:
        raise refusal(origin, [Mistake(error.line, str(error))]) from None
    mistakes = [each for each in mistakes if not (is_merged and isinstance(each, LikelyMistake))]
    if zoo is None or mistakes:
        raise refusal(origin, mistakes)
    return zoo


def _build_zoo(document: object, mistakes: list[Mistake], is_merged: bool) -> Zoo | None:
    """Check the top-level keys and each model apart, so that one mistake hides no other."""
    if not isinstance(document, LinedDict):
        raise UnreadableError(1, f"this is not a zoo; the smallest is `{_EXAMPLE}`")
    _check_version(document)
    header = document.where(
        lambda key, value: value is not None and not key.startswith(ANCHOR_KEYS)
    )
    header["defaults"] = _without_blanks(header.get("defaults", LinedDict()))
    listed = header.get("models")
    models = listed if isinstance(listed, LinedList) else LinedList()
    if "models" in document and (listed is None or listed is models):
        header["models"] = []
    zoo = validate(Zoo, header, 1, mistakes)
    written, is_sound = _read_entries(models, header, mistakes)
    entries = [(each.entry, each.line) for each in written]
    mistakes += _check_ids(entries)
    if zoo is None or not is_sound:
        return None
    linked = link_entries(zoo, entries, mistakes)
    if len(linked) < len(entries):
        return None
    written = [replace(each, entry=entry) for each, entry in zip(written, linked, strict=True)]
    mistakes += find_doubts(written)
    zoo = zoo.model_copy(update={"models": _with_spare_names(written, is_merged)})
    mistakes += _check_default_suite(zoo, document)
    return zoo


def _read_entries(
    models: LinedList, header: LinedDict, mistakes: list[Mistake]
) -> tuple[list[Written], bool]:
    """Return the sound entries, and whether all are."""
    entries, is_sound = [], True
    values, cases = 0, len(models)  # each model has at least one
    for model, line in zip(models, models.lines, strict=True):
        complete = _with_defaults(_without_blanks(model), header["defaults"])
        values += count_values(complete)
        check_expansion(values, line)
        read = [validate(Entry, each, line, mistakes) for each in _for_each_backend(complete)]
        is_sound = is_sound and all(read)
        for entry in filter(None, read):
            entries.append(Written(entry, line, _places(complete, header)))
            cases += count_cases(entry)
        cases -= any(read)
        if cases > MAX_CASES:
            fix = "split it, or shorten the lists in batch, precision, dims and threads"
            raise UnreadableError(line, f"the zoo is over the limit of {MAX_CASES:,} cases; {fix}")
    return list(_told_apart(entries)), is_sound


def _for_each_backend(model: object) -> list[object]:
    listed = model.get("backend") if isinstance(model, LinedDict) else None
    if not (isinstance(model, LinedDict) and isinstance(listed, LinedList) and listed):
        return [model]
    copies = [model.over(LinedDict()) for _ in listed]
    for copy, backend in zip(copies, listed, strict=True):
        copy["backend"] = backend
    return [*copies]


def _told_apart(models: Sequence[Written]) -> Iterator[Written]:
    """An id belongs to the first backend that has it. Any other adds its own name."""
    owners: dict[str, BackendSpec] = {}
    for model in models:
        ids, backend = [case.id for case in expand_cases(model.entry)], model.entry.backend
        if any(owners.get(each, backend) != backend for each in ids):
            yield replace(model, entry=model.entry.beside_another_backend())
        else:
            owners |= dict.fromkeys(ids, backend)
            yield model


def _places(model: object, header: LinedDict) -> dict[str, Position]:
    assert isinstance(model, LinedDict), "it made an entry"
    places = {key: at for key, at in header.places.items() if key in ("python", "setup")}
    places |= model.places
    for key in _MERGED_BY_KEY:
        if isinstance(inner := model.get(key), LinedDict):
            places |= {f"{key}.{name}": place for name, place in inner.places.items()}
    return places


def _with_spare_names(models: Sequence[Written], is_merged: bool) -> tuple[Entry, ...]:
    """A dimension or an output that is written once for several models need not be in each."""
    users = Counter(place for model in models for place in model.places.values())
    return tuple(
        model.entry.sparing(
            key
            for key, place in model.places.items()
            if key.startswith(("dims.", "outputs.")) and (is_merged or users[place] > 1)
        )
        for model in models
    )


def _check_version(document: LinedDict) -> None:
    """Refuse a newer format by name, rather than with a list of keys that are unknown here."""
    version = document.get("version")
    if isinstance(version, str) and version.isdecimal() and version.lstrip("0") not in ("", "1"):
        message = f"this zoo has version {version}, and perfgate reads version 1; upgrade perfgate"
        raise UnreadableError(document.places["version"].line, message)


def _without_blanks(section: object) -> object:
    """Drop keys without a value, which commenting out their contents leaves behind."""
    if not isinstance(section, LinedDict):
        return section
    return section.where(lambda _, value: value is not None)


def _with_defaults(model: object, defaults: object) -> object:
    if not (isinstance(model, LinedDict) and isinstance(defaults, LinedDict)):
        return model
    merged = model.over(defaults)
    for key in _MERGED_BY_KEY:
        own, default = model.get(key), defaults.get(key)
        if isinstance(own, LinedDict) and isinstance(default, LinedDict):
            merged[key] = own.over(default)
    return merged


def _check_ids(entries: Sequence[tuple[Entry, int]]) -> Iterator[Mistake]:
    first_lines: dict[str, int] = {}
    for entry, line in entries:
        for case in expand_cases(entry):
            if case.id in first_lines:
                cause = f"the case {case.id!r} is already defined on line {first_lines[case.id]}"
                yield Mistake(line, f"{cause}; rename a model, or drop the repeated value")
                break
            first_lines[case.id] = line


def _check_default_suite(zoo: Zoo, document: LinedDict) -> Iterator[Mistake]:
    suites = [suite for entry in zoo.models for suite in entry.suites]
    if zoo.models and zoo.default_suite and zoo.default_suite not in suites:
        fix = suggest(zoo.default_suite, suites) if suites else "add it to a model's suites"
        message = f"default_suite: no model is in the suite {zoo.default_suite!r}; {fix}"
        yield Mistake(document.places["default_suite"].line, message)
