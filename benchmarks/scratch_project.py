"""A scratch repository with a copy of the engine, on which edits are made and checked."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from perfgate.records import Report, from_json

ROOT = Path(__file__).parent.parent
ENGINE = "engine/perfgate_engine"


@dataclass(frozen=True)
class Edit:
    """Replaces the one occurrence of `old` in a file of the engine."""

    file: str
    old: str
    new: str

    def apply(self, project: Path) -> None:
        path = project / ENGINE / self.file
        source = path.read_text()
        if source.count(self.old) != 1:
            raise ValueError(f"{self.file} must hold {self.old!r} once; bring the edit up to date")
        path.write_text(source.replace(self.old, self.new))


@dataclass(frozen=True)
class Addition:
    """Adds code to the end of a file of the engine, where it can replace the file's own names."""

    file: str
    code: str

    def apply(self, project: Path) -> None:
        path = project / ENGINE / self.file
        path.write_text(f"{path.read_text()}\n\n{self.code}\n")


@contextmanager
def scratch_project(models: Sequence[dict[str, object]]) -> Iterator[Path]:
    """The engine and a zoo of `models` are committed on main, and a branch is checked out."""
    with tempfile.TemporaryDirectory(prefix="perfgate-benchmark-") as name:
        project = Path(name)
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / ENGINE, project / ENGINE, ignore=ignored)
        (project / "models.yaml").write_text(json.dumps({"version": 1, "models": models}))
        _git(project, "init", "-q", "-b", "main")
        commit(project, "Base")
        _git(project, "checkout", "-q", "-b", "change")
        yield project


def commit(project: Path, message: str) -> None:
    _git(project, "add", "-A")
    _git(project, "commit", "-q", "-m", message)


def check(project: Path, *arguments: str) -> tuple[Report, float]:
    """The report of `perfgate check`, and the seconds that the command took."""
    started = time.monotonic()
    done = perfgate(project, "check", *arguments)
    if done.returncode not in (0, 1):
        raise RuntimeError(f"perfgate check exited with {done.returncode}: {done.stderr[-2000:]}")
    report = project / "reports/latest/report.json"
    return from_json(Report, report.read_bytes(), str(report)), time.monotonic() - started


def perfgate(project: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "perfgate", *arguments]
    return subprocess.run(command, cwd=project, capture_output=True, text=True)


def _git(project: Path, *arguments: str) -> None:
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=project, check=True)
