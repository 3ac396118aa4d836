"""Whether a file that a change touches may set a side's rate, though no hash covers it."""

import json
import re
import sys
from pathlib import Path, PurePosixPath

from perfgate.backends.engine_code import read_source
from perfgate.sides.sides import Side
from perfgate.sides.subjects import Subject

PROSE = re.compile(
    r"(?i).*\.(md|rst|adoc|png|jpe?g|gif|svg|pdf)|(.*/)?(LICEN[CS]E|NOTICE|README|models\.yaml)"
    r"|\.github/(.*\.ya?ml|CODEOWNERS)"
)
_LOADS_CODE = ("PATH", "PRELOAD")
_STARTUP_MODULES = ("sitecustomize", "usercustomize")
_WORD = re.compile(r"[\w-]+(?:\.[\w-]+)*")
_IMPORTED = re.compile(r"""(?m)(?:^\s*from |^\s*import |import_module\(["'])(\w+(?:, *\w+)*)""")


def brings_other_code(subject: Subject) -> bool:
    """Whether the zoo gives it a build, an interpreter, or a variable such as LD_PRELOAD."""
    entry = subject.case.entry
    return bool(entry.setup or entry.python) or any(n.endswith(_LOADS_CODE) for n in entry.env)


def differ_only_in_prose(base: Subject, head: Subject) -> bool:
    """Head must hold each changed file, or it could not be seen to open it."""
    root, changed = head.side.checkout.root, head.side.changed
    return (
        all(PROSE.fullmatch(name) and (root / name).is_file() for name in changed)
        and not (brings_other_code(base) or brings_other_code(head))
        and base.side.engine_digest == head.side.engine_digest
    )


def may_use_changed_files(subject: Subject) -> bool:
    """Whether Python starts with one, or the zoo's settings name one."""
    entry, changed = subject.case.entry, _changed(subject.side)
    words = set(_WORD.findall(json.dumps([entry.options, entry.env], ensure_ascii=False)))
    is_named = any(_is_among(part, words) for path in changed for part in path.parts)
    return is_named or any(path.stem in _STARTUP_MODULES for path in changed)


def engine_may_use_changed_files(side: Side, engine: Path) -> bool:
    """Whether the engine's source names a changed file outside itself."""
    root, changed = side.checkout.root, _changed(side)
    if not changed:
        return False
    if any(path.is_symlink() and path.is_dir() for path in engine.rglob("*")):
        return True
    text = b"\n".join(read_source(engine, engine).values()).decode(errors="replace")
    mentioned = set(_WORD.findall(text))
    imported = set(re.findall(r"\w+", " ".join(_IMPORTED.findall(text))))
    outside = [path for path in changed if not (root / path).is_relative_to(engine)]
    if imported & _project_modules(side, engine):
        # What that module imports in turn is unknown.
        return any(path.suffix != ".md" for path in outside)
    return any(_is_among(path.name, mentioned) and path.name != "__init__.py" for path in outside)


def _is_among(name: str, words: set[str]) -> bool:
    """A name with a space or a leading dot is not one word."""
    return words.issuperset(_WORD.findall(name))


def _changed(side: Side) -> list[PurePosixPath]:
    return [PurePosixPath(name) for name in side.changed]


def _project_modules(side: Side, engine: Path) -> set[str]:
    """The names by which the project's Python outside the engine can be imported."""
    names = {*(side.checkout.tracked or ()), *side.changed}
    files = {PurePosixPath(name) for name in names if name.endswith((".py", ".so"))}
    packages = {file.parent for file in files if file.name == "__init__.py"}
    found = set()
    for file in (each for each in files if not (side.checkout.root / each).is_relative_to(engine)):
        top = next((folder for folder in reversed(file.parents) if folder in packages), None)
        found |= {top.name} if top else {file.name.partition(".")[0], *file.parent.parts[:2]}
    return found - sys.stdlib_module_names - {"perfgate_engine"}
