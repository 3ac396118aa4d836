"""On a GPU, head runs for both sides where only prose changed, and each way that could be wrong."""

import pytest

from tests.e2e import models
from tests.e2e.cards import cards, needs_compiler
from tests.e2e.engines import copy_engine, plant, plant_outputs

__all__ = ["cards"]
pytestmark = [needs_compiler, pytest.mark.integration]

ON_THE_CPU = """
options["target"] = "cpu"
with open(os.environ["STARTS"], "a") as starts:
    print("head" if os.environ["HEAD"][::-1] in __file__ else "base", file=starts)
"""
TAKES_TIME = """
def launch(self):
    time.sleep({seconds})
    self.real.launch()
"""
ENTRY = {"name": "m", "source": "m.onnx", "threshold": "30%"}
# No text of the engine names the file.
NOTES = "[*pathlib.Path().glob('*.m' + 'd')]"


@pytest.fixture
def started(project, cards, tmp_path, monkeypatch):
    """Gives the project an engine, and returns a function that tells which sides have compiled."""
    cards("Card")
    copy_engine(project)
    with (project.root / "engine/perfgate_engine/__init__.py").open("a") as file:
        file.write("\ndef check_device(target): pass\n")
    plant(project, TAKES_TIME.format(seconds=0.01), on_compile=ON_THE_CPU)
    monkeypatch.setenv("PYTHONPATH", str(project.root / "engine"), prepend=":")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("STARTS", str(starts := tmp_path / "starts"))
    # Backwards, since perfgate would point the path at the base's copy.
    monkeypatch.setenv("HEAD", f"{project.root}/"[::-1])
    project.write("m.onnx", models.dense())
    project.write("notes.md", "Short.")
    project.zoo(ENTRY)
    return lambda: set(starts.read_text().split())


def check_prose(project, *arguments):
    project.branch()
    project.write("notes.md", "Much, much longer than before.")
    return project.check(*arguments, target="cuda")


def test_head_runs_for_both_and_is_checked_after_it_was_timed(project, started):
    checked = check_prose(project)

    speed, head = checked.row("m")["speed"], checked.measured("m")["head"]
    assert (checked.gate, started()) == (("pass", 0), {"head"})
    assert (speed["status"], speed["identical"], speed["pairs"]) == ("unchanged", True, 0)
    assert speed["rate_base"] == speed["rate_head"] > 0
    labels = {"seed 0", "seed 0, once it was timed", "seed 1", "seed 0, in a whole call"}
    assert {check["inputs"] for check in head["accuracy"]} == labels
    assert "✅ same code" in checked.markdown


def test_no_shortcut_starts_both_and_leaves_cuda_as_it_is(project, started, monkeypatch):
    monkeypatch.delenv("CUDA_DEVICE_MAX_CONNECTIONS", raising=False)
    plant(project, on_compile="assert 'CUDA_DEVICE_MAX_CONNECTIONS' not in os.environ")

    assert check_prose(project, "--no-shortcut").row("m")["speed"]["pairs"] >= 3


def test_a_case_with_a_budget_gets_its_pair(project, started):
    project.zoo(ENTRY | {"budgets": {"p50": "1s"}})

    checked = check_prose(project)

    assert (checked.gate, checked.row("m")["speed"]["pairs"]) == (("pass", 0), 1)


def test_an_engine_that_opens_the_prose_is_measured_in_full(project, started):
    plant(project, TAKES_TIME.format(seconds=f"len({NOTES}[0].read_text()) / 1000"))

    checked = check_prose(project)

    assert (checked.speeds["m"], checked.row("m")["speed"]["identical"]) == ("slower", False)


@pytest.mark.parametrize("name", ["notes.md", "my notes.md", ".notes.md"])
def test_an_engine_that_names_the_prose_is_measured_in_full(project, started, name):
    plant(project, TAKES_TIME.format(seconds=f"os.path.getsize({name!r}) / 1000"))
    project.write(name, "Short.")
    project.branch()
    project.write(name, "Much, much longer than before.")

    assert project.check(target="cuda").speeds["m"] == "slower"


def test_a_deleted_file_gets_its_pair(project, started):
    plant(project, TAKES_TIME.format(seconds=f"0 if {NOTES} else 0.03"))
    project.branch()
    (project.root / "notes.md").unlink()

    assert project.check(target="cuda").speeds["m"] == "slower"


@pytest.mark.parametrize(
    "change",
    [
        lambda project: project.write("settings.txt", "new"),
        lambda project: project.write(".github/tune.sh", "code that a child process may run"),
        lambda project: project.write("engine/notes.md", "inside the engine"),
        lambda project: project.write("m.onnx", models.dense().SerializeToString() + b"2\x01x"),
        lambda project: project.zoo(ENTRY | {"env": {"LEVEL": "2"}}),
        lambda project: project.zoo(ENTRY | {"options": {"tuning": "off"}}),
        lambda project: project.zoo(ENTRY | {"threads": 2}),
        lambda project: project.zoo(ENTRY | {"setup": [["true"]]}),
    ],
    ids=["other file", "a script of CI", "engine", "model", "env", "options", "threads", "setup"],
)
def test_any_other_difference_starts_the_base(project, started, change):
    project.branch()
    change(project)

    checked = project.check(target="cuda")

    assert checked.measured("m")["pairs"]
    assert not checked.measured("m")["head"]["observations"]


@pytest.mark.parametrize(
    ("wrong", "status"),
    [("True", "known_failure"), (f"{NOTES}[0].stat().st_size > 9", "fail")],
    ids=["both", "head, by a way that nothing shows"],
)
def test_a_wrong_head_is_held_against_the_real_base(project, started, wrong, status):
    plant_outputs(project, f"-value if {wrong} else value")

    assert (check_prose(project).accuracies["m"], started()) == (status, {"base", "head"})


def test_a_head_that_goes_wrong_while_it_is_timed_is_red(project, started):
    methods = f"""
    runs = 0

    def launch(self):
        self.runs += 1
        self.real.launch()

    def outputs(self):
        is_wrong = self.runs > 2 and {NOTES}[0].stat().st_size > 9
        return {{name: -x if is_wrong else x for name, x in self.real.outputs().items()}}
    """
    plant(project, methods)

    assert check_prose(project).gate == ("fail", 1)


@pytest.mark.parametrize(
    ("fails", "verdict"), [("True", "review"), (f"{NOTES}[0].stat().st_size > 9", "fail")]
)
def test_a_head_that_fails_is_held_against_the_real_base(project, started, fails, verdict):
    plant(project, on_compile=f"assert not ({fails})")

    checked = check_prose(project)

    assert (checked.speeds["m"], checked.row("m")["verdict"]) == ("error", verdict)
