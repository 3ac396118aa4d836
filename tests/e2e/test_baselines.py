"""`baseline refresh`, `baseline show` and `check --baseline stored`."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.e2e.models import dense
from tests.e2e.project import prints, scripted, shell


def refresh(project, *arguments):
    outcome = project.perfgate("baseline", "refresh", "--target", "cpu", *arguments)
    return project.with_report(outcome)


def pinned(project, *arguments):
    """The cells after each case's id in `baseline show`."""
    lines = project.perfgate("baseline", "show", *arguments).stdout.splitlines()
    return {line.partition("-b1-")[0]: line.split()[1:] for line in lines if "-b1-" in line}


def screen(project, *arguments):
    return project.check("--baseline", "stored", *arguments)


def stored_files(project):
    return {path: path.read_bytes() for path in project.root.glob(".perfgate/**/*.json")}


def rewrite_stored_runs(project, **fields):
    """Make the store look as if it had been written at another time or on another machine."""
    for path, content in stored_files(project).items():
        document = json.loads(content)
        document.get("run", document).update(fields)
        path.write_text(json.dumps(document))


def test_a_refresh_pins_all_cases_or_some(project):
    project.zoo(scripted("a", 1, suites=["pr"]), scripted("b", 2))
    first = project.commit()
    assert "No baseline is set" in project.perfgate("baseline", "show").stdout
    assert refresh(project).gate == ("pass", 0)
    project.zoo(scripted("a", 4, suites=["pr"]), scripted("b", 8))
    second = project.commit()

    assert "Set the baseline for 1 of 1 case" in refresh(project, "--model", "b").stdout

    shown = pinned(project)
    assert (shown["a"][:2], shown["b"][:2]) == (["1,000", first[:7]], ["125.0", second[:7]])
    assert list(pinned(project, "--model", "b*")) == ["b"]
    assert list(pinned(project, "--suite", "pr")) == ["a"]
    assert pinned(project, "--target", "cuda") == pinned(project, "--runner", "other") == {}
    assert project.git("status", "--porcelain") == ""


def test_an_unsteady_rate_does_not_become_a_baseline(project):
    flips = f"if rm ../slow 2>/dev/null; then {prints(2)}; else : >../slow; {prints(1)}; fi"
    project.zoo(shell("disturbed", flips), scripted("quiet", 1))
    project.commit()

    refreshed = refresh(project)

    assert refreshed.gate == ("fail", 1)
    assert "is not steady" in refreshed.stdout
    assert list(pinned(project)) == ["quiet"]


@pytest.mark.integration
def test_a_case_that_gives_wrong_results_is_not_pinned(project):
    project.write("right.onnx", dense())
    project.write("wrong.onnx", dense(gain=0.5))
    wrong = {"name": "wrong", "source": "wrong.onnx", "reference": "right.onnx"}
    project.zoo(wrong | {"backend": "onnxruntime", "threshold": "90%"}, scripted("quiet", 1))
    project.commit()

    refreshed = refresh(project)

    assert (refreshed.gate, refreshed.accuracies["wrong"]) == (("fail", 1), "fail")
    assert "zeros" in [check["inputs"] for check in refreshed.measured("wrong")["head"]["accuracy"]]
    assert list(pinned(project)) == ["quiet"]


def test_a_refresh_refuses_edits_but_not_untracked_files(project):
    project.zoo(scripted("a", 1))
    project.commit()
    project.write("build/engine.so", "")
    assert refresh(project).code == 0
    project.zoo(scripted("a", 2))

    refused = project.perfgate("baseline", "refresh", "--target", "cpu")

    assert (refused.code, "commit or stash" in refused.stderr) == (2, True)
    assert pinned(project)["a"][0] == "1,000"


def test_a_refresh_that_measures_nothing_stores_nothing(project):
    project.zoo(shell("broken", "exit 1"))
    project.commit()
    assert (refresh(project).code, stored_files(project)) == (3, {})


def test_a_refresh_can_leave_the_recording_to_another_job(project):
    project.zoo(scripted("a", 1))
    project.commit()
    refreshed = refresh(project, "--no-record")
    assert (refreshed.code, refreshed.run["kind"], stored_files(project)) == (0, "baseline", {})


def test_after_a_driver_change_the_old_commit_shows_what_the_environment_cost(project):
    def reading(scale):
        return shell("a", f'echo "{{\\"latency_ms\\": $(($(cat "$SPEED") * {scale}))}}"', env=env)

    speed = project.root.parent / "speed"
    env = {"SPEED": str(speed)}
    speed.write_text("4")
    project.zoo(reading(1))
    project.commit()
    environment = refresh(project).run["environment"]
    rewrite_stored_runs(project, environment={**environment, "driver": "570"})
    speed.write_text("5")
    project.zoo(reading(2))
    project.commit()

    refreshed = refresh(project)

    assert refreshed.row("a")["speed"]["change"] == pytest.approx(-0.6)
    assert "driver went from 570" in refreshed.markdown
    assert "moved a-b1-fp32 by -20.0%" in refreshed.markdown


def test_a_screen_measures_pairs_only_for_what_moved_and_writes_nothing(project):
    project.zoo(scripted("same", 1), scripted("slow", 1), scripted("unpinned", 1))
    commit = project.commit()
    refresh(project, "--model", "s*")
    rewrite_stored_runs(project, started_at=(datetime.now(UTC) - timedelta(days=40)).isoformat())
    before = stored_files(project)
    project.branch()
    project.zoo(scripted("same", 1.01), scripted("slow", 1.25), scripted("unpinned", 9))

    checked = screen(project)

    assert checked.speeds == {"same": "unchanged", "slow": "slower", "unpinned": "no_baseline"}
    assert [bool(case["pairs"]) for case in checked.run["cases"]] == [False, True, False]
    assert f"{commit[:7]}, 40 days old" in checked.markdown
    assert stored_files(project) == before


def test_a_slowdown_that_main_already_has_is_not_blamed_on_the_change(project):
    project.zoo(scripted("a", 1))
    project.commit()
    refresh(project)
    project.zoo(scripted("a", 2))
    project.branch()
    project.write("README.md", "Docs.")
    assert screen(project).gate == ("pass", 0)


def test_a_pull_requests_run_never_becomes_its_baseline(project):
    project.zoo(scripted("a", 1))
    project.commit()
    refresh(project)
    project.branch()
    project.zoo(scripted("a", 1.25))
    project.commit("Push 1")
    assert screen(project).gate == ("fail", 1)
    refresh(project)
    project.write("README.md", "Docs.")
    project.commit("Push 2")
    assert screen(project).gate == project.check().gate == ("fail", 1)


def test_another_driver_or_runner_is_no_baseline(project):
    project.zoo(scripted("a", 1))
    project.commit()
    environment = refresh(project).run["environment"]
    project.branch()
    project.zoo(scripted("a", 2))
    assert screen(project, "--runner", "another card").speeds == {"a": "no_baseline"}
    rewrite_stored_runs(project, environment={**environment, "driver": "570"})

    checked = screen(project)

    assert checked.speeds == {"a": "no_baseline"}
    assert "driver went from 570" in checked.markdown
    assert " old." in checked.markdown


def test_a_baseline_from_a_faster_main_is_not_used_for_a_release_branch(project):
    project.zoo(scripted("a", 2))
    project.commit()
    project.git("branch", "release")
    project.zoo(scripted("a", 1))
    project.commit()
    refresh(project)
    project.git("checkout", "-q", "-b", "fix", "release")
    project.write("README.md", "Docs.")

    checked = screen(project, "--base", "release")

    assert (checked.speeds, checked.gate) == ({"a": "no_baseline"}, ("review", 0))


def test_another_host_and_clock_are_the_same_runner(project):
    project.zoo(scripted("a", 1))
    project.commit()
    twin = {"host": "twin", "clocks_mhz": [1, 2], "memory_bytes": 123}
    rewrite_stored_runs(project, environment=refresh(project).run["environment"] | twin)
    checked = screen(project)
    assert (checked.speeds, checked.measured("a")["pairs"]) == ({"a": "unchanged"}, [])


def test_the_data_branch_serves_every_command(project):
    project.zoo(scripted("a", 1))
    project.commit()
    store = ("--store", "git:perfgate-data")
    refresh(project, *store)
    assert list(pinned(project, *store)) == ["a"]
    assert screen(project, *store).speeds == {"a": "unchanged"}
    assert stored_files(project) == {}
