"""BERT-base with static int8 in its products by weights. Attention stays in floats."""

from pathlib import Path

from perfgate.zoo.recipes.quantised_bert import write_quantised_bert
from perfgate.zoo.recipes.quantised_products import INT8


def write(path: Path) -> None:
    write_quantised_bert(INT8, path)
