"""Seeded loops and branches inside each other, whose values swap places or stay as they are.

A pass writes over the values that it carries wherever that seems safe. These put that to the test.
"""

import itertools

import numpy as np
import pytest

import perfgate_engine as pe
from perfgate_engine.frontend.host import read_outputs
from perfgate_engine.frontend.load import load_model
from perfgate_engine.specialise import Specialiser
from tests.engine.emulator import emulate
from tests.engine.frontend.harness import (
    assert_same,
    normal,
    on_each_target,
    parse,
    pick,
    reference,
)
from tests.engine.graphs import options_for

MATRIX = "float[4, 4]"
HEAD = f"""g ({MATRIX} a, {MATRIX} b, int64 n) => (y0, y1, y2) <int64[1] c0 = {{0}},
    int64[1] c1 = {{1}}, int64[1] c4 = {{4}}, int64[1, 1] row = {{2}}, float zero = {{0}},
    int64[1] last = {{-1}}, int64[1] far = {{-9}}>"""
# Each makes {y} from {p} and {q}.
PIECES = [
    "{y} = Transpose ({p})",
    "{y} = Sub ({p}, {q})",
    "{y} = Softmax ({p})",
    "{y} = Slice ({p}, last, far, c0, last)",
    "{y}m = MatMul ({p}, {q}) {y} = Sin ({y}m)",
    "{y}r = Slice ({q}, c0, c1) {y} = ScatterND ({p}, row, {y}r)",
    "{y}r = Slice ({p}, c1, c4) {y}s = ReduceMean ({q}, c0) {y} = Concat <axis = 0> ({y}r, {y}s)",
    "{y} = Constant <value = float[4, 4] {{1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6}}> ()",
]


def random_model(seed):
    random, names = np.random.default_rng(seed), (f"v{n}" for n in itertools.count())

    def fresh():
        return list(itertools.islice(names, 3))

    def block(values, results, depth):
        values, lines = list(values), []
        for _ in range(random.integers(4) + (depth == 2)):
            make = pick(random, piece, *[loop, branch] * depth) if depth else piece
            text, made = make(values, depth - 1)
            lines.append(text)
            values += made
        lines += [f"{y} = Identity ({pick(random, *values[-5:])})" for y in results]
        return "\n".join(lines)

    def piece(values, depth):
        y, p, q = next(names), pick(random, *values[-4:]), pick(random, *values)
        return pick(random, *PIECES).format(y=y, p=p, q=q), [y]

    def typed(values):
        return ", ".join(f"{MATRIX} {x}" for x in values)

    def loop(values, depth):
        (i, go, again), olds, news, ys = fresh(), fresh(), fresh(), fresh()
        starts = ", ".join(pick(random, *values) for _ in ys)
        head = f"(int64 {i}, bool {go}, {typed(olds)}) => (bool {again}, {typed(news)})"
        body = f"{again} = Identity ({go}) {block(values + olds, news, depth)}"
        return f'{", ".join(ys)} = Loop (n, "", {starts}) <body = l {head} {{ {body} }}>', ys

    def branch(values, depth):
        (total, flag, _), ys = fresh(), fresh()
        sides = (
            f"{side}_branch = s () => ({typed(own)}) {{ {block(values, own, depth)} }}"
            for side, own in (("then", fresh()), ("else", fresh()))
        )
        test = f"{total} = ReduceMin <keepdims = 0> ({pick(random, *values)})"
        test += f" {flag} = Less ({total}, zero)"
        return f"{test} {', '.join(ys)} = If ({flag}) <{', '.join(sides)}>", ys

    text, ys = loop(["a", "b"], 2)
    results = " ".join(f"y{n} = Identity ({y})" for n, y in enumerate(ys))
    all_feeds = [
        {"a": normal(random, 4, 4), "b": np.abs(normal(random, 4, 4)), "n": np.array(n)}
        for n in (2, 0, 3)
    ]
    return parse(f"{HEAD} {{ {text} {results} }}"), all_feeds


@on_each_target
@pytest.mark.parametrize("seed", range(8))
def test_random_bodies_agree_with_onnx_runtime(target, seed):
    model, all_feeds = random_model(seed)
    program = pe.compile(model, target, tuning="off")
    for feeds in all_feeds:
        assert_same(program.run(feeds), reference(model, feeds), tolerance=1e-3)


@pytest.mark.parametrize("seed", range(8, 20))
def test_layouts_and_buffers_planned_for_cuda_give_the_same_values(seed):
    (model, (feeds, *_)), options = random_model(seed), options_for("cuda", "fp32")
    planned = Specialiser(load_model(model), options).first(feeds)
    results = emulate(planned.plan, feeds, options, lambda kernels: [])
    outputs = read_outputs(["y0", "y1", "y2"], planned.stage, feeds, results)
    assert_same(outputs, reference(model, feeds), tolerance=1e-3)
