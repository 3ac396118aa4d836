"""Feeds a model every row of its dataset and its input files, a stack of batches at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from perfgate.system.arrays import Array, Arrays
from perfgate.zoo.datasets import Block


@dataclass(frozen=True)
class Stack:
    """`feeds` have one more axis than the model's inputs, which counts the runs.

    `block` has the rows themselves, with their labels. The last batch is filled up with copies.
    """

    feeds: Arrays
    block: Block
    runs: int


def numbered(rows: int, step: int) -> Iterator[Block]:
    """Blocks without arrays, for rows that only input files give."""
    return (Block({}, np.arange(at, min(at + step, rows))) for at in range(0, rows, step))


def filled_up(block: Block, rows: int) -> Block:
    """With its own rows again, as often as it takes."""
    count = len(block.numbers)
    return block if count == rows else block.take(np.arange(rows) % count)


def in_stacks(
    blocks: Iterator[Block], inputs: Sequence[str], batch: int, most_runs: int, usual_bytes: int
) -> Iterator[Block]:
    """Fewer runs of rows that are longer than usual, since their outputs are too."""
    for block in blocks:
        size = row_bytes(block.arrays, inputs)
        step = batch * max(most_runs * usual_bytes // size if size > usual_bytes else most_runs, 1)
        for start in range(0, len(block.numbers), step):
            yield block.take(slice(start, start + step))


def row_bytes(arrays: Mapping[str, Array], names: Sequence[str]) -> int:
    return sum(arrays[name][:1].nbytes for name in names if arrays[name].ndim)
