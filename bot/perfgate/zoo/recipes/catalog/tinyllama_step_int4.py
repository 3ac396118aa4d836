"""The step of `tinyllama-step`, with every product's weights in 4 bits, by blocks of 128."""

from dataclasses import replace
from pathlib import Path

from perfgate.zoo.recipes.llama import TINYLLAMA, write_llama


def write(path: Path) -> None:
    write_llama(replace(TINYLLAMA, int4_block=128), path, length=1, past=128)
