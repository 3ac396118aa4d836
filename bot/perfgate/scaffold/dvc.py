"""The files and folders that DVC keeps for a repository."""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError


def dvc_outputs(folder: Path, files: Iterable[str]) -> list[str]:
    """Their paths from `folder`, as the `.dvc` and `dvc.lock` files among `files` give them."""
    outputs: list[str] = []
    for name in files:
        if name.endswith(".dvc") or posixpath.basename(name) == "dvc.lock":
            # DVC has the better words for a file of its own that is damaged.
            with suppress(OSError, YAMLError, AttributeError, KeyError, TypeError):
                paths = (posixpath.join(name, "..", path) for path in _outputs(folder / name))
                outputs += map(posixpath.normpath, paths)
    return outputs


def _outputs(file: Path) -> Iterator[str]:
    document = YAML(typ="safe", pure=True).load(file)
    for stage in (document, *document.get("stages", {}).values()):
        yield from (output["path"] for output in stage.get("outs", ()))
