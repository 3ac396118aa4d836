"""The workflows and the action, as their linters see them."""

import re
import subprocess

import pytest

from tests.integration.programs import ROOT, program

pytestmark = pytest.mark.integration


def assert_passes(name, *arguments):
    done = subprocess.run([program(name), *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_actionlint_passes():
    assert_passes("actionlint", *ROOT.glob(".github/workflows/*.yml"))


def test_shellcheck_passes():
    assert_passes("shellcheck", ".ci/integration", *ROOT.glob(".github/actions/*/*.sh"))


def test_zizmor_passes_with_only_these_ignores():
    assert_passes("zizmor", "--offline", "--strict-collection", ".github")

    ignores = {
        (file.name, audit) if audit != "self-repository" else audit
        for file in ROOT.glob(".github/**/*.yml")
        for audit in re.findall(r"zizmor: ignore\[(.*?)\]", file.read_text())
    }
    assert ignores == {
        ("perfgate-commands.yml", "dangerous-triggers"),
        ("perfgate-publish.yml", "dangerous-triggers"),
        "self-repository",
    }
