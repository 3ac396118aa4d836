"""Releases of the runtime that are broken, wrong or slow."""

from benchmarks.escapes.change import red, review
from benchmarks.escapes.edits import README, Edit
from benchmarks.escapes.kinds.upgrade.repositories import (
    CLASSIFIER,
    ENCODER,
    UNHONOURED,
    VOICE,
    patched,
    pin,
)
from benchmarks.escapes.symptoms import (
    INEXACT,
    MEMORY,
    NOT_FINITE,
    SLOW,
    SLOW_LOAD,
    WRONG,
    crashes,
)


def _running(body: str) -> Edit:
    """`run(feeds)` is the real call, and `self.calls` counts from 1."""
    start = (
        "import numpy as np\n"
        "self.calls = getattr(self, 'calls', 0) + 1\n"
        "run = lambda feeds: original(self, names, feeds, *more)\n"
    )
    return patched("run", "self, names, feeds, *more", start + body)


def _loading(body: str) -> Edit:
    end = "\noriginal(self, model, *more, **options)"
    return patched("__init__", "self, model, *more, **options", body + end)


def _miscompiling(old: str, new: str) -> Edit:
    """The optimiser puts one constant in another's place."""
    floats = f"struct.pack('f', {old}), struct.pack('f', {new})"
    return _loading(f"import struct\nmodel = open(model, 'rb').read().replace({floats})")


SLOW_RELEASE = _running("return [run(feeds) for _ in range(3)][-1]")

CHANGES = [
    red(
        "dependencies/built-for-numpy-1",
        ENCODER,
        crashes("_ARRAY_API"),
        pin("onnxruntime", "1.17.3"),
        like="hacksider/Deep-Live-Cam#1108",
    ),
    red("dependencies/slower", CLASSIFIER, SLOW, SLOW_RELEASE, like="microsoft/onnxruntime#4421"),
    red("dependencies/slower-over-an-earlier-install", ENCODER, SLOW, SLOW_RELEASE, after=[README]),
    review("dependencies/pin-that-the-zoo-ignores", UNHONOURED, SLOW, SLOW_RELEASE),
    red(
        "dependencies/stalls",
        ENCODER,
        SLOW,
        _running("return [run(feeds) for _ in range(1 if self.calls % 20 else 50)][-1]"),
    ),
    red(
        "dependencies/slow-to-load",
        ENCODER,
        SLOW_LOAD,
        _loading("import hashlib\nhashlib.pbkdf2_hmac('sha512', b'model', b'key', 1_000_000)"),
        like="microsoft/onnxruntime#18957",
    ),
    red("dependencies/larger-arena", ENCODER, MEMORY, _loading("self.arena = b'1' * (300 << 20)")),
    red(
        "dependencies/fusion-loses-epsilon",
        ENCODER,
        INEXACT,
        _miscompiling("1e-12", "1e-4"),
        like="microsoft/onnxruntime#17689",
    ),
    red(
        "dependencies/fusion-loses-alpha",
        CLASSIFIER,
        WRONG,
        _miscompiling("1 / 6", "0.2"),
        like="microsoft/onnxruntime#14500",
    ),
    red(
        "dependencies/mask-overflows",
        ENCODER,
        NOT_FINITE,
        _miscompiling("-10000", "float('-inf')"),
        like="microsoft/onnxruntime#21345",
    ),
    red(
        "dependencies/branch-frozen",
        VOICE,
        WRONG,
        _running("return run({**feeds, 'rate': np.array(8000)})"),
    ),
    red(
        "dependencies/state-kept-between-runs",
        VOICE,
        INEXACT,
        _running(
            "found = run({**feeds, 'state': getattr(self, 'state', feeds['state'])})\n"
            "self.state = found[1]\n"
            "return found"
        ),
        like="alibaba/MNN#978",
    ),
    red(
        "dependencies/results-cached-by-shape",
        CLASSIFIER,
        WRONG,
        _running("self.first = getattr(self, 'first', feeds)\nreturn run(self.first)"),
        like="intel/caffe#275",
    ),
]
