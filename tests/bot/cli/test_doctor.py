"""`perfgate doctor`."""

import os

import pytest

from perfgate.upkeep.doctor import examine_machine
from tests.e2e.engines import copy_engine, plant
from tests.e2e.project import scripted


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def findings(outcome):
    rows = (line.split(None, 2) for line in outcome.stdout.splitlines() if line[0] != " ")
    return {subject: f"{state}: {detail}" for state, subject, detail in rows}


def test_a_sound_machine_passes_though_it_has_no_gpu(project):
    project.zoo(scripted("model", "{batch}", batch=[1, 2]))
    base = project.branch()

    outcome = project.perfgate("doctor")

    found = findings(outcome)
    assert outcome.code == 0
    assert found["git"] == f"ok: the base is {base[:7]} Base"
    assert found["zoo"] == "ok: models.yaml runs 2 cases by default"
    assert found["cpu"].startswith("ok: a small model agrees with ONNX Runtime")
    assert found["cuda"].startswith("absent: no NVIDIA device")


def test_the_engines_tuning_is_not_shown(folder, monkeypatch):
    copy_engine(folder)
    mark = folder.root / "tuned"
    plant(folder, on_compile=f"options['on_tuning']('trying'); pathlib.Path('{mark}').touch()")
    monkeypatch.setenv("PYTHONPATH", str(folder.root / "engine"))

    outcome = folder.perfgate("doctor")

    assert mark.exists()
    assert (outcome.code, outcome.stderr) == (0, "")


def test_every_fault_is_named_with_its_fix(folder, monkeypatch):
    folder.zoo(scripted("model", 1, treshold="3%"))
    library = folder.write("libraries/numpy.py", "raise ImportError('built for another Python')")
    monkeypatch.setenv("PYTHONPATH", str(library.parent))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder.write("a file", "")))
    monkeypatch.setenv("PATH", str(folder.root))

    with folder.spawn("doctor") as doctor:
        stdout, stderr = doctor.communicate()

    assert doctor.returncode == 3
    assert (
        stderr
        == "perfgate: fix what is marked as broken above: install, cache, git, zoo, runners, cpu\n"
    )
    for fix in ("XDG_CACHE_HOME", "git is missing", "built for another Python; reinstall"):
        assert fix in stdout


def test_a_gpu_that_does_not_answer_is_broken(folder, monkeypatch):
    folder.write("bin/nvidia-smi", "").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder.root / "bin"), prepend=":")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")

    outcome = folder.perfgate("doctor")

    found = findings(outcome)
    assert outcome.code == 3
    assert found["cuda"].startswith("broken: no working GPU")
    assert found["zoo"].startswith("absent") and found["git"].startswith("absent")


@pytest.mark.parametrize(
    ("runners", "expected"),
    [
        ("[{name: t4, labels: gpu-4-core}]", "absent: t4 wants a GPU and lacks the label self-h"),
        ("[self-hosted, gpu]", "ok: cuda (cuda)"),
        ("[{label: x}]", "broken: .github/perfgate.yml:1: "),
    ],
)
def test_the_workflows_runners_are_examined(project, runners, expected):
    project.write(".github/perfgate.yml", f"runners: {runners}")

    examined = examine_machine(project.root / "bench/models.yaml", os.environ, None)

    found = next(finding for subject, finding in examined if subject == "runners")
    assert f"{found.state}: {found.detail}".startswith(expected)
    assert ("Tesla T4" in found.detail) == expected.startswith("absent")
