"""Holds a command to the options of the program that it names, without running it."""

import re
import shlex
import tomllib
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

from tests.compatibility import surface
from tests.docs.manual import ROOT

# Such as "command perfgate check", "command perfgate check --target: value", and "... takes cpu".
_FACTS = {fact.partition(":")[0] for fact in surface.current() if fact.startswith("command ")}
_EVERYWHERE = ("--help", "--debug")
FLAGS = {*_EVERYWHERE, *(word for fact in _FACTS for word in fact.split() if word.startswith("-"))}


def is_command(text):
    """Whether it starts with one of the project's programs, or one of perfgate's commands."""
    first, *rest = text.split() or [""]
    if f"command perfgate {first}" in _FACTS:
        return any(word.startswith("--") for word in rest)
    return _program(first) in _CHECKS and (bool(rest) or first.startswith("."))


def mistakes(command):
    """What the program would refuse. Words in capitals are placeholders."""
    first, *words = shlex.split(command.partition(" > ")[0])
    if f"command perfgate {first}" in _FACTS:
        return _perfgate([first, *words])
    return _CHECKS[_program(first)](words)


def _program(word):
    return word.removeprefix(".venv/bin/")


def _perfgate(words, path="command perfgate"):
    if words and f"{path} {words[0]}" in _FACTS and not words[0].startswith("-"):
        return _perfgate(words[1:], f"{path} {words[0]}")
    found = []
    if words and not (
        words[0].startswith("-") or words[0].isupper() or f"{path} argument 1" in _FACTS
    ):
        found.append(f"{path} takes no {words[0]}")
    parts = [part for word in words for part in word.split("=", 1)]
    for flag, value in pairwise([*parts, "VALUE"]):
        takes = f"{path} {flag} takes "
        if flag.startswith("-") and flag not in _EVERYWHERE and f"{path} {flag}" not in _FACTS:
            found.append(f"{path} has no option {flag}")
        elif any(fact.startswith(takes) for fact in _FACTS) and not value.isupper():
            found += [f"{flag} takes no {x}" for x in value.split("|") if takes + x not in _FACTS]
    return found


def _make(words):
    makefile = (ROOT / "Makefile").read_text(encoding="utf-8")
    known = {
        *re.findall(r"^([\w-]+):", makefile, re.MULTILINE),
        *re.findall(r"\$\((\w+)", makefile),
    }
    return [f"make knows no {word}" for word in words if word.partition("=")[0] not in known]


def _python(words):
    if words[0] != "-m":
        return [f"name a module with -m, not {words[0]}"]
    module, *rest = words[1:]
    if module in ("perfgate", "pytest"):
        return _CHECKS[module](rest)
    if (spec := find_spec(module)) is None:
        return [f"there is no module {module}"]
    # Importing it to ask for its options would need the libraries that it measures.
    file = Path(spec.origin)
    source = file.with_name(file.name.replace("__init__", "__main__")).read_text(encoding="utf-8")
    wanted = ["__main__", *(word.partition("=")[0] for word in rest if word.startswith("--"))]
    return [f"{module} has no {name}" for name in wanted if f'"{name}"' not in source]


def _pytest(words):
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    tests = (path for path in ROOT.glob("tests/**/test_*.py") if path.parent.name != "docs")
    known = {
        "-m": " ".join(settings["tool"]["pytest"]["ini_options"]["markers"]),
        "-k": " ".join(path.read_text(encoding="utf-8") for path in tests).lower(),
    }
    return [
        f"pytest {flag} matches no {name}"
        for flag, expression in pairwise(words)
        if flag in known
        for name in re.findall(r"\w+", expression)
        if name not in known[flag]
    ]


def _script(path):
    return lambda _: [] if (ROOT / path).is_file() else [f"there is no {path}"]


_CHECKS = {
    "perfgate": _perfgate,
    "make": _make,
    "python": _python,
    "pytest": _pytest,
    ".ci/run": _script(".ci/run"),
}
