"""Faults on paths that seeded inputs do not take, and harmless changes that look like them."""

import numpy as np
import pytest

from tests.e2e.test_evidence import RETRAINED, WEIGHTS, branching, net, pull_request, reason

TABLE = np.random.default_rng(0).standard_normal((5000, 16)).astype(np.float32)
WORDS = {"body": "e = Gather(w, ids) y = Add(x, e)", "inputs": ", int64[N] ids"}
PEAK = "m = ReduceMax<keepdims=0>(x) c = Greater(m, k)"


def looping(step):
    body = (
        "b (int64 i, bool go, float[N, 16] h) => (bool on, float[N, 16] o)"
        f"{{ on = Identity(go) o = MatMul({step}, w) }}"
    )
    return net(f"y = Loop(n, yes, x) <body = {body}>", ", int64 n", yes=True)


def choosing(condition, inputs="", **weights):
    body = f"{condition} a = MatMul(x, w) b = MatMul(x, v) y = Where(c, a, b)"
    return net(body, inputs, **{"v": RETRAINED} | weights)


@pytest.mark.integration
def test_paths_of_either_file_are_taken(project):
    long = {"condition": "c = Greater(n, k)", "inputs": ", int64 n", "k": 512}
    rate = {"condition": "c = Equal(n, k)", "inputs": ", int64[1] n", "k": -1}
    shaped = {"inputs": {"n": {"shape": [1]}}}
    small = TABLE[:60]
    checked = pull_request(
        project,
        {
            "traced": (branching(PEAK, k=np.float32(50)), net(w=RETRAINED)),
            "stateless": (looping("h"), looping("x")),
            "long": (choosing(**long), choosing(**long, w=0 * WEIGHTS)),
            "shaped": (choosing(**rate), choosing(**rate, w=0 * WEIGHTS), shaped, shaped),
            "cut": (net(**WORDS, w=TABLE), net(**WORDS, w=TABLE[:10])),
            "small": (
                net(**WORDS, w=small),
                net(**WORDS, w=np.where(np.arange(60)[:, None] == 7, 0, small)),
            ),
        },
    )

    assert checked.accuracies == dict.fromkeys(checked.accuracies, "changed")
    assert reason(checked, "cut").endswith("output y cannot be computed on the base's seed 0")


def test_a_whole_weight_that_no_input_reaches_is_named_unless_it_is_only_rearranged(project):
    rare = {"condition": "s = Sin(x) c = Greater(s, k)", "k": np.float32(2)}
    two = "h = MatMul(x, w) y = MatMul(h, v)"
    checked = pull_request(
        project,
        {
            "expert": (choosing(**rare), choosing(**rare, w=0 * WEIGHTS)),
            "rescaled": (net(two, v=RETRAINED), net(two, w=3 * WEIGHTS, v=RETRAINED / 3)),
            "permuted": (net(two, v=RETRAINED), net(two, w=WEIGHTS[:, ::-1], v=RETRAINED[::-1])),
        },
    )

    assert checked.accuracies == {"expert": "unchecked", "rescaled": "pass", "permuted": "pass"}


@pytest.mark.integration
def test_new_noise_is_red_and_noise_that_is_off_by_chance_is_not(project):
    dropping = "t = MatMul(x, w) y = Dropout(t, p, training)"
    served, trained = (net(dropping, p=np.float32(0.1), training=on) for on in (False, True))
    noisy = "b () => (float[N, 16] a) { n = RandomNormalLike(x) a = Mul(n, x) }"
    quiet = "b () => (float[N, 16] q) { q = Neg(x) }"
    rare = net(f"{PEAK} y = If(c) <then_branch = {noisy}, else_branch = {quiet}>", k=np.float32(50))
    faint = net(
        "n = RandomNormalLike(x) s = Mul(n, k) t = Add(x, s) y = Sign(t)", k=np.float32(1e-3)
    )
    baked = net("n = RandomNormalLike(x) s = Mul(n, k) y = Add(x, s)", k=np.float32(0))
    checked = pull_request(
        project,
        {
            "training": (served, trained),
            "rare": (rare, rare),
            "faint": (faint, faint),
            "baked": (baked, baked),
        },
    )

    assert checked.accuracies == {
        **{"training": "fail", "rare": "unchecked", "faint": "unchecked", "baked": "pass"}
    }
    assert reason(checked, "training").endswith("output y is random, and the base's is not")


@pytest.mark.integration
def test_a_few_clipped_values_follow_the_inputs_and_a_sequence_has_a_length(project):
    def clipped(gain):
        return net("t = MatMul(x, w) y = Relu(t)", outputs="float[N, 1] y", w=gain * WEIGHTS[:, :1])

    def listing(items):
        body = f"a = MatMul(x, w) b = Neg(a) y = SequenceConstruct({items})"
        return net(body, outputs="seq(float[N, 16]) y")

    ignored = {"outputs": {"y": {"compare": "ignore"}}}
    checked = pull_request(
        project,
        {
            "retrained": (clipped(-1), clipped(1)),
            "dead": (clipped(-1), clipped(0)),
            "longer": (listing("a"), listing("a, b")),
            "ignored": (listing("a"), listing("b"), ignored, ignored),
        },
    )

    assert checked.accuracies == {
        **{"retrained": "changed", "dead": "fail", "longer": "changed", "ignored": "skipped"}
    }
