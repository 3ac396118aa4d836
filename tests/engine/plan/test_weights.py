import tracemalloc

import numpy as np
import pytest
from onnx import numpy_helper

import perfgate_engine as pe
from perfgate_engine.frontend.load import load_model
from perfgate_engine.ir.types import FLOAT32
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
from tests.engine.graphs import options_for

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
