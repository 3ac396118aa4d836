"""`perfgate init`."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from perfgate.sides.requirements import pinned_requirements
from perfgate.workflow_settings import SETTINGS_PATH, find_settings
from perfgate.zoo import fetch_model, input_shapes, load_zoo, select_cases
from tests.e2e import models
from tests.e2e.project import Project

OURS = Path(__file__).parents[3] / ".github"
# With an action on GitHub, no wheel has to be packed.
INIT = ("init", "--action", "owner/perfgate@0123abc")


def shapes_in_zoo(project):
    cases = select_cases(load_zoo(project.root / "models.yaml"))
    return {
        case.entry.name: input_shapes(case, fetch_model(case.entry, project.root), project.root)[
            "x"
        ]
        for case in cases
    }


def test_free_dimensions_get_sizes_that_the_model_can_run(project):
    convolution = helper.make_node("Conv", ["x", "w"], ["y"])
    weights = {"w": np.ones((8, 3, 1, 1), np.float32)}
    project.write("image.onnx", models.model([convolution], weights=weights, shape="nchw"))
    shapes = {
        "named": ("batch", "a: #b", 16),
        "nameless": (None, None, 16),
        "sum": ("n", "past + 1", 16),
        "state": (2, None, 16),
        "time_major": ("time", "batch", 16),
        "fixed": (8, 16),
    }
    for name, shape in shapes.items():
        project.write(f"{name}.onnx", models.dense(shape=shape))

    assert project.perfgate(*INIT).code == 0

    assert shapes_in_zoo(project) == {
        "image": (1, 3, 128, 128),
        "named": (1, 128, 16),
        "nameless": (1, 128, 16),
        "sum": (1, 129, 16),
        "state": (2, 1, 16),
        "time_major": (128, 1, 16),
        "fixed": (8, 16),
    }


def test_odd_paths_and_names_survive(project):
    paths = ["no.onnx", "1.10.onnx", 'a b/#x: "é" [1].ONNX', "hf:x.onnx", "a/m.onnx", "b/m.onnx"]
    for path in paths:
        project.write(path, models.dense())

    project.perfgate(*INIT)

    assert set(shapes_in_zoo(project)) == {"no", "1.10", '#x: "é" [1]', "hf:x", "a/m", "b/m"}


def test_what_cannot_run_is_named_and_left_out_and_libraries_are_not_searched(project):
    project.write("good.onnx", models.dense())
    project.write("new\nline.onnx", models.dense())
    project.write("pointer.onnx", "version https://git-lfs.github.com/spec/v1\n")
    project.write("env/pyvenv.cfg", "")
    project.write("env/sample.onnx", models.dense())

    outcome = project.perfgate(*INIT)

    assert list(shapes_in_zoo(project)) == ["good"]
    assert "Left out pointer.onnx: pointer.onnx is a Git LFS pointer" in outcome.stdout
    assert "Commit good.onnx" in outcome.stdout


def test_a_model_that_git_ignores_is_pinned(project):
    project.write(".gitignore", "big/")
    project.write("big/m.onnx", models.dense())
    project.write("small.onnx", models.dense())

    project.perfgate(*INIT)

    entries = load_zoo(project.root / "models.yaml").models
    assert {entry.name: bool(entry.sha256) for entry in entries} == {"m": True, "small": False}


def test_nothing_is_overwritten_without_force(project):
    files = [
        project.write(path, "mine") for path in ("models.yaml", ".github/workflows/perfgate.yml")
    ]

    outcome = project.perfgate(*INIT)

    assert [file.read_text() for file in files] == ["mine", "mine"]
    assert "Kept models.yaml" in outcome.stdout and "Run: perfgate check" in outcome.stdout
    assert "on the default branch" in outcome.stdout.splitlines()[-1]
    project.perfgate(*INIT, "--force")
    assert "mine" not in [file.read_text() for file in files]
    assert load_zoo(files[0]).models == ()


def test_the_workflows_are_fitted_to_the_repository(folder):
    folder.git("init", "-q", "-b", "trunk")
    folder.write(".gitattributes", "*.onnx filter=lfs")
    folder.write(".gitmodules", "")

    folder.perfgate(*INIT)

    workflows = {path.name: path.read_text() for path in folder.root.glob(".github/*/*")}
    assert 'branches: ["trunk"]' in workflows["perfgate.yml"]
    assert workflows["perfgate.yml"].count("lfs: true\n          submodules: recursive\n") == 1
    assert "lfs" not in workflows["perfgate-publish.yml"]
    for text in workflows.values():
        assert "uses: owner/perfgate/.github/actions/perfgate@0123abc" in text
        assert "uses: ./" not in text


def test_by_default_the_repository_gets_our_own_files_and_a_wheel(project):
    old = project.write(".github/actions/perfgate/perfgate-0.0.1-py3-none-any.whl", "")
    project.write(".gitignore", "*.whl")

    project.perfgate("init", "--force")

    for path in (*OURS.glob("workflows/perfgate*.yml"), *OURS.glob("actions/perfgate/*.*")):
        copy = project.root / path.relative_to(OURS.parent)
        assert copy.read_bytes() == path.read_bytes()
    (wheel,) = old.parent.glob("*.whl")
    assert wheel.name in project.git("status", "--untracked-files=all")
    with zipfile.ZipFile(wheel) as archive:
        assert {"perfgate/cli/app.py", "perfgate_engine/__init__.py"} < set(archive.namelist())


def test_the_runners_are_written_once_with_a_word_on_githubs_gpu(project):
    assert "hosted GPU is a Tesla T4" in project.perfgate(*INIT).stdout
    settings = project.root / ".github/perfgate.yml"
    assert "ubuntu-latest" in settings.read_text()
    settings.write_text("runners: [self-hosted]")

    project.perfgate(*INIT, "--force")

    assert settings.read_text() == "runners: [self-hosted]"


@pytest.mark.parametrize(
    ("file", "text", "last"),
    [
        ("requirements.txt", "onnxruntime==1.23.2", "requirements.txt"),
        ("pyproject.toml", "[project]\ndependencies = ['onnxruntime==1.23.2']", "{pinned}"),
        ("uv.lock", "[[package]]\nname = 'onnxruntime'\nversion = '1.23.2'", "{pinned}"),
    ],
)
def test_each_side_installs_the_runtime_that_the_project_pins(project, file, text, last):
    project.write("m.onnx", models.dense())
    project.write(file, text)

    assert project.perfgate("init").code == 0

    (entry,) = load_zoo(project.root / "models.yaml").models
    assert (entry.python, entry.setup[-1][-1]) == (".venv/bin/python", last)


def test_in_a_subfolder_the_zoo_covers_that_folder_and_finds_the_lock_file_above(project):
    project.write("uv.lock", "[[package]]\nname = 'onnxruntime'\nversion = '1.23.2'")
    project.write("other/m.onnx", models.dense())
    project.write("speech/models/m.onnx", models.dense())
    project.write("speech/tests/data/tiny.onnx", models.dense())

    outcome = Project(project.root / "speech").perfgate(*INIT)

    (entry,) = load_zoo(project.root / "speech/models.yaml").models
    assert (str(entry.source), entry.sha256) == ("models/m.onnx", None)
    assert entry.setup[-1][-1] == "{pinned}"
    assert pinned_requirements(project.root / "speech", project.root) == ["onnxruntime==1.23.2"]
    assert "Left out as test fixtures: tests/data/tiny.onnx" in outcome.stdout
    settings = find_settings({SETTINGS_PATH: (project.root / SETTINGS_PATH).read_bytes()}.get)
    assert settings.runners[0].zoo == ("speech/models.yaml",)
    assert not (project.root / "models.yaml").exists()


def test_each_side_pulls_what_dvc_keeps(project):
    project.write(".gitignore", "*.onnx")
    project.write("a/one.onnx.dvc", "outs: [{md5: abc, path: one.onnx}]")
    project.write("a/absent.onnx.dvc", "outs: [{md5: abc, path: absent.onnx}]")
    project.write("dvc.lock", "stages: {export: {outs: [{path: built}]}}")
    for path in ("a/one.onnx", "built/two.onnx"):
        project.write(path, models.dense())

    outcome = project.perfgate(*INIT)

    entries = load_zoo(project.root / "models.yaml").models
    assert [(entry.setup, entry.sha256) for entry in entries] == [
        ((("dvc", "pull", "--", path),), None) for path in ("a/one.onnx", "built/two.onnx")
    ]
    assert "Left out a/absent.onnx: DVC has not fetched it" in outcome.stdout
