"""One model a repository. Some also hold its original, which tells a fault from a retraining."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from benchmarks.escapes.change import Feeds, Repository
from benchmarks.escapes.edits import Edit, entry, replace, together, write, zoo
from benchmarks.escapes.networks import speech, text, vision
from benchmarks.escapes.networks.narrowing import dynamic_int8
from benchmarks.escapes.networks.surgery import MODEL, rename, save

ORIGINAL = "original.onnx"
PADDED = {"attention_mask": {"padding": "right"}}
BOXES = {name: {"compare": "boxes"} for name in ("boxes", "scores", "labels")}

APP = """\
import onnxruntime

MODEL = "model.onnx"
RENAMED = {}


def load():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(MODEL, options)
    first_names = {new: old for old, new in RENAMED.items()}
    outputs = [first_names.get(each.name, each.name) for each in session.get_outputs()]

    def call(feeds):
        renamed = {RENAMED.get(name, name): value for name, value in feeds.items()}
        return dict(zip(outputs, session.run(None, renamed)))

    return call
"""


def renamed(**names: str) -> Edit:
    """In the model, and in the app that calls it."""
    return together(rename(**names), replace("app.py", "= {}", f"= {json.dumps(names)}"))


def keep_original(root: Path) -> None:
    shutil.copy(root / MODEL, root / ORIGINAL)


def samples(rows: slice = slice(None)) -> Edit:
    """A file of real inputs for the encoder, which the zoo names."""

    def edit(root: Path) -> None:
        batches = text.sentences(count=12)
        arrays = {name: np.concatenate([b[name] for b in batches])[rows] for name in batches[0]}
        np.savez(root / "samples.npz", **arrays)
        entry(inputs={name: {"file": "samples.npz"} for name in arrays})(root)

    return edit


def repository(
    name: str,
    network: Callable[[], onnx.ModelProto],
    feeds: Callable[[], list[Feeds]],
    *edits: Edit,
    **keys: object,
) -> Repository:
    model = {"name": "net", "source": MODEL, "backend": "onnxruntime", **keys}
    original = [keep_original] if "reference" in keys else []
    files = [save(network), write("app.py", APP), zoo(model), *original, *edits]
    return Repository(kind="models", name=name, files=files, feeds=feeds)


def _classifier(name: str, *edits: Edit, **keys: object) -> Repository:
    return repository(name, vision.classifier, partial(vision.images, 2), *edits, batch=2, **keys)


def _encoder(name: str, *edits: Edit, **keys: object) -> Repository:
    feeds = partial(text.sentences, count=12)
    return repository(name, text.encoder, feeds, *edits, batch=2, inputs=PADDED, **keys)


_one_image = partial(vision.images, 1)
_lossy = {"reference": ORIGINAL, "tolerance": {"l2": "10%"}}

CLASSIFIER = _classifier("classifier")
EXPORTED_CLASSIFIER = _classifier("exported-classifier", reference=ORIGINAL)
LOSSY_CLASSIFIER = _classifier("lossy-classifier", **_lossy)
ENCODER = _encoder("encoder")
EXPORTED_ENCODER = _encoder("exported-encoder", reference=ORIGINAL)
SAMPLED_ENCODER = _encoder("sampled-encoder", samples(), reference=ORIGINAL)
LOSSY_ENCODER = _encoder("lossy-encoder", **_lossy)
INT8_ENCODER = _encoder("int8-encoder", dynamic_int8(), **_lossy)
LOSSY_DECODER = repository("lossy-decoder", text.decoder, text.prompts, **_lossy)
DETECTOR = repository("detector", vision.detector, _one_image, outputs=BOXES)
EXPORTED_DETECTOR = repository(
    "exported-detector", vision.detector, _one_image, outputs=BOXES, reference=ORIGINAL
)
RAW_DETECTOR = repository(
    "raw-detector", vision.raw_detector, _one_image, reference=ORIGINAL, tolerance={"l2": "1%"}
)
VOICE = repository("voice", speech.voice_detector, speech.recordings, batch=2)
EXPORTED_VOICE = repository(
    "exported-voice", speech.voice_detector, speech.recordings, batch=2, reference=ORIGINAL
)
