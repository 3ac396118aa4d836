"""A hash of everything that decides a side's rate. Equal ones allow a short measurement."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from perfgate.backends.engine_code import Footprint, changed_parts, live_parts, read_source
from perfgate.sides.sides import Role
from perfgate.sides.subjects import ModelSubject
from perfgate.system.digests import digest_source, digest_values
from perfgate.system.environment import installed_libraries
from perfgate.system.target import Target
from perfgate.zoo import BuiltinBackend

# Like `setup` and `python`, PYTHONPATH and LD_PRELOAD bring in code that the hash would not cover.
_LOADS_CODE = ("PATH", "PRELOAD")
_STARTUP_MODULES = ("sitecustomize", "usercustomize")
_WORD = re.compile(r"[\w-]+(?:\.[\w-]+)*")
_IMPORTED = re.compile(r"""(?m)(?:^\s*from |^\s*import |import_module\(["'])(\w+(?:, *\w+)*)""")


@dataclass(frozen=True)
class Identity:
    """`changed_code` names the parts of the engine that differ, among those that count."""

    fingerprints: Mapping[Role, str | None]
    changed_code: tuple[str, ...]


def engines_differ(subjects: Sequence[ModelSubject]) -> bool:
    """Whether two sides run the engine from different source, so that footprints can help."""
    roots = {each.side.engine_root for each in subjects if each.backend is BuiltinBackend.ENGINE}
    return len(roots) > 1 and len({root and digest_source(root) for root in roots}) > 1


def identify(
    subjects: Sequence[ModelSubject],
    origins: Mapping[Role, Path],
    footprints: Mapping[Role, Footprint | None],
    target: Target,
) -> Identity:
    """`footprints` has the sides that were traced. Unless both gave one, all code counts."""
    known = [each for each in footprints.values() if each]
    known = known if len(known) == len(Role) else []
    fingerprints, codes = {}, {}
    for subject in subjects:
        role = subject.side.role
        origin, root = origins[role], subject.side.engine_root
        if role in footprints:
            codes[role] = live_parts(read_source(root.resolve() if root else origin, origin), known)
        fingerprints[role] = fingerprint(
            subject, origin, target, code=codes.get(role), footprint=footprints.get(role)
        )
    changed = changed_parts(*codes.values()) if len(codes) == len(Role) else []
    return Identity(fingerprints, tuple(changed))


def fingerprint(
    subject: ModelSubject,
    origin: Path,
    target: Target,
    *,
    code: Mapping[str, str] | None = None,
    footprint: Footprint | None = None,
) -> str | None:
    """`origin` is the folder that the worker imported its runtime from.

    `code` has the engine's `live_parts`. Without it, every byte of the engine counts.
    """
    entry = subject.case.entry
    if entry.setup or entry.python or any(name.endswith(_LOADS_CODE) for name in entry.env):
        return None
    is_engine = subject.backend is BuiltinBackend.ENGINE
    if _may_use_changed_files(subject, (subject.side.engine_root or origin) if is_engine else None):
        return None
    return digest_values(
        subject.model.sha256,
        subject.inputs.sha256,
        (code or digest_source(subject.side.engine_root or origin)) if is_engine else str(origin),
        footprint and footprint.plan,
        [subject.backend, target, subject.case.precision, entry.threads, entry.options, entry.env],
        {library.name: library.version for library in installed_libraries(target)},
    )


def _may_use_changed_files(subject: ModelSubject, engine: Path | None) -> bool:
    """Whether the engine or the zoo's settings name a changed file that the hash leaves out."""
    side, entry = subject.side, subject.case.entry
    root = side.checkout.root
    changed = [PurePosixPath(name) for name in side.changed]
    if any(path.stem in _STARTUP_MODULES for path in changed):
        return True
    settings = json.dumps([entry.options, entry.env], ensure_ascii=False)
    words = set(_WORD.findall(settings))
    if any(words.intersection(path.parts) for path in changed):
        return True
    if engine is None or not changed:
        return False
    if any(path.is_symlink() and path.is_dir() for path in engine.rglob("*")):
        return True
    source = b"\n".join(read_source(engine, engine).values()).decode(errors="replace")
    mentioned = set(_WORD.findall(source))
    imported = set(re.findall(r"\w+", " ".join(_IMPORTED.findall(source))))
    outside = [path for path in changed if not (root / path).is_relative_to(engine)]
    if imported & _project_modules(subject, engine):
        # What that module imports in turn is unknown.
        return any(path.suffix != ".md" for path in outside)
    return any(path.name in mentioned and path.name != "__init__.py" for path in outside)


def _project_modules(subject: ModelSubject, engine: Path) -> set[str]:
    """The names by which the project's Python outside the engine can be imported."""
    checkout = subject.side.checkout
    names = {*(checkout.tracked or ()), *subject.side.changed}
    files = {PurePosixPath(name) for name in names if name.endswith((".py", ".so"))}
    packages = {file.parent for file in files if file.name == "__init__.py"}
    found = set()
    for file in (each for each in files if not (checkout.root / each).is_relative_to(engine)):
        top = next((folder for folder in reversed(file.parents) if folder in packages), None)
        found |= {top.name} if top else {file.name.partition(".")[0], *file.parent.parts[:2]}
    return found - sys.stdlib_module_names - {"perfgate_engine"}
