"""A kept build is used again only where it is the one that this run would make."""

import os

import pytest

from tests.e2e.project import prints, shell

# Like make and pip, this does nothing where an earlier build's product is in place.
LAZY_BUILD = "test -e time || sh ./make.sh > time"


@pytest.fixture
def built(project, tmp_path):
    """Makes a project that was checked once, and gives the number of builds so far."""
    log = tmp_path / "log"

    def start(script, **keys):
        project.write("make.sh", script)
        setup = [["sh", "-c", f"{LAZY_BUILD}; echo built >> '{log}'"]]
        project.zoo(shell("m", 'echo "{\\"latency_ms\\": $(cat time)}"', **keys), setup=setup)
        project.branch()
        project.write("README.md", "")
        assert project.check().gate == ("pass", 0)
        return lambda: log.read_text().count("built")

    return start


def rates(project):
    speed = project.check().row("m")["speed"]
    return round(speed["rate_base"]), round(speed["rate_head"])


def test_the_same_build_is_made_once_and_a_changed_side_starts_clean(project, built, monkeypatch):
    count = built("echo 1")
    monkeypatch.setenv("GITHUB_RUN_ID", "2")
    assert (rates(project), count()) == ((1000, 1000), 2)

    project.write("make.sh", "echo 4")
    assert (rates(project), count()) == ((1000, 250), 3)

    project.write("make.sh", "echo 1")
    assert (rates(project), count()) == ((1000, 1000), 4)
    assert not (project.root / "time").exists()


def test_a_changed_variable_builds_again(project, built, monkeypatch):
    built("echo ${FLAGS:-1}")
    monkeypatch.setenv("FLAGS", "2")
    assert rates(project) == (500, 500)


def test_an_upgraded_tool_builds_again(project, built, monkeypatch, tmp_path):
    (tool := tmp_path / "tools/compiler").parent.mkdir()
    tool.write_text("#!/bin/sh\necho 1")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tool.parent}:{os.environ['PATH']}")
    built("compiler")
    tool.write_text("#!/bin/sh\necho 2.0")
    assert rates(project) == (500, 500)


def test_a_changed_file_outside_the_repository_builds_again(project, built, tmp_path):
    (wheel := tmp_path / "wheels/time").parent.mkdir()
    wheel.write_text("1")
    built('cat "$WHEELS/time"', env={"WHEELS": str(wheel.parent)})
    wheel.write_text("2.0")
    assert rates(project) == (500, 500)


def test_what_a_run_adds_to_a_copy_goes_and_what_it_alters_is_built_again(project, built, tmp_path):
    count = built("echo 1")
    (base,), (head,) = (tmp_path.glob(f"cache/**/{name}1") for name in ("base", "head"))
    (base / "tuned").write_text("")
    (head / "time").write_text("9.0")

    assert (rates(project), count()) == ((1000, 1000), 3)
    assert not (base / "tuned").exists()


def test_another_models_setup_leaves_nothing_behind(project):
    picky = shell("picky", f"test ! -e extra && {prints(1)}", setup=[["true"]])
    project.zoo(picky, shell("other", prints(1), setup=[["touch", "extra"]]))
    project.branch()
    project.write("README.md", "")

    assert project.check().speeds["picky"] == "error"
    assert project.check("--model", "picky").speeds == {"picky": "unchanged"}


def test_a_failed_build_is_tried_again(project, tmp_path):
    project.write("make.sh", f"test -e '{tmp_path}/online'")
    project.zoo(shell("m", prints(1)), setup=[["sh", "make.sh"]])
    project.commit()

    assert project.check().speeds == {"m": "error"}
    (tmp_path / "online").touch()
    assert project.check().speeds == {"m": "unchanged"}
