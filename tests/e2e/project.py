"""A scratch git repository, and perfgate's command line run inside it."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import onnx
import pytest

from perfgate.cli import main

Json = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    code: int
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Checked(Outcome):
    report: Json
    markdown: str

    @property
    def run(self) -> Any:
        return self.report["runs"][0]

    def row(self, model: str) -> Any:
        (row,) = (row for row in self.report["cases"] if row["model"] == model)
        return row

    def measured(self, model: str) -> Any:
        (case,) = (case for case in self.run["cases"] if case["model"] == model)
        return case

    @property
    def speeds(self) -> dict[str, str]:
        return {row["model"]: row["speed"]["status"] for row in self.report["cases"]}

    @property
    def accuracies(self) -> dict[str, str]:
        return {row["model"]: row["accuracy"]["status"] for row in self.report["cases"]}

    @property
    def gate(self) -> tuple[str, int]:
        return self.report["verdict"], self.code


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def git(self, *arguments: str | Path) -> str:
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        done = subprocess.run(
            ["git", *identity, *arguments], cwd=self.root, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, path: str, content: str | bytes | onnx.ModelProto) -> Path:
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, onnx.ModelProto):
            content = content.SerializeToString()
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def zoo(self, *models: Json, path: str = "models.yaml", **keys: object) -> None:
        """JSON is YAML, and leaves no doubt about how a name is read."""
        self.write(path, json.dumps({"version": 1, **keys, "models": models}))

    def commit(self, message: str = "Change") -> str:
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def branch(self, name: str = "change") -> str:
        """Commit what is there as the base, and start a pull request on it."""
        base = self.commit("Base")
        self.git("checkout", "-q", "-b", name)
        return base

    def perfgate(self, *arguments: object) -> Outcome:
        """Run a command in this process, which spares a second of imports."""
        stdout, stderr = io.StringIO(), io.StringIO()
        handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)}
        with (
            contextlib.chdir(self.root),
            contextlib.redirect_stdout(stdout),
            contextlib.redirect_stderr(stderr),
            mock.patch.object(sys, "argv", ["perfgate", *map(str, arguments)]),
            pytest.raises(SystemExit) as stop,
        ):
            main()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        assert isinstance(stop.value.code, int)
        return Outcome(stop.value.code, stdout.getvalue(), stderr.getvalue())

    def spawn(self, *arguments: str, **options: Any) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [sys.executable, "-m", "perfgate", *arguments],
            cwd=self.root,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def check(self, *arguments: object, target: str = "cpu") -> Checked:
        return self.with_report(self.perfgate("check", "--target", target, *arguments))

    def with_report(self, outcome: Outcome) -> Checked:
        out = self.root / "reports/latest"
        assert (out / "report.json").exists(), outcome.stderr
        report = json.loads((out / "report.json").read_bytes())
        return Checked(**vars(outcome), report=report, markdown=(out / "report.md").read_text())


def shell(name: str, script: str, **keys: object) -> Json:
    """A zoo entry whose command is a shell script."""
    return {"name": name, "backend": {"command": ["sh", "-c", script]}, **keys}


def prints(latency_ms: float | str) -> str:
    return f"""echo '{{"latency_ms": {latency_ms}}}'"""


def scripted(name: str, latency_ms: float | str, **keys: object) -> Json:
    return shell(name, prints(latency_ms), **keys)


def wait_until(condition: Callable[[], object], timeout_s: float = 60) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def is_running(pid: int) -> bool:
    """A zombie has ended; in a container there may be no init to reap it."""
    try:
        os.kill(pid, 0)
        stat = Path(f"/proc/{pid}/stat")
        return not (stat.exists() and stat.read_text().rpartition(") ")[2].startswith("Z"))
    except (ProcessLookupError, FileNotFoundError):
        return False
