"""Faults in a model's weights, graph, export and quantisation."""

from functools import partial

import numpy as np

from benchmarks.escapes.change import red, review
from benchmarks.escapes.edits import write
from benchmarks.escapes.kinds.models import repositories as repos
from benchmarks.escapes.kinds.models import rewrites
from benchmarks.escapes.networks import text, vision
from benchmarks.escapes.networks.graph import Graph
from benchmarks.escapes.networks.narrowing import dynamic_int8, integer_weights, static_int8
from benchmarks.escapes.networks.surgery import (
    MODEL,
    after,
    attributes,
    become,
    fill,
    on_model,
    rename,
    then,
    weights,
)
from benchmarks.escapes.symptoms import (
    CONSTANT,
    INEXACT,
    LOST_OUTPUT,
    NOT_FINITE,
    SLOW,
    WRONG,
    crashes,
)

LATE_WORD = int(text.sentences(count=12)[-1]["input_ids"][-1, 1])
"""A word that only the last of the samples has."""

_LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 6500000\n"


def _in_steps_of_three(g: Graph, x: str) -> str:
    return g.op(f"{x}.wide", "DequantizeLinear", g.op(f"{x}.narrow", "QuantizeLinear", x, 3.0), 3.0)


def _dropout(g: Graph, x: str) -> str:
    kept = g.op(f"{x}.kept", "Greater", g.op(f"{x}.draw", "RandomUniformLike", x), 0.1)
    return g.op(f"{x}.dropped", "Where", kept, g.op(f"{x}.scaled", "Div", x, 0.9), 0.0)


def _sum_in_fp16(g: Graph, mean: str) -> str:
    """The sum over a map of 256 by 256, which is too large to be stored."""
    total = g.op(f"{mean}.half", "Cast", g.op(f"{mean}.sum", "Mul", mean, 65536.0), to=10)
    rows = g.op(f"{mean}.rows", "Flatten", total)  # Two casts in a row would be removed.
    wide = g.op(f"{mean}.wide", "Unsqueeze", g.op(f"{mean}.cast", "Cast", rows, to=1), [2, 3])
    return g.op(f"{mean}.mean", "Div", wide, 65536.0)


WEIGHTS = [
    red("weights/one-nan", repos.CLASSIFIER, NOT_FINITE, fill("classifier.1", np.nan, (7, 3))),
    red("weights/dead-layer", repos.CLASSIFIER, CONSTANT, fill("conv_head.1", 0)),
    red("weights/pooler-never-loaded", repos.ENCODER, CONSTANT, fill("pooler.dense.1", 0)),
    red("weights/lfs-pointer", repos.CLASSIFIER, crashes("PROTOBUF"), write(MODEL, _LFS_POINTER)),
    review("weights/bgr", repos.CLASSIFIER, WRONG, weights("conv_stem.1", lambda w: w[:, ::-1])),
    review("weights/cls-row-zeroed", repos.ENCODER, WRONG, fill("words.0", 0, text.CLS)),
    review("weights/branch-in-use-flipped", repos.VOICE, WRONG, weights("wide.1", np.flip)),
    red(
        "weights/word-in-last-sample", repos.SAMPLED_ENCODER, INEXACT, fill("words.0", 0, LATE_WORD)
    ),
    red(
        "weights/not-transposed",
        repos.LOSSY_DECODER,
        WRONG,
        weights("h.0.attn.c_proj.1", np.transpose),
        like="nntile/nntile#402",
    ),
    red(
        "weights/lstm-gates-in-torch-order",
        repos.EXPORTED_VOICE,
        WRONG,
        weights("lstm.[123]", lambda w: w.reshape(4, -1)[[0, 2, 3, 1]].reshape(w.shape)),
    ),
    red(
        "weights/classes-swapped",
        repos.RAW_DETECTOR,
        WRONG,
        weights("head.1", lambda w: w[[0, 1, 2, 3, 5, 4, 6, 7]]),
    ),
]

GRAPHS = [
    red(
        "graphs/softmax-after-sigmoid",
        repos.RAW_DETECTOR,
        WRONG,
        then("confidence", "Softmax", axis=-1),
    ),
    red("graphs/labels-from-one", repos.EXPORTED_DETECTOR, WRONG, then("kept_labels", "Add", [1])),
    red("graphs/suppression-lost", repos.LOSSY_DECODER, WRONG, fill("suppressed.1", 0)),
    red("graphs/no-causal-mask", repos.LOSSY_DECODER, WRONG, fill("h.0.masked.1", 0)),
    red("graphs/no-detections", repos.DETECTOR, CONSTANT, fill("nms.4", 60)),
    review(
        "graphs/corners-for-centres", repos.DETECTOR, WRONG, attributes("nms", center_point_box=0)
    ),
    review("graphs/state-not-fed", repos.VOICE, INEXACT, rewrites.operand("lstm", 5, "")),
    red(
        "graphs/mask-times-infinity",
        repos.ENCODER,
        NOT_FINITE,
        fill("mask.1", -np.inf),
    ),
    red(
        "graphs/resize-aligns-corners",
        repos.EXPORTED_DETECTOR,
        WRONG,
        attributes("upsample", coordinate_transformation_mode="align_corners"),
        like="onnx/onnx-tensorrt#457",
    ),
    red(
        "graphs/norm-epsilon",
        repos.EXPORTED_CLASSIFIER,
        INEXACT,
        attributes("*bn?", epsilon=1e-3),
        like="OpenNMT/CTranslate2#951",
    ),
    red(
        "graphs/second-image-gets-the-first",
        repos.EXPORTED_CLASSIFIER,
        WRONG,
        then("features", "Gather", [0, 0]),
    ),
    red("graphs/dense-depthwise", repos.CLASSIFIER, SLOW, rewrites.DENSE_DEPTHWISE),
    red("graphs/products-in-doubles", repos.ENCODER, SLOW, rewrites.products_in_doubles),
]

EXPORTS = [
    red("exports/output-dropped", repos.VOICE, LOST_OUTPUT, rewrites.without_output("next_state")),
    red(
        "exports/input-names-swapped",
        repos.EXPORTED_ENCODER,
        WRONG,
        rename(attention_mask="token_type_ids", token_type_ids="attention_mask"),
        like="pytorch/pytorch#52667",
    ),
    review(
        "exports/mask-traced",
        repos.ENCODER,
        WRONG,
        rewrites.traced_as("kept", np.ones((1, 1, 1, text.LENGTH), "f")),
        like="wenet-e2e/wenet#1651",
    ),
    red(
        "exports/batch-traced",
        repos.ENCODER,
        crashes("dimension mismatch"),
        fill("*.joined.1", 1, 0),
        like="pytorch/pytorch#33443",
    ),
    review(
        "exports/dropout-left-on",
        repos.ENCODER,
        WRONG,
        after("embeddings.LayerNorm", _dropout),
        like="pytorch/pytorch#24824",
    ),
    review(
        "exports/norms-in-training-mode",
        repos.CLASSIFIER,
        WRONG,
        fill("blocks.1.0.bn1.3", 0),
        after("blocks.1.0.conv_pw", lambda g, x: g.op(f"{x}.mvn", "MeanVarianceNormalization", x)),
        fill("blocks.1.0.bn1.4", 1),
        like="microsoft/onnxscript#1791",
    ),
    red(
        "exports/ir-version-too-new",
        repos.VOICE,
        crashes("IR version"),
        on_model(lambda model: setattr(model, "ir_version", 99)),
        like="enpasos/jax2onnx#28",
    ),
    red(
        "exports/external-data-not-committed",
        repos.ENCODER,
        crashes("model.data"),
        rewrites.external_data,
        write(".gitignore", "*.data\n"),
    ),
    red(
        "exports/weights-as-inputs",
        repos.CLASSIFIER,
        SLOW,
        rewrites.weights_as_inputs,
        like="BBuf/onnx2X#1",
    ),
    red("exports/pooler-without-tanh", repos.EXPORTED_ENCODER, WRONG, become("pooler.act")),
    red(
        "exports/gelu-constant-off",
        repos.EXPORTED_ENCODER,
        INEXACT,
        fill("layer.1.narrowed.1", 1.39),
        like="OpenNMT/CTranslate2#1658",
    ),
]

QUANTISATION = [
    red("quantisation/three-bit-decoder", repos.LOSSY_DECODER, WRONG, integer_weights(3)),
    review("quantisation/four-bit-encoder", repos.ENCODER, WRONG, integer_weights(4)),
    red(
        "quantisation/static-mobilenet",
        repos.LOSSY_CLASSIFIER,
        WRONG,
        static_int8(partial(vision.images, 2)),
        like="PINTO0309/onnx2tf#683",
    ),
    red(
        "quantisation/one-scale-for-boxes-and-scores",
        repos.RAW_DETECTOR,
        WRONG,
        after("joined", _in_steps_of_three),
        like="PINTO0309/onnx2tf#444",
    ),
    red(
        "quantisation/zero-point-lost",
        repos.INT8_ENCODER,
        WRONG,
        fill("layer.1.attention.self.value.1_zero_point", 0),
    ),
    red(
        "quantisation/scale-off",
        repos.INT8_ENCODER,
        WRONG,
        weights("pooler.dense.1_scale", lambda scale: scale * 0.7),
    ),
    red(
        "quantisation/norm-scale-lost",
        repos.INT8_ENCODER,
        WRONG,
        weights("layer.1.output.LayerNorm.1", np.ones_like),
    ),
    red(
        "quantisation/widens-its-own-limits",
        repos.EXPORTED_ENCODER,
        WRONG,
        weights("layer.*.dense.1", lambda w: np.rint(w * 16) / 16),
        dynamic_int8(),
    ),
    red(
        "quantisation/fp16-overflows",
        repos.CLASSIFIER,
        NOT_FINITE,
        after("pool", _sum_in_fp16),
        like="microsoft/onnxconverter-common#323",
    ),
]

CHANGES = [*WEIGHTS, *GRAPHS, *EXPORTS, *QUANTISATION]
