"""Generated CUDA, kept as text so that a change to it is seen. To accept one, run this module."""

from pathlib import Path

import pytest

from perfgate_engine.codegen.kernels import kernel_choices
from perfgate_engine.ir.types import FLOAT16
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.reduce import ArgReduce
from tests.engine.graphs import options_for, plan_of

FOLDER = Path(__file__).parents[2] / "golden" / "kernels"


def pooling(b):
    x = b.transpose(b.x(8, 57, 57, 96, dtype=FLOAT16), (0, 3, 1, 2))
    return b.transpose(b.pool(pw.MAX, x, 2, stride=2, after=1), (0, 2, 3, 1))


def norm(b):
    return b.norm(b.add(b.x(4096, 128, dtype=FLOAT16), b.x(4096, 128, dtype=FLOAT16)))


def argmax(b):
    x, y, z = (b.x(2, 100_000, dtype=FLOAT16) for _ in range(3))
    return b.apply(ArgReduce(pw.MAX, 1, last=False), b.add(b.mul(x, y), z))


def source_of(build):
    (step,) = plan_of(build, "cuda", "fp16").steps
    return next(iter(kernel_choices(step, options_for()).values()))().body


@pytest.mark.parametrize("build", [pooling, norm, argmax])
def test_the_generated_source_is_as_recorded(build):
    assert source_of(build) == (FOLDER / f"{build.__name__}.cu").read_text()


if __name__ == "__main__":
    for build in (pooling, norm, argmax):
        (FOLDER / f"{build.__name__}.cu").write_text(source_of(build))
