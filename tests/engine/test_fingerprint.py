"""An instance's fingerprint follows its plan, and nothing else."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import perfgate_engine
from tests.e2e.models import dense
from tests.engine.frontend.harness import parse

ROOT = Path(__file__).parents[2]


def digest(model, batch=2, fill=1, **options):
    feeds = {"x": np.full((batch, 16), fill, np.float32)}
    return perfgate_engine.compile(model, **options).load(feeds).fingerprint().digest


def test_compiling_again_for_other_values_gives_the_same():
    assert digest(dense(layers=2)) == digest(dense(layers=2), fill=3)


def digest_with_each_kind_of_numpy_function():
    graph = "g (float[2, 16] x) => (float[2, 16] y) { a = LeakyRelu (x)  y = Softsign (a) }"
    return digest(parse(graph))


def test_another_process_gives_the_same():
    code = f"import {__name__} as t; print(t.digest_with_each_kind_of_numpy_function())"
    there = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert there.strip() == digest_with_each_kind_of_numpy_function()


def test_steps_weights_shapes_and_precision_each_change_it():
    digests = [
        digest(dense()),
        digest(dense(layers=2)),
        digest(dense(seed=1)),
        digest(dense(), batch=3),
        digest(dense(), precision="tf32"),
        digest(dense(), precision="fp16"),
    ]

    assert len(set(digests)) == len(digests)
