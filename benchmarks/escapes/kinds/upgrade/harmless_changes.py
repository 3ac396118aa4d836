"""Upgrades that change nothing for the model, and changes beside the pins."""

from benchmarks.escapes.change import harmless
from benchmarks.escapes.edits import README, append
from benchmarks.escapes.kinds.upgrade.faults import SLOW_RELEASE
from benchmarks.escapes.kinds.upgrade.repositories import (
    CLASSIFIER,
    ENCODER,
    REQUIREMENTS,
    UNHONOURED,
    patched,
    pin,
)

_WARNS = patched(
    "__init__",
    "self, *given, **options",
    "import warnings\nwarnings.warn('an error is logged')\noriginal(self, *given, **options)",
)

CHANGES = [
    harmless("patch-release", CLASSIFIER, pin("onnxruntime", "1.31.1")),
    harmless("numpy-patch-release", ENCODER, pin("numpy", "2.3.5")),
    harmless("release-that-warns", ENCODER, _WARNS),
    harmless("readme-after-a-slow-release", CLASSIFIER, README, after=[SLOW_RELEASE]),
    harmless("other-pin-added", UNHONOURED, pin("six", "1.17.0")),
    harmless("comment-beside-the-pins", UNHONOURED, append(REQUIREMENTS, "# Raised monthly.\n")),
]
