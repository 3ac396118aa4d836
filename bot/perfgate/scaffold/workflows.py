"""This project's own workflows and action, fitted to another repository."""

import json
import re
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.scaffold.wheel import pack_wheel
from perfgate.workflow_settings import SETTINGS_PATH, SETTINGS_PATHS

ACTION_FOLDER = ".github/actions/perfgate"

_COPIES = Path(__file__).parent / "copies"
_ACTION = re.compile(r"(?P<repository>[\w.-]+/[\w.-]+)@(?P<ref>[\w./-]+)")
_OWN_ACTION = re.compile(rf"uses: \./{ACTION_FOLDER}.*")
_GITHUB_URL = re.compile(r"https://github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?/?")
# The checkout of a job that measures is the one that takes the history with all its files.
_MEASURING_CHECKOUT = re.compile(r"^( +)fetch-depth: 0\n(?! +filter:)", re.MULTILINE)
_BRANCH_FILTER_CHARACTER = re.compile(r"[+!]")


@dataclass(frozen=True, kw_only=True)
class Hosting:
    """What the workflows must know of a repository. `action` is OWNER/REPOSITORY@REF, or None."""

    branch: str
    action: str | None
    has_lfs: bool
    has_submodules: bool


def workflow_files(hosting: Hosting) -> dict[str, bytes]:
    """By path from the repository's root."""
    return {
        f".github/workflows/{path.name}": _fitted(path.read_text("utf-8"), hosting).encode()
        for path in sorted((_COPIES / "workflows").iterdir())
    }


def settings_files(root: Path, zoo: str) -> dict[str, bytes]:
    """The settings file, unless the repository has one: no new version of perfgate replaces it."""
    if any((root / path).exists() for path in SETTINGS_PATHS):
        return {}
    settings = (_COPIES / "perfgate.yml").read_text("utf-8")
    if zoo != "models.yaml":
        settings = settings.replace("}\n", f", zoo: {json.dumps(zoo, ensure_ascii=False)}}}\n")
    return {SETTINGS_PATH: settings.encode()}


def action_files() -> dict[str, bytes]:
    """The action, with the perfgate that it installs, by path from the repository's root."""
    files = {path.name: path.read_bytes() for path in (_COPIES / "action").glob("*.*")}
    files.update([pack_wheel()])
    files[".gitignore"] = b"# CI needs the wheel, whatever the repository ignores.\n!*.whl\n"
    return {f"{ACTION_FOLDER}/{name}": files[name] for name in sorted(files)}


def installed_action() -> str | None:
    """The repository and commit that this perfgate came from, if that is on GitHub."""
    origin = json.loads(metadata.distribution("perfgate").read_text("direct_url.json") or "{}")
    repository = _GITHUB_URL.fullmatch(origin.get("url", ""))
    commit = origin.get("vcs_info", {}).get("commit_id")
    return f"{repository[1]}@{commit}" if repository and commit else None


def _fitted(workflow: str, hosting: Hosting) -> str:
    if hosting.branch != "main":
        pattern = _BRANCH_FILTER_CHARACTER.sub(r"\\\g<0>", hosting.branch)
        workflow = workflow.replace("branches: [main]", f"branches: [{json.dumps(pattern)}]")
    if hosting.action:
        workflow = _OWN_ACTION.sub(f"uses: {_uses(hosting.action)}", workflow)
    settings = {"lfs: true": hosting.has_lfs, "submodules: recursive": hosting.has_submodules}
    added = "".join(rf"\1{setting}\n" for setting, wanted in settings.items() if wanted)
    return _MEASURING_CHECKOUT.sub(rf"\g<0>{added}", workflow)


def _uses(action: str) -> str:
    found = _ACTION.fullmatch(action)
    if found is None:
        raise UsageError(f"cannot use --action {action}; write OWNER/REPOSITORY@COMMIT")
    return f"{found['repository']}/{ACTION_FOLDER}@{found['ref']}"
