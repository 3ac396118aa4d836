"""Load each weight once, for all instances and shapes of a program.

Plans for different shapes fold their weights anew, so weights are matched by their bits.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from perfgate_engine.ir.types import Array
from perfgate_engine.plan.views import Buffer

SAMPLES = 16
"""Elements that pick the one weight which is worth comparing in full."""


@dataclass(frozen=True, eq=False)
class Loaded:
    contents: Array
    place: Any
    """Where the target has put it."""


class SharedWeights:
    """A weight stays loaded for as long as an executable holds on to it."""

    def __init__(self) -> None:
        self._loaded: WeakValueDictionary[Hashable, Loaded] = WeakValueDictionary()

    def load(
        self, buffers: Sequence[Buffer], put: Callable[[list[Buffer]], Mapping[Buffer, Any]]
    ) -> dict[Buffer, Loaded]:
        """The constants among the buffers. `put` loads those that are not there yet."""
        found: dict[Buffer, Loaded] = {}
        missing: dict[Buffer, tuple[Hashable, Array]] = {}
        # Equal weights of one plan stay apart, or a later instance would find them in the cache.
        seen: Counter[Hashable] = Counter()
        for buffer in buffers:
            if (contents := buffer.contents) is None:
                continue
            samples = contents.flat[:: contents.size // SAMPLES + 1].tobytes()
            kind = (buffer.dtype, contents.dtype, contents.shape, samples)
            seen[kind] += 1
            key: Hashable = kind, seen[kind]
            known = self._loaded.get(key)
            if known and _same_bits(known.contents, contents):
                found[buffer] = known
            else:
                missing[buffer] = key, contents
        for buffer, place in put(list(missing)).items():
            key, contents = missing[buffer]
            found[buffer] = self._loaded[key] = Loaded(contents, place)
        return found


def _same_bits(x: Array, y: Array) -> bool:
    if (x.ctypes.data, x.strides) == (y.ctypes.data, y.strides):
        return True
    return np.array_equal(x.view(f"u{x.itemsize}"), y.view(f"u{y.itemsize}"))
