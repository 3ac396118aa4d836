"""Runs git."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from perfgate.errors import RunError
from perfgate.system.process import describe_exit

_PASSWORD = re.compile(r"(?<=://)[^/\s]+@")


class GitError(RunError):
    """A git command failed. `said` is what it printed, without hints or credentials."""

    def __init__(self, said: str) -> None:
        super().__init__(f"git failed: {said}")
        self.said = said


class NoGitError(RunError):
    """Git cannot be started."""


@dataclass(frozen=True)
class Git:
    """`settings` are given to every command, as NAME=VALUE."""

    folder: Path
    environ: Mapping[str, str]
    settings: tuple[str, ...] = ()
    timeout_s: float | None = None

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        settings = [word for setting in self.settings for word in ("-c", setting)]
        try:
            done = subprocess.run(
                ["git", *settings, *arguments],
                cwd=self.folder,
                env=self.environ,
                input=stdin,
                capture_output=True,
                timeout=self.timeout_s,
                check=False,
            )
        except (FileNotFoundError, PermissionError) as error:
            raise NoGitError(f"this needs git: {error.strerror}; install it") from error
        except subprocess.TimeoutExpired:
            raise RunError(f"git {arguments[0]} did not finish in {self.timeout_s:g} s") from None
        if done.returncode != 0:
            lines = done.stderr.decode(errors="replace").splitlines()
            said = " ".join(" ".join(x for x in lines if not x.startswith("hint:")).split())
            raise GitError(redact(said) or f"it {describe_exit(done.returncode)}")
        return done.stdout

    def ask(self, *arguments: str) -> str | None:
        """The output of a command whose failure only means "no"."""
        try:
            return os.fsdecode(self.run(*arguments)).rstrip("\n")
        except GitError:
            return None


def redact(text: str) -> str:
    return _PASSWORD.sub("", text)


def with_settings(
    environ: Mapping[str, str], settings: Iterable[tuple[str, str]]
) -> dict[str, str]:
    """Settings go through the environment, since other users can read command lines."""
    extended, count = dict(environ), int(environ.get("GIT_CONFIG_COUNT") or 0)
    for key, value in settings:
        extended |= {f"GIT_CONFIG_KEY_{count}": key, f"GIT_CONFIG_VALUE_{count}": value}
        count += 1
    return extended | {"GIT_CONFIG_COUNT": str(count), "GIT_TERMINAL_PROMPT": "0"}
