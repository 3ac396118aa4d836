"""Mixtures of experts, for few rows and for many."""

import numpy as np
import pytest

import perfgate_engine as pe
from tests.engine.frontend.harness import (
    Fixed,
    check,
    draws,
    normal,
    on_each_target,
    one_node,
    pick,
    reference,
)

EXPERTS, WIDTH, INNER = 6, 32, 64
MICROSOFT = {"domain": "com.microsoft"}
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = SWIGLU | {"swiglu_limit": 0.5, "activation_alpha": 1.702, "activation_beta": 1.0}
PLAIN = [{"activation_type": name} for name in ("relu", "gelu", "silu", "identity")]

few_and_many = pytest.mark.parametrize("rows", [(1,), (2,), (3, 5)])


def weights(random, outputs, inputs):
    return Fixed(normal(random, EXPERTS, outputs, inputs) * inputs**-0.5)


def tokens(random, rows):
    """Logits are whole numbers, so some of them tie."""
    return normal(random, *rows, WIDTH), (2 * normal(random, np.prod(rows), EXPERTS)).round()


def routing(random):
    return {"k": pick(random, 1, 2, 3), "normalize_routing_weights": pick(random, 0, 1)}


@on_each_target
@few_and_many
def test_experts(target, rows):
    for random, settings in zip(draws(6), [*PLAIN, SWIGLU, CLAMPED], strict=True):
        first, layers = INNER * (1 + ("swiglu_fusion" in settings)), []
        for outputs, inputs in [(first, WIDTH), (WIDTH, INNER)]:
            bias = pick(random, None, Fixed(normal(random, EXPERTS, outputs)))
            layers += [weights(random, outputs, inputs), bias]
        operands = [*tokens(random, rows), *layers]
        check(target, "MoE", *operands, **routing(random), **settings, **MICROSOFT)


@on_each_target
@few_and_many
def test_the_forms_of_swiglu_agree(target, rows):
    """ONNX Runtime runs only the interleaved one on a CPU."""
    (random,) = draws(1)
    given, last = tokens(random, rows), weights(random, WIDTH, INNER)
    both = weights(random, 2 * INNER, WIDTH).array
    gate, linear = both[:, ::2], both[:, 1::2]

    def mixture(first, *third, **settings):
        return one_node(
            "MoE", *given, Fixed(first), None, last, None, *third, k=2, **settings, **MICROSOFT
        )

    expected = reference(*mixture(both, **SWIGLU))["y0"]
    for model, feeds in [
        mixture(np.concatenate([gate, linear], 1), activation_type="swiglu", swiglu_fusion=2),
        mixture(gate, Fixed(linear), activation_type="swiglu"),
        mixture(gate, Fixed(linear), activation_type="silu"),
    ]:
        actual = pe.compile(model, target, tuning="off").run(feeds)["y0"]
        np.testing.assert_allclose(actual, expected, atol=2e-5)


@on_each_target
@few_and_many
@pytest.mark.parametrize(("bits", "block"), [(4, 0), (4, 16), (8, 0), (2, 16)])
def test_quantised_experts(target, rows, bits, block):
    for random in draws(3):
        layers, zeros = [], []
        for outputs, inputs in [(2 * INNER, WIDTH), (WIDTH, INNER)]:
            grid = (EXPERTS, outputs, *[inputs // (block or 1)] * bool(block))
            layers += [
                Fixed(random.integers(0, 256, (EXPERTS, outputs, inputs * bits // 8), np.uint8)),
                Fixed(random.uniform(0.2, 0.6, grid) / 2**bits, np.float32),
                pick(random, None, Fixed(normal(random, EXPERTS, outputs))),
            ]
            shape = (*grid[:-1], -(-grid[-1] * bits // 8))
            zeros.append(Fixed(random.integers(0, 256, shape, np.uint8)))
        settings = {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
        operands = [*tokens(random, rows), *layers, None, None, None, *pick(random, [], zeros)]
        settings |= {"k": pick(random, 1, 2, 3), "normalize_routing_weights": 1}
        check(target, "QMoE", *operands, **settings, **CLAMPED, **MICROSOFT)


def test_a_flag_that_is_neither_0_nor_1_is_refused():
    (random,) = draws(1)
    operands = (
        *tokens(random, (1,)),
        weights(random, INNER, WIDTH),
        None,
        weights(random, WIDTH, INNER),
    )
    model, _ = one_node("MoE", *operands, normalize_routing_weights=2, **MICROSOFT)
    with pytest.raises(pe.UnsupportedError, match="normalize_routing_weights=2"):
        pe.dry_run(model, "cpu")


def test_one_row_costs_only_its_experts():
    def plan(rows):
        (random,) = draws(1)
        layers = weights(random, INNER, WIDTH), None, weights(random, WIDTH, INNER)
        model, _ = one_node("MoE", *tokens(random, (rows,)), *layers, **MICROSOFT)
        return pe.dry_run(model, "cuda", "fp16")

    one_expert = 2 * 2 * WIDTH * INNER
    assert sum(step.flops for step in plan(1).steps) < 1.1 * one_expert
    # No step stores the weights that it picked.
    assert plan(1).arena_bytes < WIDTH * INNER * 2
    assert not plan(1).host_steps and not plan(50).host_steps
