"""Edits that quantise a repository's model, or store it in 16 bits."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization

from benchmarks.escapes.change import Array, Feeds
from benchmarks.escapes.edits import Edit
from benchmarks.escapes.networks.graph import Graph
from benchmarks.escapes.networks.surgery import MODEL, on_model

_LEAST_SIZE = 2048

# The quantiser gives advice, through the root logger, on every call.
logging.getLogger().setLevel(logging.ERROR)


def dynamic_int8(source: str = MODEL, **options: Any) -> Edit:
    """Weights are unsigned, since ONNX Runtime's signed products saturate on some processors."""
    settings = {"weight_type": quantization.QuantType.QUInt8, "op_types_to_quantize": ["MatMul"]}
    return lambda root: quantization.quantize_dynamic(
        onnx.load(root / source), root / MODEL, **settings | options
    )


def static_int8(calibration: Callable[[], list[Feeds]], **options: Any) -> Edit:
    def edit(root: Path) -> None:
        batches = iter(calibration())

        class Reader(quantization.CalibrationDataReader):
            def get_next(self) -> Feeds | None:
                return next(batches, None)

        quantization.quantize_static(root / MODEL, root / MODEL, Reader(), **options)

    return edit


def integer_weights(bits: int, *, per_channel: bool = True) -> Edit:
    """Rounds the large weights, with a scale for each slice along their last axis or for all."""

    def store(g: Graph, name: str, x: Array) -> None:
        largest = np.abs(x).max(0 if per_channel else None, keepdims=True)
        scale = np.maximum(largest, 1e-12) / (2 ** (bits - 1) - 1)
        wide = g.op(f"{name}.wide", "Cast", np.rint(x / scale).astype(np.int8), to=1)
        g.op(name, "Mul", wide, scale.astype(np.float32))

    return _stored(store)


def half_weights() -> Edit:
    def store(g: Graph, name: str, x: Array) -> None:
        g.op(name, "Cast", x.astype(np.float16), to=onnx.TensorProto.FLOAT)

    return _stored(store)


def _stored(store: Callable[[Graph, str, Array], None]) -> Edit:
    """Replaces each large weight by nodes that compute it, which a runtime folds as it loads."""

    def edit(model: onnx.ModelProto) -> None:
        new = Graph("")
        for tensor in model.graph.initializer:
            if (x := numpy_helper.to_array(tensor)).size >= _LEAST_SIZE:
                store(new, tensor.name, x)
            else:
                new.model.graph.initializer.append(tensor)
        new.model.graph.node.extend(model.graph.node)
        new.model.graph.input.extend(model.graph.input)
        new.model.graph.output.extend(model.graph.output)
        new.model.graph.name = model.graph.name
        model.graph.CopyFrom(new.model.graph)

    return on_model(edit)
