"""Refactors, docs and unused code in the engine."""

from benchmarks.escapes.change import harmless
from benchmarks.escapes.edits import README, append, entry, move, replace, write
from benchmarks.escapes.kinds.engine.repositories import (
    CLASSIFIER,
    DETECTOR,
    ENCODER,
    HALF_DETECTOR,
    HALF_ENCODER,
    SOURCE,
    VOICE,
    misread,
    override,
)
from benchmarks.escapes.networks.surgery import on_model

_UNUSED_PASS = '''"""Not yet in the pipeline."""


def cancel_negation(b, node):
    return None
'''

CHANGES = [
    harmless("readme", CLASSIFIER, README),
    harmless("readme-in-fp16", HALF_DETECTOR, README),
    harmless("readme-beside-a-branch", VOICE, README),
    harmless("test-added", DETECTOR, write("tests/test_import.py", "import perfgate_engine\n")),
    harmless("comment-in-a-kernel", ENCODER, append(f"{SOURCE}/ops/linalg.py", "# See BLAS.\n")),
    harmless("version-raised", HALF_ENCODER, append(f"{SOURCE}/__init__.py", "VERSION = '2'\n")),
    harmless("cuda-only", ENCODER, append(f"{SOURCE}/cuda/device.py", "MAX_STREAMS = 4\n")),
    harmless("unused-pass", ENCODER, write(f"{SOURCE}/passes/cancel_negation.py", _UNUSED_PASS)),
    harmless("unused-converter", CLASSIFIER, misread("Resize", "given.pop('roi', None)")),
    harmless("default-spelled-out", ENCODER, misread("Softmax", "given.setdefault('axis', -1)")),
    harmless("case-renamed", ENCODER, entry(name="bert-tiny")),
    harmless("model-stamped", HALF_ENCODER, on_model(lambda m: setattr(m, "doc_string", "BERT"))),
    harmless(
        "pass-moved",
        ENCODER,
        move(f"{SOURCE}/passes/recognise_gelu.py", f"{SOURCE}/passes/gelu.py"),
        write(f"{SOURCE}/passes/recognise_gelu.py", "from perfgate_engine.passes.gelu import *\n"),
    ),
    harmless(
        "gelu-reordered",
        ENCODER,
        replace(
            f"{SOURCE}/ops/pointwise.py",
            "    y += 1\n    y *= 0.5\n",
            "    y *= 0.5\n    y += 0.5\n",
        ),
    ),
    harmless(
        "runs-counted",
        CLASSIFIER,
        override(
            "instance.py",
            "Instance.launch",
            "self",
            "self.runs = getattr(self, 'runs', 0) + 1\noriginal(self)",
        ),
    ),
]
