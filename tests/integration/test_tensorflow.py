"""TensorFlow's formats as sources, through the real tf2onnx."""

import sys
from pathlib import Path

import numpy as np
import pytest

from tests.integration.programs import ROOT, program, run

pytestmark = pytest.mark.integration

WRITER = Path(__file__).with_name("tensorflow_models.py")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The programs of an environment that has perfgate with its `tensorflow` extra."""
    home = tmp_path_factory.mktemp("tensorflow")
    run(program("uv"), "venv", "--python", sys.executable, home, cwd=ROOT)
    run("uv", "pip", "install", "--python", home, ".[tensorflow]", cwd=ROOT)
    return home / "bin"


def write_models(project, programs, seed):
    weights = np.random.default_rng(seed).standard_normal((16, 16), np.float32)
    np.save(project.root / "w.npy", weights)
    run(programs / "python", WRITER, cwd=project.root)


def test_each_format_is_verified_with_the_extra(programs, folder):
    write_models(folder, programs, seed=0)

    for path in ("frozen.pb", "net.tflite"):
        outcome = run(
            programs / "perfgate", "verify", "--tf", path, "--target=cpu", cwd=folder.root
        )
        assert outcome.stdout.splitlines()[-1].startswith("PASSED")


def test_each_side_converts_its_own_saved_model_in_its_interpreter(programs, project):
    write_models(project, programs, seed=0)
    python = str(programs / "python")
    project.zoo({"name": "net", "source": "saved", "backend": "onnxruntime", "python": python})
    project.branch()
    write_models(project, programs, seed=1)

    checked = project.check("--budget", 10)

    assert checked.accuracies == {"net": "changed"}
    assert checked.measured("net")["base"]["model_origin"] == "tracked"
