"""Reads each side's zoo, and joins the cases that a run measures by id or by source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.records import Failure, Role, Shard
from perfgate.sides.renames import find_renames
from perfgate.sides.sides import Side, Sides
from perfgate.sides.zoo_changes import change_notes, changed_settings, unlisted_notes
from perfgate.zoo import Case, Zoo, check_selection, load_zoo, parse_zoo, select_cases
from perfgate.zoo.cases import cases_by_id, expand_cases


@dataclass(frozen=True, kw_only=True)
class Selection:
    """`cases` maps each id to the case as each side that has it defines it.

    If the base's zoo cannot be read, head's stands in for it and `base_failure` says why.
    """

    cases: dict[str, dict[Role, Case]]
    base_failure: Failure | None = None
    notes: tuple[str, ...] = ()


def select(sides: Sides, zoo: Path, suite: str | None, patterns: Sequence[str]) -> Selection:
    """The cases of all shards. `zoo` is the path as the user wrote it."""
    head = read_zoo(sides.head, zoo) or load_zoo(zoo)
    failure, notes = None, []
    try:
        base = read_zoo(sides.base, zoo)
    except UsageError as error:
        base = head
        failure = Failure(cause=error.message.splitlines()[0], log=error.message)
    if base is None:
        notes.append(f"The base has no {sides.zoo.as_posix()}, so both sides use head's.")
        base = head
    check_selection([head, base], suite, patterns)
    renames = find_renames(base, head, sides)
    cases = _join(base, head, renames, suite, patterns)
    notes += change_notes(cases) + _hold_threads(cases, sides)
    notes += _keep_references(cases, head, renames) + _dropped_outputs(cases)
    notes += unlisted_notes(head, sides)
    return Selection(cases=cases, base_failure=failure, notes=tuple(notes))


def shard_ids(ids: Sequence[str], shard: Shard) -> list[str]:
    """Deal the ids out in turn. Their order is the zoos', so every runner deals alike."""
    return list(ids[shard.index - 1 :: shard.count])


def read_zoo(side: Side, zoo: Path) -> Zoo | None:
    """The side's own zoo, or None if its commit has none."""
    if side.checkout is side.working_tree:
        return load_zoo(zoo)
    file = side.checkout.folder / zoo.name
    if not file.is_file():
        return None
    is_merged = side.is_merged or side.role is Role.BASE
    return parse_zoo(file.read_bytes(), f"{side.role}'s {zoo}", is_merged=is_merged)


def _join(
    base: Zoo, head: Zoo, renames: Mapping[str, Case], suite: str | None, patterns: Sequence[str]
) -> dict[str, dict[Role, Case]]:
    """A case that enters the suite meets its old self; one that leaves it shows as removed."""
    in_base = {**cases_by_id(base), **renames}
    cases = {case.id: {Role.HEAD: case} for case in select_cases(head, suite, patterns)}
    for case_id in cases.keys() & in_base.keys():
        cases[case_id][Role.BASE] = in_base[case_id]
    paired = {sides[Role.BASE].id for sides in cases.values() if Role.BASE in sides}
    for case in select_cases(base, suite, patterns):
        if case.id not in paired:
            cases[case.id] = {Role.BASE: case}
    return cases


def _hold_threads(cases: dict[str, dict[Role, Case]], sides: Sides) -> list[str]:
    """More threads could hide a slowdown, so they are measured only in a change of their own."""
    notes, only_zoo = [], sides.head.changed <= {sides.zoo.as_posix()}
    for pair in cases.values():
        old, new = pair.get(Role.BASE), pair.get(Role.HEAD)
        if old is None or new is None or new.threads <= old.threads:
            continue
        if not (only_zoo and changed_settings(old.entry, new.entry) == ["threads"]):
            pair[Role.HEAD] = replace(new, threads=old.threads)
            notes.append(
                f"{new.entry.name} ran with the base's thread count on both sides, so that more "
                "threads hide no slowdown. The new count applies once this is merged."
            )
    return list(dict.fromkeys(notes))


def _keep_references(
    cases: dict[str, dict[Role, Case]], head: Zoo, renames: Mapping[str, Case]
) -> list[str]:
    """Hold head to the base's `reference`, as to its tolerances. Returns a note for each model."""
    in_head = {entry.name: entry for entry in head.models if entry.source}
    in_head |= {
        renames[case.id].entry.name: entry
        for entry in in_head.values()
        for case in expand_cases(entry)
        if case.id in renames
    }
    notes = []
    for sides in cases.values():
        old, new = sides.get(Role.BASE), sides.get(Role.HEAD)
        wanted = old.entry.reference_entry if old else None
        if (
            wanted is None
            or new is None
            or new.entry.reference == in_head.get(wanted.name, wanted).name
        ):
            continue
        note = f"This change takes {wanted.name} away as the reference of {new.entry.name}."
        if kept := in_head.get(wanted.name):
            sides[Role.HEAD] = replace(new, entry=new.entry.judged_against(kept))
            note += " It was still applied; the new setting counts once it is merged."
        notes.append(note)
    return list(dict.fromkeys(notes))


def _dropped_outputs(cases: dict[str, dict[Role, Case]]) -> list[str]:
    """A note for each model whose outputs could be checked on the base, and on head cannot."""
    names = (
        sides[Role.HEAD].entry.name
        for sides in cases.values()
        if {role for role, case in sides.items() if case.entry.backend.gives_outputs} == {Role.BASE}
        and Role.HEAD in sides
    )
    return [
        f"This change ends the accuracy check of {name}: its command writes no outputs."
        for name in dict.fromkeys(names)
    ]
