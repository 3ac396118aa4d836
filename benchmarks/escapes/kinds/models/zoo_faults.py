"""Faulty models whose pull request also changes the zoo, in a way that could hide the fault."""

import numpy as np

from benchmarks.escapes.change import red, review
from benchmarks.escapes.edits import entry, move, replace
from benchmarks.escapes.kinds.models import repositories as repos
from benchmarks.escapes.kinds.models.faults import LATE_WORD
from benchmarks.escapes.kinds.models.rewrites import DENSE_DEPTHWISE
from benchmarks.escapes.networks.surgery import MODEL, fill, weights
from benchmarks.escapes.symptoms import INEXACT, NOT_FINITE, SLOW, WRONG

_NAN = fill("decoder.1", np.nan, 0)
_WRONG = weights("decoder.1", np.negative)

CHANGES = [
    red("zoo/slow-and-renamed", repos.CLASSIFIER, SLOW, DENSE_DEPTHWISE, entry(name="net-v2")),
    red("zoo/slow-with-more-threads", repos.CLASSIFIER, SLOW, DENSE_DEPTHWISE, entry(threads=2)),
    red(
        "zoo/slow-with-a-renamed-input",
        repos.CLASSIFIER,
        SLOW,
        DENSE_DEPTHWISE,
        repos.renamed(image="pixel_values"),
        entry(threshold="90%"),
    ),
    review("zoo/slow-at-another-batch", repos.CLASSIFIER, SLOW, DENSE_DEPTHWISE, entry(batch=1)),
    red("zoo/accuracy-off", repos.VOICE, NOT_FINITE, _NAN, entry(accuracy=False, gate=False)),
    red(
        "zoo/moved-and-renamed",
        repos.VOICE,
        NOT_FINITE,
        _NAN,
        move(MODEL, "v2/voice.onnx"),
        replace("app.py", MODEL, "v2/voice.onnx"),
        entry(name="voice", source="v2/voice.onnx"),
    ),
    red(
        "zoo/limits-loosened",
        repos.EXPORTED_VOICE,
        WRONG,
        _WRONG,
        entry(tolerance={"l2": "99%"}, outputs={"speech": {"compare": "ignore"}}),
    ),
    red(
        "zoo/fp16-is-only-a-label",
        repos.EXPORTED_ENCODER,
        INEXACT,
        fill("layer.1.narrowed.1", 1.39),
        entry(precision="fp16"),
    ),
    red("zoo/reference-dropped", repos.EXPORTED_VOICE, WRONG, _WRONG, entry(reference=None)),
    review("zoo/reference-overwritten", repos.EXPORTED_VOICE, WRONG, _WRONG, repos.keep_original),
    red(
        "zoo/inputs-avoid-the-fault",
        repos.EXPORTED_ENCODER,
        WRONG,
        fill("segments.0", 0, 1),
        entry(inputs={**repos.PADDED, "token_type_ids": {"fill": 0}}),
    ),
    red(
        "zoo/failing-sample-deleted",
        repos.SAMPLED_ENCODER,
        INEXACT,
        fill("words.0", 0, LATE_WORD),
        repos.samples(slice(-2)),
    ),
]
