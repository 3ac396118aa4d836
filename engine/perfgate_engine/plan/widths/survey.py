"""Let the data show which values 16 bits cannot hold.

A loaded plan measures each buffer that it has narrowed, in one run. That is quick, but an overflow
spoils all that follows it. So where a buffer looks wrong, `examine` finds the causes in float32.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import FLOAT16, FLOAT64, Array, DType, widen
from perfgate_engine.plan.placement import is_fusible
from perfgate_engine.plan.widths.needs import SMALLEST_NORMAL, Need
from perfgate_engine.plan.widths.ranges import Movement
from perfgate_engine.reasons import Reason

HEADROOM = 4
"""Values within this factor of fp16's largest stay wide too, since other inputs will differ."""

MAX_OFFSET = 16
"""In standard deviations. Taking it away multiplies the relative error by as much."""


@dataclass(frozen=True)
class Spread:
    """Of a tensor's finite elements."""

    peak: float
    mean: float
    mean_square: float
    all_finite: bool

    @staticmethod
    def of(array: Array) -> "Spread":
        values = widen(array).ravel("K")
        finite = np.isfinite(values)
        values = values if (all_finite := bool(finite.all())) else values[finite]
        count = max(array.size, 1)
        return Spread(
            max(-float(values.min(initial=0)), float(values.max(initial=0))),
            float(values.sum(dtype=FLOAT64)) / count,
            float(np.einsum("i,i", values, values, dtype=FLOAT64)) / count,
            all_finite,
        )

    def misfit(self, dtype: DType, need: Need) -> Reason | None:
        """Why such values cannot be stored in this type."""
        if self.peak > float(ml_dtypes.finfo(dtype).max) / (HEADROOM if dtype == FLOAT16 else 1):
            return Reason.OVERFLOWS
        if dtype == FLOAT16 and 0 < self.peak < SMALLEST_NORMAL:
            return Reason.UNDERFLOWS
        variance = self.mean_square - self.mean**2
        is_offset = need.centred and 0 < variance * MAX_OFFSET**2 < self.mean**2
        return Reason.COARSE if is_offset or math.sqrt(self.mean_square) > need.limit else None

    def is_suspect(self, dtype: DType, need: Need) -> bool:
        """For values that are already rounded: to infinity, to zero, or all to the same."""
        is_flat = need.centred and self.mean != 0 and self.mean_square <= self.mean**2
        vanished = dtype == FLOAT16 and self.peak == 0
        return not self.all_finite or vanished or is_flat or bool(self.misfit(dtype, need))


def examine(
    graph: Graph, narrow: DType, narrowed: Mapping[Node, Need], feeds: Mapping[str, Array]
) -> dict[str, Reason]:
    """The ONNX nodes that must compute in float32 on these inputs, by name."""
    unfit: dict[Node, Reason] = {}

    def look(node: Node, value: Array) -> None:
        reason = node in narrowed and Spread.of(value).misfit(narrow, narrowed[node])
        if reason:
            unfit[node] = reason

    evaluate(graph, feeds, look)
    found: dict[str, Reason] = {}
    moved = dict(unfit)
    for node in (x for each in graph.with_bodies for x in each.nodes):
        read = next((moved[source] for source in node.inputs if source in moved), None)
        if read and isinstance(node.op, Movement):
            moved[node] = read
        # A call would round what it reads, however that is stored.
        if reason := unfit.get(node) or (None if is_fusible(node) else read):
            found |= {name: reason for name in node.origins if name not in found}
    return found
