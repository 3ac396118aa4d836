"""The real OpenVINO with no glue, emx-onnx-cgen through its own `onnx.backend`, and tract."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from tests.e2e import models
from tests.integration.programs import ROOT, program, run

pytestmark = pytest.mark.integration

OLD, NEW = "2025.4.1", "2026.5.1"
TRACT = "0.23.9"

# What a faulty release would do, planted in the one that a side's `setup` installs.
PATCH = """
_compile = Core.compile_model

def _patched(self, path, *arguments):
    model = self.read_model(path)
    import openvino.opset13 as ops
    for node in [each for each in model.get_ops() if each.get_type_name() == "Tanh"]:
        x = node.input_value(0)
        new = {new}
        new.set_friendly_name(node.get_friendly_name())
        node.output(0).replace(new.output(0))
    return _compile(self, model, *arguments)

Core.compile_model = _patched
"""

# OpenVINO ignores a bf16 hint without AVX-512. With this, it at least rounds the weights.
HONOUR_BF16 = """
_compile = Core.compile_model

def _patched(self, path, device, options):
    model = self.read_model(path)
    import openvino.opset13 as ops
    for node in model.get_ops() if options["INFERENCE_PRECISION_HINT"] == "bf16" else ():
        if node.get_type_name() == "Constant":
            rounded = (node.data.view("uint32") + 0x8000 & 0xFFFF0000).view("float32")
            node.output(0).replace(ops.constant(rounded).output(0))
    return _compile(self, model, device, options)

Core.compile_model = _patched
"""
HAS_AVX512 = "avx512" in Path("/proc/cpuinfo").read_text()


@pytest.fixture(scope="module")
def uv(tmp_path_factory):
    """Its cache then has every package that the tests install."""
    folder = tmp_path_factory.mktemp("wheels")
    for version in (OLD, NEW):
        target = ("--python", sys.executable, "--target", folder / version)
        run(program("uv"), "pip", "install", *target, f"openvino=={version}", cwd=ROOT)
    return program("uv")


def network(width=256):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"], name="first"),
        helper.make_node("Tanh", ["a"], ["b"], name="squash"),
        helper.make_node("MatMul", ["b", "w"], ["y"], name="second"),
    ]
    weights = np.random.default_rng(0).standard_normal((width, width), np.float32) / width**0.5
    model = models.model(nodes, weights={"w": weights}, shape=(32, width))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, (32, width)))
    return model


def set_up(project, uv, backend, requirement, **keys):
    """Each side installs what it pins, and adds patch.py to OpenVINO."""
    patch = "for f in .venv/lib/*/site-packages/openvino/__init__.py; do cat $f patch.py > new"
    setup = [
        [uv, "venv", "--quiet", "--python", sys.executable],
        [uv, "pip", "install", "--quiet", "--python", ".venv", "-r", "requirements.txt"],
        *[["sh", "-c", f"{patch} && mv new $f; done"]] * (backend == "openvino"),
    ]
    project.write("m.onnx", network())
    project.write("patch.py", "")
    project.write("requirements.txt", requirement)
    entry = {"name": "m", "source": "m.onnx", "batch": 32, "threshold": "25%", **keys}
    project.zoo(entry | {"backend": backend}, setup=setup, python=".venv/bin/python")


@pytest.fixture
def openvino(project, uv):
    set_up(project, uv, "openvino", f"openvino=={NEW}")
    project.branch()
    return project


def test_a_change_to_the_docs_is_green_and_the_same_code(openvino):
    openvino.write("README.md", "Notes.")

    result = openvino.check()

    assert result.gate == ("pass", 0)
    assert result.row("m")["speed"]["identical"]


def test_a_change_of_version_names_both(openvino):
    openvino.write("requirements.txt", f"openvino=={OLD}")

    result = openvino.check("--budget", 0)

    assert f"openvino {OLD} on head, and with openvino {NEW} on the base" in result.markdown
    assert result.accuracies == {"m": "pass"}
    assert result.measured("m")["head"]["fingerprint"] is None


def test_a_bf16_hint_is_red_on_accuracy(project, uv):
    def with_hint(hint):
        options = {"INFERENCE_PRECISION_HINT": hint}
        set_up(project, uv, "openvino", f"openvino=={NEW}", options=options)
        project.write("patch.py", "" if HAS_AVX512 else HONOUR_BF16)

    with_hint("f32")
    project.branch()
    with_hint("bf16")

    result = project.check("--budget", 0)

    assert (result.accuracies, result.gate) == ({"m": "fail"}, ("fail", 1))
    (error,) = result.row("m")["accuracy"]["errors"]
    assert 2**-10 < error["l2"] < 2**-6, "about one rounding to bf16's eight bits"


def test_a_wrong_operator_is_named_by_its_node(openvino):
    openvino.write("patch.py", PATCH.format(new="ops.softsign(x)"))

    fault = openvino.check("--budget", 0).measured("m")["fault_search"]["fault"]

    assert (fault["node"], fault["operator"]) == ("squash", "Tanh")
    verify = ("verify", "reproducer", "--target", "cpu", "--zoo", fault["reproducer"])
    assert openvino.perfgate(*verify).code == 1


def test_a_slower_kernel_is_named(openvino):
    many = "ops.tile(ops.unsqueeze(x, 0), [200, 1, 1])"
    openvino.write("patch.py", PATCH.format(new=f"ops.reduce_max(ops.tanh({many}), [0])"))

    result = openvino.check()

    assert (result.speeds, result.accuracies) == ({"m": "slower"}, {"m": "pass"})
    assert "squash" in str(result.measured("m")["slowdown"]["suspects"])


def test_another_engines_own_onnx_backend_is_gated(project, uv):
    set_up(project, uv, {"module": "emx_onnx_cgen.onnx_backend"}, "emx-onnx-cgen==1.4.0")
    project.write("m.onnx", network(width=16))
    project.branch()
    project.write("README.md", "Notes.")

    result = project.check("--budget", 0)

    head = result.measured("m")["head"]
    assert (head["failure"], head["runtime"]) == (None, "emx_onnx_cgen 1.4.0")
    assert result.accuracies == {"m": "pass"}


def test_the_backend_that_contributing_adds_is_one_file_and_one_line(project, tmp_path):
    section = (ROOT / "CONTRIBUTING.md").read_text().partition("## Add a backend")[2]
    file, code = re.search(r"Write `bot/(.+?)`:\s+```python\n(.*?)```", section, re.S).groups()
    line, table = re.search(r"Add `(.+?)` to `BY_WORD` in `bot/(.+?)`", section).groups()
    site = tmp_path / "site"
    target = ("--python", sys.executable, "--target", site, "--no-deps")
    run(program("uv"), "pip", "install", *target, f"tract=={TRACT}", cwd=ROOT)
    shutil.copytree(ROOT / "bot/perfgate", site / "perfgate")
    (site / file).write_text(code)
    start = '    "engine": EngineSpec(),'
    (site / table).write_text((site / table).read_text().replace(start, start + line))
    project.write("m.onnx", network())
    project.zoo({"name": "m", "source": "m.onnx", "batch": 32, "backend": "tract"})

    check = (sys.executable, "-m", "perfgate", "check", "--target", "cpu")
    result = project.with_report(run(*check, cwd=project.root, PYTHONPATH=str(site)))

    assert (result.accuracies, result.speeds) == ({"m": "pass"}, {"m": "unchanged"})
    assert result.measured("m")["head"]["runtime"] == f"tract {TRACT}"
