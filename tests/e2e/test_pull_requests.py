"""`check` on pull requests whose commands print scripted times."""

import re

import pytest
from cmarkgfm import Options, github_flavored_markdown_to_html

from tests.e2e.project import prints, scripted, shell


def test_a_model_missing_from_one_side_moves_no_other_row(project):
    project.zoo(scripted("a", 1), scripted("b", 2), scripted("c", 4))
    project.branch()
    project.zoo(scripted("fresh", 8), scripted("c", 4), scripted("a", 1))

    checked = project.check()

    assert checked.speeds == {"a": "unchanged", "b": "removed", "c": "unchanged", "fresh": "new"}
    rates = {name: checked.row(name)["speed"]["rate_head"] for name in ("a", "c", "fresh")}
    assert rates == {"a": 1000, "c": 250, "fresh": 125}
    assert set(checked.accuracies.values()) == {"skipped"}
    assert checked.gate == ("review", 0)
    assert project.check("--strict").gate == ("review", 1)


def test_a_new_model_that_the_budget_never_reached_does_not_pass(project):
    project.zoo(scripted("old", 1))
    project.branch()
    project.zoo(scripted("old", 1), shell("fresh", "exit 1"))

    checked = project.check("--model", "fresh", "--budget", "0")

    assert (checked.speeds, checked.gate[0]) == ({"fresh": "inconclusive"}, "fail")


def test_a_rate_that_is_zero_nan_empty_or_negative_is_an_error_with_its_cause(project):
    printed = {"zero": 0, "not a number": "NaN", "negative": -1, "null": "null"}
    project.zoo(*(scripted(name, 1) for name in (*printed, "empty", "nan")))
    project.branch()
    broken = [scripted(name, latency) for name, latency in printed.items()]
    project.zoo(*broken, shell("empty", "true"), scripted("nan", 1))

    checked = project.check()

    assert checked.speeds == dict.fromkeys([*printed, "empty"], "error") | {"nan": "unchanged"}
    for name, latency in printed.items():
        assert f"latency_ms is {latency}" in checked.row(name)["speed"]["reason"]
    assert "printed nothing" in checked.row("empty")["speed"]["reason"]
    assert "nan%" not in checked.markdown.lower()
    assert checked.gate == ("fail", 1)


def test_a_crash_on_the_base_only_is_not_blamed_on_the_change(project):
    project.zoo(shell("mended", "kill -SEGV $$"))
    project.branch()
    project.zoo(scripted("mended", 2))

    checked = project.check()

    assert checked.speeds == {"mended": "no_baseline"}
    assert checked.row("mended")["speed"]["rate_head"] == 500
    assert checked.gate == ("review", 0)


def test_an_error_that_the_base_shares_is_for_review(project):
    project.zoo(shell("broken", "echo 'error: no licence' >&2; exit 3"), scripted("fine", 1))
    project.branch()
    project.write("README.md", "Docs.")

    checked = project.check()

    assert checked.speeds == {"broken": "error", "fine": "unchanged"}
    assert "exited with status 3: error: no licence" in checked.row("broken")["speed"]["reason"]
    assert checked.gate == ("review", 0)


@pytest.mark.parametrize("latency_on_main", [0.88, 1.1])
def test_main_moving_after_the_branch_was_cut_leaves_a_docs_change_passing(
    project, latency_on_main
):
    project.zoo(scripted("model", 1))
    cut = project.branch()
    project.write("README.md", "Docs.")
    project.commit()
    project.git("checkout", "-q", "main")
    project.zoo(scripted("model", latency_on_main))
    project.commit()
    project.git("checkout", "-q", "change")

    checked = project.check()

    assert checked.run["base"]["commit"] == cut
    assert checked.gate == ("pass", 0)


@pytest.mark.parametrize("slow_calls", [(1, 4), (0, 3), (3, 20)])
def test_a_host_at_half_speed_for_a_while_is_never_slower(project, tmp_path, slow_calls):
    first, last = slow_calls
    script = (
        f'echo >> "$CALLS"; call=$(wc -l < "$CALLS"); '
        f"if [ $call -gt {first} ] && [ $call -le {last} ]; then {prints(2)}; else {prints(1)}; fi"
    )
    project.zoo(shell("model", script, env={"CALLS": str(tmp_path / "calls")}))
    project.branch()
    project.write("README.md", "Docs.")

    checked = project.check()

    assert checked.speeds["model"] in ("unchanged", "inconclusive")
    assert checked.code == 0


def test_a_change_cannot_loosen_its_own_gate(project):
    project.zoo(scripted("model", 1))
    project.branch()
    project.zoo(scripted("model", 1.25, threshold="50%", gate=False))

    checked = project.check()

    assert checked.row("model")["speed"]["change"] == pytest.approx(-0.2)
    assert checked.speeds == {"model": "slower"}
    assert checked.gate == ("fail", 1)
    assert any("loosens" in note for note in checked.report["notes"])


def test_moving_a_model_out_of_the_suite_shows_as_removed(project):
    project.zoo(*(scripted(name, 1, suites="pr") for name in "ab"), scripted("c", 1))
    project.branch()
    project.zoo(scripted("b", 9), *(scripted(name, 1, suites="pr") for name in "ac"))

    checked = project.check("--suite", "pr")

    assert checked.speeds == {"a": "unchanged", "b": "removed", "c": "unchanged"}


def test_hostile_names_and_logs_stay_text(project):
    name = "a|b @org/team #1 <img> $x$"
    log = r"printf '```\n::error::boom\n##[error]boom\n'; exit 1"
    project.zoo(scripted(name, 1), scripted("::error::name", 1))
    project.branch()
    project.zoo(shell(name, log), scripted("::error::name", 1))

    checked = project.check()

    assert checked.speeds == {name: "error", "::error::name": "unchanged"}
    assert not re.search(r"^\s*::|##\[", checked.stdout + checked.stderr, re.MULTILINE)
    html = github_flavored_markdown_to_html(checked.markdown, options=Options.CMARK_OPT_UNSAFE)
    outside_code = re.sub(r"<code.*?</code>", "", html, flags=re.DOTALL)
    assert "a|b @org/team #1 &lt;img&gt; $x$" in html
    assert not re.search(r"<img|@org/team|::error::", outside_code)


def test_a_command_runs_beside_its_sides_zoo_with_its_placeholders_filled(project):
    script = '#!/bin/sh\necho "{\\"latency_ms\\": $(( $(cat "$1") * $2 * ${#3} ))}"\n'
    project.write("sub dir/bench.sh", script).chmod(0o755)
    project.write("sub dir/my model.txt", "1")
    command = {"command": ["./bench.sh", "{model}", "{batch}", "{precision}"]}
    entry = {"name": "m", "source": "my model.txt", "batch": 5, "backend": command}
    project.zoo(entry, path="sub dir/zoo.yaml")
    project.branch()
    project.write("sub dir/my model.txt", "2")

    checked = project.check("--zoo", "sub dir/zoo.yaml")

    speed = checked.row("m")["speed"]
    assert (speed["rate_base"], speed["rate_head"]) == pytest.approx((250, 125))
    assert checked.run["zoo"] == "sub dir/zoo.yaml"


def test_code_under_test_gets_no_token(project, monkeypatch):
    for name in ("GITHUB_TOKEN", "HF_TOKEN", "ACTIONS_RUNTIME_TOKEN"):
        monkeypatch.setenv(name, f"made-up-secret-of-{name}")
    monkeypatch.setenv("REMOTE", "https://x:made-up-secret-of-GITHUB_TOKEN@example.invalid")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "kept")
    project.zoo(shell("nosy", "env | grep -e made-up -e TOKENIZERS; exit 1"))

    checked = project.check()

    assert checked.measured("nosy")["head"]["failure"]["log"] == "TOKENIZERS_PARALLELISM=kept"


def test_a_zoo_that_the_base_lacks_is_taken_from_head(project):
    project.write("bench.sh", prints(1))
    project.branch()
    project.write("bench.sh", prints(2))
    project.zoo(shell("model", ". ./bench.sh"))

    assert project.check().speeds == {"model": "slower"}


def test_mending_the_bases_broken_zoo_has_no_baseline(project):
    project.write("models.yaml", "models: [{nmae: model}]")
    project.branch()
    project.zoo(scripted("model", 1))

    checked = project.check()

    assert checked.speeds == {"model": "no_baseline"}
    assert "base's models.yaml:1" in checked.row("model")["speed"]["reason"]


def test_outside_git_both_sides_are_the_same_code_and_the_report_says_so(folder):
    folder.zoo(scripted("model", 1))

    checked = folder.check()

    assert checked.gate == ("pass", 0)
    assert "same code" in checked.markdown


def test_the_tree_index_and_worktrees_are_left_as_they_were(project, scratch):
    project.zoo(scripted("model", 1))
    project.branch()
    project.write("staged.txt", "staged")
    project.git("add", "staged.txt")
    project.zoo(scripted("model", 2))

    def state():
        files = (path for path in project.root.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files if "reports" not in path.parts}

    status, before = project.git("status", "--porcelain"), state()
    assert project.check().speeds == {"model": "slower"}
    assert state() == before
    assert project.git("status", "--porcelain") == status
    assert not list(scratch.iterdir())
