"""Each line of a shell block in the manual is run, here or by its guide's test, or is in NOT_RUN.

Those in NOT_RUN, and commands that a sentence or a table mentions, are held to the real options.
"""

import re
import shlex
import subprocess
import sys

import pytest

from tests.docs import usage
from tests.docs.manual import PAGES, ROOT, read
from tests.e2e import models
from tests.e2e.project import scripted

GUIDES = [page for page in PAGES if page.startswith("docs/guides/")]
NOT_RUN = {
    "make run": "takes minutes",
    "make test": "runs this test",
    ".venv/bin/python -m tests.compatibility.surface": "would rewrite what a test compares with",
}


def to_run(page):
    return [line for line in read(page).commands if not (line in NOT_RUN or needs_a_gpu(line))]


def needs_a_gpu(line):
    return re.search(r"-m gpu\b|^make test-gpu", line)


def set_the_stage(project):
    """A repository with all that the examples name. main is slower than its two tags."""

    def commit(latency_ms):
        tiny = {"name": "squeezenet", "source": "tiny.onnx"}
        project.zoo(scripted("resnet50", latency_ms, suites="pr"), tiny, default_suite="pr")
        project.commit()

    project.write("tiny.onnx", models.dense())
    project.write("old/results.csv", "resnet50,1,2.0")
    project.write("new/results.csv", "resnet50,1,2.05")
    project.write("docs/index.md", "")
    commit(1)
    for name in ("v1.2", "v1.4"):
        project.git("tag", name)
    project.git("branch", "my-branch")
    commit(2)
    project.check()
    reproducer = {"name": "reproducer", "source": "model.onnx"}
    folder = "reports/latest/reproducers/squeezenet-b1-fp32"
    project.write(f"{folder}/model.onnx", models.dense())
    project.zoo(reproducer, path=f"{folder}/models.yaml")


@pytest.mark.parametrize("page", [page for page in PAGES if page not in GUIDES and to_run(page)])
def test_a_pages_commands_succeed_in_their_order(page, project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    set_the_stage(project)
    for line in to_run(page):
        program, *words = shlex.split(line.removeprefix(".venv/bin/"))
        if program == "perfgate":
            outcome = project.perfgate(*words)
            assert outcome.code == 0, f"{line}\n{outcome.stdout}{outcome.stderr}"
        else:
            assert line.startswith(".venv/bin/python -m perfgate."), f"run {line}, or say why not"
            here = line.replace(".venv/bin/python", shlex.quote(sys.executable), 1)
            subprocess.run(here, shell=True, cwd=project.root, check=True)


@pytest.mark.parametrize("page", GUIDES)
def test_a_test_follows_each_guide(page):
    call = f'follow("{page.removeprefix("docs/guides/")}"'
    assert any(call in test.read_text(encoding="utf-8") for test in ROOT.glob("tests/*/test_*.py"))


@pytest.mark.parametrize("page", PAGES)
def test_commands_that_are_not_run_name_real_options(page):
    excused = [line for line in read(page).commands if line not in to_run(page)]
    mentions = filter(usage.is_command, read(page).spans)
    found = {each: usage.mistakes(each) for each in (*excused, *mentions)}
    assert {command: mistakes for command, mistakes in found.items() if mistakes} == {}


@pytest.mark.parametrize("page", PAGES)
def test_a_flag_that_stands_alone_is_one_of_perfgates_or_of_a_benchmarks(page):
    flags = {re.split("[ =]", span)[0] for span in read(page).spans if re.match(r"--\w", span)}
    files = ROOT.glob("benchmarks/**/*.py")
    benchmarks = "".join(path.read_text(encoding="utf-8") for path in files)
    assert {flag for flag in flags - usage.FLAGS if f'"{flag}"' not in benchmarks} == set()


def test_every_excuse_is_still_needed():
    assert set(NOT_RUN) <= {line for page in PAGES for line in read(page).commands}


@pytest.mark.parametrize(
    "command",
    [
        "perfgate chekc",
        "perfgate baseline shwo",
        "perfgate check --bugdet=5",
        "perfgate check --baseline paired|fresh",
        "sweep --base main",
        "make tset",
        "make fuzz FACTOR=3",
        "python -m benchmarks.absent",
        "python -m benchmarks.false_alarms --rounds 3",
        "python -m tests.e2e.models",
        ".venv/bin/pytest -m tpu",
        ".venv/bin/pytest -k no_test_has_this_name",
    ],
)
def test_a_wrong_command_is_noticed(command):
    assert usage.is_command(command)
    assert len(usage.mistakes(command)) == 1
