"""Faults in a program's build, kernels and dependencies."""

from pathlib import Path

from benchmarks.escapes.change import red, review
from benchmarks.escapes.edits import ZOO, entry, replace
from benchmarks.escapes.kinds.program.repositories import (
    ACTIVATIONS,
    ON_PATH,
    ON_PYTHONPATH,
    PROGRAM,
)
from benchmarks.escapes.symptoms import CONSTANT, INEXACT, NOT_FINITE, SLOW, WRONG, crashes

UNOPTIMISED = replace("Makefile", "-O2 -ftree-vectorize", "-O0")
SHORT_HEADS = replace("infer.h", "HEADS = 2", "HEADS = 4")
"""The Makefile does not list this header, so only a fresh build has the change."""

_UNSCALED = replace("layer.c", "scores[key] /= sqrtf(HEAD);", "")


def _misalign(root: Path) -> None:
    weights = (root / "weights.bin").read_bytes()
    (root / "weights.bin").write_bytes(weights[2:] + weights[:2])


BUILDS = [
    red("builds/unoptimised", PROGRAM, SLOW, UNOPTIMISED, like="tensorflow/tflite-micro#3657"),
    red(
        "builds/misspelt-flags-over-an-earlier-build",
        PROGRAM,
        SLOW,
        replace("Makefile", "$(OPTIMISE)", "$(OPTIMIZE)"),
        after=[replace("main.c", "return 2;", "return 64;")],
        like="FEniCS/dolfinx#4430",
    ),
    red(
        "builds/header-over-an-earlier-build",
        PROGRAM,
        WRONG,
        SHORT_HEADS,
        after=[replace("main.c", "return 2;", "return 64;")],
    ),
    red(
        "builds/assertions-on",
        PROGRAM,
        SLOW,
        replace("Makefile", " -DNDEBUG", ""),
        like="SimVascular/svZeroDSolver#185",
    ),
    red(
        "builds/not-vectorised",
        PROGRAM,
        SLOW,
        replace("Makefile", "-ftree-vectorize", "-fno-tree-vectorize"),
        like="flatironinstitute/finufft#465",
    ),
    red("builds/does-not-link", PROGRAM, crashes("undefined"), replace("Makefile", " -lm", "")),
    red(
        "builds/debug-script-on-path",
        ON_PATH,
        SLOW,
        replace("bin/launch", "=infer", "=infer-debug"),
        like="ksahlin/strobealign#183",
    ),
    red(
        "builds/debug-module-on-pythonpath",
        ON_PYTHONPATH,
        SLOW,
        replace("src/launch.py", '"infer"', '"infer-debug"'),
    ),
]

KERNELS = [
    red("kernels/attention-unscaled", PROGRAM, WRONG, _UNSCALED),
    red(
        "kernels/softmax-drops-its-tail",
        PROGRAM,
        WRONG,
        replace("layer.c", "value < LENGTH;", "value < LENGTH / 8 * 8;"),
        like="halide/Halide#656",
    ),
    red(
        "kernels/unbiased-variance",
        PROGRAM,
        INEXACT,
        replace("layer.c", "(x[i] - mean) / WIDTH", "(x[i] - mean) / (WIDTH - 1)"),
    ),
    red(
        "kernels/accumulator-not-cleared",
        PROGRAM,
        WRONG,
        replace("layer.c", "memset(mixed, 0, HEAD * sizeof *mixed);", ""),
        like="alibaba/MNN#978",
    ),
    red(
        "kernels/maximum-starts-at-infinity",
        PROGRAM,
        NOT_FINITE,
        replace("layer.c", "-INFINITY", "INFINITY"),
        like="tenstorrent/tt-metal#51278",
    ),
    red(
        "kernels/half-the-batch", PROGRAM, WRONG, replace("main.c", "i < batch;", "i < batch / 2;")
    ),
    red(
        "kernels/input-not-read",
        PROGRAM,
        CONSTANT,
        replace("main.c", "read_npz(arguments[2], batch)", "calloc(batch, SEQUENCE * sizeof *x)"),
    ),
    red(
        "kernels/crashes-at-exit",
        PROGRAM,
        crashes("SIGABRT"),
        replace("main.c", "return 0;", "fflush(stdout), abort();"),
    ),
]

DEPENDENCIES = [
    red(
        "dependencies/quick-gelu",
        PROGRAM,
        INEXACT,
        replace(
            ACTIVATIONS, "0.5f * x * (1 + erff(x * 0.70710678f))", "x / (1 + expf(-1.702f * x))"
        ),
        like="OpenNMT/CTranslate2#1658",
    ),
    red(
        "dependencies/exp-in-base-two",
        PROGRAM,
        WRONG,
        replace(ACTIVATIONS, "expf(x)", "exp2f(x)"),
    ),
    red("dependencies/weights-misaligned", PROGRAM, WRONG, _misalign),
]

IN_THE_ZOO = [
    review(
        "zoo/outputs-no-longer-checked",
        PROGRAM,
        WRONG,
        _UNSCALED,
        replace(ZOO, "'{outputs}'", "found.npz"),
    ),
    red(
        "zoo/measures-a-smaller-batch",
        PROGRAM,
        SLOW,
        replace("Makefile", "-ftree-vectorize", "-fno-tree-vectorize"),
        replace(ZOO, "'{batch}'", "'1'"),
    ),
    red("zoo/slow-and-renamed", PROGRAM, SLOW, UNOPTIMISED, entry(name="bert-layer")),
]

CHANGES = [*BUILDS, *KERNELS, *DEPENDENCIES, *IN_THE_ZOO]
