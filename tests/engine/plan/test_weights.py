import tracemalloc

import numpy as np
import pytest
from onnx import numpy_helper

import perfgate_engine as pe
from perfgate_engine.frontend.load import load_model
from perfgate_engine.ir.types import FLOAT8, FLOAT32, INT8, INT64
from perfgate_engine.ops.movement import Gather
from perfgate_engine.ops.quantise import Dequantise
from perfgate_engine.plan.views import Buffer
from perfgate_engine.plan.weights import SharedWeights
from perfgate_engine.specialise import Specialiser
from tests.engine.frontend.harness import (
    assert_same,
    draws,
    normal,
    on_each_target,
    parse,
    reference,
)
from tests.engine.graphs import assert_agrees, assert_runs, options_for, plan_of

WIDTH = 2048


def newly_loaded(weights, *arrays):
    buffers, new = [Buffer(FLOAT32, x.size, x) for x in arrays], []
    held = weights.load(buffers, lambda missing: new.extend(missing) or dict.fromkeys(missing))
    return [buffers.index(buffer) for buffer in new], held


def test_weights_are_shared_by_their_bits_for_as_long_as_they_are_held():
    weights, x = SharedWeights(), np.zeros(1000, FLOAT32)
    other = x.copy()
    other[1] = -0.0
    new, held = newly_loaded(weights, x)
    assert new == [0]
    assert newly_loaded(weights, x.copy(), x)[0] == [1]
    del held
    new, _held = newly_loaded(weights, x)
    assert new == newly_loaded(weights, other)[0] == [0]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_folded_and_merged_weights_and_those_in_bodies_are_shared_by_plans_for_cuda(precision):
    model = parse("""g (float[N, 64, 8, 8] x, int64 n) => (y) <int64[2] rows = {-1, 64}> {
        a = Conv (x, filters)
        b = BatchNormalization (a, scale, scale, scale, variance)
        start = Reshape (b, rows)
        y = Loop (n, "") <body = c (int64 i, bool go) => (bool again, row) {
            again = Identity (go)
            number = Cast <to = 1> (i)
            shifted = Add (start, number)
            p = MatMul (shifted, left)
            q = MatMul (shifted, right)
            row = Mul (p, q)
        }>
    }""")
    (random,) = draws(1)
    shapes = {"filters": (64, 64, 3, 3), "left": (64, 256), "right": (64, 256)}
    for name, shape in (shapes | {"scale": (64,), "variance": (64,)}).items():
        model.graph.initializer.append(numpy_helper.from_array(abs(normal(random, *shape)), name))
    specialiser, held = Specialiser(load_model(model), options_for("cuda", precision)), []

    def new_bytes(batch, passes):
        feeds, new = {"x": normal(random, batch, 64, 8, 8), "n": np.array(passes)}, []
        buffers = specialiser.first(feeds).plan.buffers
        held.append(specialiser.weights.load(buffers, lambda x: new.extend(x) or dict.fromkeys(x)))
        return sum(buffer.nbytes for buffer in new)

    assert new_bytes(1, 3) > 2 * sum(map(np.prod, shapes.values()))
    assert new_bytes(1, 3) == 0
    # What is new is a list of row numbers for the larger capacity.
    assert new_bytes(4, 3) + new_bytes(4, 30) <= 32 * 4


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("depth", [256, 250])
@pytest.mark.parametrize(
    "product",
    [
        lambda b, x, depth: b.matmul(b.w(256, depth), x),
        lambda b, x, depth: b.matmul(b.swap_last_axes(x), b.w(1, depth, 250)),
        lambda b, x, depth: b.matmul(b.narrow_w(256, depth), b.quantised(x, 0.1)),
        lambda b, x, depth: b.matmul(b.narrow_w(256, depth, grid=(256, 1)), b.quantised(x, 0.1, 3)),
        lambda b, x, depth: b.matmul(
            b.narrow_w(256, depth, dtype=FLOAT8), b.quantised(x, 0.1, 0, FLOAT8)
        ),
    ],
)
def test_weights_do_not_grow_with_the_batch(product, depth, precision):
    def weight_bytes(batch):
        plan = plan_of(lambda b: product(b, b.x(batch, depth, 512), depth), "cuda", precision)
        return plan.summary.weight_bytes

    # A zero point of the inputs leaves an int32 to take from each row.
    assert weight_bytes(16) - weight_bytes(1) <= 15 * 256 * 4


@pytest.mark.parametrize("narrow", [False, True])
def test_a_lookup_by_constants_that_are_expanded_to_the_batch_is_stored_once(narrow):
    def build(b):
        table = b.constant(b.rng.integers(-99, 99, (4, 32)), INT8 if narrow else FLOAT32)
        rows = b.apply(Gather(0), table, b.broadcast(b.constant([0, 3, 1, 1]), (16, 4)))
        grid = b.constant(0.5, FLOAT32), b.constant(0, INT8)
        rows = b.on_grid(Dequantise(FLOAT32), rows, *grid) if narrow else rows
        return b.add(b.x(16, 4, 32), b.mul(rows, 3))

    assert plan_of(build).summary.weight_bytes == 4 * 32 * 4
    assert_runs(build, options_for("cpu"))


@pytest.mark.parametrize("narrow", [False, True])
def test_a_table_is_stored_once_for_its_lookup_and_the_product_that_is_tied_to_it(narrow):
    def build(b):
        table = b.narrow_w(512, 64) if narrow else b.w(512, 64)
        x = b.apply(Gather(0), table, b.x(32, dtype=INT64))
        return b.matmul(b.quantised(x, 0.1) if narrow else x, b.swap_last_axes(table))

    assert plan_of(build, "cuda", "fp16").summary.weight_bytes == 512 * 64 * (1 if narrow else 2)


@on_each_target
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_layers_that_share_packed_weights_store_them_once(target, bits):
    def model_of(layers):
        settings = f"<K = 64, N = 64, bits = {bits}, block_size = 32>"
        nodes = [
            f"x{n + 1} = com.microsoft.MatMulNBits {settings} (x{n}, w, scales, zeros)"
            for n in range(layers)
        ]
        model = parse(f"g (float[3, 64] x0) => (x{layers}) {{ {' '.join(nodes)} }}")
        model.graph.initializer.extend(numpy_helper.from_array(x, n) for n, x in weights.items())
        return model

    (random,) = draws(1)
    weights = {
        "w": random.integers(0, 256, (64, 2, 4 * bits), np.uint8),
        "scales": normal(random, 64 * 2) / 2 ** (bits + 2),
        "zeros": random.integers(0, 256, 64 * -(-bits // 4), np.uint8),
    }
    one, three, feeds = model_of(1), model_of(3), {"x0": normal(random, 3, 64)}
    assert len({pe.dry_run(model, "cuda", "fp16").weight_bytes for model in (one, three)}) == 1
    assert_agrees(pe.compile(three, target, "fp16").run(feeds), reference(three, feeds), "fp16")


@pytest.fixture
def bytes_loaded(target, monkeypatch):
    """A function that gives the host's memory in use, or all that was sent to the GPU."""
    if target == "cpu":
        tracemalloc.start()
        yield lambda: tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return
    from perfgate_engine.cuda.device import open_device

    sent, upload = [], open_device().upload

    def spy(address, x, *pitch):
        sent.append(x.nbytes)
        upload(address, x, *pitch)

    monkeypatch.setattr(open_device(), "upload", spy)
    yield lambda: sum(sent)


@on_each_target
def test_further_instances_and_shapes_load_no_weights(target, bytes_loaded):
    (random,) = draws(1)
    model = parse(f"g (float[N, {WIDTH}] x) => (y) {{ y = MatMul (x, w) }}")
    model.graph.initializer.append(numpy_helper.from_array(normal(random, WIDTH, WIDTH) / 64, "w"))
    program = pe.compile(model, target, "fp16", tuning="off")
    first = program.load({"x": normal(random, 16, WIDTH)})
    before, feeds = bytes_loaded(), {"x": normal(random, 24, WIDTH)}
    others = [program.load({"x": normal(random, 16, WIDTH)}), program.load(feeds)]
    assert bytes_loaded() - before < first.plan.weight_bytes / 2 < before
    first.close()
    assert_same(others[1].outputs(), reference(model, feeds), tolerance=1e-2)
