"""An index from the data that lies outside its tensor is an error on every target."""

import numpy as np
import pytest

import perfgate_engine as pe
from perfgate_engine.codegen.kernels import kernel_choices
from perfgate_engine.cpu.step import stored_contents
from perfgate_engine.frontend.load import load_model
from perfgate_engine.specialise import Specialiser
from tests.engine.emulator import build_for_host, emulate
from tests.engine.frontend.harness import on_each_target, one_node, reference
from tests.engine.graphs import assert_agrees, options_for
from tests.engine.hard_in_16_bits import built


def indices(m):
    return m.fed([[0, -1, 0]], np.int64)


READERS = {
    "gather": lambda m: m.Gather(m.normal(5, 8), indices(m)),
    "gather from one row": lambda m: m.Gather(m.normal(1, 8), indices(m)),
    "gather of elements": lambda m: m.GatherElements(m.normal(5, 3), indices(m)),
    "scatter": lambda m: m.ScatterElements(m.normal(5, 3), indices(m), m.normal(1, 3)),
    "computed indices": lambda m: m.Gather(m.normal(5, 8), m.Neg(indices(m))),
}
each_reader = pytest.mark.parametrize("name", READERS)


@on_each_target
@each_reader
@pytest.mark.parametrize("wild", [6, -6, 2**40])
def test_it_raises_and_leaves_the_program_usable(target, name, wild):
    model, feeds = built(READERS[name])
    program = pe.compile(model, target, tuning="off")
    bystander = program.load(feeds)
    for _ in range(2):
        with pytest.raises(pe.ModelError, match="out of range"):
            program.run({"x0": np.array([[0, wild, 0]])})
        assert_agrees(program.run(feeds), reference(model, feeds))
    assert_agrees(bystander.outputs(), reference(model, feeds))


def attend_to_a_cache(lasts):
    operands = [*ones(3, 2, 1, 16), *ones(2, 2, 1, 5, 16), lasts.astype(np.int32), np.int32(6)]
    settings = {"num_heads": 1, "kv_num_heads": 1, "outputs": 3, "domain": "com.microsoft"}
    return one_node("GroupQueryAttention", *operands, **settings)


def recur(lengths):
    operands = [ones(5, 2, 3), ones(1, 4, 3), ones(1, 4, 4), None, lengths.astype(np.int32)]
    return one_node("RNN", *operands, hidden_size=4)


def ones(*shape):
    return np.ones(shape, np.float32)


UP_TO_FIVE = {
    "a tuple's last index": lambda i: one_node("GatherND", ones(4, 6), i[None]),
    "an index in a batch": lambda i: one_node("GatherND", ones(2, 6), i[:, None], batch_dims=1),
    "a tuple to scatter at": lambda i: one_node("ScatterND", ones(4, 6), i[None], ones(1)),
    "a place in a cache": lambda i: one_node(
        "TensorScatter", ones(2, 7, 3), ones(2, 2, 3), i, opset=24
    ),
    "a cache's last position": attend_to_a_cache,
    "a sequence's length": recur,
}


@on_each_target
@pytest.mark.parametrize("name", UP_TO_FIVE)
@pytest.mark.parametrize("wild", [6, -7])
def test_so_does_one_that_would_land_elsewhere_in_its_tensor(target, name, wild):
    model, feeds = UP_TO_FIVE[name](np.array([1, 5]))
    program = pe.compile(model, target, tuning="off")
    assert_agrees(program.run(feeds), reference(model, feeds))
    with pytest.raises(pe.ModelError, match="out of range"):
        program.run(UP_TO_FIVE[name](np.array([1, wild]))[1])


@each_reader
def test_the_kernel_sets_the_alarm(name):
    (model, feeds), options = built(READERS[name]), options_for()
    plan = Specialiser(load_model(model), options).first(feeds).plan
    (step,) = (step for step in plan.steps if step.reads_indices)
    views = (*step.inputs, step.output)
    memory = {
        b: np.zeros(b.size, b.dtype) if b.contents is None else stored_contents(b)
        for b in plan.buffers
    }
    kernel = next(iter(kernel_choices(step, options).values()))()
    (launch,) = build_for_host([(kernel, len(views) + 1)])
    launch(views, memory)
    memory[plan.inputs["x0"].buffer][1] = 6
    with pytest.raises(IndexError):
        launch(views, memory)


def test_padding_around_a_gather_sets_no_alarm():
    def build(m):
        rows = m.Gather(m.normal(5), m.Sub(m.fed([100, 104], np.int64), m.fixed(100, np.int64)))
        return m.Pad(rows, m.fixed([3, 3], np.int64))

    (model, feeds), options = built(build), options_for()
    plan = Specialiser(load_model(model), options).first(feeds).plan
    assert_agrees(emulate(plan, feeds, options), reference(model, feeds))
