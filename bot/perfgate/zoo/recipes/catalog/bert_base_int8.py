"""BERT-base with static int8 in its products by weights. Attention stays in floats."""

from pathlib import Path

from perfgate.zoo.recipes.catalog import bert_base
from perfgate.zoo.recipes.quantised_bert import quantise_bert
from perfgate.zoo.recipes.quantised_products import INT8


def write(path: Path) -> None:
    bert_base.write(path)
    quantise_bert(INT8, path)
