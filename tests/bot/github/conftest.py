"""The outside world for the GitHub tests: a server on loopback and a clock that does not wait."""

import pytest

from perfgate.github.client import Client
from tests.bot.github.actions import NUMBER, Actions
from tests.bot.github.fake_github import REPOSITORY, TOKEN, FakeGitHub
from tests.bot.runs import BASE, HEAD
from tests.e2e.fixtures import folder, project, scratch

__all__ = ["folder", "project", "scratch"]


@pytest.fixture
def github():
    """It has one open pull request, from BASE to HEAD."""
    with FakeGitHub() as server:
        server.add_pull(NUMBER, HEAD, BASE)
        yield server


@pytest.fixture
def client(github):
    return Client(github.url, REPOSITORY, TOKEN)


@pytest.fixture
def actions(github, folder):
    return Actions(folder, github.url)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that perfgate would have slept."""
    slept = []
    for module in ("client", "gate", "rerun"):
        monkeypatch.setattr(f"perfgate.github.{module}.sleep", slept.append)
    return slept
