"""What all commands share: help, completion, errors and exit codes."""

import subprocess
import sys
from importlib.metadata import version

import pytest

from perfgate.cli.terminal import as_text
from tests.e2e import models
from tests.e2e.project import scripted


def test_help_lists_the_commands_without_importing_a_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "perfgate", "--help"]

    done = subprocess.run(command, capture_output=True, text=True, check=True)

    assert all(name in done.stdout for name in ("check", "verify", "bench", "compile"))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"github", "jinja2", "numpy", "onnx", "perfgate.records", "rich"}


def test_version(folder):
    assert folder.perfgate("--version").stdout == f"perfgate {version('perfgate')}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ch", ["check"]), ("check --bu", ["--budget"]), ("check --target c", ["cpu", "cuda"])],
)
def test_the_shell_completes_commands_flags_and_choices(folder, monkeypatch, typed, offered):
    monkeypatch.setenv("_PERFGATE_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"perfgate {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))

    assert folder.perfgate().stdout.split() == offered


@pytest.mark.parametrize(
    ("arguments", "cause", "fix"),
    [
        ("check --zoo absent.yaml", "absent.yaml", "--zoo"),
        ("check --zoo absent/models.yaml", "absent/models.yaml", "--zoo"),
        ("check --zoo typo.yaml", "typo.yaml:1", "threshold"),
        ("check --suite nightyl", "nightyl", "nightly"),
        ("check --model comand", "comand", "command"),
        ("check --base nowhere", "nowhere", "fetch it"),
        ("check --shard 0/2", "0/2", "such as 2/4"),
        ("check --shard half", "half", "such as 2/4"),
        ("check --budget nan", "nan", "seconds"),
        ("check --out m.onnx", "is a file", "folder"),
        ("check --out m.onnx/reports", "m.onnx is a file", "folder"),
        ("bench m.onnx --profile --out m.onnx", "is a file", "folder"),
        ("verify absent.onnx", "absent.onnx", "check the path"),
        ("verify m.onnx --zoo absent.yaml", "absent.yaml", "--zoo"),
        ("verify command", "is a command", "bench"),
        ("bench models.yaml", "not an ONNX model", "export"),
        ("bench m.onnx --precision fp17", "fp17", "fp16"),
        ("bench command --profile", "needs the engine", "path"),
        ("compile m.onnx --input-dim x", "--input-dim", "NAME:D0,D1"),
        ("compile command", "needs the engine", "path"),
    ],
)
def test_bad_input_gets_one_line_with_the_cause_and_the_fix(project, arguments, cause, fix):
    project.write("m.onnx", models.dense())
    project.zoo(scripted("command", 1, suites="nightly"))
    project.zoo(scripted("command", 1, treshold="3%"), path="typo.yaml")
    project.commit()

    outcome = project.perfgate(*arguments.split(), "--target", "cpu")

    (line,) = outcome.stderr.splitlines()
    assert (outcome.code, outcome.stdout) == (2, "")
    assert cause in line and fix in line
    assert not (project.root / "reports").exists()


@pytest.mark.parametrize("arguments", [("--debug", "check"), ("check", "--debug")])
def test_debug_shows_the_traceback_from_either_place(folder, arguments):
    outcome = folder.perfgate(*arguments)

    assert outcome.code == 2
    assert "Traceback" in outcome.stderr


def test_a_zoo_without_models_is_no_pass(folder):
    folder.zoo()

    assert folder.check().gate == ("fail", 3)


def test_a_run_in_which_no_side_works_is_exit_3_and_one_that_head_broke_is_exit_1(project):
    project.zoo(scripted("model", 1))
    project.branch()
    project.zoo({"name": "model", "source": "absent.onnx"})
    assert project.check().gate == ("fail", 1)

    project.commit()
    assert project.check("--base", "HEAD").gate == ("fail", 3)


def test_text_cannot_command_a_terminal_or_a_runner():
    hostile = "a::b\n  ::error::x\r::stop-commands::y ##[error]z \x1b[2J"

    assert as_text(hostile) == "a::b\n  : :error::x\\r::stop-commands::y ## [error]z \\x1b[2J"
