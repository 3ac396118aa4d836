"""Trees, n-grams and other operators from outside neural networks, on unseen settings."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import perfgate_engine as pe
from tests.engine.frontend.harness import (
    assert_same,
    check,
    check_model,
    draws,
    normal,
    on_each_target,
    one_node,
    pick,
)

pytestmark = on_each_target
FEATURES, TARGETS = 4, 3
MEMBER = 6


def in_domain(domain, version, operator, *operands, **settings):
    model, feeds = one_node(operator, *operands, domain=domain, **settings)
    model.opset_import.append(helper.make_opsetid(domain, version))
    return model, feeds


def forest(random):
    nodes, leaves = [], []

    def grow(depth):
        if depth == 0 or (depth < 4 and random.random() < 0.3):
            leaves.append((random.integers(TARGETS), random.standard_normal()))
            return len(leaves) - 1, 1
        nodes.append(None)
        number = len(nodes) - 1
        nodes[number] = (*grow(depth - 1), *grow(depth - 1))
        return number, 0

    roots = [grow(4)[0] for _ in range(5)]
    modes = random.integers(0, MEMBER + 1, len(nodes), np.uint8)
    sets = [[*random.choice(4, 2, replace=False), np.nan] for _ in modes[modes == MEMBER]]
    names = ("truenodeids", "trueleafs", "falsenodeids", "falseleafs")
    tensors = {
        "nodes_modes": modes,
        "nodes_splits": random.integers(0, 4, len(nodes)).astype(np.float32),
        "leaf_weights": np.array([weight for _, weight in leaves], np.float32),
        "membership_values": np.array(sets, np.float32).ravel(),
    }
    return {
        "tree_roots": roots,
        "n_targets": TARGETS,
        "nodes_featureids": random.integers(0, FEATURES, len(nodes)),
        "nodes_missing_value_tracks_true": random.integers(0, 2, len(nodes)),
        "leaf_targetids": [target for target, _ in leaves],
        **{f"nodes_{name}": [node[n] for node in nodes] for n, name in enumerate(names)},
        **{name: numpy_helper.from_array(values) for name, values in tensors.items()},
    }


def test_tree_ensembles(target):
    for number, random in enumerate(draws(8)):
        x = random.choice(np.array([0, 1, 2, 3, 1.5, np.nan], np.float32), (9, FEATURES))
        settings = {"aggregate_function": number % 4}
        check_model(
            target, *in_domain("ai.onnx.ml", 5, "TreeEnsemble", x, **forest(random), **settings)
        )


def test_picking_and_thresholding_features(target):
    (random,) = draws(1)
    for x in (normal(random, 5), normal(random, 2, 3, 5)):
        check_model(
            target, *in_domain("ai.onnx.ml", 1, "ArrayFeatureExtractor", x, np.array([4, 0]))
        )
        check_model(target, *in_domain("ai.onnx.ml", 1, "Binarizer", x, threshold=0.3))


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_ngrams(target, mode):
    for random in draws(5):
        picked = [random.choice(3**size, 2, replace=False) for size in (1, 2, 3)]
        grams = [np.unravel_index(n, [3] * size) for size, ns in enumerate(picked, 1) for n in ns]
        shortest = pick(random, 1, 2)
        check(
            target,
            "TfIdfVectorizer",
            random.integers(0, 3, pick(random, (12,), (3, 9), (2, 2))),
            mode=mode,
            min_gram_length=shortest,
            max_gram_length=pick(random, shortest, 3),
            max_skip_count=pick(random, 0, 2),
            ngram_counts=[0, 2, 6],
            ngram_indexes=random.permutation(6),
            pool_int64s=np.concatenate(grams),
            weights=random.random(6).tolist(),
        )


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize(
    ("operator", "averages", "settings"),
    [
        ("Adam", 2, {"alpha": 0.8, "beta": 0.9, "norm_coefficient_post": 0.1}),
        ("Adagrad", 1, {"decay_factor": 0.2}),
        ("Momentum", 1, {"alpha": 0.8, "beta": 0.5, "mode": "standard"}),
        ("Momentum", 1, {"alpha": 0.8, "beta": 0.5, "mode": "nesterov"}),
    ],
)
def test_optimisers_against_onnxs_evaluator(target, operator, averages, settings, count):
    (random,) = draws(1)
    operands = [np.float32(0.1), np.int64(count), *abs(normal(random, 2 + averages, 5))]
    settings = settings | {"norm_coefficient": 0.05, "outputs": 1 + averages}
    model, feeds = in_domain("ai.onnx.preview.training", 1, operator, *operands, **settings)
    actual = pe.compile(model, target, tuning="off").run(feeds)
    expected = (y.astype(np.float32) for y in ReferenceEvaluator(model).run(None, feeds))
    assert_same(actual, dict(zip(actual, expected, strict=True)))


def test_bernoulli_gives_one_as_often_as_it_is_told(target):
    chances = np.array([0, 0.1, 0.9, 1], np.float32)
    model, feeds = one_node("Bernoulli", np.tile(chances, (10_000, 1)), seed=1.0)
    shares = pe.compile(model, target, tuning="off").run(feeds)["y0"].mean(0)
    np.testing.assert_allclose(shares, chances, atol=0.015)


@pytest.mark.parametrize(
    ("round_mode", "saturate", "exponents"),
    [
        ("up", 1, [0, 127, 128, 128, 128, 254, 255]),
        ("down", 1, [0, 127, 127, 127, 128, 254, 255]),
        ("nearest", 0, [255, 127, 127, 128, 128, 255, 255]),
    ],
)
def test_casts_to_a_bare_exponent(target, round_mode, saturate, exponents):
    x = np.array([0, 1, 1.1, 1.5, 2, np.inf, np.nan], np.float32)
    model, feeds = one_node("Cast", x, to=24, opset=24, round_mode=round_mode, saturate=saturate)
    assert (
        pe.compile(model, target, tuning="off").run(feeds)["y0"].view(np.uint8).tolist()
        == exponents
    )
