"""What a change does to the zoo or beside it, which no rate or output would show."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from perfgate.errors import UsageError
from perfgate.grouping import names_by
from perfgate.records import CaseRun, Role
from perfgate.sides.renames import source_path
from perfgate.sides.requirements import RUNTIMES, is_pin_file, runtime_pins
from perfgate.sides.sides import Checkout, Side, Sides
from perfgate.text import format_names
from perfgate.zoo import Case, CommandSource, Entry, Zoo, parse_zoo

_SETTINGS = ("source", "backend", "threads", "options", "env", "setup", "python")


def changed_settings(old: Entry, new: Entry) -> list[str]:
    """The keys that differ, among those that say what runs."""
    return [key for key in _SETTINGS if getattr(old, key) != getattr(new, key)]


def change_notes(cases: Mapping[str, Mapping[Role, Case]]) -> list[str]:
    """A sentence for each renamed model, and for each change of settings."""
    renamed, changed = [], []
    for pair in (pair for pair in cases.values() if len(pair) == len(Role)):
        old, new = pair[Role.BASE].entry, pair[Role.HEAD].entry
        if old.name != new.name:
            renamed.append(f"{new.name} is compared with {old.name}, its name on the base.")
        if phrases := [each for key in changed_settings(old, new) for each in _say(key, old, new)]:
            changed.append((", ".join(phrases), new.name))
    models = names_by(changed).items()
    notes = [f"For {format_names(names)}, this changes {what}." for what, names in models]
    return [*dict.fromkeys(renamed), *notes]


def _say(key: str, old: Entry, new: Entry) -> list[str]:
    if key == "threads":
        return [f"threads from {json.dumps(old.threads)} to {json.dumps(new.threads)}"]
    if key not in ("options", "env"):
        return [f"`{key}`"]
    before, after = (
        {name: json.dumps(value, ensure_ascii=False) for name, value in getattr(e, key).items()}
        for e in (old, new)
    )
    return [
        f"{key}.{name} from {before.get(name, 'unset')} to {after.get(name, 'unset')}"
        for name in before | after
        if before.get(name) != after.get(name)
    ]


def unlisted_notes(zoo: Zoo, sides: Sides) -> list[str]:
    """A sentence for the new or changed ONNX files that no zoo of the repository lists."""
    head = sides.head.checkout
    models = {name for name in sides.head.changed if name.lower().endswith(".onnx")}
    unlisted = {name for name in models if (head.root / name).is_file()} - _listed(zoo, head)
    for other, checkout in _other_zoos(sides.head) if unlisted else ():
        unlisted -= _listed(other, checkout)
    if not unlisted:
        return []
    names = format_names(sorted(unlisted))
    return [
        f"No zoo lists {names}, which this change adds or edits. List a file to have it checked."
    ]


def _listed(zoo: Zoo, checkout: Checkout) -> set[str]:
    """The files that are a source, a reference or an argument, and those that they link to."""
    entries = [each for entry in zoo.models for each in (entry, entry.reference_entry) if each]
    names = {name for entry in entries if (name := source_path(entry, checkout))}
    paths = [checkout.root / name for name in names]
    for entry in entries:
        export = entry.source.command if isinstance(entry.source, CommandSource) else ()
        commands = (*entry.backend.programs, export)
        words = (word for command in commands for word in " ".join(command).split())
        paths += [checkout.folder / word.rpartition("=")[2] for word in words if ".onnx" in word]
    targets = filter(lambda path: path.is_relative_to(checkout.root), (p.resolve() for p in paths))
    return names | {path.relative_to(checkout.root).as_posix() for path in targets}


def _other_zoos(side: Side) -> Iterator[tuple[Zoo, Checkout]]:
    for name in {*(side.checkout.tracked or ()), *side.changed}:
        if name.endswith((".yaml", ".yml")):
            file = side.checkout.root / name
            with suppress(OSError, UsageError):
                if b".onnx" in (data := file.read_bytes()):
                    zoo = parse_zoo(data, name, is_merged=True)
                    yield zoo, replace(side.checkout, folder=file.parent)


def ignored_pin(cases: Mapping[Side, Case], record: CaseRun) -> str | None:
    """A file in which the change pins another runtime, if the case does not follow it."""
    sides = {side.role: side for side in cases}
    if record.base is None or record.head is None:
        return None
    base, head = sides[Role.BASE], sides[Role.HEAD]
    entry = cases[head].entry
    said = (record.head.runtime or "").split()[:1]
    packages = [entry.backend.package, *said] if entry.backend.package else [*RUNTIMES, *said]
    for name in sorted(head.changed) if entry.backend.may_import_packages else ():
        if not _governs(PurePosixPath(name), head.checkout):
            continue
        old, new = (runtime_pins(side.checkout.root / name, packages) for side in (base, head))
        if old == new or not new:
            continue
        if not entry.setup:
            return name
        if entry.backend.package:
            exact = {pin.version[2:] for pin in new if pin.is_exact}
            version = (record.head.runtime or "").rpartition(" ")[2]
            is_unmoved = record.base.runtime == record.head.runtime
            if entry.python is None or (exact and is_unmoved and version not in exact):
                return name
    return None


def _governs(path: PurePosixPath, checkout: Checkout) -> bool:
    """Whether it is a dependency file of the zoo's project: in the zoo's folder, or above it."""
    project = path.parent.parent if path.parent.name == "requirements" else path.parent
    return is_pin_file(path) and checkout.folder.is_relative_to(checkout.root / project)
