"""Which steps become one after the regions are chosen, and which must not."""

from dataclasses import replace

import pytest

import perfgate_engine as pe
from perfgate.zoo.recipes.llama import LlamaSize, write_llama
from perfgate_engine.ir.types import UINT4
from perfgate_engine.ops import pointwise as pw
from tests.engine.graphs import plan_of
from tests.engine.kernel_cases import CASES, blocked


def steps_of(build, precision="fp16", target="cuda"):
    return [step for step in plan_of(build, target, precision).steps if step.kind != "copy"]


def kinds(build, **more):
    return [step.kind for step in steps_of(build, **more)]


def test_a_decoders_layer_takes_six_steps(tmp_path):
    def count(layers):
        size = LlamaSize(layers, 64, heads=2, kv_heads=1, feed_forward_width=96, vocabulary=16)
        write_llama(size, path := tmp_path / f"{layers}.onnx", length=1, past=32)
        caches = (f"past_key_values.{n}.{x}" for n in range(layers) for x in ("key", "value"))
        shapes = {"input_ids": (1, 1), **dict.fromkeys(caches, (1, 1, 32, 32))}
        return len(pe.dry_run(path, "cuda", "fp16", shapes=shapes).steps)

    assert count(2) - count(1) == 6


@pytest.mark.parametrize(
    ("rows", "width", "expected"),
    [(8, 64, ["matmul"]), (9, 64, ["reduce", "matmul"]), (8, 4096, ["reduce", "matmul"])],
)
def test_a_small_norm_joins_the_product_of_few_rows_after_it(rows, width, expected):
    assert kinds(lambda b: b.linear(b.norm(b.x(rows, width)), 8)) == expected


def test_a_norm_stays_where_it_has_another_reader_or_no_kernel_would_take_it():
    def with_residual(b):
        y = b.norm(b.x(2, 64))
        return b.add(b.linear(y, 64), y)

    def plain(b):
        return b.linear(b.norm(b.x(2, 64)), 8)

    def down_columns(b):
        return b.linear(b.norm(b.x(2, 64), axes=[0]), 8)

    found = kinds(with_residual), kinds(down_columns), kinds(plain, precision="fp32")
    assert all(each == ["reduce", "matmul"] for each in (*found, kinds(plain, target="cpu")))


@pytest.mark.parametrize(("rows", "expected"), [(2, ["matmul"]), (8, ["pointwise", "matmul"])])
def test_so_does_small_pointwise_work(rows, expected):
    assert kinds(lambda b: b.linear(b.relu(b.x(rows, 2048)), 8)) == expected


def test_but_not_before_packed_weights():
    def build(b):
        return b.matmul(b.norm(b.x(1, 128)), blocked(b, 8, 128, 32, UINT4, 8))

    assert kinds(build) == ["reduce", "matmul"]


def gated(b, columns=40, turn=lambda b, gate: gate):
    x = b.norm(b.x(2, 64))
    gate = b.relu(b.linear(x, 40))
    up = b.matmul(x, b.w(64, columns))
    return [b.mul(up, turn(b, gate))] if columns == 40 else [up, gate]


def test_products_of_the_same_rows_share_a_step():
    (step,) = steps_of(gated)
    assert len(step.anchors) == len(step.chain) == 2


@pytest.mark.parametrize(("rows", "expected"), [(8, [2]), (9, [1, 0])])
def test_so_do_large_ones_by_packed_weights_which_more_rows_would_merge(rows, expected):
    def build(b):
        x = b.x(rows, 2048)
        gate, up = (b.matmul(x, blocked(b, 2560, 2048, 128, UINT4, 8)) for _ in range(2))
        return b.mul(b.map(pw.SIGMOID, gate), up)

    assert [len(step.anchors) for step in steps_of(build)] == expected


def test_not_if_their_shapes_differ_or_one_reads_other_elements_of_the_other():
    def first_column(b, gate):
        return b.slice(gate, 1, 0, 1)

    def turned(b, gate):
        return b.reshape(b.swap_last_axes(gate), gate.shape)

    builds = [
        lambda b: gated(b, 48),
        *(lambda b, f=f: gated(b, turn=f) for f in (first_column, turned)),
    ]
    assert not any(step.chain for build in builds for step in steps_of(build))


def test_a_chains_steps_get_its_addresses_and_scratch_memory():
    (siblings,) = steps_of(gated)
    addresses = list(range(len(siblings.places)))
    gate, up = siblings.chain_addresses(addresses, scratch=-1)
    assert [gate[-1], up[-1]] == addresses[-2:] and gate[-1] in up and not siblings.handed_on

    pair = next(step for step in steps_of(expanded) if step.chain)
    conv, windows = pair.chain_addresses(range(len(pair.places)), scratch=-1)
    assert conv[-1] == -1 and -1 in windows and pair.handed_on == [pair.chain[0].output]


def expanded(b, size=1, channels=8, also=lambda x: []):
    wide = b.relu(b.conv(b.x(1, channels, 8, 8), 16, size))
    return [b.conv(b.conv(wide, 16, 3, groups=16, pad=1), 8, 1), *also(wide)]


def test_a_depthwise_convolution_joins_the_1_x_1_convolution_before_it():
    assert kinds(expanded) == ["conv", "conv"]
    cases = steps_of(CASES["windows_after_1_x_1_convolutions"][0])
    assert sum(bool(step.chain) for step in cases) == 3


@pytest.mark.parametrize("change", [{"size": 3}, {"channels": 256}, {"also": lambda x: [x]}])
def test_not_after_a_larger_window_or_many_channels_or_if_the_value_is_needed(change):
    assert "window" in kinds(lambda b: expanded(b, **change))


def test_small_independent_steps_share_a_launch():
    (step,) = steps_of(lambda b: [b.relu(b.x(5)), b.map(pw.TANH, b.x(3, 7)), b.relu(b.x(9))])
    assert len(step.parts) == 3


def test_not_a_large_one_nor_one_that_is_needed_on_the_way():
    def needed(b):
        return [b.matmul(b.relu(b.x(4, 4)), b.x(4, 4)), b.relu(b.x(9))]

    assert kinds(lambda b: [b.relu(b.x(5)), b.relu(b.x(1 << 21))]) == ["pointwise"] * 2
    assert kinds(needed, precision="fp32") == ["pointwise", "matmul", "pointwise"]


def test_a_steps_parts_follow_it_to_another_buffer():
    (step,) = steps_of(lambda b: [b.relu(b.x(5)), b.relu(b.x(9))])
    old = step.outputs[1].buffer
    moved = step.moved({old: (new := replace(old))})
    assert moved.outputs[1].buffer is moved.parts[1].output.buffer is new
