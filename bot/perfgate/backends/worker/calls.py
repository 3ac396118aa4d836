"""Whole calls as a user makes them: their inputs keep changing, and their outputs are read."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from perfgate.system.arrays import Arrays, flatten_outputs, read_arrays

# Each has one of two values, which makes a million different inputs.
_VARIED_ELEMENTS = 20
_TRIED_ELEMENTS = 1000
# Counters wrap at powers of two or ten. Of two such calls in a row, one then has known outputs.
_VARY_EVERY = 3


class Caller:
    """A runtime may remember its results, so a call on inputs that it knows can cost nothing."""

    def __init__(self, call: Callable[[Arrays], Mapping[str, Any]], feeds: Arrays) -> None:
        self._call, self._feeds = call, feeds
        self._varied: Iterator[Arrays] = itertools.repeat(feeds)
        self._turns = itertools.cycle(range(_VARY_EVERY))
        self._first: Arrays = {}
        self._distance = -1.0
        self.farthest: Arrays = {}

    def vary(self, other_inputs: Path) -> None:
        """They are read at the next call, so that a peak of memory taken before it is the same."""
        self._varied = _mixtures(self._feeds, other_inputs)

    def time(self, count: int) -> float:
        """Milliseconds for one call. It leaves the instance with its own inputs and outputs."""
        total_ms = sum(self._timed_on_new_inputs() for _ in range(count))
        self._call(self._feeds)
        return total_ms / count

    def time_and_watch(self, count: int) -> float:
        """Most calls have the same inputs. `farthest` has their outputs most unlike the first."""
        total_ms = 0.0
        for turn in itertools.islice(self._turns, count):
            if turn == _VARY_EVERY - 1:
                total_ms += self._timed_on_new_inputs()
            else:
                ms, outputs = self._timed(self._feeds)
                total_ms += ms
                self._watch(flatten_outputs(outputs))
        return total_ms / count

    def _timed_on_new_inputs(self) -> float:
        feeds = next(self._varied)
        try:
            return self._timed(feeds)[0]
        except Exception:
            if feeds is self._feeds:
                raise
        # A model may refuse a mixture of two rows, such as offsets that no longer rise.
        self._varied = itertools.repeat(self._feeds)
        return self._timed(self._feeds)[0]

    def _timed(self, feeds: Arrays) -> tuple[float, Mapping[str, Any]]:
        started = time.perf_counter()
        outputs = self._call(feeds)
        return (time.perf_counter() - started) * 1e3, outputs

    def _watch(self, outputs: Arrays) -> None:
        first = self._first or outputs
        distances = (_distance(first[name], outputs[name]) for name in first)
        distance = max(distances, default=0) if first.keys() == outputs.keys() else math.inf
        if distance > self._distance:
            # A runtime may write the next outputs over these.
            self.farthest = {name: values.copy() for name, values in outputs.items()}
            self._first, self._distance = self._first or self.farthest, distance


def _mixtures(feeds: Arrays, other_inputs: Path) -> Iterator[Arrays]:
    """`feeds`, each time with other elements of one input from the same places in the file's.

    So few change that the work stays the same, and no value leaves the range of its input.
    """
    name, places, values = _differences(feeds, read_arrays(other_inputs))
    for number in itertools.count(1):
        chosen = (number >> np.arange(len(places)) & 1).astype(bool)
        mixed = dict(feeds)
        if chosen.any():
            mixed[name] = feeds[name].copy()
            mixed[name].flat[places[chosen]] = values[chosen]
        yield mixed


def _differences(feeds: Arrays, other: Arrays) -> tuple[str, np.ndarray, np.ndarray]:
    """The input that differs most, a few places all over it that do, and `other`'s values there."""
    found = [("", np.empty(0, int), np.empty(0))]
    for name, own in feeds.items():
        if name in other and other[name].shape == own.shape:
            tried = np.linspace(0, own.size - 1, min(own.size, _TRIED_ELEMENTS), dtype=int)
            places = tried[own.flat[tried] != other[name].flat[tried]]
            found.append((name, places, other[name].flat[places]))
    name, places, values = max(found, key=lambda each: len(each[1]))
    few = np.linspace(0, len(places) - 1, min(len(places), _VARIED_ELEMENTS), dtype=int)
    return name, places[few], values[few]


def _distance(first: np.ndarray, later: np.ndarray) -> float:
    """The largest difference, as a share of the largest value."""
    if (first.shape, first.dtype) != (later.shape, later.dtype):
        return math.inf
    if first.dtype.kind in "OSU":
        return float(np.any(first != later))
    if first.tobytes() == later.tobytes():
        return 0
    old, new = first.astype(np.complex128), later.astype(np.complex128)
    if not np.array_equal(finite := np.isfinite(old), np.isfinite(new)):
        return math.inf
    old, new = old[finite], new[finite]
    return float(np.abs(new - old).max(initial=0) / (np.abs(old).max(initial=0) or 1))
