"""The code that a module or a served program ran, from the files that its processes loaded."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath

from perfgate.backends.changed_files import PROSE, may_use_changed_files
from perfgate.backends.protocol import Code
from perfgate.sides.subjects import Subject
from perfgate.system.digests import digest_values, file_sha256

_BESIDE_THE_PRODUCT = re.compile(r"(docs?|tests?|examples?)/.*|.*\.(py|onnx)")
_STARTS_PROGRAMS = (b"subprocess", b"os.system", b"multiprocessing")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def project_code(subject: Subject, loaded: Collection[str], *, sees_imports: bool) -> Code:
    """A side's own files count by content, and those that both sides share by their path.

    Code can also read files that it never loads. So it is whole only if each changed file is either
    loaded or harmless. `sees_imports` says that `loaded` has the Python modules too.
    """
    own, shared = {}, set()
    for path in (Path(os.path.realpath(each)) for each in loaded):
        if (name := _own_name(subject, path)) and path.is_file():
            own[name] = path
        else:
            shared.add(str(path))
    entry = subject.case.entry
    settings = repr([entry.backend.programs, entry.setup]).encode()
    project = {n: p for n, p in own.items() if not _LIBRARY_FOLDERS.intersection(p.parts)}
    unseen = subject.side.changed - own.keys()
    text = b"\n".join([settings, *(path.read_bytes() for path in project.values() if unseen)])
    is_traceable = sees_imports and not (entry.setup or any(x in text for x in _STARTS_PROGRAMS))
    is_whole = not may_use_changed_files(subject) and all(
        _is_harmless(name, text, project, is_traceable=is_traceable) for name in unseen
    )
    libraries = {name: file_sha256(path) for name, path in own.items() if name not in project}
    return Code(
        # Where nothing shows the machine code that was loaded, none of it can be vouched for.
        is_whole=is_whole and Path("/proc/self/maps").exists(),
        files={name: file_sha256(path) for name, path in project.items()},
        rest=digest_values(sorted(shared), libraries, entry.setup, entry.python),
    )


def _own_name(subject: Subject, path: Path) -> str | None:
    """What git ignores in the working tree, such as a virtual environment, serves both sides."""
    side = subject.side
    if not path.is_relative_to(side.checkout.root):
        return None
    name = path.relative_to(side.checkout.root).as_posix()
    is_copy = side.checkout.root != side.working_tree.root
    return name if is_copy or name in side.changed or side.checkout.tracks(str(path)) else None


def _is_harmless(
    name: str, code: bytes, project: Mapping[str, Path], *, is_traceable: bool
) -> bool:
    """Prose is, and so is Python that was not imported, unless the loaded code names the file."""
    path = PurePosixPath(name)
    if PROSE.fullmatch(name):
        return os.fsencode(path.name) not in code
    if not (is_traceable and _BESIDE_THE_PRODUCT.fullmatch(name)):
        return False
    homes = {PurePosixPath(each).parent for each in project}
    is_beside_code = path.parent in homes or bool(homes.intersection(path.parents[:-1]))
    is_named = any(os.fsencode(word) in code for word in (*path.parent.parts, path.stem))
    return not (is_named or (is_beside_code and path.suffix != ".onnx"))
