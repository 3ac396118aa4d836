"""`sweep`: drift from the pinned baseline, and accuracy on further inputs."""

import onnx.parser
import pytest

from tests.e2e.engines import copy_engine, plant, plant_outputs
from tests.e2e.models import dense
from tests.e2e.project import scripted

SAME_AS_INPUT = """
import sys
import numpy as np

np.savez(sys.argv[2], y=np.load(sys.argv[1])["x"])
print('{"latency_ms": 1}')
"""


def sweep(project, *arguments):
    return project.with_report(
        project.perfgate("sweep", "--target", "cpu", "--soak", 0, *arguments)
    )


def pin(project):
    assert project.perfgate("baseline", "refresh", "--target", "cpu").code == 0


def test_ten_small_losses_add_up_to_an_alarm(project):
    project.zoo(scripted("a", 1), scripted("b", 1))
    pinned = project.commit()
    pin(project)
    assert sweep(project).gate == ("pass", 0)
    for merge in range(1, 11):
        project.zoo(scripted("a", 1.01**merge), scripted("b", 1))
        project.commit()
    assert project.check("--base", "HEAD~").gate == ("pass", 0)

    swept = sweep(project)

    assert (swept.speeds, swept.gate) == ({"a": "slower", "b": "unchanged"}, ("fail", 1))
    assert swept.row("a")["speed"]["change"] == pytest.approx(1.01**-10 - 1)
    assert f"Rate old ({pinned[:7]})" in swept.markdown
    assert "new: a-b1-fp32 (slower)" in swept.stdout
    assert "-9.5%" in project.perfgate("baseline", "show").stdout
    assert "nothing changed" in sweep(project).stdout
    pin(project)
    assert "recovered: a-b1-fp32 (slower)" in sweep(project).stdout


def test_outside_git_a_sweep_compares_with_the_pinned_rate(folder):
    folder.zoo(scripted("a", 1))
    assert sweep(folder, "--strict").gate == ("review", 1)
    pin(folder)
    folder.zoo(scripted("a", 1.1))
    assert sweep(folder).speeds == {"a": "slower"}


def test_other_work_than_the_pinned_is_no_drift(project):
    project.zoo(scripted("a", 1))
    project.commit()
    pin(project)
    project.zoo(scripted("a", 2, threads=2))

    swept = sweep(project)

    assert swept.speeds == {"a": "no_baseline"}
    assert "Not recorded" in swept.stdout


def test_a_fault_on_edge_inputs_is_found_by_the_sweep_alone(project):
    copy_engine(project)
    plant(
        project,
        """
        def outputs(self):
            found = self.real.outputs()
            return {name: y if y.any() else y * np.nan for name, y in found.items()}
        """,
    )
    project.write("net.onnx", dense())
    project.zoo({"name": "net", "source": "net.onnx"})
    project.commit()

    swept = sweep(project)

    checks = swept.measured("net")["head"]["accuracy"]
    labels = {"seed 0", "seed 1", "seed 2", "zeros", "extremes", "large values"}
    assert {check["inputs"].split(",")[0] for check in checks} == labels
    assert [check["inputs"] for check in checks if check["errors"][0]["problem"]] == ["zeros"]
    assert swept.row("net")["accuracy"]["reason"].endswith("on zeros")
    assert swept.gate == ("fail", 1)


@pytest.mark.parametrize(("offset", "accuracy"), [(1e-4, "pass"), (1e-2, "fail")])
def test_inputs_on_which_the_model_magnifies_rounding_excuse_only_so_much(folder, offset, accuracy):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 18]>
        steep (float[64] x) => (float[64] y) <float slope = {100}> {
            scaled = Mul (x, slope)
            step = Sigmoid (scaled)
            y = Add (step, x)
        }""")
    copy_engine(folder)
    plant_outputs(folder, f"value + np.float32({offset} * (value == 0.5).all())")
    folder.write("steep.onnx", model)
    folder.zoo({"name": "steep", "source": "steep.onnx"})

    swept = sweep(folder)

    assert swept.accuracies == {"steep": accuracy}
    assert ("is not judged on zeros" in swept.markdown) == (accuracy == "pass")


def test_a_reference_that_breaks_on_one_set_of_inputs_still_checks_the_others(folder):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 18]>
        picky (float[8] x) => (float[8] y) <float[1] row = {1}, float tiny = {1e-9}> {
            size = ReduceL1 (x)
            vanishes = Less (size, tiny)
            index = Cast <to = 7> (vanishes)
            one = Gather (row, index)
            y = Mul (x, one)
        }""")
    folder.write("picky.onnx", model)
    folder.write("same.py", SAME_AS_INPUT)
    command = ["{python}", "same.py", "{inputs}", "{outputs}"]
    folder.zoo({"name": "picky", "source": "picky.onnx", "backend": {"command": command}})

    checks = sweep(folder).measured("picky")["head"]["accuracy"]

    assert [check["inputs"] for check in checks if check["reference_failure"]] == ["zeros"]
    assert len([check for check in checks if check["errors"]]) == 6


def test_a_known_failure_that_the_last_sweep_lacked_needs_a_look(project):
    exact = {"name": "net", "source": "net.onnx", "threshold": "90%", "tolerance": {"l2": 1e-5}}
    project.write("net.onnx", dense())
    project.zoo(scripted("other", 1))
    project.commit()
    sweep(project)
    project.zoo({**exact, "precision": "bf16"})
    project.commit()
    checked = project.check()
    assert (checked.accuracies, checked.gate) == ({"net": "known_failure"}, ("review", 0))
