"""A path that a zoo names is never ignored."""

import os

import pytest

from perfgate.github.checkout import find_clone
from perfgate.github.plan import StepInputs, read_plan
from tests.e2e.project import shell

MODEL = {"source": "models/m.onnx"}


@pytest.fixture
def skips(project):
    def change(path, entry, zoo="models.yaml", ignored=("*",)):
        project.zoo({"name": "docs", "suites": ["docs"]} | entry, path=zoo)
        base = project.commit()
        project.write(path, "new")
        clone = find_clone(project.root, os.environ)
        plan = read_plan(StepInputs(zoos=(zoo,), ignore_paths=ignored), clone, base, "main")
        return plan.skips(clone, base, project.commit())

    return change


@pytest.mark.parametrize(
    ("path", "entry"),
    [
        ("docs/demo/m.onnx", {"source": "./docs/demo/m.onnx"}),
        ("docs/a b [1].onnx", {"source": "docs\\a b [1].onnx"}),
        ("docs/demo/weights/0.bin", {"source": "docs/demo/m.onnx"}),
        ("m.onnx.data", {"source": "m.onnx"}),
        ("docs/x.npy", MODEL | {"inputs": {"x": {"file": "docs/x.npy"}}}),
        ("docs/fp32.onnx", MODEL | {"reference": "docs/fp32.onnx"}),
        ("docs/demo/main.c", MODEL | {"setup": [["make", "-C", "docs/demo"]]}),
        ("docs/export.py", {"source": {"command": ["python", "-m", "docs.export", "{model}"]}}),
        ("docs/prompt.md", shell("m", 'bench --prompt="$PWD/docs/prompt.md" | tail -1')),
        ("docs/in-1.txt", shell("m", "bench <docs/in-{batch}.txt")),
        ("models.yaml", MODEL),
        (".github/perfgate.yml", MODEL),
    ],
)
def test_what_a_zoo_reads_is_measured(skips, path, entry):
    assert not skips(path, entry)


@pytest.mark.parametrize("path", ["docs/guide.md", "docs/conf.py", "models/README.md"])
@pytest.mark.parametrize("source", ["m.onnx", "models/m.onnx"])
def test_what_it_does_not_read_is_left_out(skips, path, source):
    assert skips(path, {"source": source, "setup": [["pip", "install", "."]]})


def test_paths_start_at_the_zoos_folder(skips):
    assert not skips("docs/x.md", shell("m", "cat ../docs/x.md"), zoo="bench/zoo.yaml")


@pytest.mark.parametrize(
    ("link", "target"), [("models", "docs"), ("models/m.onnx", "../docs/m.onnx")]
)
def test_a_link_is_followed(project, skips, link, target):
    (project.root / link).parent.mkdir(exist_ok=True)
    (project.root / link).symlink_to(target)

    assert not skips("docs/m.onnx", MODEL)


def test_a_zoo_that_cannot_be_read_may_name_anything(skips):
    assert not skips("README.md", MODEL | {"treshold": "3%"})
