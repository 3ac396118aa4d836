"""`perfgate bisect`, on repositories whose command prints the latency that each commit holds."""

import signal

import pytest

from tests.e2e import models
from tests.e2e.project import prints, shell, wait_until


@pytest.fixture
def history(project):
    """Commits one shell script after another; None leaves the script as it is."""
    project.zoo(shell("net", ". ./bench.sh"))

    def commit(*scripts):
        hashes = []
        for script in scripts:
            if script is not None:
                project.write("bench.sh", script)
            hashes.append(project.commit(f"Change {len(hashes)}"))
        return hashes

    return commit


def bisect(project, good, *arguments):
    return project.perfgate("bisect", "--target", "cpu", "--good", good, *arguments)


def test_the_first_slower_commit_is_printed_last_and_broken_ones_are_skipped(project, history):
    commits = history(prints(1), None, None, None, "exit 1", prints(1), prints(2), None, None)
    project.write("bench.sh", "an edit that is not committed")

    outcome = bisect(project, commits[0], "--bad", "main")

    assert (outcome.code, outcome.stdout.splitlines()[-1]) == (0, commits[6])
    assert f"{commits[6][:7]} Change 6" in outcome.stdout
    assert "net-b1-fp32 is 50.0% slower" in outcome.stdout
    assert f"{commits[4][:7]} against {commits[0][:7]}: skipped" in outcome.stderr
    assert project.with_report(outcome).run["base"]["commit"] == commits[5]
    assert project.git("status", "--porcelain") == "M bench.sh"


def test_a_commit_that_slows_only_the_suite_as_a_whole_is_found(project, history):
    project.zoo(*(shell(f"m{number}", ". ./bench.sh") for number in range(5)))
    commits = history(prints(100), None, prints(102), None)

    outcome = bisect(project, commits[0])

    assert (outcome.code, outcome.stdout.splitlines()[-1]) == (0, commits[2])
    assert "bad (suite slower as a whole -2.0%)" in outcome.stderr


def test_old_commits_are_searched_in_spite_of_doubts_about_their_zoo(project, history):
    project.zoo(shell("net", ". ./bench.sh", options={"unused": 1}))
    commits = history(prints(1), prints(2), None)

    assert bisect(project, commits[0]).stdout.splitlines()[-1] == commits[1]


@pytest.mark.integration
def test_the_commit_that_scrambled_a_real_models_weights_is_found(project):
    project.zoo({"name": "m", "source": "m.onnx", "backend": "onnxruntime", "threshold": "50%"})
    commits = []
    for seed in (0, 1, 1):
        project.write("m.onnx", models.dense(seed=seed))
        commits.append(project.commit())

    assert bisect(project, commits[0]).stdout.splitlines()[-1] == commits[1]


def test_a_commit_whose_zoo_is_unreadable_stays_a_suspect(project, history):
    (good,) = history(prints(1))
    zoo = (project.root / "models.yaml").read_text()
    project.write("models.yaml", "models: [")
    (broken,) = history(None)
    project.write("models.yaml", zoo)
    (bad,) = history(prints(2))

    lines = bisect(project, good).stdout.splitlines()

    assert lines[-1] == bad
    assert any("skipped" in line and broken[:7] in line for line in lines)


def test_a_merge_is_followed_into_a_branch_that_was_cut_before_the_good_commit(project, history):
    history(prints(1))
    project.branch("topic")
    _, culprit, _ = history(None, prints(2), None)
    project.git("checkout", "-q", "main")
    project.write("notes.txt", "main moves on")
    good, _ = history(None, None)
    project.git("merge", "-q", "--no-ff", "-m", "Merge the topic", "topic")

    outcome = bisect(project, good)

    assert outcome.stdout.splitlines()[-1] == culprit
    assert "Merge the topic" in outcome.stdout


def test_an_interrupted_search_resumes_without_measuring_anything_twice(project, history):
    gate = project.root.parent / "gate"
    waits = f"if [ ! -e '{gate}' ]; then : >'{gate}'; sleep 60; fi; {prints(2)}"
    commits = history(prints(1), None, None, waits, prints(2))
    with project.spawn("bisect", "--target", "cpu", "--good", commits[0]) as first:
        wait_until(gate.exists)
        first.send_signal(signal.SIGINT)
        assert "to resume" in first.communicate()[1]
    assert first.returncode == 3

    resumed = bisect(project, commits[0])
    again = bisect(project, commits[0])

    assert resumed.stdout.splitlines()[-1] == again.stdout.splitlines()[-1] == commits[3]
    assert "Resuming after 2 comparisons" in resumed.stderr
    assert resumed.stderr.count("Measuring") == again.stderr.count("Measuring") - 2


def test_ends_that_show_no_fault_are_refused_with_the_reason(project, history):
    old, same, broken = history(prints(1), None, "exit 1")
    refusals = [
        ((old, "--bad", same), 2, "neither slower nor wrong"),
        ((old, "--bad", broken), 3, "choose two commits that run"),
        ((same, "--bad", old), 2, "swap them"),
        ((old, "--bad", old), 2, "the same commit"),
        (("nowhere",), 2, "--good nowhere is no commit"),
        ((old, "--model", "nit"), 2, "net"),
    ]
    for arguments, code, words in refusals:
        outcome = bisect(project, *arguments)
        assert (outcome.code, outcome.stdout) == (code, "")
        assert words in outcome.stderr.splitlines()[-1]
