"""An engine's source, cut into the parts that can change one model's rate (docs/measuring.md)."""

import ast
import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

_OUTSIDE_FUNCTIONS = ""
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """What one instance needed of its engine. Paths start at the engine's package.

    `plan` is a hash of all that compiling decided. It stands for the files that `covers` matches,
    as far as they ran only while compiling. `entered` has each imported file, with the functions
    that ran at any other time.
    """

    plan: str
    covers: tuple[str, ...]
    entered: Mapping[str, tuple[str, ...]]


def read_source(root: Path, package: Path) -> dict[str, bytes]:
    """The files under `root`, less Python's caches, by their path from `package`."""
    files = (p for p in sorted(root.rglob("*")) if p.is_file() and "__pycache__" not in p.parts)
    return {_name(path, root, package): path.read_bytes() for path in files}


def live_parts(source: Mapping[str, bytes], footprints: Sequence[Footprint]) -> dict[str, str]:
    """A hash of each file and function that any of the footprints leaves a doubt about.

    Both sides are cut by the same footprints, since one may tune kernels that the other finds
    cached. With none, that is the whole source but for comments and docstrings.
    """
    parts = {}
    for file, content in source.items():
        covered = bool(footprints) and all(_matches(file, each.covers) for each in footprints)
        traces = [each.entered[file] for each in footprints if file in each.entered]
        if covered and not traces:
            continue
        # Inner functions and lambdas are a part of the function that holds them.
        entered = {name.partition(".<locals>")[0] for trace in traces for name in trace}
        for name, digest in _split(content, file.endswith(".py")).items():
            if name == _OUTSIDE_FUNCTIONS:
                parts[file] = digest
            elif not covered or name in entered:
                parts[f"{file}: {name}"] = digest
    return parts


def changed_parts(base: Mapping[str, str], head: Mapping[str, str]) -> list[str]:
    """The names of the parts that differ. A file that only one side has is named alone."""
    changed = sorted(name for name in {*base, *head} if base.get(name) != head.get(name))
    files = ((name, name.partition(": ")[0]) for name in changed)
    return [name for name, file in files if name == file or (file in base and file in head)]


def _name(path: Path, root: Path, package: Path) -> str:
    if path.is_relative_to(package):
        return path.relative_to(package).as_posix()
    return f"../{path.relative_to(root).as_posix()}"


def _matches(file: str, globs: Collection[str]) -> bool:
    return any(fnmatchcase(file, glob) for glob in globs)


@cache
def _split(content: bytes, is_python: bool) -> dict[str, str]:
    """A hash of each function's body, and one of the rest, which has signatures and constants."""
    try:
        module = ast.parse(content) if is_python else None
    except (SyntaxError, ValueError, RecursionError):
        module = None
    if module is None:
        return {_OUTSIDE_FUNCTIONS: hashlib.sha256(content).hexdigest()}
    texts: dict[str, str] = {}
    for name, function in list(_functions(module, "")):
        texts[name] = texts.get(name, "") + "".join(map(ast.dump, _statements(function.body)))
        function.body = []
    for holder in ast.walk(module):
        if isinstance(holder, ast.Module | ast.ClassDef):
            holder.body = _statements(holder.body)
    texts[_OUTSIDE_FUNCTIONS] = ast.dump(module)
    return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}


def _functions(holder: ast.AST, prefix: str) -> Iterator[tuple[str, _Function]]:
    """The functions that no other function holds, by their qualified names."""
    for child in ast.iter_child_nodes(holder):
        if isinstance(child, _Function):
            yield prefix + child.name, child
        elif isinstance(child, ast.ClassDef):
            yield from _functions(child, f"{prefix}{child.name}.")
        else:
            yield from _functions(child, prefix)


def _statements(body: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Those that are no docstring."""
    return [s for s in body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]
