"""Runs at the start of every Python of a side, and keeps its imports to that side's own code.

An editable install, a link or a path can lead into the working tree or the other side's copy. Such
an import gets the same file of this side. `own_code.py` puts this folder on PYTHONPATH and sets the
variables. Any Python from 3.7 may run this.
"""

# A start may be timed, so this imports next to nothing, and no pathlib.

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_OWN = os.environ.get("PERFGATE_SIDE_ROOT", "")
_WORKING_TREE = os.environ.get("PERFGATE_SIDE_WORKING_TREE", "")
_OWN_COPY = "" if _OWN == _WORKING_TREE else _OWN
_COPIES = os.environ.get("PERFGATE_SIDE_COPIES", "")
_REFUSAL = os.environ.get("PERFGATE_SIDE_REFUSAL", "")
_BUILT_AT = float(os.environ.get("PERFGATE_SIDE_BUILT_AT", "inf"))
_BYTECODE = os.environ.get("PYTHONPYCACHEPREFIX")
_REAL_FOLDERS: dict[str, str] = {}
_STANDARD_LIBRARY = os.path.realpath(os.path.dirname(os.__file__))


def _is_under(path: str, folder: str) -> bool:
    return bool(folder) and (path + os.sep).startswith(folder + os.sep)


def _is_library(path: str) -> bool:
    folders = path.split(os.sep)
    is_installed = "site-packages" in folders or "dist-packages" in folders
    return is_installed or _is_under(path, _STANDARD_LIBRARY)


def _real(path: str) -> str:
    """Like os.path.realpath, which would look at each folder again for each import."""
    folder, name = os.path.split(path)
    if os.path.islink(path) or name in ("", ".", "..") or not os.path.isabs(path):
        return os.path.realpath(path)
    if folder not in _REAL_FOLDERS:
        _REAL_FOLDERS[folder] = os.path.realpath(folder)
    return os.path.join(_REAL_FOLDERS[folder], name)


def _own_place(path: str) -> str | None:
    """Where this side has a file of the project. None for any other file."""
    place = _real(path)
    if _is_library(place):
        return None
    if _is_under(place, _OWN):
        return place
    if _is_under(place, _COPIES):
        return os.path.join(_OWN, *os.path.relpath(place, _COPIES).split(os.sep)[1:])
    return _OWN + place[len(_WORKING_TREE) :] if _is_under(place, _WORKING_TREE) else None


def _installed_from_project() -> set[str]:
    """The files that installing the project wrote outside this side. Both sides would get them."""
    files: set[str] = set()
    for folder in filter(os.path.isdir, filter(_is_library, sys.path)):
        for name in () if _is_under(os.path.realpath(folder), _OWN_COPY) else os.listdir(folder):
            info = os.path.join(folder, name)
            if name.endswith(".dist-info") and _came_from_project(info):
                with open(os.path.join(info, "RECORD"), encoding="utf-8") as record:
                    files.update(os.path.join(folder, line.rsplit(",", 2)[0]) for line in record)
    return files


def _came_from_project(info: str) -> bool:
    origin = os.path.join(info, "direct_url.json")
    if os.path.basename(info).startswith("perfgate-") or not os.path.exists(origin):
        return False
    import json
    from urllib.parse import unquote

    with open(origin, encoding="utf-8") as file:
        scheme, _, path = json.load(file)["url"].partition("://")
    source = _own_place(unquote(path)) if scheme == "file" else None
    # A wheel that this side holds as well is a library like any other.
    return source is not None and not os.path.isfile(source)


def _installed_at(file: str) -> float:
    """An installer may keep a file's own time, and a new hard link alone changes its ctime."""
    folder = os.path.dirname(file)
    if os.path.basename(file).startswith("__init__."):
        folder = os.path.dirname(folder)
    status = os.stat(file)
    return min(status.st_ctime, max(status.st_mtime, os.stat(folder).st_mtime))


def _refuse(reason: str) -> None:
    """An exception would not do: programs catch ImportError, and go on another way."""
    with open(_REFUSAL, "w", encoding="utf-8") as file:
        file.write(reason)
    print(f"error: {reason}", file=sys.stderr, flush=True)
    os._exit(1)


class _OwnCodeFinder:
    """Asks the other finders, and corrects their answer."""

    def __init__(self, installed: set[str]) -> None:
        self._installed = installed

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is None:
            return None
        if not (spec.origin and spec.has_location):
            return _with_own_folders(spec)
        if _REFUSAL:
            self._refuse_shared(name, spec.origin)
        own = _own_place(spec.origin)
        if _BYTECODE:
            # Libraries have their bytecode already, which a prefix would hide.
            sys.pycache_prefix = _BYTECODE if own else None
        # A worker is the same program on both sides, also where the project is perfgate.
        if own is None or own == _real(spec.origin) or name.startswith("perfgate."):
            return spec
        if not os.path.exists(own):
            fix = "if it is built, build it in the zoo's `setup`"
            raise ModuleNotFoundError(f"this side has no {own}; {fix}", name=name)
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, own)

    def _refuse_shared(self, name: str, origin: str) -> None:
        fix = "have the zoo's `setup` make a .venv and install it there, and set `python` to that"
        if origin in self._installed:
            _refuse(f"both sides would run the one installed copy of {name}; {fix}")
        is_shared = "." not in name and _is_library(origin) and not _is_under(origin, _OWN)
        if is_shared and _installed_at(origin) > _BUILT_AT:
            _refuse(f"one side's setup replaced the {name} that both sides use; {fix}")


def _with_own_folders(spec: ModuleSpec) -> ModuleSpec:
    """A namespace package has folders and no file."""
    folders = list(spec.submodule_search_locations or ())
    own = [_own_or_same(folder) for folder in folders]
    if own != folders:
        spec.submodule_search_locations = own
    return spec


def _own_or_same(path: str) -> str:
    own = _own_place(path) if os.path.exists(path) else None
    return path if own is None or own == _real(path) else own


def _run_hidden_sitecustomize() -> None:
    """The interpreter or the user may have one too."""
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    sys.path[:] = [_own_or_same(each) for each in sys.path if each != os.path.dirname(__file__)]
    if _BYTECODE:
        sys.pycache_prefix = None
    sys.meta_path.insert(0, _OwnCodeFinder(_installed_from_project() if _REFUSAL else set()))
    _run_hidden_sitecustomize()
