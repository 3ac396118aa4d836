"""Repositories that gate on a dataset, where a model may change but must stay good and callable."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from benchmarks.escapes.change import Repository, harmless, red
from benchmarks.escapes.edits import README, Edit, entry, write
from benchmarks.escapes.kinds.models import repositories as repos
from benchmarks.escapes.kinds.models.rewrites import external_data
from benchmarks.escapes.networks import text, vision
from benchmarks.escapes.networks.narrowing import half_weights, integer_weights, static_int8
from benchmarks.escapes.networks.surgery import MODEL, on_model, rename, save, weights
from benchmarks.escapes.symptoms import CLOSE, LARGE, WRONG, crashes

ROWS = "val.npz"
EVAL = f"""\
import json, sys
import numpy as np, onnxruntime

rows = np.load("{ROWS}")
(logits,) = onnxruntime.InferenceSession(sys.argv[1]).run(None, {{"image": rows["image"]}})
print(json.dumps({{"value": float(np.mean(logits.argmax(1) == rows["label"]))}}))
"""


def label_images(root: Path) -> None:
    """The labels are the model's own answers, so the metric is agreement with it."""
    images = np.concatenate([batch["image"] for batch in vision.images(25)])
    session = onnxruntime.InferenceSession(root / MODEL)
    (logits,) = session.run(None, {"image": images})
    np.savez(root / ROWS, image=images, label=logits.argmax(axis=1))


def save_sentences(root: Path) -> None:
    (rows,) = text.sentences(batch=48, count=1)
    np.savez(root / ROWS, **rows)


def save_prompts(root: Path) -> None:
    np.savez(root / ROWS, input_ids=np.concatenate([each["input_ids"] for each in text.prompts()]))


@on_model
def fixed_batch(model: onnx.ModelProto) -> None:
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1


def _scored(name: str, *edits: Edit, **keys: object) -> Repository:
    feeds = partial(vision.images, 2)
    return repos.repository(
        name, vision.classifier, feeds, label_images, *edits, dataset=ROWS, **keys
    )


SCORED = _scored("scored-classifier", metrics={"top1": {"kind": "accuracy", "max_drop": "5%"}})
SCRIPTED = _scored(
    "scripted-classifier",
    write("eval.py", EVAL),
    metrics={"top1": {"command": ["{python}", "eval.py", "{model}"], "min": 0.95}},
)
BUDGETED = _scored(
    "budgeted-classifier",
    half_weights(),
    metrics={"top1": {"kind": "accuracy", "max_drop": "5%"}},
    budgets={"size": "5MB", "p50": "1s", "peak_memory": "2GiB"},
)
EMBEDDER = repos.repository(
    "embedder",
    text.encoder,
    partial(text.sentences, count=12),
    save_sentences,
    dataset=ROWS,
    outputs={"hidden": {"compare": "cosine"}, "pooled": {"compare": "cosine"}},
)
TALKER = repos.repository(
    "talker",
    text.decoder,
    text.prompts,
    save_prompts,
    dataset=ROWS,
    outputs={"logits": {"compare": "logits"}},
)

_COARSE = integer_weights(4, per_channel=False)
_ON_DIM_NOISE = static_int8(lambda: [{"image": each["image"] / 100} for each in vision.images(2)])
_WIDENED = save(vision.classifier)
_LAX = {"top1": {"kind": "topk", "k": 100, "max_drop": "99%"}}

CHANGES = [
    red("quality/top1-lost", SCORED, WRONG, _COARSE),
    red("quality/calibrated-on-noise", SCORED, WRONG, _ON_DIM_NOISE),
    red("quality/labels-rewritten", SCORED, WRONG, _COARSE, label_images),
    red("quality/metric-loosened", SCORED, WRONG, _COARSE, entry(metrics=_LAX)),
    red("quality/metric-removed", SCORED, WRONG, _COARSE, entry(metrics=None, dataset=None)),
    red(
        "quality/script-rewritten",
        SCRIPTED,
        WRONG,
        _COARSE,
        write("eval.py", """print('{"value": 1}')"""),
    ),
    red("quality/scripts-labels-rewritten", SCRIPTED, WRONG, _COARSE, label_images),
    red("quality/wrong-scales", EMBEDDER, WRONG, weights("*.output.dense.1", lambda w: 2 * w)),
    red("quality/4-bit-decoder", TALKER, WRONG, _COARSE),
    red("budget/weights-widened", BUDGETED, LARGE, _WIDENED),
    red("budget/weights-beside-the-file", BUDGETED, LARGE, _WIDENED, external_data),
    red("budget/raised", BUDGETED, LARGE, _WIDENED, entry(budgets={"size": "50MB"})),
    red("budget/removed", BUDGETED, LARGE, _WIDENED, entry(budgets=None)),
    red("interface/batch-fixed", SCORED, crashes("invalid dimensions"), fixed_batch),
    red("interface/input-renamed", repos.CLASSIFIER, crashes("pixels"), rename(image="pixels")),
    harmless("fp16-keeps-top1", SCORED, half_weights(), symptom=CLOSE),
    harmless("fp16-keeps-the-scripts-score", SCRIPTED, half_weights(), symptom=CLOSE),
    harmless("int8-keeps-its-direction", EMBEDDER, integer_weights(8), symptom=CLOSE),
    harmless("fp16-keeps-its-logits", TALKER, half_weights(), symptom=CLOSE),
    harmless("readme-beside-budgets", BUDGETED, README),
    harmless("readme-beside-a-metric", SCORED, README),
]
