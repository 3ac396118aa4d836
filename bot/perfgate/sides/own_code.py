"""Makes a side's processes run that side's code, or refuses to run them.

Variables and arguments that lead into the working tree are pointed at the side's copy, and
`startup/sitecustomize.py` does the same for Python's imports.
"""

# Any text may be tried as a path here, and pathlib raises for one that is too long.
# ruff: noqa: PTH110, PTH113, PTH117

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from perfgate.sides.sides import Side
from perfgate.system.failure import SideError
from perfgate.system.workspace import Workspace

_STARTUP = Path(__file__).with_name("startup")
_SEARCHED_FOR_CODE = re.compile(
    r"(PYTHON|CLASS|NODE_|PKG_CONFIG_|CMAKE_PREFIX_|C|\w*(LIBRARY|INCLUDE|PLUGINS?)_)?PATH"
    r"|LD_PRELOAD|DYLD_INSERT_LIBRARIES"
)
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta", ".package-lock.json")
_CODE_SUFFIXES = (".sh", ".py", ".so", ".jar")
# With these flags Python ignores PYTHONPATH, and so the correction of its imports.
_ISOLATED_PYTHON = re.compile(r"python[\d.}\"']* +(-\w+ +)*-[A-Za-z]*[IE]")
_NEW_PYTHONPATH = re.compile(r"""\bPYTHONPATH=(?!\S*PYTHONPATH)(\S*)""")
_LARGEST_SCRIPT_BYTES = 1 << 20


def own_environ(
    side: Side, workspace: Workspace, environ: Mapping[str, str], *, building: bool = False
) -> dict[str, str]:
    """`environ` for a process of `side`.

    Each side compiles its Python files once in a run, into the scratch folder. A process that is
    `building` writes bytecode where it likes, since that is part of installing a library.
    """
    own = {
        name: _redirect(side, value, searched=bool(_SEARCHED_FOR_CODE.fullmatch(name)))
        for name, value in environ.items()
        if name != "HOME"
    }
    own["PYTHONPATH"] = os.pathsep.join(filter(None, (str(_STARTUP), own.get("PYTHONPATH"))))
    own["PERFGATE_SIDE_ROOT"] = str(side.checkout.root)
    own["PERFGATE_SIDE_WORKING_TREE"] = str(side.working_tree.root)
    if side.built_at is not None:
        own["PERFGATE_SIDE_COPIES"] = str(side.checkout.root.parent)
        own["PERFGATE_SIDE_BUILT_AT"] = str(side.built_at)
    if not building:
        # Both sides compile afresh, so the working tree's bytecode gives head no advantage.
        own["PYTHONDONTWRITEBYTECODE"] = ""
        own["PYTHONPYCACHEPREFIX"] = str(workspace.scratch / f"{side.role}-bytecode")
        if side.must_be_told_apart:
            own["PERFGATE_SIDE_REFUSAL"] = str(_refusal_file(side, workspace))
    return {**environ, **own}


@contextmanager
def as_own(
    side: Side,
    argv: Sequence[str],
    environ: Mapping[str, str],
    workspace: Workspace,
    *,
    building: bool = False,
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """The arguments and variables with which the block runs a program for `side`.

    Raises SideError, before the block or after it, if that meets code that is not the side's own.
    """
    arguments = _own_arguments(side, argv, environ)
    with own_imports(side, workspace):
        try:
            yield arguments, own_environ(side, workspace, environ, building=building)
        except SideError as error:
            if lacking := _only_in_working_tree(side, argv):
                fix = f"git does not track {lacking}, so commit it or build it in the zoo's `setup`"
                error.failure = replace(error.failure, cause=f"{error.failure.cause}; {fix}")
            raise


@contextmanager
def own_imports(side: Side, workspace: Workspace) -> Iterator[None]:
    """Raise SideError after the block, if a Python of `side` has refused an import."""
    try:
        yield
    finally:
        if (refusal := _refusal_file(side, workspace)).exists():
            reason = refusal.read_text(encoding="utf-8")
            refusal.unlink()
            raise _foreign(reason)


def _only_in_working_tree(side: Side, argv: Sequence[str]) -> str | None:
    tree = side.working_tree
    names = (name for name in argv if os.path.isfile(tree.folder / name) and not tree.tracks(name))
    return next((name for name in names if not os.path.exists(side.checkout.folder / name)), None)


def _own_arguments(side: Side, argv: Sequence[str], environ: Mapping[str, str]) -> list[str]:
    arguments = [_redirect(side, argument) for argument in argv]
    if not side.must_be_told_apart:
        return arguments
    if "/" not in argv[0] and (found := _find_program(side, argv[0], environ.get("PATH", ""))):
        # A link on PATH may lead into the working tree.
        own = _redirect(side, found)
        arguments[0] = argv[0] if own == found else own
        files = [Path(own), *map(Path, arguments[1:])]
    else:
        files = list(map(Path, arguments))
    files = [file for file in files if os.path.isfile(side.checkout.folder / file)]
    for file in filter(Path.is_absolute, files):
        _refuse_shared_program(side, file)
    scripts = [side.checkout.folder / file for file in files]
    for script in scripts:
        if place := next(_spelled_sources(side, script), None):
            raise _foreign(
                f"{script.name} leads to the working tree's {place} by its full path, so both "
                "sides would use that; give the path from the zoo's folder"
            )
    _refuse_uncorrected_imports(side, arguments, scripts, environ)
    return arguments


def _redirect(side: Side, text: str, *, searched: bool = False) -> str:
    """`text`, with each path into the working tree replaced by the side's own.

    What git ignores, such as a data set, serves both sides, unless it is `searched` for code.
    """
    tree, root = side.working_tree.root, side.checkout.root
    if root == tree:
        return text

    def own(path: str) -> str:
        place = Path(os.path.realpath(path))
        if not place.is_relative_to(tree) or place.is_relative_to(root):
            return path
        twin = root / place.relative_to(tree)
        is_code = searched and not _is_in_environment(place, tree)
        return str(twin) if is_code or os.path.exists(twin) or _is_source(side, place) else path

    parts = (own(p) if os.path.isabs(p) and os.path.exists(p) else p for p in text.split(":"))
    return _paths_into(tree).sub(lambda found: own(found[0]), ":".join(parts))


def _paths_into(folder: Path) -> re.Pattern[str]:
    starts = r"(?:(?<![\w./-])|(?<=-[IL]))"
    return re.compile(rf"""{starts}{re.escape(str(folder))}(?![\w.-])(?:/[^\s:;,'"()]*)?""")


def _is_source(side: Side, place: Path) -> bool:
    """Whether git tracks this path of the working tree, or something in it."""
    name = place.relative_to(side.working_tree.root).as_posix()
    tracked = side.working_tree.tracked or frozenset()
    if name == "." or side.working_tree.tracks(str(place)):
        return True
    return any(each.startswith(f"{name}/") for each in tracked)


def _is_in_environment(place: Path, tree: Path) -> bool:
    """Whether it is among installed libraries, which serve both sides."""
    folders = (each for each in (place, *place.parents) if each.is_relative_to(tree))
    return any(os.path.exists(each / mark) for each in folders for mark in _ENVIRONMENT_MARKS)


def _find_program(side: Side, name: str, path: str) -> str | None:
    """The side's own program of that name, or else the one that the user's shell would run."""
    for searched in (_redirect(side, path, searched=True), path):
        folders = (str(side.checkout.folder / each) for each in searched.split(os.pathsep))
        if found := shutil.which(name, path=os.pathsep.join(folders)):
            return found
    return None


def _refuse_shared_program(side: Side, file: Path) -> None:
    place, tree, root = file.resolve(), side.working_tree.root, side.checkout.root
    is_code = os.access(place, os.X_OK) or place.suffix in _CODE_SUFFIXES
    if not is_code or (root != tree and place.is_relative_to(root)):
        return
    if side.built_at is not None and _written_at(place) > side.built_at:
        raise _foreign(
            f"one side's setup replaced the {file} that both sides run; "
            "have `setup` build it inside the repository, and name it by its path from the zoo"
        )
    if not place.is_relative_to(tree) or _is_in_environment(place, tree):
        return
    name = place.relative_to(tree).as_posix()
    if root != tree or not (_is_source(side, place) or name in side.changed):
        raise _foreign(
            f"both sides would run the working tree's {name}, which git does not track; "
            "build it in the zoo's `setup`"
        )


def _written_at(file: Path) -> float:
    """An installer may keep a file's own time, and a new hard link alone changes its ctime."""
    status = file.stat()
    return min(status.st_ctime, max(status.st_mtime, file.parent.stat().st_mtime))


def _refuse_uncorrected_imports(
    side: Side, arguments: Sequence[str], scripts: Sequence[Path], environ: Mapping[str, str]
) -> None:
    """Refuse a Python that would skip `startup`, where an editable install leads to head."""
    text = " ".join([*arguments, *map(_script_text, scripts)])
    is_isolated, paths = _ISOLATED_PYTHON.search(text), _NEW_PYTHONPATH.findall(text)
    if not (is_isolated or paths):
        return
    # Such a PYTHONPATH comes before the install, so what it holds is safe.
    listed = re.sub(r"""["']|\$\{?PWD}?/?|\$\(pwd\)/?""", "", ":".join(paths)).split(":")
    first = set() if is_isolated else {Path(each) for each in listed}
    for file in _path_files(side, scripts, environ):
        for place in _spelled_sources(side, file):
            if not first & {place, place.parent}:
                raise _foreign(
                    f"{file.name} leads to the working tree's {place}, so both sides would import "
                    "that; start Python without -I or -E, and keep $PYTHONPATH in a new PYTHONPATH"
                )


def _spelled_sources(side: Side, script: Path) -> Iterator[Path]:
    """The working tree's files and folders whose full path is in `script`, from the root."""
    tree = side.working_tree.root
    for path in _paths_into(tree).findall(_script_text(script)):
        place = Path(os.path.realpath(path))
        if place.is_relative_to(tree) and _is_source(side, place):
            yield place.relative_to(tree)


def _script_text(file: Path) -> str:
    """Its lines but for comments. Nothing for a compiled program or a large file."""
    if file.stat().st_size > _LARGEST_SCRIPT_BYTES or not os.access(file, os.R_OK):
        return ""
    text = os.fsdecode(file.read_bytes())
    return "" if "\0" in text else re.sub(r"(?m)^\s*#.*", "", text)


def _path_files(side: Side, programs: Sequence[Path], environ: Mapping[str, str]) -> list[Path]:
    """The files by which editable installs work, in each Python that a command may start."""
    names = (_find_program(side, name, environ.get("PATH", "")) for name in ("python", "python3"))
    homes = {Path(each).parent.parent for each in (*programs, sys.executable, *names) if each}
    patterns = ("*.pth", "_*editable*.py")
    return [
        file
        for home in sorted(homes)
        for pattern in patterns
        for file in home.glob(f"lib/python*/site-packages/{pattern}")
    ]


def _refusal_file(side: Side, workspace: Workspace) -> Path:
    return workspace.scratch / f"{side.role}-refusal"


def _foreign(reason: str) -> SideError:
    error = SideError(reason)
    error.failure = replace(error.failure, foreign_code=True)
    return error
