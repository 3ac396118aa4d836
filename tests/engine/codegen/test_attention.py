"""Both attention kernels on every kind of mask, head and cache."""

from dataclasses import replace

import numpy as np
import pytest

from perfgate_engine.codegen.kernels import kernel_choices
from perfgate_engine.codegen.nvrtc import compile_source
from perfgate_engine.compiler import plan_graph
from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.types import FLOAT16, FLOAT32
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import Attention, Band
from perfgate_engine.options import Tuning
from perfgate_engine.targets import H100, Hardware
from tests.engine.emulator import build_for_gpu, emulate
from tests.engine.graphs import assert_agrees, assert_runs, options_for, plan_of, sketch

LOWEST = np.finfo(FLOAT32).min
SMALL_HOPPER = replace(H100, processors=3)
SMALL_AMPERE = Hardware(86, 28, 99 << 10)


def attention(queries, keys, width, mask=None, *, batch=1, heads=1, group=1, value_width=None):
    def build(b):
        q = b.x(batch, heads * group, queries, width)
        k, v = (
            b.repeated(b.mul(b.x(batch, heads, keys, n), 1.25), group)
            for n in (width, value_width or width)
        )
        bias = mask and mask(b, batch, heads * group, queries, keys)
        scores = b.mul(b.matmul(q, b.swap_last_axes(k)), width**-0.5)
        weights = b.softmax(b.add(scores, bias) if bias else scores, -1)
        return b.matmul(b.where(b.map(pw.IS_NAN, weights), 0, weights), v)

    return build


def banded(start, end):
    def mask(b, batch, heads, queries, keys):
        return b.constant(np.where(Band(start, end).allowed(queries, keys), 0, -np.inf), FLOAT32)

    return mask


def padded(fill, *, left):
    """Causal, and with padding that is data. Padding on the left leaves rows without any key."""

    def mask(b, batch, heads, queries, keys):
        def draw(rng):
            real = np.arange(keys) < rng.integers(keys // 3, keys - 9, (batch, 1, 1, 1))
            return real[..., ::-1].copy() if left else real

        causal = b.constant(Band(-queries, keys - queries + 1).allowed(queries, keys))
        return b.where(b.map(pw.AND, causal, b.given(draw)), b.constant(0, FLOAT32), fill)

    return mask


def with_holes(b, batch, heads, queries, keys):
    allowed = b.given(lambda rng: rng.random((batch, 1, 1, keys)) < 0.6)
    return b.where(allowed, b.constant(0, FLOAT32), LOWEST)


def learned(b, batch, heads, queries, keys):
    return b.w(heads, queries, keys)


def learned_and_causal(b, *shape):
    return b.add(learned(b, *shape), banded(-999, 1)(b, *shape))


def by_document(b, batch, heads, queries, keys):
    document = np.searchsorted([70, 75, 200], np.arange(keys))
    return b.constant(np.where(document[-queries:, None] == document, 0, LOWEST), FLOAT32)


def after_a_cache(dtype, width):
    """Its outputs are the result and the grown cache."""

    def build(b):
        past = [b.x(2, 2, 150, width, dtype=dtype) for _ in "kv"]
        k, v = (b.concat([x, b.mul(b.x(2, 2, 1, width, dtype=dtype), 2)], 2) for x in past)
        return [
            b.attend(b.x(2, 6, 1, width, dtype=dtype), b.repeated(k, 3), b.repeated(v, 3)),
            k,
            v,
        ]

    return build


def shifted_windows(b):
    """Two images of three windows, each with a mask of its own."""
    q, k, v = (b.x(2, 3, 2, 49, 32) for _ in "qkv")
    mask = b.constant(b.rng.choice([0, -100], (3, 1, 49, 49)), FLOAT32)
    return b.attend(q, k, v, b.add(b.w(2, 49, 49), mask))


def capped(b):
    """The second head's products lie far beyond what an exponential holds."""
    q, k, v = (b.x(1, 2, 70, 16, dtype=FLOAT16) for _ in "qkv")
    q = b.mul(q, b.constant([[[1]], [[128]]], FLOAT16))
    return b.apply(Attention(0.5, Band(-69, 1), cap=3.0), q, k, v)


EVERY_CHANGE = {
    "causal": attention(140, 140, 16, banded(-999, 1), heads=2),
    "padded on the left": attention(40, 264, 8, padded(LOWEST, left=True), batch=2),
    "a grouped step": attention(1, 530, 16, group=3),
}
CASES = EVERY_CHANGE | {
    "plain": attention(197, 197, 64, heads=2),
    "one tile": attention(128, 128, 64, with_holes, batch=2, heads=2),
    "a window": attention(300, 300, 32, banded(-37, 1)),
    "a window on both sides": attention(150, 290, 40, banded(-20, 45)),
    "causal after a cache": attention(70, 333, 72, banded(-999, 264), group=2),
    "a band that leaves rows empty": attention(200, 100, 80, banded(-999, -140)),
    "rows of fills alone": attention(260, 260, 16, padded(LOWEST, left=True), batch=2),
    "rows at minus infinity": attention(260, 260, 16, padded(-np.inf, left=True), batch=2),
    "padded on the right": attention(257, 257, 24, padded(-1e4, left=False), batch=2),
    "holes": attention(50, 300, 96, with_holes, batch=2),
    "documents": attention(256, 256, 16, by_document),
    "windows with a bias": shifted_windows,
    "a causal bias": attention(70, 70, 16, learned_and_causal, group=2),
    "a soft cap": capped,
    "heads of 30 and 36": attention(70, 90, 30, banded(-999, 21), group=2, value_width=36),
    "heads of 128": attention(130, 260, 128, banded(-999, 131)),
    "heads of 160": attention(70, 140, 160),
    "heads of 256": attention(70, 170, 256, banded(-999, 101)),
    "values of another width": attention(70, 140, 192, value_width=128),
    "a short step": attention(1, 129, 64, heads=2, group=8),
    "a step that grows its cache": after_a_cache(FLOAT16, 32),
    "a step that grows a float32 cache": after_a_cache(FLOAT32, 40),
    "a long step": attention(1, 1025, 128, heads=2),
    "a wide step": attention(1, 600, 256, group=8),
    "a step into a padded cache": attention(
        1, 700, 64, padded(LOWEST, left=False), batch=2, group=4
    ),
    "a step in a window": attention(1, 700, 40, banded(500, 700), group=2),
    "several tokens after a cache": attention(5, 520, 32, banded(-999, 516), group=8),
    "a step with a bias": attention(2, 301, 16, learned, group=3),
}


def cases(names):
    return pytest.mark.parametrize("build", [pytest.param(CASES[n], id=n) for n in names])


def check(case, precision, tuning=Tuning.QUICK, **how):
    (graph, b), options = sketch(case), options_for("cuda", precision, tuning=tuning)
    plan = plan_graph(graph, options)
    assert [step.kind for step in plan.steps if step.anchor] == ["attention"]
    assert_agrees(emulate(plan, b.feeds(), options, **how), evaluate(graph, b.feeds()), precision)


@pytest.mark.parametrize("dtype", [FLOAT16, FLOAT32])
def test_no_step_copies_a_cache(dtype):
    plan = plan_of(after_a_cache(dtype, 32), "cuda", "fp16")
    assert max(y.nbytes for step in plan.steps for y in step.outputs) <= 2 * 6 * 32 * 4


@cases(EVERY_CHANGE)
def test_the_likeliest_of_each_kernel_under_emulation(build):
    def likeliest(kernels):
        return kernels[:1] + [kernel for kernel in kernels if kernel.maps][:1]

    check(build, "fp16", choose=likeliest, hardware=SMALL_HOPPER)


@pytest.mark.integration
@cases(CASES)
def test_every_candidate_under_emulation(build):
    check(build, "fp16", hardware=SMALL_HOPPER)


@pytest.mark.integration
@cases(CASES)
def test_the_likeliest_kernel_fits_and_compiles_for_a_small_ampere(build):
    (step,) = (step for step in plan_of(build, "cuda", "fp16").steps if step.anchor)
    make, *_ = kernel_choices(step, options_for(), SMALL_AMPERE).values()
    assert make().shared_bytes <= SMALL_AMPERE.shared_bytes
    for kernel in make().launches:
        assert compile_source(kernel.source(), SMALL_AMPERE.architecture).startswith(b"\x7fELF")


@pytest.mark.gpu
@pytest.mark.sanitized
@cases(CASES)
@pytest.mark.parametrize(
    ("precision", "tuning"), [("bf16", Tuning.QUICK), ("fp16", Tuning.EXHAUSTIVE)]
)
def test_every_candidate_kernel_on_the_gpu(build, precision, tuning):
    from perfgate_engine.cuda.device import open_device

    few = replace(open_device().hardware, processors=SMALL_HOPPER.processors)
    check(build, precision, tuning, build=build_for_gpu, hardware=few)


def of_any_geometry(seed):
    random = np.random.default_rng(seed)
    queries, keys = (int(random.integers(2, random.choice(n))) for n in ([9, 90, 400], [90, 700]))
    batch, heads, group = (int(random.integers(1, 4)) for _ in range(3))
    width, value_width = (8 * int(random.integers(1, random.choice([12, 33]))) for _ in range(2))
    start = int(random.integers(-queries, keys - 1))
    band = banded(start, start + int(random.integers(2, 300)))
    masks = [None, band, learned, with_holes, padded(LOWEST, left=True), learned_and_causal]
    sizes = {"batch": batch, "heads": heads, "group": group, "value_width": value_width}
    return attention(queries, keys + 16, width, masks[seed % len(masks)], **sizes)


@pytest.mark.gpu
@pytest.mark.sanitized
@pytest.mark.parametrize("seed", range(30))
def test_any_geometry_on_the_gpu(seed):
    from perfgate_engine.cuda.device import open_device

    hardware = open_device().hardware
    hardware = replace(hardware, processors=5) if seed % 4 else hardware
    check(of_any_geometry(seed), "fp16", build=build_for_gpu, hardware=hardware)


@pytest.mark.gpu
@cases(CASES)
def test_tuning_finds_that_all_candidates_agree(build, tmp_path):
    lines = []
    assert_runs(build, options_for("cuda", "fp16", cache_dir=tmp_path, on_tuning=lines.append))
    assert not [line for line in lines if "result is off" in line]
