"""The engine with one model, and edits to it that depend on little but its names."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx

from benchmarks.escapes.change import Feeds, Repository
from benchmarks.escapes.edits import Edit, append, overriding, write, zoo
from benchmarks.escapes.networks import speech, text, vision
from benchmarks.escapes.networks.surgery import MODEL, save
from benchmarks.escapes.planting import PROJECT

SOURCE = "engine/perfgate_engine"

_APP = """\
import sys

sys.path.insert(0, "engine")
import perfgate_engine


def load():
    return perfgate_engine.compile("model.onnx", precision="{precision}").run
"""

_MISREADING = """

def _misread():
    import dataclasses, functools
    from perfgate_engine.frontend.registry import CONVERTERS

    def misreading(function):
        @functools.wraps(function)
        def changed(b, **given):
            {statement}
            return function(b, **given)

        return changed

    found = CONVERTERS["", "{operator}"]
    found[:] = [dataclasses.replace(each, function=misreading(each.function)) for each in found]


_misread()
"""


def override(file: str, function: str, parameters: str, body: str) -> Edit:
    return append(f"{SOURCE}/{file}", overriding(function, parameters, body))


def misread(operator: str, statement: str) -> Edit:
    """The statement changes `given`: the inputs and attributes that the converter gets."""
    source = _MISREADING.format(operator=operator, statement=statement)
    return append(f"{SOURCE}/__init__.py", source)


def kernel(name: str, expression: str) -> Edit:
    """Gives an elementwise primitive another meaning, in terms of `x` and `original`."""
    meaning = f"lambda x, original={name}.numpy: np.asarray({expression}, x.dtype)"
    return append(f"{SOURCE}/ops/pointwise.py", f"object.__setattr__({name}, 'numpy', {meaning})\n")


def _copy_engine(root: Path) -> None:
    shutil.copytree(PROJECT / SOURCE, root / SOURCE, ignore=shutil.ignore_patterns("__pycache__"))


def _repository(
    name: str,
    network: Callable[[], onnx.ModelProto],
    feeds: Callable[[], list[Feeds]],
    precision: str = "fp32",
    **keys: object,
) -> Repository:
    files = [
        _copy_engine,
        save(network),
        write("app.py", _APP.format(precision=precision)),
        write(".gitignore", "__pycache__/\n"),
        zoo({"name": "net", "source": MODEL, "precision": precision, **keys}),
    ]
    return Repository(kind="engine", name=name, files=files, feeds=feeds, timed_calls=10)


_padded = {"attention_mask": {"padding": "right"}}
_boxes = {name: {"compare": "boxes"} for name in ("boxes", "scores", "labels")}

CLASSIFIER = _repository("classifier", vision.classifier, partial(vision.images, 2), batch=2)
ENCODER = _repository("encoder", text.encoder, text.sentences, batch=2, inputs=_padded)
HALF_ENCODER = _repository("half", text.encoder, text.sentences, "fp16", batch=2, inputs=_padded)
DETECTOR = _repository("detector", vision.detector, partial(vision.images, 1), outputs=_boxes)
HALF_DETECTOR = _repository("half-detector", vision.raw_detector, partial(vision.images, 1), "fp16")
VOICE = _repository("voice", speech.voice_detector, speech.recordings, batch=2)
