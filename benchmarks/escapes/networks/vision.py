"""MobileNetV3 with its ImageNet weights, and a detector with a seeded head on its first stages."""

import numpy as np
import onnx

from benchmarks.escapes.change import Array, Feeds
from benchmarks.escapes.networks.graph import Graph, pretrained

SIZE = 64
CLASSES = 100
"""The first tenth of ImageNet's, which saves a third of the file."""
OBJECT_CLASSES = 4

_WEIGHTS = "timm/mobilenetv3_small_100.lamb_in1k", "76b303ec28c466e9df37f4745dfb7aef20ab87ae"
_STRIDES = ((2,), (2, 1), (2, 1, 1), (1, 1), (2, 1, 1))


def classifier() -> onnx.ModelProto:
    g, w = Graph("mobilenet-v3"), pretrained(*_WEIGHTS)
    x = _stages(g, w, "batch", len(_STRIDES))[-1]
    x = _unit(g, w, x, "blocks.5.0.conv", "blocks.5.0.bn1", "HardSwish")
    x = _conv(g, w, g.op("pool", "GlobalAveragePool", x), "conv_head")
    x = g.op("features", "Flatten", g.op("conv_head.act", "HardSwish", x))
    last = w["classifier.weight"][:CLASSES], w["classifier.bias"][:CLASSES]
    g.output("logits", g.op("classifier", "Gemm", x, *last, transB=1), ["batch", CLASSES])
    return g.model


def raw_detector() -> onnx.ModelProto:
    """One output with pixel coordinates beside scores, as YOLO's exports have."""
    g = Graph("raw-detector")
    joined = g.op("joined", "Concat", *_candidates(g), axis=2)
    g.output("predictions", joined, [1, (SIZE // 8) ** 2, 4 + OBJECT_CLASSES])
    return g.model


def detector() -> onnx.ModelProto:
    """Boxes, scores and labels after suppression, as torchvision's exports have."""
    g = Graph("detector")
    boxes, scores = _candidates(g)
    by_class = g.op("by_class", "Transpose", scores, perm=[0, 2, 1])
    limits = [16], np.float32([0.3]), np.float32([0.6])
    kept = g.op("nms", "NonMaxSuppression", boxes, by_class, *limits, center_point_box=1)
    places = g.op("places", "Gather", kept, np.int64(2), axis=1)
    rows = g.op("rows", "Squeeze", boxes, [0])
    g.output("boxes", g.op("kept_boxes", "Gather", rows, places), ["found", 4])
    g.output("scores", g.op("kept_scores", "GatherND", by_class, kept), ["found"])
    labels = g.op("kept_labels", "Gather", kept, np.int64(1), axis=1)
    g.output("labels", labels, ["found"], np.int64)
    return g.model


def images(batch: int) -> list[Feeds]:
    """Noise with a photograph's spectrum, which falls with the frequency."""
    random = np.random.default_rng(1)
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIZE)] * 2)) + 1 / SIZE
    noise = np.fft.fft2(random.standard_normal((4, batch, 3, SIZE, SIZE)))
    pictures = np.fft.ifft2(noise / frequency).real
    return [{"image": (x / x.std()).astype(np.float32)} for x in pictures]


def _candidates(g: Graph) -> tuple[str, str]:
    _, fine, coarse = _stages(g, pretrained(*_WEIGHTS), 1, 3)
    window = {"kernel_shape": [3, 3], "pads": [1] * 4}
    pooled = g.op("max_pool", "MaxPool", coarse, **window)
    pooled = g.op("average_pool", "AveragePool", pooled, **window)
    twice = np.float32([1, 1, 2, 2])
    wider = g.op("upsample", "Resize", pooled, "", twice, mode="linear")
    x = g.op("pyramid", "Concat", fine, wider, axis=1)
    x = g.op("norm", "InstanceNormalization", x, np.ones(64, "f"), np.zeros(64, "f"))
    filters = np.random.default_rng(0).normal(0, 1 / 24, (4 + OBJECT_CLASSES, 64, 3, 3))
    x = g.op("head", "Conv", x, filters.astype("f"), pads=[1] * 4)
    x = g.op("flat", "Reshape", x, [1, 4 + OBJECT_CLASSES, -1])
    x = g.op("anchors", "Transpose", x, perm=[0, 2, 1])
    cells = np.indices((SIZE // 8,) * 2).reshape(2, -1).T
    grid = np.pad(cells * 80, [(0, 0), (0, 2)], constant_values=40).astype("f")
    offsets = g.op("offsets", "Sigmoid", g.op("box_logits", "Slice", x, [0], [4], [2]))
    boxes = g.op("decoded", "Add", g.op("pixels", "Mul", offsets, 160.0), grid)
    logits = g.op("class_logits", "Slice", x, [4], [4 + OBJECT_CLASSES], [2])
    return boxes, g.op("confidence", "Sigmoid", g.op("prior", "Sub", logits, 1.0))


def _stages(g: Graph, w: dict[str, Array], batch: int | str, count: int) -> list[str]:
    image = g.input("image", [batch, 3, SIZE, SIZE])
    x, results = _unit(g, w, image, "conv_stem", "bn1", "HardSwish", stride=2), []
    for stage, strides in enumerate(_STRIDES[:count]):
        for number, stride in enumerate(strides):
            name = f"blocks.{stage}.{number}"
            y = _block(g, w, x, name, "Relu" if stage < 2 else "HardSwish", stride)
            x = g.op(f"{name}.residual", "Add", y, x) if number else y
        results.append(x)
    return results


def _block(g: Graph, w: dict[str, Array], x: str, name: str, act: str, stride: int) -> str:
    expands = f"{name}.conv_pwl.weight" in w
    norms = (f"{name}.bn{number}" for number in (1, 2, 3))
    if expands:
        x = _unit(g, w, x, f"{name}.conv_pw", next(norms), act)
    x = _unit(g, w, x, f"{name}.conv_dw", next(norms), act, stride)
    if f"{name}.se.conv_reduce.weight" in w:
        s = _conv(g, w, g.op(f"{name}.se.pool", "GlobalAveragePool", x), f"{name}.se.conv_reduce")
        s = _conv(g, w, g.op(f"{name}.se.act", "Relu", s), f"{name}.se.conv_expand")
        x = g.op(f"{name}.se", "Mul", x, g.op(f"{name}.se.gate", "HardSigmoid", s, alpha=1 / 6))
    return _unit(g, w, x, f"{name}.conv_pwl" if expands else f"{name}.conv_pw", next(norms), None)


def _unit(
    g: Graph, w: dict[str, Array], x: str, conv: str, norm: str, act: str | None, stride: int = 1
) -> str:
    statistics = (w[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var"))
    x = g.op(norm, "BatchNormalization", _conv(g, w, x, conv, stride), *statistics)
    return g.op(f"{norm}.act", act, x) if act else x


def _conv(g: Graph, w: dict[str, Array], x: str, name: str, stride: int = 1) -> str:
    filters = w[f"{name}.weight"]
    bias = [w[f"{name}.bias"]] if f"{name}.bias" in w else []
    geometry = {"strides": [stride] * 2, "pads": [filters.shape[-1] // 2] * 4}
    groups = len(filters) if name.endswith("_dw") else 1
    return g.op(name, "Conv", x, filters, *bias, group=groups, **geometry)
