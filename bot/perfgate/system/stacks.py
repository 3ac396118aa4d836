"""Many runs in one file, so that a small model's dataset costs little more than its runs.

A stack of inputs has one more axis, which counts the runs. Outputs may change shape from run to
run, so those of each stretch of equal shapes are stacked under the names `FIRST_RUN/NAME`.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from perfgate.system.arrays import Arrays, flatten_outputs


def run_each(run: Callable[[Arrays], Mapping[str, Any]], stack: Arrays) -> Arrays:
    runs = len(next(iter(stack.values())))
    feeds = ({name: values[at, ...] for name, values in stack.items()} for at in range(runs))
    # A runtime may write the next outputs over these.
    results = ({n: x.copy() for n, x in flatten_outputs(run(each)).items()} for each in feeds)
    stacked: Arrays = {}
    first = 0
    for _, group in itertools.groupby(results, _layout):
        alike = list(group)
        stacked |= {f"{first}/{name}": np.array([x[name] for x in alike]) for name in alike[0]}
        first += len(alike)
    return stacked


def stretches(runs: int, *outputs: Arrays) -> Iterator[tuple[slice, list[Arrays]]]:
    """Each stretch of runs in which no shape changes, with its part of each of `outputs`."""
    sides = [_by_first_run(each) for each in outputs]
    current: list[tuple[int, Arrays]] = [(0, {})] * len(sides)
    for start, stop in itertools.pairwise(sorted({0, runs}.union(*sides))):
        for place, side in enumerate(sides):
            if start in side:
                current[place] = start, side[start]
        parts = [{n: x[start - at : stop - at] for n, x in own.items()} for at, own in current]
        yield slice(start, stop), parts


def _layout(outputs: Arrays) -> object:
    return [(name, values.shape, values.dtype) for name, values in outputs.items()]


def _by_first_run(outputs: Arrays) -> dict[int, Arrays]:
    found: dict[int, Arrays] = {}
    for key, values in outputs.items():
        first, _, name = key.partition("/")
        found.setdefault(int(first), {})[name] = values
    return found
