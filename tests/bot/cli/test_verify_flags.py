"""`verify` in place of MIGraphX's accuracy_checker.py."""

import numpy as np
import pytest

from perfgate.judge.elementwise import allclose_failures, argmax_failures
from tests.e2e import models


@pytest.fixture
def verify(folder):
    folder.write("m.onnx", models.dense())
    return lambda flags: folder.perfgate("verify", "--onnx", "m.onnx", *flags.split())


def test_half_precision_fails_a_tight_tolerance(verify):
    outcome = verify("--target ref --fp16 --tolerance 1e-7 --batch 4 --disable-offload-copy")

    assert outcome.code == 1
    assert outcome.stdout.splitlines()[-1].startswith("FAILED: m-b4-fp16")
    assert "of 64 elements outside the tolerance 1e-07" in outcome.stdout


def test_the_other_flags_work_together(verify):
    outcome = verify(
        "--target ref --fp16 --tolerance 0 --argmax --fill1 --input-dim x:2,16 --verbose "
        "--show-test-data --disable-fast-math --exhaustive_tune --ort-disable-affinity 1 "
        "--provider CPUExecutionProvider --ort-logging"
    )

    assert outcome.stdout.startswith("Input x, float32 [2, 16]:\n[[1. 1. 1.")
    assert "Reference y" in outcome.stdout and "onnxruntime" in outcome.stderr
    assert (outcome.code, outcome.stdout.splitlines()[-1][:7]) == (0, "PASSED:")


def test_the_reference_can_run_alone_and_its_provider_must_exist(verify):
    alone = verify("--target gpu --ort-run --fill0")
    absent = verify("--ort-run --provider ROCMExecutionProvider")

    assert alone.code == 0 and "nothing was compared" in alone.stdout
    assert absent.code == 3 and "has no provider ROCMExecutionProvider" in absent.stderr


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        ("--tf g.pb", "keep one"),
        ("--fill0 --fill1", "keep one"),
        ("--fp16 --precision bf16", "keep one"),
        ("--tolerance nan", "give a number"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_fix(verify, flags, fix):
    outcome = verify(flags)

    assert outcome.code == 2 and fix in outcome.stderr


def test_every_output_and_every_sample_is_compared():
    right = np.array([[1.0, 2.0], [9.0, 3.0]])
    expected = {"first": right, "last": right}
    swapped = {"first": np.array([[2.0, 1.0], [9.0, 3.0]]), "last": right}
    with_nan = {"first": np.array([[1.0, np.nan], [9.0, 3.0]]), "last": right}

    assert allclose_failures(swapped, expected, 1.0) == argmax_failures(expected, expected, 2) == []
    for wrong in (swapped, with_nan, {"last": right}):
        for failures in (
            allclose_failures(wrong, expected, 0.1),
            argmax_failures(wrong, expected, 2),
        ):
            assert [failure.split()[1] for failure in failures] == ["first"]
