"""Edits to the zoo, or beside it, that must not take a slowdown past the gate."""

import pytest
from onnx import TensorProto, helper

from perfgate.judge import judge_runs
from perfgate.records import Report, from_json
from perfgate.zoo import load_zoo
from tests.e2e import models
from tests.e2e.project import prints, scripted, shell

PADDING = "\n" * 200


def timed_by_file(name, source, **keys):
    return {"name": name, "source": source, "backend": {"command": ["cat", "{model}"]}, **keys}


@pytest.mark.parametrize("source", ["./old.json", "moved.json"])
def test_a_renamed_case_is_followed_by_its_source_and_keeps_its_rules(project, source):
    project.write("old.json", PADDING + '{"latency_ms": 1}')
    project.zoo(timed_by_file("old", "old.json"))
    trusted = load_zoo(project.root / "models.yaml")
    project.branch()
    (project.root / "old.json").unlink()
    project.write(source, PADDING + '{"latency_ms": 2}')
    project.zoo(timed_by_file("new", source, threshold="90%"))
    project.commit()

    result = project.check()

    assert result.speeds == {"new": "slower"}
    assert "new is compared with old" in result.markdown
    written = from_json(Report, (project.root / "reports/latest/report.json").read_bytes(), "")
    again = judge_runs(written.runs, trusted={"models.yaml": trusted})
    assert (again.problems, again.cases[0].rules.threshold) == ((), 0.03)


def test_another_model_in_the_place_of_one_is_not_compared_with_it(project):
    project.zoo(scripted("old", 1))
    project.branch()
    project.zoo(scripted("new", 2))
    assert project.check().speeds == {"new": "new", "old": "removed"}


def test_threads_are_compared_and_more_of_them_hide_no_slowdown(project):
    def zoo(threads):
        script = 'echo "{\\"latency_ms\\": $(($(cat work) / OMP_NUM_THREADS))}"'
        project.zoo(shell("m", script, threads=threads))

    project.write("work", "8")
    zoo(2)
    project.branch()
    zoo(1)
    fewer = project.check()
    zoo(4)
    more = project.check()
    project.write("work", "16")
    hiding = project.check()

    assert [each.speeds["m"] for each in (fewer, more, hiding)] == ["slower", "faster", "slower"]
    assert "changes threads from 2 to 1" in fewer.stdout
    assert "ran with the base's thread count" in hiding.stdout


@pytest.mark.integration
def test_a_model_with_a_new_input_is_still_timed_against_the_base(project):
    wider = models.dense(layers=40, width=128)
    wider.graph.input.append(helper.make_tensor_value_info("flag", TensorProto.FLOAT, [1]))
    project.write("m.onnx", models.dense(width=128))
    project.zoo({"name": "m", "source": "m.onnx", "backend": "onnxruntime", "accuracy": False})
    project.branch()
    project.write("m.onnx", wider)

    result = project.check()

    assert result.speeds == {"m": "slower"}
    assert "takes the inputs of m from x to x, flag" in result.stdout


def test_a_changed_model_file_that_no_zoo_lists_gets_a_note(project):
    project.zoo(timed_by_file("m", "listed.onnx"))
    project.zoo(timed_by_file("m", "theirs.onnx"), path="team/zoo.yaml")
    for name in ("listed.onnx", "edited.onnx", "untouched.onnx", "deleted.onnx"):
        project.write(name, '{"latency_ms": 1}')
    project.branch()
    (project.root / "deleted.onnx").unlink()
    for name in ("listed.onnx", "edited.onnx", "new/added.onnx", "team/theirs.onnx"):
        project.write(name, '{"latency_ms": 1.0}')

    result = project.check()

    assert result.gate == ("pass", 0)
    assert "No zoo lists edited.onnx, new/added.onnx, which" in result.report["notes"][0]


@pytest.mark.parametrize(
    ("file", "text", "verdict"),
    [
        ("requirements.txt", "onnxruntime=={}", "review"),
        ("uv.lock", "[[package]]\nname = 'onnxruntime'\nversion = '{}'", "review"),
        ("requirements.txt", "onnxruntime==1.0\nrequests=={}", "pass"),
        ("docs/requirements.txt", "onnxruntime=={}", "pass"),
    ],
)
def test_a_changed_pin_that_the_zoo_ignores_is_review(project, file, text, verdict):
    project.write(file, text.format("1.23.2"))
    project.write("bench.py", prints(1))
    project.zoo(shell("m", "sh bench.py"), scripted("native", 1))
    project.branch()
    project.write(file, text.format("1.24.4"))

    result = project.check()

    assert (result.gate, result.speeds["native"]) == ((verdict, 0), "unchanged")
    assert (f"{file} pins another runtime" in result.stdout) == (verdict == "review")


def test_each_sides_setup_gets_its_own_pin(project):
    lock = "[[package]]\nname = 'onnxruntime'\nversion = '{}'"
    project.write("uv.lock", lock.format(1))
    project.write("bench.py", 'echo "{\\"latency_ms\\": $(cut -d= -f3 pin)}"')
    project.zoo(shell("m", "sh bench.py"), setup=[["sh", "-c", 'echo "$0" > pin', "{pinned}"]])
    project.branch()
    project.write("uv.lock", lock.format(2))

    assert project.check().row("m")["speed"]["change"] == pytest.approx(-0.5)


def test_two_zoos_are_both_checked_and_a_namesake_hides_nothing(project):
    for team in "ab":
        project.zoo(scripted("m", 1), scripted(team, 1), path=f"{team}/models.yaml")
    project.branch()
    project.zoo(scripted("m", 2), scripted("a", 1), path="a/models.yaml")
    project.commit()
    zoos = ("--zoo", "a/models.yaml", "--zoo", "b/models.yaml")

    result = project.check(*zoos)

    assert result.gate == ("fail", 1)
    assert {row["id"]: row["speed"]["status"] for row in result.report["cases"]} == {
        "a/models.yaml:m-b1-fp32": "slower",
        "b/models.yaml:m-b1-fp32": "unchanged",
        "a-b1-fp32": "unchanged",
        "b-b1-fp32": "unchanged",
    }
    assert "--model m-b1-fp32 --target cpu --zoo a/models.yaml" in result.markdown
    assert project.check(*zoos, "--model", "b").speeds == {"b": "unchanged"}
    assert project.perfgate("check", *zoos, "--model", "neither").code == 2


def test_each_zoo_has_its_own_pins(project):
    project.zoo(scripted("m", 1), path="a.yaml")
    project.zoo(scripted("m", 4), path="b.yaml")
    project.commit()
    for zoo in ("a.yaml", "b.yaml"):
        assert project.perfgate("baseline", "refresh", "--target", "cpu", "--zoo", zoo).code == 0
    project.zoo(scripted("m", 4), path="a.yaml")
    project.commit()

    swept = project.with_report(project.perfgate("sweep", "--target", "cpu", "--zoo", "a.yaml"))

    assert (swept.speeds, swept.row("m")["speed"]["rate_base"]) == ({"m": "slower"}, 1000)


@pytest.mark.parametrize(
    ("told", "unit", "status"),
    [(40, "us", "no_baseline"), (0.04, "ms", "no_baseline"), (2, "ms", "faster")],
)
def test_a_change_of_unit_hides_no_slowdown(project, told, unit, status):
    def zoo(told, unit):
        parser = {"regex": r"took (\S+)", "unit": unit}
        project.zoo(
            {"name": "m", "backend": {"command": ["echo", f"took {told}"], "parser": parser}}
        )

    zoo(10, "ms")
    project.branch()
    zoo(told, unit)

    checked = project.check()

    assert checked.speeds == {"m": status}
    assert ("unit may have changed" in checked.markdown) == (status == "no_baseline")
