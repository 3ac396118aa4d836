"""Edits to a working tree. One that no longer fits its file raises."""

import textwrap
from collections.abc import Callable
from pathlib import Path

import yaml

Edit = Callable[[Path], None]

ZOO = "models.yaml"

_OVERRIDE = """

def _override(original):
    def changed({parameters}):
{body}
    return changed


{function} = _override({function})
"""


class StaleEditError(Exception):
    pass


def write(file: str, text: str) -> Edit:
    def edit(root: Path) -> None:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).write_text(text)
        if text.startswith("#!"):
            (root / file).chmod(0o755)

    return edit


def copy_in(folder: Path, *files: str) -> Edit:
    def edit(root: Path) -> None:
        for file in files:
            write(file, (folder / file).read_text())(root)

    return edit


def replace(file: str, old: str, new: str, count: int = 1) -> Edit:
    def edit(root: Path) -> None:
        text = (root / file).read_text()
        if text.count(old) != count:
            raise StaleEditError(f"{file} holds {old!r} {text.count(old)} times, not {count}")
        (root / file).write_text(text.replace(old, new))

    return edit


def append(file: str, text: str) -> Edit:
    def edit(root: Path) -> None:
        (root / file).write_text((root / file).read_text() + textwrap.dedent(text))

    return edit


def move(old: str, new: str) -> Edit:
    def edit(root: Path) -> None:
        (root / new).parent.mkdir(parents=True, exist_ok=True)
        (root / old).rename(root / new)

    return edit


def together(*edits: Edit) -> Edit:
    def edit(root: Path) -> None:
        for each in edits:
            each(root)

    return edit


def overriding(function: str, parameters: str, body: str) -> str:
    """Python that gives a function or a method a new body, which may call `original`.

    It depends on the function's name and parameters alone, so it outlives most refactoring.
    """
    indented = textwrap.indent(textwrap.dedent(body).strip(), " " * 8)
    return _OVERRIDE.format(function=function, parameters=parameters, body=indented)


def zoo(*models: dict[str, object], **top: object) -> Edit:
    return write(ZOO, yaml.safe_dump({"version": 1, **top, "models": [*models]}, sort_keys=False))


def entry(**keys: object) -> Edit:
    """Sets keys of the zoo's first model. None removes one."""

    def edit(root: Path) -> None:
        content = yaml.safe_load((root / ZOO).read_text())
        first, *others = content.pop("models")
        first = {key: value for key, value in (first | keys).items() if value is not None}
        zoo(first, *others, **content)(root)

    return edit


README = write("README.md", "# Notes\n\nHow to run the model.\n")
