"""A hash of everything that decides a side's rate. Equal ones allow a short measurement."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import ne

from perfgate.backends.changed_files import differ_only_in_prose
from perfgate.backends.engine_code import changed_parts, live_parts
from perfgate.backends.protocol import Code
from perfgate.records import Role
from perfgate.sides.subjects import Subject
from perfgate.system.digests import digest_values
from perfgate.system.environment import installed_libraries
from perfgate.system.target import Target


@dataclass(frozen=True)
class Identity:
    """`changed_code` names the files and functions that differ, and may set the rate.

    Unless it `is_verbatim`, equal fingerprints leave out code that this model's inputs never met.
    `is_other_code` unless the sides are known to differ in nothing but the model and its inputs.
    """

    fingerprints: Mapping[Role, str] = field(default_factory=dict)
    changed_code: tuple[str, ...] = ()
    is_verbatim: bool = True
    is_other_code: bool = False


def look_alike(base: Subject, head: Subject, target: Target) -> bool:
    """Whether the sides are the same in all that can be told before either runs."""
    old, new = (_fingerprint(each, Code(is_whole=True), {}, target) for each in (base, head))
    return old == new and differ_only_in_prose(base, head)


def identify(sides: Mapping[Role, tuple[Subject, Code]], target: Target) -> Identity:
    """Unless both sides gave a footprint, all of their source counts."""
    footprints = [code.footprint for _, code in sides.values() if code.footprint]
    known = footprints if len(footprints) == len(Role) else []
    parts = {
        role: {**code.files, **live_parts(code.source, known)} for role, (_, code) in sides.items()
    }
    fingerprints = {
        role: _fingerprint(subject, code, parts[role], target)
        for role, (subject, code) in sides.items()
        if code.is_whole
    }
    changed = changed_parts(*parts.values()) if len(parts) == len(Role) else []
    if len({each.plan for each in known}) > 1:
        # The plan stands for the code that made it, so any change to that code may be behind it.
        sources = (live_parts(code.source, []) for _, code in sides.values())
        changed = list(dict.fromkeys([*changed, *changed_parts(*sources)]))
    is_verbatim = not any(code.source for _, code in sides.values())
    runs = ((code.rest, code.files, code.source, _settings(each)) for each, code in sides.values())
    is_other_code = len(sides) == len(Role) and (len(fingerprints) < len(Role) or ne(*runs))
    return Identity(fingerprints, tuple(changed), is_verbatim, is_other_code)


def _settings(subject: Subject) -> list[object]:
    entry = subject.case.entry
    return [entry.backend.written(), subject.case.threads, entry.options, entry.env]


def _fingerprint(subject: Subject, code: Code, parts: Mapping[str, str], target: Target) -> str:
    return digest_values(
        subject.model.sha256,
        subject.inputs.sha256,
        [parts, code.rest, code.footprint and code.footprint.plan],
        _settings(subject),
        [target, subject.case.precision],
        {library.name: library.version for library in installed_libraries(target)},
    )
