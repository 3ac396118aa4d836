"""Gives the `bert-base` recipe's file static scales, calibrated on random tokens."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import DTypeLike

from perfgate.zoo.recipes.quantised_products import quantise_products

_CALIBRATION_SHAPE = (4, 128)
_VOCABULARY = 30_522


def quantise_bert(dtype: DTypeLike, path: Path) -> None:
    model, random = onnx.load(path), np.random.default_rng(0)
    calibration = {
        "input_ids": random.integers(0, _VOCABULARY, _CALIBRATION_SHAPE),
        "attention_mask": np.ones(_CALIBRATION_SHAPE, np.int64),
        "token_type_ids": random.integers(0, 2, _CALIBRATION_SHAPE),
    }
    quantise_products(model, dtype, calibration)
    onnx.save(model, path)
