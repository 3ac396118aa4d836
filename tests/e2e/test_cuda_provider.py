"""The `onnxruntime` backend on its real CUDA provider."""

import re

import pytest
from onnx import helper

from tests.e2e import models

pytestmark = pytest.mark.provider

ON_CUDA = {"backend": "onnxruntime", "source": "m.onnx", "options": {"provider": "cuda"}}
AS_GRAPH = {"provider": "cuda", "provider_options": {"enable_cuda_graph": 1}}


def test_fp32_is_not_rounded_to_tf32_unless_the_zoo_asks(folder):
    folder.write("m.onnx", models.dense(layers=4, width=512))
    rounded = {"provider": "cuda", "provider_options": {"use_tf32": 1}}
    defaults = ON_CUDA | {"batch": 256}
    folder.zoo({"name": "exact"}, {"name": "rounded", "options": rounded}, defaults=defaults)

    assert folder.perfgate("verify", "exact", "--target", "cuda").code == 0
    assert folder.perfgate("verify", "rounded", "--target", "cuda").code == 1


def test_an_operator_that_falls_to_the_cpu_is_named(folder):
    nodes = [helper.make_node("Relu", ["x"], ["h"]), helper.make_node("Hardmax", ["h"], ["y"])]
    folder.write("m.onnx", models.model(nodes))
    folder.zoo({"name": "m", "batch": 256}, defaults=ON_CUDA)

    verified = folder.perfgate("verify", "m", "--target", "cuda")

    assert verified.code == 2 and "leaves Hardmax to the CPU" in verified.stderr


@pytest.mark.parametrize("switch", [1, True, "1", 0])
def test_outputs_are_right_with_a_cuda_graph_or_without(folder, switch):
    folder.write("m.onnx", models.dense(layers=3))
    options = {"provider": "cuda", "provider_options": {"enable_cuda_graph": switch}}
    folder.zoo({"name": "m", "options": options}, defaults=ON_CUDA)

    verified = folder.perfgate("verify", "m", "--target", "cuda")

    assert verified.code == 0, verified


@pytest.mark.parametrize("options", [ON_CUDA["options"], AS_GRAPH], ids=["by node", "as graph"])
def test_a_model_that_grows_is_slower_in_its_new_nodes(project, options):
    project.write("m.onnx", models.dense(layers=4, width=1024))
    project.zoo({"name": "m", "batch": 1024, "options": options}, defaults=ON_CUDA)
    project.branch()
    project.write("m.onnx", models.dense(layers=8, width=1024))

    checked = project.check(target="cuda")

    assert checked.speeds == {"m": "slower"}
    assert checked.accuracies == {"m": "changed"}
    assert re.search(r"dense[4-7]", checked.markdown), checked.markdown
    assert checked.row("m")["speed"]["rate_head"] < 0.7 * checked.row("m")["speed"]["rate_base"]
