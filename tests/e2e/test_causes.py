"""`check` names the cause of a red row, and measures only what an edit can reach."""

import json
import shlex

import numpy as np
import onnx
import pytest
from onnx.helper import make_node as node

from benchmarks.changed_only import POOL_EDITS, SLOW_EXECUTOR
from benchmarks.planted_faults import FAULTS
from benchmarks.scratch_project import Edit
from benchmarks.slowdowns.kinds import KINDS
from tests.e2e import models
from tests.e2e.engines import copy_engine, plant, plant_outputs
from tests.e2e.project import Outcome, shell

ACCURACY_ONLY = ("--budget", "0")


def cnn():
    nodes = [
        node("Conv", ["x", "w", "b"], ["a"], name="first conv", pads=[1] * 4),
        node("Tanh", ["a"], ["t"], name="tanh"),
        node("Conv", ["t", "w", "b"], ["c"], name="second conv", pads=[1] * 4),
        node("Add", ["c", "t"], ["s"], name="residual"),
        node("MaxPool", ["s"], ["p"], name="pool", kernel_shape=[2, 2]),
        node("Neg", ["p"], ["y"], name="last"),
    ]
    draw = np.random.default_rng(0).standard_normal
    weights = {"w": draw((8, 8, 3, 3), np.float32) / 8, "b": draw(8, np.float32)}
    return models.model(nodes, weights=weights, shape=("batch", 8, 6, 6))


def start(project, defaults=None, **by_name):
    for name, model in by_name.items():
        project.write(f"{name}.onnx", model)
    entries = ({"name": name, "source": f"{name}.onnx"} for name in by_name)
    # A loaded test machine is too noisy for 3%.
    project.zoo(*entries, defaults={"threshold": "25%", **(defaults or {})})
    project.branch()


@pytest.fixture
def engine(project):
    copy_engine(project)
    return project


def test_the_benchmarks_edits_still_fit_the_engine(engine):
    edits = [*(fault.edit for fault in FAULTS.values()), *POOL_EDITS.values()]
    edits += [kind.edit for kind in KINDS.values() if isinstance(kind.edit, Edit)]
    for edit in (*edits, *SLOW_EXECUTOR.values()):
        source = (engine.root / "engine/perfgate_engine" / edit.file).read_text()
        assert source.count(edit.old) == 1, edit


@pytest.mark.integration
def test_the_first_wrong_node_is_named_and_its_command_reproduces_it(engine, tmp_path):
    start(engine, cnn=cnn())
    FAULTS["pool-skips-a-cell"].edit.apply(engine.root)

    outcome = engine.perfgate("check", "--target", "cpu", "--out", tmp_path / "o", *ACCURACY_ONLY)

    assert "Node pool (MaxPool) is the first that is wrong" in outcome.stdout
    small = onnx.load(tmp_path / "o/reproducers/cnn-b1-fp32/model.onnx")
    assert [each.name for each in small.graph.node] == ["pool"]
    lines = (tmp_path / "o/report.md").read_text().splitlines()
    (command,) = (line for line in lines if line.startswith("perfgate verify"))
    again = engine.perfgate(*shlex.split(command)[1:])
    assert (again.code, "output p has L2 error" in again.stdout) == (1, True)


@pytest.mark.integration
def test_a_fault_that_shows_only_when_fused_names_the_step(engine):
    start(engine, cnn=cnn())
    FAULTS["residual-dropped"].edit.apply(engine.root)

    fault = engine.check(*ACCURACY_ONLY).row("cnn")["accuracy"]["cause"]["fault"]

    assert fault["nodes"] == ["second conv", "residual"]
    assert fault["fused_step"].startswith("conv") and "add" in fault["fused_step"]


@pytest.mark.integration
def test_an_interruption_of_the_search_leaves_the_verdict(engine):
    start(engine, m=models.dense())
    plant_outputs(engine, "2 * value")
    plant(engine, on_compile="if 'cut.onnx' in model: os.kill(os.getppid(), signal.SIGTERM)")

    process = engine.spawn("check", "--target", "cpu", *ACCURACY_ONLY)
    streams = process.communicate()

    checked = engine.with_report(Outcome(process.returncode, *streams))
    assert (checked.gate, checked.run["state"]) == (("fail", 1), "complete")
    assert (checked.accuracies, checked.row("m")["accuracy"]["cause"]) == ({"m": "fail"}, None)


@pytest.mark.integration
def test_a_failure_of_the_search_leaves_the_verdict_and_says_what_stopped_it(engine):
    start(engine, m=models.dense())
    plant_outputs(engine, "2 * value")
    remove_scratch = "__import__('shutil').rmtree(os.environ['TMPDIR'], ignore_errors=True)"
    plant(engine, on_compile=f"if 'cut.onnx' in model: {remove_scratch}")

    checked = engine.check(*ACCURACY_ONLY)

    assert (checked.gate, checked.accuracies) == (("fail", 1), {"m": "fail"})
    assert "No such file" in checked.row("m")["accuracy"]["cause"]["obstacle"]


@pytest.mark.integration
def test_a_slow_pooling_kernel_is_named_and_other_models_get_one_pair(engine):
    start(engine, {"threshold": "60%", "accuracy": False}, cnn=cnn(), dense=models.dense())
    sleep = "        __import__('time').sleep(0.02)\n"
    loop = "        for tap in others:\n"
    Edit("ops/window.py", loop, sleep + loop).apply(engine.root)

    checked = engine.check()

    assert checked.speeds == {"cnn": "slower", "dense": "unchanged"}
    assert [checked.row("dense")["speed"][key] for key in ("identical", "pairs")] == [True, 1]
    cause = checked.row("cnn")["speed"]["cause"]
    assert cause["suspects"][0]["nodes"] == ["pool"]
    assert cause["changed_code"] == ["ops/window.py: Pool.evaluate"]


def test_a_pass_that_changes_the_plan_counts_though_it_runs_only_while_compiling(engine):
    start(engine, {"thresholds": {"steps": "0%"}}, cnn=cnn())
    Edit("plan/anchors.py", "MAX_RESULT_NODES = 40", "MAX_RESULT_NODES = 1").apply(engine.root)

    checked = engine.check(*ACCURACY_ONLY)

    case = checked.measured("cnn")
    assert case["base"]["fingerprint"] != case["head"]["fingerprint"]
    assert (checked.gate, "past its limit on step count" in checked.markdown) == (("fail", 1), True)


def test_onnx_runtimes_profiler_names_an_added_node(project):
    def model(operator):
        nodes = [node(operator, ["x"], ["a"], name=operator), node("Neg", ["a"], ["y"], name="neg")]
        return models.model(nodes, shape=("batch", 1 << 16))

    start(project, {"backend": "onnxruntime", "accuracy": False}, m=model("Identity"))
    project.write("m.onnx", model("Atanh"))

    (first, *_) = project.check().row("m")["speed"]["cause"]["suspects"]

    assert (first["change"], first["nodes"]) == ("added_node", ["Atanh"])


def test_a_commands_own_step_times_are_compared(project):
    def prints(decode_ms):
        line = {"latency_ms": 3 + decode_ms, "steps": {"encode": 2, "decode": decode_ms}}
        project.write("times.json", json.dumps(line))

    project.zoo(shell("theirs", "cat times.json"))
    prints(1)
    project.branch()
    prints(2)

    checked = project.check()

    assert "| 100% | 1 ms | 2 ms | `decode` |" in checked.markdown


def test_a_quantised_file_that_rounds_differently_passes_by_default(engine):
    nodes = [
        node("QuantizeLinear", ["x", "scale"], ["q"]),
        node("DequantizeLinear", ["q", "scale"], ["y"]),
    ]
    engine.write("q.onnx", models.model(nodes, weights={"scale": np.float32(0.01)}))
    Edit("ops/pointwise.py", "np.rint", "np.floor").apply(engine.root)

    assert engine.perfgate("verify", "q.onnx", "--target", "cpu").code == 0
