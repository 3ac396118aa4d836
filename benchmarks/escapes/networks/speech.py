"""A streaming voice detector like Silero's, with seeded weights: a branch for each sample rate."""

import numpy as np
import onnx
from onnx import helper

from benchmarks.escapes.change import Array, Feeds
from benchmarks.escapes.networks.graph import Graph, value_info

SAMPLES = 1024
WIDTH = 128
_HOP = 64


def voice_detector() -> onnx.ModelProto:
    g, random = Graph("voice-detector"), np.random.default_rng(0)

    def weights(*shape: int) -> Array:
        return random.normal(0, 1.5 * shape[-1] ** -0.5, shape).astype("f")

    audio = g.op("channel", "Unsqueeze", g.input("audio", ["batch", SAMPLES]), [1])

    def front_end(name: str) -> onnx.GraphProto:
        node = g.node(name, "Conv", audio, weights(WIDTH, 1, _HOP), strides=[_HOP])
        result = value_info(name, ["batch", WIDTH, SAMPLES // _HOP])
        return helper.make_graph([node], name, [], [result])

    is_wide = g.op("is_wide", "Equal", g.input("rate", [], np.int64), np.int64(16000))
    x = g.op(
        "frames", "If", is_wide, then_branch=front_end("wide"), else_branch=front_end("narrow")
    )
    x = g.op("steps", "Transpose", g.op("energy", "Abs", x), perm=[2, 0, 1])
    state = g.op("initial", "Unsqueeze", g.input("state", ["batch", WIDTH]), [0])
    gates = weights(1, 4 * WIDTH, WIDTH), weights(1, 4 * WIDTH, WIDTH), weights(1, 8 * WIDTH) * 8
    x = g.op("lstm", "LSTM", x, *gates, "", state, hidden_size=WIDTH)
    x = g.op("states", "Transpose", g.op("forward", "Squeeze", x, [1]), perm=[1, 0, 2])
    logits = g.op("decoder", "MatMul", x, weights(WIDTH) * 2)
    g.output("speech", g.op("probability", "Sigmoid", logits), ["batch", SAMPLES // _HOP])
    g.output("next_state", g.op("last", "Gather", x, np.int64(-1), axis=1), ["batch", WIDTH])
    return g.model


def recordings() -> list[Feeds]:
    random = np.random.default_rng(1)
    return [
        {
            "audio": random.standard_normal((2, SAMPLES), np.float32),
            "rate": np.array(16000),
            "state": np.tanh(random.standard_normal((2, WIDTH), np.float32)),
        }
        for _ in range(4)
    ]
