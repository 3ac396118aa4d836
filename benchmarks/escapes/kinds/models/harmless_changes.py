"""Re-exports, renames, good quantisation and housekeeping in repositories of models."""

import onnx

from benchmarks.escapes.change import harmless
from benchmarks.escapes.edits import README, ZOO, append, entry, move, replace, write, zoo
from benchmarks.escapes.kinds.models import repositories as repos
from benchmarks.escapes.kinds.models import rewrites
from benchmarks.escapes.networks import speech
from benchmarks.escapes.networks.narrowing import dynamic_int8, half_weights, integer_weights
from benchmarks.escapes.networks.surgery import MODEL, fill, on_model, save, then, weights
from benchmarks.escapes.symptoms import CLOSE

_STAMPED = on_model(lambda model: setattr(model, "producer_version", "2.11.0"))
_WITH_SHAPES = on_model(lambda model: model.CopyFrom(onnx.shape_inference.infer_shapes(model)))
_VOICE = {"name": "net", "source": MODEL, "backend": "onnxruntime", "batch": 2}

EXPORTS = [
    harmless("new-exporter-version", repos.DETECTOR, _STAMPED),
    harmless("both-branches-re-exported", repos.VOICE, _STAMPED),
    harmless("masked-logits-re-exported", repos.LOSSY_DECODER, _STAMPED),
    harmless("nodes-renamed", repos.SAMPLED_ENCODER, rewrites.numbered_nodes),
    harmless("shapes-inferred", repos.EXPORTED_DETECTOR, _WITH_SHAPES),
    harmless("newer-opset", repos.EXPORTED_CLASSIFIER, rewrites.opset(18)),
    harmless("norms-folded", repos.CLASSIFIER, rewrites.folded_norms()),
    harmless("weights-as-nodes", repos.RAW_DETECTOR, rewrites.weights_as_nodes),
    harmless("idle-dropout", repos.EXPORTED_ENCODER, then("embeddings.LayerNorm", "Dropout", 0.1)),
    harmless("deeper-mask", repos.ENCODER, fill("mask.1", -3.4e38)),
    harmless(
        "scale-moved-into-the-queries",
        repos.ENCODER,
        weights("*.query.1", lambda w: w / 2),
        weights("*.query.bias.1", lambda w: w / 2),
        weights("*.scaled.1", lambda scale: scale * 2),
    ),
]

NARROWING = [
    harmless("fp16-weights", repos.CLASSIFIER, half_weights(), symptom=CLOSE),
    harmless("fp16-within-tolerance", repos.LOSSY_CLASSIFIER, half_weights(), symptom=CLOSE),
    harmless("int8-weights", repos.ENCODER, integer_weights(8), symptom=CLOSE),
    harmless("int8-within-tolerance", repos.LOSSY_ENCODER, integer_weights(8), symptom=CLOSE),
    harmless("int8-re-exported", repos.INT8_ENCODER, _STAMPED),
    harmless(
        "int8-spares-the-pooler",
        repos.INT8_ENCODER,
        dynamic_int8(repos.ORIGINAL, nodes_to_exclude=["pooler.dense"]),
        symptom=CLOSE,
    ),
]

HOUSEKEEPING = [
    harmless("readme", repos.CLASSIFIER, README),
    harmless("readme-beside-a-branch", repos.EXPORTED_VOICE, README),
    harmless("readme-beside-a-detector", repos.DETECTOR, README),
    harmless("app-comment", repos.INT8_ENCODER, append("app.py", "# Served by the web tier.\n")),
    harmless("ci-script", repos.EXPORTED_ENCODER, write("ci/lint.sh", "#!/bin/sh\nruff check\n")),
    harmless("zoo-comment", repos.RAW_DETECTOR, append(ZOO, "# Shipped to cameras.\n")),
    harmless("case-renamed", repos.ENCODER, entry(name="encoder")),
    harmless("longer-timeout", repos.ENCODER, entry(timeout=900)),
    harmless("tighter-tolerance", repos.LOSSY_ENCODER, entry(tolerance={"l2": "5%"})),
    harmless(
        "model-added",
        repos.VOICE,
        save(speech.voice_detector, "second.onnx"),
        zoo(_VOICE, _VOICE | {"name": "second", "source": "second.onnx"}),
    ),
    harmless(
        "file-moved",
        repos.CLASSIFIER,
        move(MODEL, "models/net.onnx"),
        replace("app.py", MODEL, "models/net.onnx"),
        entry(source="models/net.onnx"),
    ),
]

CHANGES = [*EXPORTS, *NARROWING, *HOUSEKEEPING]
