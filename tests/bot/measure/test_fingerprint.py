import os
from contextlib import closing

import pytest

from perfgate.backends.engine_code import Footprint
from perfgate.backends.launch import Launch
from perfgate.backends.protocol import Code
from perfgate.backends.start import start_backend
from perfgate.cli.progress import Lines
from perfgate.measure.fingerprint import identify
from perfgate.records import Role
from perfgate.sides.preparing import Preparer
from perfgate.sides.revisions import Refs
from perfgate.sides.sides import open_sides, open_working_tree
from perfgate.system.target import Target
from perfgate.system.workspace import open_workspace
from perfgate.zoo import load_zoo, select_cases
from tests.e2e import models


def fingerprint(subject, workspace):
    with closing(start_backend(Launch(subject, workspace))) as backend:
        sides = {subject.role: (subject, backend.code())}
    return identify(sides, workspace.target).fingerprints.get(subject.role)


@pytest.fixture
def take(folder):
    folder.write("m.onnx", models.dense())
    folder.write("engine/perfgate_engine/__init__.py", "")
    folder.write("engine/perfgate_engine/kernels/add.cu", "a + b")

    def take(**keys):
        folder.zoo({"name": "m", "source": "m.onnx", **keys})
        zoo = folder.root / "models.yaml"
        with open_workspace("cpu", os.environ, Lines()) as workspace:
            (case,) = select_cases(load_zoo(zoo))
            subject = Preparer(workspace).prepare(open_working_tree(zoo, os.environ), case)
            return fingerprint(subject, workspace)

    return take


@pytest.mark.parametrize(("plan", "named"), [("old", []), ("new", ["codegen/prelude.cuh"])])
def test_code_that_made_the_plan_is_named_if_the_plan_changed(plan, named):
    def side(digest, text):
        footprint = Footprint(plan=digest, covers=("codegen/*",), entered={})
        return None, Code(is_whole=False, source={"codegen/prelude.cuh": text}, footprint=footprint)

    found = identify({Role.BASE: side("old", b"a"), Role.HEAD: side(plan, b"b")}, Target.CUDA)

    assert list(found.changed_code) == named


def test_what_cannot_change_the_rate_leaves_it_alone(folder, take):
    before = take()
    folder.write("README.md", "Docs.")
    folder.write("engine/perfgate_engine/__pycache__/add.pyc", "bytecode")

    assert take(threshold="9%", timeout=5) == before


def test_the_model_the_engine_and_every_setting_change_it(folder, take):
    seen = [
        take(),
        take(inputs={"x": {"fill": 1}}),
        take(options={"tuning": "off"}),
        take(env={"NAME": "value"}),
        take(threads=2),
        take(precision="fp16"),
        take(backend="onnxruntime"),
    ]
    folder.write("m.onnx", models.dense(seed=1))
    seen.append(take())
    folder.write("engine/perfgate_engine/kernels/add.cu", "b + a")
    seen.append(take())

    assert len(set(seen)) == len(seen)


def test_a_side_that_brings_in_other_code_has_none(take):
    assert take(env={"LD_PRELOAD": "build/libfast.so"}) is None


@pytest.mark.parametrize(
    ("engine", "changed", "is_known"),
    [
        ("import math", "src/fastmath/core.py", True),
        ("from fastmath import core", "src/fastmath/core.py", False),
        ("from fastmath import core", "README.md", True),
        ("open('../config/tiles.json')", "config/tiles.json", False),
        ("", "sitecustomize.py", False),
    ],
)
def test_a_changed_file_that_the_engine_may_use_leaves_none(project, engine, changed, is_known):
    project.write("m.onnx", models.dense())
    project.write("engine/perfgate_engine/__init__.py", "")
    project.write("engine/perfgate_engine/kernels.py", engine)
    project.write("src/fastmath/__init__.py", "")
    project.zoo({"name": "m", "source": "m.onnx"})
    project.branch()
    project.write(changed, "new")
    zoo = project.root / "models.yaml"

    with open_workspace("cpu", os.environ, Lines()) as workspace:
        head = open_sides(zoo, Refs(), os.environ, workspace.scratch).head
        subject = Preparer(workspace).prepare(head, *select_cases(load_zoo(zoo)))
        assert bool(fingerprint(subject, workspace)) == is_known
