"""Which pin a commit is held to, across branches, merges and rewrites."""

import pytest

from tests.e2e.project import scripted
from tests.e2e.test_sweeps import pin, sweep


def commit_at(project, latency_ms, *, pinned=False):
    project.zoo(scripted("a", latency_ms))
    commit = project.commit(f"Take {latency_ms} ms")
    if pinned:
        pin(project)
    return commit


def shown(project):
    return project.perfgate("baseline", "show").stdout


def held_to(project):
    return sweep(project).row("a")["speed"]["stored"]["commit"]


@pytest.mark.parametrize("has_own_commit", [False, True])
def test_a_refresh_on_a_release_branch_leaves_mains_pin_alone(project, has_own_commit):
    release = commit_at(project, 10)
    project.git("branch", "release")
    fast = commit_at(project, 7, pinned=True)
    project.git("checkout", "-q", "release")
    release = project.commit("Backport") if has_own_commit else release
    pin(project)
    assert (sweep(project).gate, held_to(project)) == (("pass", 0), release)
    project.git("checkout", "-q", "main")
    commit_at(project, 9.9)

    swept = sweep(project)

    assert (swept.speeds, swept.row("a")["speed"]["stored"]["commit"]) == ({"a": "slower"}, fast)
    assert fast[:7] in shown(project) and release[:7] not in shown(project)
    assert "is lost" not in swept.markdown + shown(project)
    project.git("merge", "-q", "--no-edit", "release")
    assert held_to(project) == fast


@pytest.mark.parametrize("old_commit", ["pruned", "in the reflog", "on a backup branch"])
def test_a_gain_that_a_rewrite_lost_is_reported_until_the_next_refresh(project, old_commit):
    commit_at(project, 10, pinned=True)
    gone = commit_at(project, 5, pinned=True)
    if old_commit == "on a backup branch":
        project.git("branch", "backup")
    project.git("reset", "-q", "--hard", "HEAD~")
    project.commit("Rewritten")
    if old_commit == "pruned":
        project.git("reflog", "expire", "--expire=now", "--all")
        project.git("gc", "-q", "--prune=now")

    swept = sweep(project, "--strict")

    assert (swept.gate, swept.row("a")["speed"]["change"]) == (("review", 1), pytest.approx(-0.5))
    assert all(f"set at {gone[:7]}" in text for text in (swept.markdown, shown(project)))
    pin(project)
    swept = sweep(project)
    assert (swept.gate, gone[:7] in swept.markdown + shown(project)) == (("pass", 0), False)
    assert "recovered: a-b1-fp32 (lost_pin)" in swept.stdout


def test_a_lost_pin_that_took_no_gain_along_is_only_named(project):
    commit_at(project, 5, pinned=True)
    gone = commit_at(project, 5, pinned=True)
    project.git("commit", "-q", "--amend", "--allow-empty", "-m", "Reworded")
    swept = sweep(project)
    assert (swept.gate, f"set at {gone[:7]}" in swept.markdown) == (("pass", 0), True)


def test_a_checkout_that_is_only_behind_has_lost_no_pin(project):
    commit_at(project, 10, pinned=True)
    commit_at(project, 5, pinned=True)
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    project.git("reset", "-q", "--hard", "HEAD~")
    swept = sweep(project)
    assert (swept.gate, "is lost" in swept.markdown) == (("pass", 0), False)


def test_namesakes_in_two_zoos_are_shown_apart(project):
    project.zoo(scripted("a", 2), path="edge.yaml")
    commit_at(project, 1, pinned=True)
    project.perfgate("baseline", "refresh", "--target", "cpu", "--zoo", "edge.yaml")
    rows = [line.split()[:2] for line in shown(project).splitlines()[2:]]
    assert rows == [["edge.yaml:a-b1-fp32", "500.0"], ["models.yaml:a-b1-fp32", "1,000"]]
