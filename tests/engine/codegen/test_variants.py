"""What holds for every variant of a kernel, and not only for the likeliest."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from perfgate_engine.codegen.kernels import kernel_choices
from perfgate_engine.codegen.nvrtc import compile_source
from perfgate_engine.codegen.source import code_of
from perfgate_engine.compiler import plan_graph
from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.options import Tuning
from tests.engine.emulator import emulate
from tests.engine.graphs import assert_agrees, assert_runs, options_for, plan_of, sketch
from tests.engine.kernel_cases import CASES


def variants(build, precision, **options):
    """(step, label, a function that makes the kernel)"""
    settings = options_for("cuda", precision, **options)
    for step in plan_of(build, "cuda", precision).steps:
        yield from ((step, *choice) for choice in kernel_choices(step, settings).items())


def clamped_products(b):
    """Over a quarter of the results lie beyond each bound, so a wrong bound shows."""
    image, rows = b.mul(b.x(1, 8, 6, 6), 40), b.mul(b.x(16, 16), 40)
    results = [b.biased(b.conv(image, 8, 3, pad=1)), b.linear(rows, 8)]
    return [b.map(pw.MIN, b.relu(y), 6) for y in results]


def test_each_variant_clamps_at_the_models_bounds():
    (graph, b), options = sketch(clamped_products), options_for("cuda", "fp16")
    expected = evaluate(graph, b.feeds())
    assert all((y == bound).mean() > 0.25 for y in expected.values() for bound in (0, 6))
    assert_agrees(emulate(plan_graph(graph, options), b.feeds(), options), expected, "fp16")


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_so_do_the_libraries(precision, tmp_path):
    lines = []
    options = options_for("cuda", precision, cache_dir=tmp_path, on_tuning=lines.append)
    assert_runs(clamped_products, options)
    assert not [line for line in lines if "result is off" in line]


def test_the_tuning_key_follows_the_last_variants_text_and_launch():
    *others, last = (make() for _, _, make in variants(clamped_products, "fp16"))
    changes = [{}, {"body": last.body + ";"}, {"threads": 1}, {"shared_bytes": 1}]
    codes = {code_of([*others, replace(last, **change)]) for change in changes}
    assert len(codes) == len(changes)


@pytest.mark.integration
def test_nvrtc_compiles_every_variant():
    """Each one that tuning can try, once for each kind of step and each type of operand."""
    makers = {
        (step.kind, step.inputs[0].dtype if step.inputs else None, label): make
        for build, precisions in CASES.values()
        for precision in precisions
        for step, label, make in variants(build, precision, tuning=Tuning.EXHAUSTIVE)
    }
    sources = [make().source() for make in makers.values()]
    assert len(sources) > len(CASES)
    with ThreadPoolExecutor(os.cpu_count()) as compilers:
        binaries = compilers.map(lambda source: compile_source(source, 90), sources)
        assert all(binary.startswith(b"\x7fELF") for binary in binaries)
