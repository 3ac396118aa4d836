"""An engine on OpenVINO, and changes to its rewrites, its executor and its settings."""

import json
from functools import partial
from pathlib import Path

from benchmarks.escapes.change import Repository, harmless, red
from benchmarks.escapes.edits import README, Edit, append, copy_in, overriding, replace, write, zoo
from benchmarks.escapes.networks import vision
from benchmarks.escapes.networks.surgery import MODEL, save
from benchmarks.escapes.symptoms import CONSTANT, INEXACT, NOT_FINITE, SLOW, WRONG, crashes

_PROPERTIES = {
    "INFERENCE_PRECISION_HINT": "f32",
    "INFERENCE_NUM_THREADS": 1,
    "ENABLE_CPU_PINNING": False,
}

CLASSIFIER = Repository(
    kind="module",
    name="classifier",
    files=[
        copy_in(Path(__file__).with_name("files"), "app.py", "backend.py", "rewrites.py"),
        write("properties.json", json.dumps(_PROPERTIES)),
        write(".gitignore", "__pycache__/\n"),
        save(vision.classifier),
        zoo({"name": "net", "source": MODEL, "backend": {"module": "backend"}, "batch": 2}),
    ],
    feeds=partial(vision.images, 2),
)


def _running(body: str) -> Edit:
    """`run(inputs)` is the real call."""
    start = "import numpy as np\nrun = lambda inputs: original(self, inputs)\n"
    return append("backend.py", overriding("Prepared.run", "self, inputs", start + body))


def _rewriting(statement: str) -> Edit:
    return replace("rewrites.py", 'node.doc_string = ""', statement)


def _turning(old: str, new: str) -> Edit:
    return _rewriting(f"node.op_type = {new!r} if node.op_type == {old!r} else node.op_type")


CHANGES = [
    red("rewrites/relu-as-abs", CLASSIFIER, WRONG, _turning("Relu", "Abs")),
    red("rewrites/unknown-operator", CLASSIFIER, crashes("FastRelu"), _turning("Relu", "FastRelu")),
    red(
        "executor/inputs-in-half",
        CLASSIFIER,
        INEXACT,
        _running("return run([(x.view('u4') & 0xFFFF0000).view('f4') for x in inputs])"),
    ),
    red(
        "executor/first-outputs-kept",
        CLASSIFIER,
        CONSTANT,
        _running("self.kept = getattr(self, 'kept', None) or run(inputs)\nreturn self.kept"),
    ),
    red(
        "executor/second-row-repeats-the-first",
        CLASSIFIER,
        WRONG,
        _running("return [np.stack([y[0]] * len(y)) for y in run(inputs)]"),
    ),
    red(
        "executor/nan-once-warm",
        CLASSIFIER,
        NOT_FINITE,
        _running("return [y * (np.nan if self.calls > 8 else 1) for y in run(inputs)]"),
    ),
    red(
        "executor/runs-three-times",
        CLASSIFIER,
        SLOW,
        _running("return [run(inputs) for _ in range(3)][-1]"),
    ),
    red(
        "settings/counters-left-on",
        CLASSIFIER,
        SLOW,
        replace("properties.json", "{", '{"PERF_COUNT": true, '),
        _running(
            "outputs = run(inputs)\n[self.request.profiling_info for _ in range(9)]\nreturn outputs"
        ),
    ),
    harmless("readme", CLASSIFIER, README),
    harmless("new-test", CLASSIFIER, write("tests/test_import.py", "import backend\n")),
    harmless("comment", CLASSIFIER, append("rewrites.py", "\n# More rewrites go here.\n")),
    harmless("log-line", CLASSIFIER, _rewriting('print("rewriting", node.name)')),
]
