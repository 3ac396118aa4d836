"""What a graph takes for granted about its inputs' values, such as the side that a flag chooses.

Only what was asked is assumed: a graph that was built for `n > 0` serves every positive `n`.
"""

from collections.abc import Callable, Mapping

import numpy as np

from perfgate_engine.ir.graph import Input, Node, upstream
from perfgate_engine.ir.types import Array, widen

LEAST_CEILING = 16
"""Ceilings are powers of two from here on, so a number that keeps growing needs few graphs."""


class Assumptions:
    def __init__(self) -> None:
        self._inputs: dict[str, Array] = {}
        self._values: dict[Node, Array] = {}
        self._settings: dict[Node, Array] = {}
        self._ceilings: dict[Node, int] = {}

    @property
    def room(self) -> int:
        """Of two graphs that both hold, the one with less has less padding to compute."""
        return sum(self._ceilings.values())

    def value(self, x: Node, look_up: Callable[[str], Array]) -> Array:
        """Assume that it keeps its present value."""
        return self._settings.setdefault(x, self._present(x, look_up))

    def ceiling(self, x: Node, look_up: Callable[[str], Array]) -> int:
        """Assume that a whole number stays at or under a round one."""
        present = max(int(self._present(x, look_up)), LEAST_CEILING)
        return self._ceilings.setdefault(x, 1 << (present - 1).bit_length())

    def hold(self, arrays: Mapping[str, Array]) -> bool:
        if all(arrays[name].tobytes() == x.tobytes() for name, x in self._inputs.items()):
            return True
        values: dict[Node, Array] = {}

        def now(x: Node) -> Array:
            return _evaluate(x, values, arrays.__getitem__)

        try:
            return all(now(x) <= most for x, most in self._ceilings.items()) and all(
                now(x).tobytes() == value.tobytes() for x, value in self._settings.items()
            )
        except IndexError:
            return False

    def _present(self, x: Node, look_up: Callable[[str], Array]) -> Array:
        def copied(name: str) -> Array:
            return self._inputs.setdefault(name, np.array(look_up(name)))

        return _evaluate(x, self._values, copied)


def _evaluate(root: Node, values: dict[Node, Array], look_up: Callable[[str], Array]) -> Array:
    with np.errstate(all="ignore"):
        for node in upstream([root], stop=values):
            if node in values:
                continue
            if isinstance(node.op, Input):
                values[node] = widen(look_up(node.op.name))
            else:
                values[node] = node.evaluate(*(values[source] for source in node.inputs))
    return values[root]
