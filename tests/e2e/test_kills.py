"""`kill -9` at seeded points of a refresh or a store write never costs what was stored."""

import os
import random
from pathlib import Path

import pytest

from perfgate.judge import judge_runs
from perfgate.records import RunKind
from perfgate.store import open_store
from tests.bot.runs import case, observed, run, side
from tests.e2e.killing import run_forked
from tests.e2e.project import scripted

# The test runner has threads, but a fork here uses nothing of theirs.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

FOLDER, BRANCH = "store", "git:perfgate-data"
WRITING = {FOLDER: ("store/folder.py", "cache.py"), BRANCH: ("store/branch.py",)}


def many(*arguments):
    return pytest.param(*arguments, marks=pytest.mark.integration)


def stored(project, location):
    """Every run and pin, none of which may be damaged."""
    with open_store(location, project.root, os.environ) as store:
        records = [*store.runs(), *store.pins()]
        assert store.skipped == []
    return records


def kill_repeatedly(project, location, write, files, kills):
    """Then let one more write finish, which nothing that the kills left may hinder."""
    run_forked(write, files)
    lines = run_forked(write, files)
    kept, killed = stored(project, location), 0
    # The first write to a store takes other paths, and later ones vary by a few lines.
    for line in random.Random(kills).choices(range(1, lines + 1), k=kills):
        killed += run_forked(write, files, kill_at=line) is None
        now = stored(project, location)
        assert all(record in now for record in kept), f"a kill at line {line} lost a record"
        kept = now
    assert killed >= 0.8 * kills
    assert run_forked(write, files)
    assert len(stored(project, location)) == len(kept) + 2


@pytest.mark.parametrize(("location", "kills"), [(FOLDER, 6), many(FOLDER, 100), many(BRANCH, 40)])
def test_a_killed_write_loses_and_damages_nothing(project, monkeypatch, scratch, location, kills):
    monkeypatch.chdir(project.root)

    def write():
        steady = case(base=None, head=side(observations=observed(*[1.0] * 8)))
        refresh = run(steady, id=os.urandom(8).hex(), kind=RunKind.BASELINE)
        with open_store(location, Path(), os.environ) as store:
            assert store.record(judge_runs([refresh]))

    kill_repeatedly(project, location, write, WRITING[location], kills)

    assert project.git("status", "--porcelain") == ""
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("kills", [2, many(60)])
def test_a_killed_refresh_loses_and_damages_nothing(project, scratch, kills):
    project.zoo(scripted("model", 1))
    project.commit()
    location = str(project.root / ".perfgate/store")

    def refresh():
        assert project.perfgate("baseline", "refresh", "--target", "cpu").code == 0

    refresh()  # so that each fork finds its imports done
    files = ("cli/baseline.py", "cli/outcome.py", "jobs/job.py", "store/folder.py", "cache.py")
    kill_repeatedly(project, location, refresh, files, kills)

    assert project.git("status", "--porcelain") == ""
    assert not [path for path in scratch.rglob("*") if path.is_file() and path.stat().st_size]
