"""BERT-base as ONNX Runtime quantises it by default: int8, with scales found on each run."""

from pathlib import Path

import onnx
from onnxruntime import quantization

from perfgate.zoo.recipes.catalog import bert_base


def write(path: Path) -> None:
    bert_base.write(path)
    model = onnx.load(path)
    # The quantiser transposes a Gemm's weights, and then trips over their recorded shapes.
    del model.graph.value_info[:]
    quantization.quantize_dynamic(model, path)
