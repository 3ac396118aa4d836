"""`verify`, `bench` and `compile`."""

import json
import re
import sys

import numpy as np
import pytest
from onnx import helper

from tests.e2e import models
from tests.e2e.engines import copy_engine, plant, plant_outputs
from tests.e2e.project import scripted

CPU = ("--target", "cpu")


@pytest.fixture
def folder(folder):
    folder.write("m.onnx", models.dense(layers=2, shape=("batch", "length", 16)))
    folder.zoo({"name": "named", "source": "m.onnx", "dims": {"length": 4}}, scripted("theirs", 4))
    return folder


def test_verify_takes_a_path_with_a_precision_and_shapes(folder):
    outcome = folder.perfgate(
        "verify", "m.onnx", "--precision", "FP16", "--input-dim", "x:3,5,16", *CPU
    )

    assert outcome.code == 0
    assert outcome.stdout.splitlines()[-1].startswith("PASSED: named-b3-fp16")


def test_verify_says_which_outputs_had_no_value_to_compare(folder):
    nodes = [
        helper.make_node("Slice", ["x", "one", "one", "one"], ["boxes"]),
        helper.make_node("Relu", ["x"], ["y"]),
    ]
    model = models.model(nodes, weights={"one": np.array([1])}, outputs=("boxes", "y"))
    folder.write("none.onnx", model)

    outcome = folder.perfgate("verify", "none.onnx", *CPU)

    assert outcome.code == 0
    assert (
        "UNCHECKED" in outcome.stdout and "output boxes is empty on these inputs" in outcome.stdout
    )


def test_verify_fails_the_working_trees_wrong_engine(folder):
    copy_engine(folder)
    plant_outputs(folder, "-value")

    outcome = folder.perfgate("verify", "named", "--batch", "2", *CPU)

    assert outcome.code == 1
    assert outcome.stdout.splitlines()[-1].startswith("FAILED: named-b2-fp32")
    assert "2.00e+00" in outcome.stdout


def test_an_unsupported_operator_is_one_line_that_names_it(folder):
    folder.write("odd.onnx", models.unknown_operator())

    outcome = folder.perfgate("verify", "odd.onnx", *CPU)

    (line,) = outcome.stderr.splitlines()
    assert outcome.code == 2
    assert "Frobnicate" in line and "odd_node" in line


def test_cuda_without_a_gpu_is_one_line_with_the_fix(folder, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    outcome = folder.perfgate("bench", "named", "--target", "cuda")

    (line,) = outcome.stderr.splitlines()
    assert outcome.code == 3
    assert "no working GPU" in line and "--target cpu" in line


def test_bench_prints_the_rate_with_its_spread(folder):
    outcome = folder.perfgate("bench", "theirs", "--batch", "2", *CPU)

    assert "Rate: 500.0 inferences/s (500.0 to 500.0 over 3 instances)" in outcome.stdout


def test_bench_of_a_file_uses_the_zoos_entry_for_it(folder):
    outcome = folder.perfgate("bench", "m.onnx", *CPU)

    assert outcome.code == 0 and "named-b1-fp32" in outcome.stdout


@pytest.mark.integration
def test_a_profile_lists_steps_with_their_nodes_and_writes_a_trace(folder):
    outcome = folder.perfgate("bench", "named", "--profile", "--out", "profile", *CPU)

    assert re.search(r"% +[\d.,]+ GFLOP/s .* dense1$", outcome.stdout, re.MULTILINE)
    ms, floor_ms = re.search(
        r"([\d.]+) +[\d.]+% +([\d.]+) +\d+% .* dense1$", outcome.stdout, re.M
    ).groups()
    assert 0 < float(floor_ms) < 100 * float(ms)
    events = json.loads((folder.root / "profile/trace.json").read_text())["traceEvents"]
    first, second = (event for event in events if event.get("cat") == "matmul")
    assert (first["args"]["nodes"], second["args"]["nodes"]) == (["dense0"], ["dense1"])
    assert second["ts"] >= first["ts"] + first["dur"] - 1e-6 > 0


def test_a_dry_run_for_cuda_needs_no_gpu_and_prints_only_json(folder):
    outcome = folder.perfgate("compile", "named", "--target", "cuda", "--dry-run", "--json")

    plan = json.loads(outcome.stdout)
    assert (plan["steps"], plan["host_steps"]) == (len(plan["plan"]), 0)
    assert plan["arena_bytes"] > 0
    assert {node for step in plan["plan"] for node in step["nodes"]} == {"dense0", "dense1"}


def test_a_dry_run_says_what_stays_float32_and_why(folder):
    folder.write("large.onnx", models.dense(gain=1e6))

    outcome = folder.perfgate("compile", "large.onnx", "--precision", "fp16", "--dry-run", *CPU)

    assert outcome.stdout.splitlines()[-2:] == [
        "Stays float32 because a constant makes it too large for 16 bits: dense0",
        "Stays float32 because a large constant multiplies its rounding error: dense0",
    ]


def test_exhaustive_tuning_reaches_the_engine_and_its_progress_reaches_stderr(folder):
    copy_engine(folder)
    plant(folder, on_compile="options['on_tuning'](f'trying {options[\"tuning\"]}')")

    outcome = folder.perfgate("compile", "named", "--exhaustive-tune", *CPU)

    assert outcome.stderr == "trying exhaustive\n"
    assert "0 on the host" in outcome.stdout


def test_a_tensorflow_model_without_a_converter_gets_the_fix(folder):
    folder.write("net.tflite", b"TFL3")
    alone = folder.perfgate("verify", "--tf", "net.tflite", *CPU)
    folder.zoo({"name": "net", "source": "net.tflite", "python": sys.executable})
    with_python = folder.perfgate("verify", "net", *CPU)

    assert alone.code == 2 and "`tensorflow` extra" in alone.stderr
    assert with_python.code == 2 and "install tensorflow and tf2onnx" in with_python.stderr
