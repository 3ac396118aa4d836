"""The version of a runtime that a project's dependency files ask for."""

import re
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from perfgate.errors import UsageError
from perfgate.text import decode

# The most exact first: a lock file says what the others resolve to.
PIN_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "requirements.txt", "pyproject.toml")

_LISTS = ("*requirements*.txt", "*requirements*.in", "constraints*.txt")
RUNTIMES = ("onnxruntime", "openvino")
# Builds of one runtime, which all install the same module.
_BUILD = re.compile(r"(?<=onnxruntime)-(gpu|openvino|directml|rocm|migraphx|qnn)$")
_REQUIREMENT = re.compile(r"\s*(?P<name>[\w.-]+)\s*(\[[^]]*\])?\s*(?P<version>[^;]*)(?P<when>;.*)?")


@dataclass(frozen=True, order=True)
class Requirement:
    """`version` is as pip reads it, such as ==1.23.2. `when` is a marker, with its semicolon."""

    name: str
    version: str
    when: str = ""

    def __str__(self) -> str:
        return f"{self.name}{self.version}{self.when}"

    @property
    def is_exact(self) -> bool:
        return self.version.startswith("==") and "*" not in self.version


def is_pin_file(path: PurePosixPath) -> bool:
    is_list = any(fnmatchcase(path.name, each) for each in _LISTS)
    is_in_folder = path.parent.name == "requirements" and path.suffix in (".txt", ".in")
    return path.name in PIN_FILES or is_list or is_in_folder


def runtime_pins(file: Path, packages: Collection[str] = RUNTIMES) -> list[Requirement]:
    """What the file says of their versions. Nothing if it is absent or cannot be read."""
    wanted = set(map(_normal, packages))
    return sorted({pin for pin in _pins(file) if _runtime(pin) in wanted and pin.version})


def find_pin_file(folder: Path, root: Path, packages: Collection[str] = RUNTIMES) -> Path | None:
    """The nearest file that gives a runtime's version, from `folder` up to `root`."""
    folders = (each for each in (folder, *folder.parents) if each.is_relative_to(root))
    files = (each / name for each in folders for name in PIN_FILES)
    return next((file for file in files if runtime_pins(file, packages)), None)


def pinned_requirements(folder: Path, root: Path) -> list[str]:
    """What `{pinned}` stands for: the runtimes, and NumPy, since old runtimes need an old one."""
    file = find_pin_file(folder, root)
    if file is None:
        raise UsageError(
            f"`setup` uses {{pinned}}, but none of {', '.join(PIN_FILES)} beside the zoo or above "
            "it gives a version of onnxruntime or openvino; pin one, or remove `setup` and `python`"
        )
    pins = runtime_pins(file)
    builds = {_runtime(pin): pin.name for pin in reversed(pins)}
    chosen = [pin for pin in pins if pin.name in builds.values()]
    numpy = sorted({pin for pin in _pins(file) if pin.name == "numpy"})
    return [str(pin) for pin in (*chosen, *numpy)]


def _runtime(pin: Requirement) -> str:
    return _BUILD.sub("", _normal(pin.name))


def _normal(name: str) -> str:
    return name.lower().replace("_", "-")


def _pins(file: Path, seen: frozenset[Path] = frozenset()) -> list[Requirement]:
    try:
        text = decode(file.read_bytes())
        if file.suffix == ".lock":
            return list(map(_locked, tomllib.loads(text).get("package", ())))
        if file.suffix == ".toml":
            return list(_declared(tomllib.loads(text)))
    except (OSError, ValueError, KeyError):
        return []
    pins = []
    for line in re.sub(r"(?m)(^|\s)#.*", "", re.sub(r"\\\r?\n", " ", text)).splitlines():
        if included := re.match(r"\s*(?:-[rc]|--requirement|--constraint)[\s=]*(\S+)", line):
            if (other := (file.parent / included[1]).resolve()) not in seen:
                pins += _pins(other, seen | {other})
        elif pin := _parse(line.partition(" --")[0]):
            pins.append(pin)
    return pins


def _parse(requirement: str) -> Requirement | None:
    found = _REQUIREMENT.fullmatch(requirement)
    if found is None:
        return None
    name, version = _normal(found["name"]), re.sub(r"[\s()]", "", found["version"])
    return Requirement(name, version, (found["when"] or "").strip())


def _locked(package: dict[str, Any]) -> Requirement:
    """A lock file has a version for each range of Pythons that needs its own."""
    markers = " or ".join(f"({each})" for each in package.get("resolution-markers", ()))
    version = f"=={package['version']}" if "version" in package else ""
    return Requirement(package["name"], version, markers and f"; {markers}")


def _declared(document: dict[str, Any]) -> Iterator[Requirement]:
    project, poetry = document.get("project", {}), document.get("tool", {}).get("poetry", {})
    groups = (
        project.get("dependencies", ()),
        *project.get("optional-dependencies", {}).values(),
        *document.get("dependency-groups", {}).values(),
    )
    texts = (each for group in groups for each in group if isinstance(each, str))
    yield from filter(None, map(_parse, texts))
    for name, version in poetry.get("dependencies", {}).items():
        if isinstance(version, str):
            yield Requirement(
                name, re.sub(r"^\^", "~=", re.sub(r"^(?=\d)", "==", version)).strip("*")
            )
