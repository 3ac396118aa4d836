"""`check` on pull requests that edit the engine: each side must run its own."""

import os

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.e2e import models
from tests.e2e.engines import copy_engine, plant, plant_outputs

ACCURACY_ONLY = ("--budget", "0")

BROKEN_ONNXRUNTIME = """
from unittest.mock import Mock

GraphOptimizationLevel, SessionOptions = Mock(), Mock

def get_available_providers():
    return ["CPUExecutionProvider"]

def InferenceSession(path, options, **settings):
    for thread in range(64):
        print(f"\\x1b[1;31m[E:onnxruntime] cannot pin thread {thread}\\x1b[m")
    raise RuntimeError(f"Load model from {path} failed")
"""


@pytest.fixture
def project(project):
    copy_engine(project)
    add_models(project, m=models.dense())
    return project


def add_models(project, **by_name):
    for name, model in by_name.items():
        project.write(f"{name}.onnx", model)
    entries = ({"name": name, "source": f"{name}.onnx"} for name in by_name)
    # A loaded test machine is too noisy for 3%.
    project.zoo(*entries, defaults={"threshold": "25%"})


def test_an_edit_that_changes_results_fails_accuracy(project):
    project.branch()
    plant_outputs(project, "value * np.float32(1.01)")

    checked = project.check(*ACCURACY_ONLY)

    assert checked.accuracies == {"m": "fail"}
    assert checked.gate == ("fail", 1)


def test_an_edit_that_only_adds_work_is_slower(project):
    project.branch()
    plant(project, "def launch(self): [self.real.launch() for _ in range(20)]")

    checked = project.check()

    assert (checked.speeds, checked.accuracies) == ({"m": "slower"}, {"m": "pass"})
    cause = checked.row("m")["speed"]["cause"]
    assert cause["suspects"] == [] and cause["between"] > 0
    assert "__init__.py: _plant" in cause["changed_code"]
    assert checked.gate == ("fail", 1)


def test_an_edit_to_the_readme_passes_and_leaves_no_bytecode_in_the_tree(project, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    project.branch()
    project.write("README.md", "Docs.")

    checked = project.check()

    case = checked.measured("m")
    assert case["base"]["fingerprint"] == case["head"]["fingerprint"] is not None
    assert checked.gate == ("pass", 0)
    assert not list(project.root.rglob("__pycache__"))


def test_a_worker_that_loaded_the_installed_engine_in_place_of_its_sides_is_refused(project):
    project.branch()
    (project.root / "engine/perfgate_engine/__init__.py").unlink()

    checked = project.check(*ACCURACY_ONLY)

    assert checked.speeds == {"m": "error"}
    assert "its worker loaded the engine installed in" in checked.row("m")["speed"]["reason"]
    assert checked.gate == ("fail", 1)


def test_work_that_ends_after_its_call_returns_is_timed_to_its_end(project):
    plant(
        project,
        """
        queued = 0

        def launch(self):
            self.queued += 1
            self.real.launch()

        def synchronize(self):
            time.sleep(0.005 * self.queued)
            self.queued = 0
        """,
    )

    assert project.check().row("m")["speed"]["rate_head"] <= 200


def test_a_tuner_that_would_pick_another_kernel_on_head_changes_no_verdict(project):
    plant(
        project,
        """
        def launch(self):
            time.sleep(sys.kernel_s)
            self.real.launch()
        """,
        on_compile="""
        from perfgate_engine.tuning.cache import Cache

        own_pick = b"0.012" if os.path.exists("README.md") else b"0.003"
        sys.kernel_s = float(Cache(options.get("cache_dir"), "tuning").settle("problem", own_pick))
        """,
    )
    project.branch()
    project.write("README.md", "Docs.")

    checked = project.check("--no-shortcut")

    assert (checked.speeds, checked.gate) == ({"m": "unchanged"}, ("pass", 0))


@pytest.mark.integration
def test_a_detectors_lost_scores_fail(project):
    scales = {"s": np.array([640] * 4 + [0.01] * 12, np.float32)}
    nodes = [helper.make_node("Mul", ["x", "s"], ["y"])]
    project.write("m.onnx", models.model(nodes, weights=scales))
    by_channels = {"name": "channels", "outputs": {"y": {"compare": "channels"}}}
    project.zoo({"name": "tensor"}, by_channels, defaults={"source": "m.onnx", "batch": 8})
    project.branch()
    plant_outputs(project, "value * (np.arange(16) < 4)")

    assert project.check(*ACCURACY_ONLY).accuracies == {"tensor": "fail", "channels": "fail"}


@pytest.mark.integration
def test_crashes_and_exhausted_memory_on_head_each_cost_one_row(project):
    names = ("crashes", "killed", "exhausts", "fine")
    add_models(project, **{name: models.dense() for name in names})
    project.branch()
    plant(
        project,
        on_compile="""
        name = pathlib.Path(model).stem
        if name == "crashes":
            os.kill(os.getpid(), signal.SIGSEGV)
        if name == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if name == "exhausts":
            np.empty(1 << 60, np.uint8)
        """,
    )

    checked = project.check(*ACCURACY_ONLY)

    reasons = {name: checked.row(name)["speed"]["reason"] for name in names}
    assert "Segmentation fault" in reasons["crashes"]
    assert "running out of memory" in reasons["killed"]
    assert "MemoryError" in reasons["exhausts"]
    assert [checked.speeds[name] for name in names[:3]] == ["error"] * 3
    assert checked.accuracies["fine"] == "pass"
    assert checked.gate == ("fail", 1)


def test_sides_that_do_not_fit_in_memory_together_load_in_turn(project, tmp_path):
    plant(
        project,
        on_compile=f"""
        import fcntl

        memory = os.open({str(tmp_path / "memory")!r}, os.O_CREAT | os.O_RDWR)
        try:
            fcntl.flock(memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MemoryError("the other side has it all") from None
        """,
    )
    project.zoo({"name": "m", "source": "m.onnx", "threshold": "90%"})

    checked = project.check()

    assert {pair["interleaved"] for pair in checked.measured("m")["pairs"]} == {False}
    assert (checked.speeds, checked.accuracies) == ({"m": "unchanged"}, {"m": "pass"})


def test_a_broken_reference_is_one_cause_shown_once_and_not_the_changes_fault(project, monkeypatch):
    add_models(project, **{f"m{seed}": models.dense(seed=seed) for seed in range(3)})
    broken = project.write("libraries/onnxruntime.py", BROKEN_ONNXRUNTIME)
    monkeypatch.setenv("PYTHONPATH", str(broken.parent), prepend=os.pathsep)

    checked = project.check(*ACCURACY_ONLY)

    assert list(checked.accuracies.values()) == ["unchecked"] * 3
    assert len({row["accuracy"]["failure"]["cause"] for row in checked.report["cases"]}) == 1
    assert checked.stdout.count("the reference failed") == 1
    assert checked.markdown.count("cannot pin thread") == 1
    assert "\x1b" not in checked.markdown
    assert checked.gate == ("review", 0)


@pytest.mark.integration
def test_a_failure_of_months_is_known_until_head_makes_it_worse(project):
    plant_outputs(project, "value * np.float32(1.01)")
    project.branch()
    project.write("README.md", "Docs.")
    assert project.check(*ACCURACY_ONLY).accuracies == {"m": "known_failure"}

    plant_outputs(project, "value * np.float32(1.01)")
    assert project.check(*ACCURACY_ONLY).accuracies == {"m": "fail"}


@pytest.mark.integration
def test_zeros_for_a_tiny_output_and_a_wrong_first_output_of_three_both_fail(project):
    add_models(project, tiny=models.dense(gain=1e-5), three=models.three_outputs())
    project.branch()
    plant_outputs(project, "np.zeros_like(value) if name in ('y', 'first') else value")

    assert project.check(*ACCURACY_ONLY).accuracies == {"tiny": "fail", "three": "fail"}


@pytest.mark.integration
def test_an_impossible_profile_on_the_base_is_not_the_changes_fault(project):
    find = helper.make_node("Unique", ["x"], ["places"])
    cast = helper.make_node("Cast", ["places"], ["y"], to=TensorProto.FLOAT)
    engine = project.root / "engine/perfgate_engine/__init__.py"
    sound = engine.read_text()
    plant(
        project,
        """
        def profile(self):
            return [type(each)(each.step, float("inf")) for each in self.real.profile()]
        """,
    )
    add_models(project, m=models.model([find, cast]))
    project.branch()
    engine.write_text(sound)

    checked = project.check()

    assert (checked.speeds, checked.gate) == ({"m": "no_baseline"}, ("review", 0))
    assert "profile cannot be right" in checked.row("m")["speed"]["reason"]
