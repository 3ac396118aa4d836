from functools import partial

import numpy as np
import pytest

from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import FLOAT32, TensorType
from perfgate_engine.ops import pointwise as pw
from perfgate_engine.ops.linalg import SPAN_BITS, Attention, Band
from perfgate_engine.passes import bound_mask as module
from tests.engine.graphs import sketch
from tests.engine.passes.expect import assert_becomes, assert_stays

LOWEST = np.finfo(FLOAT32).min
CAUSAL = np.tri(6, 9, 3, bool)


def bound_mask(graph):
    return module.bound_mask(graph, finds_spans=True)


def attend(b, *bias, band=None, keys=9):
    operands = b.x(2, 1, 6, 8), b.x(2, 1, keys, 8), b.x(2, 1, keys, 8)
    return b.apply(Attention(0.25, band), *operands, *(b.with_rank(x, 4) for x in bias))


def mask(b, allowed, fill=LOWEST, kept=0):
    return b.constant(np.where(allowed, kept, fill), FLOAT32)


@pytest.mark.parametrize("fill", [-np.inf, LOWEST, -65504, -1e4])
@pytest.mark.parametrize(
    ("allowed", "band"),
    [(CAUSAL, Band(-5, 4)), (CAUSAL & ~np.tri(6, 9, 0, bool), Band(1, 4)), (True, None)],
    ids=["causal", "a window", "nothing masked"],
)
def test_a_constant_band_leaves_no_bias(allowed, band, fill):
    assert_becomes(
        bound_mask, lambda b: attend(b, mask(b, allowed, fill)), partial(attend, band=band)
    )


def test_nor_does_one_that_was_too_large_to_fold():
    def before(b):
        inputs = (
            b.constant(CAUSAL[None, None]),
            *(b.constant([[[[x]]]], FLOAT32) for x in (0, -1e9)),
        )
        return attend(b, Node(pw.WHERE, inputs, TensorType(FLOAT32, (1, 1, 6, 9))))

    assert_becomes(bound_mask, before, partial(attend, band=Band(-5, 4)))


@pytest.mark.parametrize(
    "bias",
    [
        pytest.param(lambda b: mask(b, CAUSAL, kept=np.arange(9) / 4), id="slopes"),
        pytest.param(lambda b: mask(b, CAUSAL & (np.arange(9) != 2)), id="a hole"),
    ],
)
def test_a_bias_inside_the_band_stays(bias):
    assert_becomes(
        bound_mask, lambda b: attend(b, bias(b)), lambda b: attend(b, bias(b), band=Band(-5, 4))
    )


@pytest.mark.parametrize(
    "bias",
    [
        pytest.param(lambda b: mask(b, CAUSAL, fill=-30), id="a fill that does not mask"),
        pytest.param(lambda b: mask(b, CAUSAL & (np.arange(6) > 0)[:, None]), id="a row of fills"),
        pytest.param(lambda b: b.x(6, 9), id="data, over few keys"),
    ],
)
def test_it_leaves_alone(bias):
    assert_stays(bound_mask, lambda b: attend(b, bias(b)))


def test_layers_share_the_spans_of_a_mask_that_is_data():
    bias = np.full((1, 1, 6, 256), LOWEST)
    bias[..., 0, 10:20] = bias[..., 1, [3, 250]] = 0
    bias[..., 2, :] = -np.inf
    bias[..., 3, 100:104] = [0, -3, 1, 0]
    bias[..., 4, 7] = -1e9

    def layers(b):
        given = b.given(lambda rng: bias)
        return [attend(b, given, keys=256), attend(b, given, keys=256)]

    graph, b = sketch(layers)
    (spans,) = {node.inputs[4] for node in bound_mask(graph).outputs.values()}
    found = evaluate(Graph(graph.inputs, {"spans": spans}), b.feeds())["spans"]
    expected = [[10, 20, 10], [3, 251, 2], [256, 0, 0], [100, 104, 2], [7, 8, 0], [0, 256, 0]]
    assert (found[0, 0] >> SPAN_BITS * np.arange(3) & (1 << SPAN_BITS) - 1).tolist() == expected
