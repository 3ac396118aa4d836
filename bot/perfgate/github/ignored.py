"""Whether a change can be left unmeasured. The planner and the publisher both ask here."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from perfgate.errors import UsageError
from perfgate.github.checkout import Clone
from perfgate.workflow_settings import SETTINGS_PATHS
from perfgate.zoo import parse_zoo

# A command's argument may be a line for a shell, an option with its value, or a list of paths.
_SEPARATORS = re.compile(r"""[\s=:,;"'<>|&()]+""")
_PLACEHOLDER = re.compile(r"\$?\{[\w.]*\}|\$\w+")
_LABEL_KEYS = ("name", "suites", "default_suite")
_PROSE = ("*.md", "*.rst", "LICENSE*")


def is_ignored(paths: Collection[str], globs: Sequence[str], named: Collection[str] = ()) -> bool:
    """Whether each path matches one of `globs`, and is none that `named_paths` found."""
    return all(
        any(fnmatchcase(path, glob) for glob in globs) and not _is_named(path, named)
        for path in paths
    )


def named_paths(clone: Clone, commit: str, zoos: Collection[str]) -> set[str]:
    """Globs for the files and folders that the commit's zoos may read, and for the zoos themselves.

    Any word in a zoo is taken for a path. A word that is none matches nothing, or costs one run.
    """
    named = {*zoos, *SETTINGS_PATHS}
    for path in zoos:
        if (data := clone.read_file(commit, path)) is None:
            continue
        try:
            texts = _texts(parse_zoo(data, path, is_merged=True).model_dump(mode="json"))
        except UsageError:
            return {"*"}
        named |= {_join(path, word) for text in set(texts) for word in _words(text)}
    named -= {"."}
    return named | set(_behind_links(clone, commit, named))


def _is_named(path: str, named: Collection[str]) -> bool:
    file = PurePosixPath(path)
    places = [str(place) for place in (file, *file.parents[:-1])]
    if any(place == glob or fnmatchcase(place, glob) for place in places for glob in named):
        return True
    # A model's weights may be in files beside it, under names that only the model holds.
    folders = {posixpath.dirname(each) for each in named if each.lower().endswith(".onnx")}
    is_beside = posixpath.dirname(path) in folders or not folders.isdisjoint(places)
    return is_beside and not any(fnmatchcase(file.name, glob) for glob in _PROSE)


def _texts(value: object) -> Iterator[str]:
    match value:
        case str():
            yield value
        case list():
            for each in value:
                yield from _texts(each)
        case dict():
            yield from _texts([each for key, each in value.items() if key not in _LABEL_KEYS])


def _words(text: str) -> Iterator[str]:
    for word in {text, *_SEPARATORS.split(text)}:
        glob = _PLACEHOLDER.sub("*", word).removeprefix("*/")
        if glob.strip("*/."):
            yield glob
        if re.fullmatch(r"\w+(\.\w+)+", word):  # a Python module
            yield word.replace(".", "/")
            yield f"{word.replace('.', '/')}.py"


def _join(file: str, relative: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(file), relative))


def _behind_links(clone: Clone, commit: str, named: Collection[str]) -> Iterator[str]:
    """Where the named paths really are, if they are symbolic links or lead through some."""
    links = set(clone.links(commit))
    while named:
        reached = set()
        for link in sorted(links):
            tails = [each.removeprefix(link) for each in named if each.startswith(f"{link}/")]
            if tails := [""] if _is_named(link, named) else tails:
                links.remove(link)
                target = _join(link, os.fsdecode(clone.read_file(commit, link) or b""))
                reached |= {target + tail for tail in tails}
        yield from reached
        named = reached
