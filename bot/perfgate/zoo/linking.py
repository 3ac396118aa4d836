"""Gives each entry what other parts of its zoo say of it: the shared keys, and its reference."""

from collections.abc import Mapping, Sequence

from perfgate.zoo.document import Mistake
from perfgate.zoo.schema import Entry, Zoo
from perfgate.zoo.sources import FileSource, parse_source
from perfgate.zoo.spelling import suggest


def link_entries(
    zoo: Zoo, entries: Sequence[tuple[Entry, int]], mistakes: list[Mistake]
) -> tuple[Entry, ...]:
    """`entries` come with their lines. Mistakes are added to `mistakes`."""
    complete = [(entry.in_zoo(zoo), line) for entry, line in entries]
    by_name = {entry.name: entry for entry, _ in reversed(complete) if entry.source}
    linked = []
    for entry, line in complete:
        try:
            linked.append(_with_reference(entry, by_name))
        except ValueError as error:
            mistakes.append(Mistake(line, f"reference: cannot use {entry.reference!r}; {error}"))
    return tuple(linked)


def _with_reference(entry: Entry, by_name: Mapping[str, Entry]) -> Entry:
    name = entry.reference
    if name is None:
        return entry
    if name == entry.name:  # as the original inherits it from `defaults`
        return entry.model_copy(update={"reference": None})
    if name in by_name:
        return entry.judged_against(by_name[name])
    source = parse_source(name)
    if isinstance(source, FileSource) and not name.lower().endswith(".onnx"):
        raise ValueError(f"no model with a source has that name; {suggest(name, by_name)}")
    return entry.judged_against(
        entry.model_copy(update={"name": name, "source": source, "sha256": None})
    )
