"""However the machine points at the working tree, each side runs its own code or the row is red."""

import json
import os
import venv

import pytest

from tests.e2e import models
from tests.e2e.project import prints, shell

BENCH = "import json, mylib.core\nprint(json.dumps({'latency_ms': mylib.core.MS}))"
FINDER = """
import importlib.util, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "mylib":
            return importlib.util.spec_from_file_location(name, {file!r})
sys.meta_path.append(Finder)
"""


@pytest.fixture
def packages(tmp_path, monkeypatch):
    """The site-packages of the `python` on PATH."""
    venv.create(tmp_path / "env", symlinks=True)
    monkeypatch.setenv("PATH", f"{tmp_path / 'env/bin'}:{os.environ['PATH']}")
    (folder,) = (tmp_path / "env").glob("lib/*/site-packages")
    return folder


def slow_down_library(project, command=("python", "bench.py"), **keys):
    project.write("src/mylib/__init__.py", "")
    project.write("src/mylib/core.py", "MS = 1.0")
    project.write("bench.py", BENCH)
    project.zoo({"name": "m", "backend": {"command": command}}, **keys)
    project.branch()
    project.write("src/mylib/core.py", "MS = 4.0")


def slow_down_script(project, entry):
    project.write("bin/bench", f"#!/bin/sh\n{prints(1)}").chmod(0o755)
    project.zoo(entry)
    project.branch()
    project.write("bin/bench", f"#!/bin/sh\n{prints(4)}")


def assert_four_times_slower(result):
    speed = result.row("m")["speed"]
    assert (speed["status"], speed["change"]) == ("slower", pytest.approx(-0.75)), speed


def assert_refused(result, reason):
    assert (result.gate, result.speeds) == (("fail", 1), {"m": "error"})
    assert reason in result.row("m")["speed"]["reason"]


@pytest.mark.parametrize("way", ["pth", "finder", "link", "PYTHONPATH"])
def test_the_base_imports_its_own_package(project, packages, monkeypatch, tmp_path, way):
    slow_down_library(project)
    source = project.root / "src"
    if way == "pth":
        (packages / "mylib.pth").write_text(str(source))
    elif way == "finder":
        (packages / "finder.py").write_text(FINDER.format(file=f"{source}/mylib/__init__.py"))
        (packages / "mylib.pth").write_text("import finder")
    elif way == "link":
        (packages / "mylib").symlink_to(source / "mylib")
    else:
        (tmp_path / "alias").symlink_to(source)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "alias"))

    assert_four_times_slower(project.check())
    assert not list(project.root.rglob("*.pyc"))


def test_an_editable_install_that_setup_makes_serves_each_side_its_own(project, packages):
    slow_down_library(project, setup=[["sh", "-c", f"echo $PWD/src > '{packages}/mylib.pth'"]])
    assert_four_times_slower(project.check())


def test_one_installed_copy_of_the_project_is_red(project, packages):
    slow_down_library(project)
    (packages / "mylib").mkdir()
    (packages / "mylib/__init__.py").write_text("")
    (packages / "mylib/core.py").write_text("MS = 4.0")
    (info := packages / "mylib-1.dist-info").mkdir()
    (info / "RECORD").write_text("mylib/__init__.py,,\nmylib/core.py,,\n")
    (info / "direct_url.json").write_text(json.dumps({"url": project.root.as_uri()}))

    assert_refused(project.check(), "both sides would run the one installed copy of mylib")


def test_a_setup_that_installs_where_both_sides_look_is_red(project, packages):
    install = f"sleep 0.05; rm -rf '{packages}/mylib'; cp -r src/mylib '{packages}'"
    slow_down_library(project, setup=[["sh", "-c", install]])
    assert_refused(project.check(), "one side's setup replaced the mylib")


def test_a_script_may_replace_the_pythonpath_with_its_own_code(project, packages):
    slow_down_library(project, ["sh", "-c", "PYTHONPATH=./src python bench.py"])
    (packages / "mylib.pth").write_text(str(project.root / "src"))
    assert_four_times_slower(project.check())


@pytest.mark.parametrize("python", ["python -I", "PYTHONPATH=tools python"])
def test_a_python_whose_imports_cannot_be_corrected_is_red(project, packages, python):
    slow_down_library(project, ["sh", "-c", f"{python} bench.py"])
    (packages / "mylib.pth").write_text(str(project.root / "src"))
    assert_refused(project.check(), "mylib.pth leads to the working tree's src")


def test_a_runtime_that_setup_installs_for_both_workers_is_red(project, tmp_path):
    (shared := tmp_path / "site-packages").mkdir()
    install = ["sh", "-c", f"sleep 0.05; cp pinned '{shared}/numpy.py'"]
    entry = {"name": "m", "source": "m.onnx", "env": {"PYTHONPATH": str(shared)}, "accuracy": False}
    project.write("m.onnx", models.dense())
    project.write("pinned", "VERSION = 1")
    project.zoo(entry, setup=[install])
    project.branch()
    project.write("pinned", "VERSION = 2")
    assert_refused(project.check(), "one side's setup replaced the numpy")


def test_the_interpreters_own_sitecustomize_still_runs(project, packages, monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import builtins; builtins.MS = 2")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    project.zoo(shell("m", """python -c 'import json; print(json.dumps({"latency_ms": MS}))'"""))
    assert project.check().row("m")["speed"]["rate_head"] == 500


@pytest.mark.parametrize("way", ["PATH", "link on PATH", "variable", "argument"])
def test_the_base_runs_its_own_program(project, monkeypatch, tmp_path, way):
    program = project.root / "bin/bench"
    (tmp_path / "bench").symlink_to(program)
    folder = {"PATH": program.parent, "link on PATH": tmp_path}.get(way, "/nowhere")
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("PROJECT", str(project.root))
    commands = {"variable": ["sh", "-c", '"$PROJECT/bin/bench"'], "argument": ["sh", str(program)]}
    slow_down_script(project, {"name": "m", "backend": {"command": commands.get(way, ["bench"])}})

    assert_four_times_slower(project.check())


def test_an_ignored_build_on_the_path_is_red(project, monkeypatch):
    project.write(".gitignore", "bin")
    monkeypatch.setenv("PATH", f"{project.root / 'bin'}:{os.environ['PATH']}")
    slow_down_script(project, {"name": "m", "backend": {"command": ["bench"]}})
    project.write("bench.c", "changed")
    assert_refused(project.check(), "both sides would run the working tree's bin/bench")


def test_a_script_that_spells_the_working_tree_is_red_until_a_change_mends_it(project):
    project.write("run.sh", f"'{project.root}/bin/bench'")
    slow_down_script(project, {"name": "m", "backend": {"command": ["sh", "run.sh"]}})
    assert_refused(project.check(), "run.sh leads to the working tree's bin/bench")

    project.write("run.sh", "bin/bench")
    assert project.check().gate == ("review", 0)


def test_ignored_data_serves_both_sides(project):
    project.write(".gitignore", "data")
    data = project.write("data/time", '{"latency_ms": 1}')
    project.zoo(shell("m", 'cat "$DATA"', env={"DATA": str(data)}))
    project.branch()
    project.write("README.md", "")
    assert project.check().gate == ("pass", 0)


def test_both_sides_compile_their_modules_once(project, packages, tmp_path):
    log = tmp_path / "cached"
    project.write("mylib.py", "")
    script = (
        "import importlib.util, os\n"
        "cached = os.path.exists(importlib.util.find_spec('mylib').cached)\n"
        f"print(os.getcwd(), cached, file=open({str(log)!r}, 'a'))\n"
        "import mylib\nprint('{\"latency_ms\": 1}')"
    )
    project.write("bench.py", script)
    project.zoo(shell("m", "python bench.py"))
    project.branch()
    project.write("README.md", "")

    project.check()

    calls = [line.rsplit(" ", 1) for line in log.read_text().splitlines()]
    base, head = ([seen for at, seen in calls if at == each] for each in dict(calls))
    assert base == head == ["False", *["True"] * (len(head) - 1)] and len(head) > 1


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_overlooks_is_not_the_same_code(project, flag):
    slow_down_script(project, shell("m", "bin/bench"))
    project.git("update-index", flag, "bin/bench")
    assert_four_times_slower(project.check())


def test_a_refresh_pins_no_build_of_the_working_tree(project):
    project.write(".gitignore", "build")
    project.write("source", prints(2))
    project.write("build", prints(1))
    entry = {"name": "m", "backend": {"command": ["sh", "build"]}}
    project.zoo(entry)
    project.commit()

    stale = project.with_report(project.perfgate("baseline", "refresh", "--target", "cpu"))
    project.zoo(entry, setup=[["cp", "source", "build"]])
    project.commit()
    built = project.with_report(project.perfgate("baseline", "refresh", "--target", "cpu"))

    assert stale.code == 3 and "git does not track build" in stale.row("m")["speed"]["reason"]
    assert built.row("m")["speed"]["rate_head"] == 500
