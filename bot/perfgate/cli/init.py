"""`perfgate init`: set up a repository."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfgate.cli.terminal import show
from perfgate.text import format_names

if TYPE_CHECKING:
    from perfgate.scaffold.plan import Scaffold


def init(
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    action: Annotated[
        str | None,
        typer.Option(
            metavar="OWNER/REPO@COMMIT",
            help="Use the action of this perfgate on GitHub, in place of a copy of it.",
        ),
    ] = None,
) -> None:
    """Write models.yaml for the ONNX files under this folder, and the GitHub workflows."""
    from perfgate.scaffold.plan import plan_scaffold

    scaffold = plan_scaffold(Path.cwd(), action, os.environ)
    for model in scaffold.models:
        if model.problem:
            show(f"Left out {model.source}: {model.problem}")
        else:
            show(f"Found {model.source}")
    if scaffold.fixtures:
        show(f"Left out as test fixtures: {format_names(scaffold.fixtures)}")
    for name, content in scaffold.files.items():
        path = scaffold.root / name
        if os.path.lexists(path) and not force:
            show(f"Kept {name}, which exists; --force replaces it")
        elif path.suffix == ".whl" and scaffold.obsolete and not force:
            show(f"Kept {scaffold.obsolete[0].name}, of another version; --force replaces it")
        else:
            _write(path, content)
            show(f"Wrote {name}")
    for path in scaffold.obsolete if force else ():
        path.unlink()
        show(f"Removed {path.relative_to(scaffold.root)}")
    show(_next_steps(scaffold))


def _write(path: Path, content: bytes) -> None:
    from perfgate.files import write_atomically

    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)


def _next_steps(scaffold: "Scaffold") -> str:
    from perfgate.workflow_settings import HOSTED_GPU_ADVICE, SETTINGS_PATH

    steps = []
    if scaffold.root != Path.cwd() and SETTINGS_PATH not in scaffold.files:
        steps.append(f"Add {scaffold.zoo} to a runner's `zoo` in {SETTINGS_PATH}.")
    if any(model.is_pulled for model in scaffold.models):
        steps.append("Install dvc on the runners, with read access to its remote.")
    if all(model.problem for model in scaffold.models):
        steps.append("List your models in models.yaml: no ONNX file that can be run was found.")
    if scaffold.uncommitted:
        steps.append(f"Commit {format_names(scaffold.uncommitted)}, so that the base has it too.")
    steps += ["Run: perfgate check", f"Commit {scaffold.zoo} and .github, and merge them."]
    numbered = "".join(f"  {number}. {step}\n" for number, step in enumerate(steps, 1))
    when = f"once the workflows are on the default branch ({scaffold.branch})"
    runners = f"Models run on a hosted CPU until {SETTINGS_PATH} lists other runners."
    hosting = f"{runners}\n{HOSTED_GPU_ADVICE}.\n" if SETTINGS_PATH in scaffold.files else ""
    return f"\nNext:\n{numbered}{hosting}Comments on pull requests start {when}."
