"""A decoder of Llama 2 7B's size (13.5 GB in fp16) reading one token after 128 cached ones."""

from pathlib import Path

from perfgate.zoo.recipes.llama import LLAMA_7B, write_llama


def write(path: Path) -> None:
    write_llama(LLAMA_7B, path, length=1, past=128)
