"""Decides what `perfgate init` writes, and writes nothing itself."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.scaffold.discovery import Proposal, find_models, propose_entries
from perfgate.scaffold.workflows import (
    ACTION_FOLDER,
    Hosting,
    action_files,
    installed_action,
    settings_files,
    workflow_files,
)
from perfgate.scaffold.zoo_text import format_zoo
from perfgate.sides.requirements import find_pin_file
from perfgate.sides.revisions import default_branch
from perfgate.system.git import Repository, find_repository


@dataclass(frozen=True, kw_only=True)
class Scaffold:
    """`files` go by their path from `root`. `obsolete` are the wheels of other versions.

    `zoo` is the zoo's path from `root`, and the paths of models start at its folder.
    `uncommitted` are models that must be in a commit before the base has them.
    """

    root: Path
    zoo: str
    branch: str
    models: tuple[Proposal, ...]
    fixtures: tuple[str, ...]
    uncommitted: tuple[str, ...]
    files: Mapping[str, bytes]
    obsolete: tuple[Path, ...]


def plan_scaffold(folder: Path, action: str | None, environ: Mapping[str, str]) -> Scaffold:
    """For the models under `folder`. Without an `action` to use, the repository gets a copy."""
    repository = find_repository(folder, environ)
    root = repository.root if repository else folder
    tracked, others = (
        set(repository.working_files(tracked=each) if repository else ()) for each in (True, False)
    )
    prefix = "".join(f"{part}/" for part in folder.relative_to(root).parts)
    unignored = {name.removeprefix(prefix) for name in tracked | others if name.startswith(prefix)}
    paths, fixtures = find_models(folder, unignored)
    models = propose_entries(folder, paths, unignored if repository else None, environ)
    pins, zoo = find_pin_file(folder, root, ["onnxruntime"]), f"{prefix}models.yaml"
    pin_file = os.path.relpath(pins, folder) if pins else None
    hosting = Hosting(
        branch=_branch_name(repository) if repository else "main",
        action=action or installed_action(),
        has_lfs=_has_lfs(root, tracked | others),
        has_submodules=(root / ".gitmodules").exists(),
    )
    files = {zoo: format_zoo(models, pin_file).encode(), **workflow_files(hosting)}
    files |= settings_files(root, zoo)
    files |= {} if hosting.action else action_files()
    sources = (model.source.removeprefix("./") for model in models if model.problem is None)
    wheels = (root / ACTION_FOLDER).glob("perfgate-*.whl")
    return Scaffold(
        root=root,
        zoo=zoo,
        branch=hosting.branch,
        models=tuple(models),
        fixtures=tuple(fixtures),
        uncommitted=tuple(source for source in sources if prefix + source in others),
        files=files,
        obsolete=tuple(path for path in wheels if f"{ACTION_FOLDER}/{path.name}" not in files),
    )


def _branch_name(repository: Repository) -> str:
    """The default branch; before the first commit, the one that it will start."""
    ref = "HEAD"
    with suppress(UsageError):
        ref = default_branch(repository)
    name = re.sub(r"^refs/(heads|remotes/origin)/", "", repository.follow(ref))
    return "main" if name == "HEAD" else name


def _has_lfs(root: Path, files: Collection[str]) -> bool:
    attributes = (root / name for name in files if Path(name).name == ".gitattributes")
    return any(path.is_file() and b"filter=lfs" in path.read_bytes() for path in attributes)
