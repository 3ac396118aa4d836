"""BERT-base with static fp8 in its products by weights. Attention stays in floats."""

from pathlib import Path

from perfgate.zoo.recipes.quantised_bert import write_quantised_bert
from perfgate.zoo.recipes.quantised_products import FP8


def write(path: Path) -> None:
    write_quantised_bert(FP8, path)
