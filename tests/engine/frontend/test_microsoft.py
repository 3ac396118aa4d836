"""The com.microsoft operators of optimised transformers, with every form of mask."""

from functools import partial

import numpy as np
import pytest

import perfgate_engine as pe
from tests.engine.frontend import harness
from tests.engine.frontend.harness import Fixed, draws, normal, on_each_target, one_node, pick

pytestmark = on_each_target
check = partial(harness.check, domain="com.microsoft")

BATCH, HEADS, WIDTH, LENGTH = 3, 4, 16, 5
HIDDEN = HEADS * WIDTH
MASKS = ["none", "lengths", "lengths and offsets", "keys", "pairs"]


def some_mask(random, form, keys):
    """Every query may see at least one key, causal or not."""
    ends = random.integers(1, keys + 1, BATCH)
    flags = random.integers(0, 2, (BATCH, LENGTH, keys))
    flags[..., 0] = 1
    mask = {
        "lengths": ends,
        "ends and starts": np.append(ends, random.integers(0, ends)),
        "lengths and offsets": np.append(ends, np.zeros(2 * BATCH + 2)),
        "keys": flags[:, 0],
        "left padding": np.arange(keys) >= keys - ends[:, None],
        "pairs": flags,
    }.get(form)
    return None if mask is None else mask.astype(np.int32)


def some_attention_bias(random, keys):
    return pick(
        random, None, normal(random, pick(random, 1, BATCH), pick(random, 1, HEADS), LENGTH, keys)
    )


@pytest.mark.parametrize("form", [*MASKS, "left padding"])
def test_multi_head_attention(target, form):
    for random in draws(5):
        new, past = pick(random, (LENGTH, 0), (7, 0), (LENGTH, 3))
        q, k, v = (normal(random, BATCH, n, HIDDEN) for n in (LENGTH, new, new))
        bias = pick(random, None, Fixed(normal(random, 3 * HIDDEN)))
        masks = some_mask(random, form, past + new), some_attention_bias(random, past + new)
        cache = [normal(random, BATCH, HEADS, past, WIDTH) for _ in range(2 * bool(past))]
        settings = {
            "num_heads": HEADS,
            "outputs": 3 if past else 1,
            **pick(random, {}, {"scale": 0.1}),
        }
        settings["unidirectional"] = int(
            new == LENGTH and form != "left padding" and pick(random, 0, 1)
        )
        check(target, "MultiHeadAttention", q, k, v, bias, *masks, *cache, **settings)


def test_multi_head_attention_takes_keys_that_already_have_heads(target):
    (random,) = draws(1)
    q, k, v = normal(random, BATCH, LENGTH, HIDDEN), *normal(random, 2, BATCH, HEADS, 7, WIDTH)
    check(target, "MultiHeadAttention", q, k, v, Fixed(normal(random, 3 * HIDDEN)), num_heads=HEADS)


def test_packed_operands_give_what_separate_ones_give(target):
    packed = normal(*draws(1), BATCH, LENGTH, HEADS, 3, WIDTH)
    q, k, v = (packed[:, :, :, part].reshape(BATCH, LENGTH, HIDDEN) for part in range(3))
    node = partial(one_node, "MultiHeadAttention", domain="com.microsoft", num_heads=HEADS)
    expected = harness.reference(*node(q, k, v))
    for model, feeds in (node(packed), node(q, packed[:, :, :, 1:])):
        harness.assert_same(pe.compile(model, target).run(feeds), expected)


@pytest.mark.parametrize("form", [*MASKS, "left padding", "ends and starts"])
def test_attention_with_its_own_projection(target, form):
    for random in draws(4):
        past = pick(random, 0, 3)
        x = normal(random, BATCH, LENGTH, 24)
        projection = Fixed(normal(random, 24, 3 * HIDDEN) / 5), Fixed(normal(random, 3 * HIDDEN))
        cache = normal(random, 2, BATCH, HEADS, past, WIDTH) if past else None
        bias = None if past else some_attention_bias(random, LENGTH)
        settings = {"num_heads": HEADS, "outputs": 2 if past else 1}
        settings["unidirectional"] = int(form in MASKS and pick(random, 0, 1))
        mask = some_mask(random, form, past + LENGTH)
        check(target, "Attention", x, *projection, mask, cache, bias, **settings)


@pytest.mark.parametrize(
    "phase", ["prompt", "next token", "next token in a fixed cache", "more prompt"]
)
def test_group_query_attention(target, phase):
    for random in draws(8):
        batch = 1 if phase == "more prompt" else BATCH
        new, past = (
            (LENGTH, 0) if phase == "prompt" else (3, 4) if phase == "more prompt" else (1, 6)
        )
        total = past + new
        lasts = random.integers(0, total, batch) if new == 1 else np.full(batch, total - 1)
        lasts[0] = total - 1
        capacity = 10 if "fixed" in phase else past
        operands = [normal(random, batch, new, heads * WIDTH) for heads in (HEADS, 2, 2)]
        if random.random() < 0.4:
            operands = [np.concatenate(operands, 2), None, None]
        operands += [normal(random, batch, 2, capacity, WIDTH) if past else None for _ in range(2)]
        operands += [lasts.astype(np.int32), np.int32(total)]
        settings = pick(
            random, {}, {"local_window_size": 2}, {"softcap": 1.5}, {"smooth_softmax": 1}
        )
        if random.random() < 0.6:
            operands += [Fixed(normal(random, 12, WIDTH // 2)) for _ in range(2)]
            settings |= {"do_rotary": 1, "rotary_interleaved": pick(random, 0, 1)}
        settings |= {"num_heads": HEADS, "kv_num_heads": 2, "outputs": 3}
        check(target, "GroupQueryAttention", *operands, **settings)


@pytest.mark.parametrize("settings", [{}, {"local_window_size": 2}, {"smooth_softmax": 1}])
def test_the_padding_of_a_prompt_attends_only_to_the_prompt(target, settings):
    (random,) = draws(1)
    operands = [normal(random, BATCH, LENGTH, heads * WIDTH) for heads in (HEADS, 2, 2)]
    operands += [None, None, np.array([LENGTH - 1, 0, 2], np.int32), np.int32(LENGTH)]
    heads = {"num_heads": HEADS, "kv_num_heads": 2, "outputs": 3}
    check(target, "GroupQueryAttention", *operands, **heads, **settings)


@pytest.mark.parametrize("capacity", [4095, 4100])
def test_a_long_cache_is_extended_where_it_lies(target, capacity):
    (random,) = draws(1)
    operands = [*normal(random, 3, 2, 1, 256), *normal(random, 2, 2, 4, capacity + 1, 64)]
    operands += [np.array([4096, 700], np.int32), np.int32(4097)]
    settings = {"num_heads": 4, "kv_num_heads": 4, "outputs": 3, "domain": "com.microsoft"}
    model, feeds = one_node("GroupQueryAttention", *operands, **settings)
    instance = pe.compile(model, target, "fp16", tuning="off").load(feeds)
    instance.launch()
    instance.launch()

    harness.assert_same(instance.outputs(), harness.reference(model, feeds), tolerance=1e-3)
    assert [step.kind for step in instance.plan.steps].count("append") == 2
    assert instance.plan.arena_bytes < feeds["x3"].nbytes / 4


def test_rotary_embedding(target):
    for random in draws(8):
        x = normal(random, *pick(random, (BATCH, LENGTH, HIDDEN), (BATCH, HEADS, LENGTH, WIDTH)))
        positions = pick(random, np.array([2]), random.integers(0, 12, (BATCH, LENGTH)))
        settings = pick(random, {}, {"rotary_embedding_dim": 8, "num_heads": HEADS})
        angles = map(Fixed, normal(random, 2, 12, settings.get("rotary_embedding_dim", WIDTH) // 2))
        check(
            target,
            "RotaryEmbedding",
            x,
            positions,
            *angles,
            interleaved=pick(random, 0, 1),
            **settings,
        )


def test_normalisations_with_a_skip(target):
    for random in draws(6):
        x = normal(random, BATCH, LENGTH, HIDDEN)
        skip = normal(random, *pick(random, x.shape, (1, LENGTH, HIDDEN), (LENGTH, HIDDEN)))
        gamma, beta, bias = map(Fixed, normal(random, 3, HIDDEN))
        bias, outputs = pick(random, None, bias), pick(random, 1, ["y", "", "", "sum"])
        check(target, "SkipLayerNormalization", x, skip, gamma, beta, bias, outputs=outputs)
        check(target, "SkipSimplifiedLayerNormalization", x, skip, gamma, bias, outputs=outputs)
        check(target, "SimplifiedLayerNormalization", x, gamma, domain="", epsilon=1e-3)


def test_embed_layer_normalization(target):
    for random in draws(6):
        ids, segments, positions = random.integers(0, 7, (3, BATCH, LENGTH), np.int32)
        words, places, kinds = map(Fixed, normal(random, 3, 7, HIDDEN))
        segments, kinds = pick(random, (None, None), (segments, kinds))
        mask = (np.arange(LENGTH) < random.integers(1, LENGTH, (BATCH, 1))).astype(np.int32)
        operands = [ids, segments, words, places, kinds, *map(Fixed, normal(random, 2, HIDDEN))]
        optional = pick(random, None, mask), pick(random, None, positions)
        check(target, "EmbedLayerNormalization", *operands, *optional, outputs=3)


def test_gelus(target):
    (random,) = draws(1)
    x, bias = normal(random, 4, 8) * 3, Fixed(normal(random, 8))
    for operator in ("Gelu", "FastGelu", "QuickGelu"):
        check(target, operator, x)
    for operator in ("BiasGelu", "FastGelu"):
        check(target, operator, x, bias)


def test_products_that_the_optimiser_fused(target):
    (random,) = draws(1)
    x, w = normal(random, 2, 3, 4, 4), Fixed(normal(random, 4, 3, 2, 2))
    check(target, "FusedConv", x, w, activation="Clip", activation_params=[0.0, 1.0])
    check(target, "FusedConv", x, w, activation="HardSigmoid", activation_params=[0.3, 0.6])
    check(target, "FusedGemm", x[0, 0], x[0, 1], activation="LeakyRelu", activation_alpha=0.3)
    check(target, "FusedMatMul", x, x, transB=1, alpha=0.5)
    check(target, "FusedMatMul", x, x, transA=1, transBatchA=1, transBatchB=1)
