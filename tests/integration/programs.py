"""Finds and runs the outside programs, and knows this project's own folder."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.e2e.project import Outcome

ROOT = Path(__file__).parents[2]


def installed_chromium() -> str | None:
    """None stands for the one that Playwright installs."""
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


def program(name: str) -> str:
    return shutil.which(name) or pytest.fail(f"{name} is missing; run `make test-integration`")


def run(*argv: str | Path, cwd: Path, **environ: str) -> Outcome:
    done = subprocess.run(argv, cwd=cwd, env=os.environ | environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return Outcome(done.returncode, done.stdout, done.stderr)
