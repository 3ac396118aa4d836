"""Sides that build themselves: `setup`, `python`, command sources and `reference`."""

import sys
import venv
from pathlib import Path

import numpy
import onnxruntime
import pytest

from tests.e2e import models
from tests.e2e.project import scripted


def sh(script):
    return ["sh", "-c", script]


def test_a_build_sees_its_own_commit_and_no_token(project, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_TOKEN", "a-secret-value")
    monkeypatch.setenv("PERFGATE_EXAMPLE_COM_TOKEN", "another-secret")
    log = tmp_path / "seen"
    project.zoo(scripted("m", 1, setup=[sh(f"(git describe --tags; env) >> '{log}'")]))
    project.branch()
    project.git("tag", "old")
    project.write("new", "")
    project.commit()

    assert project.check().gate == ("pass", 0)
    assert "old\n" in log.read_text() and "old-1-g" in log.read_text()
    assert "secret" not in log.read_text()


def test_a_failed_build_is_one_error_with_the_end_of_its_log(project):
    build = [["sh", "build.sh"]]
    project.write("build.sh", "")
    project.zoo(scripted("a", 1, setup=build), scripted("b", 1, setup=build), scripted("c", 1))
    project.branch()
    project.write("build.sh", "seq 99999; echo linking engine; echo 'error: no symbol' >&2; exit 2")

    result = project.check()

    assert result.gate == ("fail", 1)
    assert result.speeds == {"a": "error", "b": "error", "c": "unchanged"}
    assert "exited with status 2: error: no symbol" in result.row("a")["speed"]["reason"]
    assert result.markdown.count("linking engine") == 1
    assert result.stderr.count("Running the head's setup") == 1


def test_a_model_that_setup_writes_is_the_sides_own_and_any_other_is_not(project):
    def entry(name):
        return {"name": name, "source": name, "backend": {"command": ["cat", "{model}"]}}

    project.write(".gitignore", "pulled\nstray")
    project.write("remote", '{"latency_ms": 1}')
    project.write("stray", '{"latency_ms": 1}')
    project.zoo(entry("pulled"), entry("stray"), setup=[["cp", "remote", "pulled"]])
    project.branch()
    project.write("remote", '{"latency_ms": 2}')

    assert project.check().speeds == {"pulled": "slower", "stray": "no_baseline"}


def test_a_ruined_export_fails_against_a_reference_that_it_cannot_drop(project):
    def zoo(**keys):
        copy = {"name": "copy", "source": {"command": ["sh", "export.sh", "{model}"]}, **keys}
        original = {"name": "original", "source": "good.onnx"}
        project.zoo(original, copy, defaults={"backend": "onnxruntime"})

    project.write("good.onnx", models.dense())
    project.write("bad.onnx", models.dense(seed=1))
    project.write("export.sh", 'cp good.onnx "$1"')
    zoo(reference="original")
    project.branch()
    project.write("export.sh", 'cp bad.onnx "$1"')
    zoo()

    result = project.check("--model", "copy", "--budget", "0")

    assert result.accuracies == {"copy": "fail"}
    assert "takes original away as the reference of copy" in result.markdown


@pytest.fixture
def bare_python(tmp_path):
    """An environment with NumPy and ONNX Runtime, and nothing else."""
    venv.create(tmp_path / "bare", symlinks=True)
    (packages,) = (tmp_path / "bare").glob("lib/*/site-packages")
    for module in (numpy, onnxruntime):
        for folder in Path(module.__file__).parents[1].glob(f"{module.__name__}*"):
            (packages / folder.name).symlink_to(folder)
    return tmp_path / "bare/bin/python"


def test_a_sides_interpreter_needs_only_numpy_and_its_runtime(folder, bare_python):
    (packages,) = bare_python.parents[1].glob("lib/*/site-packages")
    (packages / "mark.pth").write_text("import os; open(f'{os.getpid()}.used', 'w')")
    folder.write("m.onnx", models.dense())
    folder.zoo(
        {"name": "own", "python": str(bare_python)},
        {"name": "absent", "python": ".venv/bin/python"},
        {"name": "empty", "python": sys.executable, "env": {"PYTHONHOME": "/nowhere"}},
        defaults={"backend": "onnxruntime", "source": "m.onnx"},
    )

    result = folder.check("--budget", "0")

    assert result.accuracies["own"] == "pass"
    assert len(list(folder.root.glob("*.used"))) == 2  # a worker for each side
    assert f"Run with onnxruntime {onnxruntime.__version__}: own" in result.stdout
    assert "no interpreter .venv/bin/python" in result.row("absent")["speed"]["reason"]
    assert "cannot run a worker" in result.row("empty")["speed"]["reason"]
