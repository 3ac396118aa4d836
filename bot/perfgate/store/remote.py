"""Finds the repository and the credentials of a store's branch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.system.git_program import Git, with_settings

# Far above a first fetch of years of runs; it only keeps a dead connection from hanging the job.
GIT_TIMEOUT_S = 600
# These point git at the user's repository, or at a part of it.
_LOCATING = re.compile(r"GIT_(\w*DIR|\w*DIRECTORY|\w*DIRECTORIES|WORK_TREE|INDEX_FILE|NAMESPACE)")
_ACCESS_SETTINGS = r"^(https?\..*|credential\..*|url\..*|core\.sshcommand)$"


@dataclass(frozen=True)
class Remote:
    """A repository's address, and the environment in which git can reach it."""

    url: str
    environ: Mapping[str, str]


def find_remote(url: str | None, checkout: Path, environ: Mapping[str, str]) -> Remote:
    """`url`, or else the checkout's origin, or else the checkout's own repository.

    The checkout's credentials and proxies apply, as they would to a push from there.
    """
    plain = {name: value for name, value in environ.items() if not _LOCATING.fullmatch(name)}
    plain["LC_ALL"] = "C"
    if not checkout.is_dir():
        raise UsageError(f"there is no folder {checkout}; name another zoo with --zoo")
    git = Git(checkout, plain)
    root = git.ask("rev-parse", "--show-toplevel")
    relative_to = Path.cwd() if url or root is None else Path(root)
    if root is not None and not url:
        # Of several addresses git fetches from the first, where `--get` would give the last.
        url = (git.ask("config", "--get-all", "remote.origin.url") or root).partition("\n")[0]
        # Repositories with different kinds of hash cannot talk to each other.
        plain["GIT_DEFAULT_HASH"] = git.ask("rev-parse", "--show-object-format") or "sha1"
    if not url:
        raise UsageError(
            f"{checkout} is not in a git repository; give --store git:BRANCH@REPOSITORY or a folder"
        )
    if ":" not in url.partition("/")[0]:
        url = str(relative_to / Path(url).expanduser())
    listed = (
        git.ask("config", "--local", "--includes", "-z", "--get-regexp", _ACCESS_SETTINGS) or ""
    )
    # A second Authorization header would be refused, so what the caller set has the last word.
    given = {key.lower() for name, key in plain.items() if name.startswith("GIT_CONFIG_KEY_")}
    settings = (setting.partition("\n") for setting in listed.split("\0") if setting)
    new = (
        (k, v if has_value else "true") for k, has_value, v in settings if k.lower() not in given
    )
    return Remote(url, with_settings(plain, new))
