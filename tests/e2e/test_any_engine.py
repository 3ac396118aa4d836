"""Other people's engines, as a module, a served program and a command."""

import json
from pathlib import Path

import pytest
from onnx import helper

from tests.e2e import models
from tests.e2e.cards import needs_compiler
from tests.e2e.project import prints

ADAPTER = Path(__file__).parents[2] / "examples/serve/adapter.c"

ENGINE = """
import time

import numpy as np

__version__ = "1.0"
OPERATORS = {"Tanh": np.tanh, "Neg": np.negative, "Abs": np.abs}


class Prepared:
    def __init__(self, graph):
        self.graph = graph

    def run(self, inputs):
        values = dict(zip((each.name for each in self.graph.input), inputs))
        self.steps = []
        for node in self.graph.node:
            started = time.perf_counter()
            values[node.output[0]] = OPERATORS[node.op_type](values[node.input[0]])
            ms = (time.perf_counter() - started) * 1e3
            self.steps.append({"node": node.name, "operator": node.op_type, "ms": ms})
        return [values[each.name] for each in self.graph.output]

    def profile(self, inputs):
        self.run(inputs)
        return self.steps


def prepare(model, device, **options):
    print("compiling for", device)
    return Prepared(model.graph)
"""

RUN_ONCE = """
import sys

import numpy as np
import onnx

import toy

model, inputs, outputs = sys.argv[1:]
prepared = toy.prepare(onnx.load(model), "CPU")
np.savez(outputs, *prepared.run([np.load(inputs)[each.name] for each in prepared.graph.input]))
"""

MODULE = {"module": "toy"}
IN_PLACE = "lambda x: np.abs(x, out=x)"


def chain(*operators):
    names = ["x", *operators[:-1], "y"]
    nodes = [
        helper.make_node(operator, [names[i]], [names[i + 1]], name=operator.lower())
        for i, operator in enumerate(operators)
    ]
    return models.model(nodes, shape=("batch", 4096))


@pytest.fixture
def toy(project):
    project.write("m.onnx", chain("Neg", "Tanh", "Abs"))
    project.write("toy.py", ENGINE)
    project.zoo({"name": "m", "source": "m.onnx", "backend": MODULE, "threshold": "50%"})
    return project


def test_a_module_that_did_not_change_is_the_same_code(toy):
    toy.branch()
    toy.write("README.md", "How to run it.")
    toy.write("tests/test_speed.py", "assert True")

    result = toy.check()

    assert result.gate == ("pass", 0)
    assert result.row("m")["speed"]["identical"]
    assert result.accuracies == {"m": "pass"}
    assert "Run with toy 1.0" in result.markdown


@pytest.mark.parametrize(
    ("code", "file"),
    [
        ("import kernels.fast", "kernels/fast.py"),
        ("open('tuning.md').read()", "tuning.md"),
        ("import glob; [open(each).read() for each in glob.glob('*.json')]", "tiles.json"),
        ("def later(): import tools.late", "tools/late.py"),
    ],
)
def test_a_change_that_a_module_may_meet_is_never_the_same_code(toy, code, file):
    toy.write("toy.py", f"{ENGINE}\n{code}")
    toy.write(file, "1")
    toy.branch()
    toy.write(file, "2")

    measured = toy.check("--budget", 0).measured("m")

    base, head = measured["base"], measured["head"]
    assert (base["failure"], head["failure"]) == (None, None)
    assert head["fingerprint"] is None or head["fingerprint"] != base["fingerprint"]


def test_a_modules_slow_operator_is_named_with_both_versions(toy):
    toy.branch()
    slow = "OPERATORS['Tanh'] = lambda x: time.sleep(0.002) or np.tanh(x)\n__version__ = '1.1'"
    toy.write("toy.py", ENGINE + slow)

    result = toy.check()

    slowdown = result.measured("m")["slowdown"]
    assert result.speeds == {"m": "slower"}
    assert slowdown["suspects"][0]["nodes"] == ["tanh"]
    assert slowdown["changed_code"] == ["toy.py"]
    assert "Run with toy 1.1 on head, and with toy 1.0 on the base" in result.markdown


@pytest.mark.parametrize(
    "backend",
    [
        MODULE,
        {
            "command": ["sh", "-c", prints(1)],
            "accuracy_command": ["{python}", "run_once.py", "{model}", "{inputs}", "{outputs}"],
            "version_command": ["echo", "toy 1.0"],
        },
    ],
    ids=["module", "command"],
)
@pytest.mark.integration
def test_a_wrong_operator_is_named_and_can_be_reproduced(toy, backend):
    toy.write("run_once.py", RUN_ONCE)
    toy.zoo({"name": "m", "source": "m.onnx", "backend": backend})
    toy.branch()
    toy.write("toy.py", ENGINE + "OPERATORS['Tanh'] = np.sin")

    measured = toy.check("--budget", 0).measured("m")

    fault = measured["fault_search"]["fault"]
    assert (fault["node"], measured["head"]["runtime"]) == ("tanh", "toy 1.0")
    verify = ("verify", "reproducer", "--target", "cpu", "--zoo", fault["reproducer"])
    assert toy.perfgate(*verify).code == 1
    toy.write("toy.py", ENGINE)
    assert toy.perfgate(*verify).code == 0


@pytest.mark.integration
def test_a_broken_backend_costs_its_own_row_and_gives_the_cause(folder):
    def served(script):
        return {"backend": {"serve": ["sh", "-c", script]}}

    def module(name, body):
        folder.write(f"{name}.py", f"{ENGINE}\nPrepared.run = lambda self, inputs: {body}")
        return {"backend": {"module": name}}

    answer = """while read _; do echo '{"error": "", "runs": %s, "outputs": %s}'; done"""
    short = json.dumps([{"type": "float32", "shape": [4], "file": "/dev/null"}])
    broken = {
        "run gave None": module("nothing", "None"),
        "run gave 2 outputs": module("doubled", "inputs * 2"),
        "cannot import the backend": {"backend": {"module": "absent"}},
        "nothing tells toy to compute in fp16": {"backend": MODULE, "precision": "fp16"},
        "cannot start ./absent": {"backend": {"serve": ["./absent"]}},
        "timed out after 3 s; end each answer with a newline, and flush stdout": (
            served("while read _; do printf {}; done") | {"timeout": 3}
        ),
        "status 1: no licence": module("exits", "__import__('sys').exit('no licence')"),
        "status 2 during `version`: bad opset": served("echo bad opset >&2; exit 2"),
        "'absent'; install what the backend imports": {"backend": {"module": "needy"}},
        "data type 'FP32' not understood": served(answer % (1, short.replace("float32", "FP32"))),
        "crashed": served("kill -s SEGV $$"),
        "answered `version` with 'Welcome'": served("echo Welcome; cat"),
        "could not `version`: no licence": served("""echo '{"error": "no licence"}'; cat"""),
        "asked for 1 runs, and said 0": served(answer % (0, "[]")),
        "has 0 bytes": served(answer % (1, short)),
    }
    folder.write("m.onnx", chain("Tanh"))
    folder.write("toy.py", ENGINE)
    folder.write("needy.py", "import absent")
    rows = [{"name": f"row{i}", **keys} for i, keys in enumerate(broken.values())]
    folder.zoo(*rows, {"name": "sound", "backend": MODULE}, defaults={"source": "m.onnx"})

    result = folder.check("--budget", 0)

    for row, cause in zip(rows, broken, strict=True):
        assert cause in result.measured(row["name"])["head"]["failure"]["cause"]
    assert result.accuracies["sound"] == "pass"


@pytest.mark.integration
def test_the_log_of_a_module_that_hangs_shows_where(folder):
    hang = "def stuck_kernel(x):\n    while True: pass\nOPERATORS['Tanh'] = stuck_kernel"
    folder.write("m.onnx", chain("Tanh"))
    folder.write("toy.py", f"{ENGINE}\n{hang}\ndef version(): pass")
    folder.zoo({"name": "m", "source": "m.onnx", "backend": MODULE, "timeout": 8})

    result = folder.check("--budget", 0)

    head = result.measured("m")["head"]
    assert (head["failure"]["cause"], head["runtime"]) == ("timed out after 8 s", "toy 1.0")
    assert "in stuck_kernel" in result.markdown


@pytest.mark.integration
def test_the_c_adapter_is_built_and_gated(project):
    source = ADAPTER.read_text()
    project.write("m.onnx", chain("Tanh"))
    project.write("adapter.c", source)
    entry = {"name": "m", "source": "m.onnx", "backend": {"serve": ["./adapter"]}}
    build = ["cc", "-O2", "-Wall", "-Werror", "adapter.c", "-o", "adapter", "-lm"]
    project.zoo(entry | {"threshold": "50%"}, setup=[build])
    project.branch()

    project.write("README.md", "Notes.")
    same = project.check()
    assert same.gate == ("pass", 0) and same.row("m")["speed"]["identical"]
    assert same.measured("m")["head"]["runtime"] == "tanh-engine 1.0"

    project.write("adapter.c", source.replace("tanhf(x[i]);", "sinf(x[i]);\n  usleep(2000);"))
    changed = project.check()
    assert (changed.speeds, changed.accuracies) == ({"m": "slower"}, {"m": "fail"})
    assert changed.measured("m")["fault_search"]["fault"]["node"] == "tanh"


@pytest.mark.integration
def test_bench_sets_a_models_backends_side_by_side(folder):
    command = {"command": ["sh", "-c", prints(4)]}
    folder.write("m.onnx", chain("Tanh"))
    folder.write("toy.py", ENGINE)
    folder.zoo({"name": "m", "source": "m.onnx", "backend": [command, MODULE]})

    outcome = folder.perfgate("bench", "m", "--target", "cpu")

    *_, first, second = (line.split() for line in outcome.stdout.splitlines())
    assert first == ["m-b1-fp32", "command", "250.0", "1.00"]
    assert second[:3] == ["m-b1-fp32-toy", "toy", "1.0"]
    assert float(second[4]) == pytest.approx(float(second[3].replace(",", "")) / 250, rel=0.01)


@pytest.mark.integration
@pytest.mark.parametrize(("base", "status"), [("np.abs", "fail"), (IN_PLACE, "known_failure")])
def test_a_module_may_not_overwrite_its_callers_input(toy, base, status):
    toy.write("m.onnx", chain("Abs", "Tanh"))
    toy.write("toy.py", f"{ENGINE}OPERATORS['Abs'] = {base}")
    toy.branch()
    toy.write("toy.py", f"{ENGINE}OPERATORS['Abs'] = {IN_PLACE}  # quicker")

    result = toy.check()

    assert result.accuracies == {"m": status}
    assert "output y was made by overwriting input x" in result.row("m")["accuracy"]["reason"]


@pytest.mark.integration
@needs_compiler
def test_a_served_program_whose_code_changed_harmlessly_stays_right(project):
    source, served = ADAPTER.read_text(), {"serve": ["./adapter"]}
    project.write("m.onnx", chain("Tanh"))
    project.write("adapter.c", source)
    entry = {"name": "m", "source": "m.onnx", "backend": served, "threshold": "50%"}
    project.zoo(entry, setup=[["cc", "-O2", "adapter.c", "-o", "adapter", "-lm"]])
    project.branch()
    project.write("adapter.c", f"{source}\nint unused = 1;\n")

    result = project.check()

    checked = {each["inputs"] for each in result.measured("m")["head"]["accuracy"]}
    assert result.accuracies == {"m": "pass"}
    assert {"seed 0, once it was timed", "seed 0, in a soak", "seed 1, after a soak"} <= checked
