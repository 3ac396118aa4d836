"""Tell whether an output is too far off, and search for the nodes that must keep float32."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

import ml_dtypes
import numpy as np

from perfgate_engine.compiler import Executable
from perfgate_engine.ir.types import FLOAT32, Array, DType
from perfgate_engine.options import Options, Precision
from perfgate_engine.plan.steps import Plan
from perfgate_engine.reasons import Reason
from perfgate_engine.rounding.distance import Arrays, error_of
from perfgate_engine.rounding.sample import Sample

LIMITS = {Precision.FP16: 2e-2, Precision.BF16: 6e-2}
"""Of an output's relative L2 error. Ordinary networks stay under a third and two thirds of them."""
HEADROOM = 2
"""An output that was over its limit ends this far under it, since other inputs will differ."""
LEAST_GAIN = 4
"""Nothing is widened for an output unless float32 is this much nearer to it."""

# The host takes about a tenth of a second for a model of this size.
SMALL_FLOPS = 1e9
SMALL_BYTES = 1 << 26


@runtime_checkable
class _Jitters(Executable, Protocol):
    """An executable that is so much quicker than the host that an estimate pays."""

    def jitter(self) -> None:
        """Run the plan, with half of what it stores in 16 bits moved to a neighbouring number."""


def is_too_far_off(
    sample: Sample, plans: Sequence[Plan], last: Executable, precision: Precision
) -> bool:
    """Whether an output of the stage that has just run is over the limit.

    The host computes a GPU's large model only if a jitter moves its outputs by as much.
    """
    limit, names = LIMITS[precision], sample.steady
    if not names:
        return False
    try:
        results = last.read()
        if isinstance(last, _Jitters) and not all(map(_is_small, plans)):
            moved = error_of(_jittered(sample, last, precision.storage), results, names)
            # Zeros do not move, and may be all that an underflow has left.
            if moved <= limit and all(results[x].any() or not results[x].size for x in names):
                return False
    except IndexError:
        # A run reports it, if it is the inputs' fault and not the jitter's.
        return False
    return error_of(results, sample.in_float32(names, sample.feeds), names) > limit


def magnified_nodes(sample: Sample, options: Options) -> dict[str, Reason]:
    """A short stretch of ONNX nodes that mends each output over the limit, found by bisection."""
    limit = LIMITS[options.precision]

    def run(wide: Iterable[str]) -> Arrays:
        found = dict.fromkeys(wide, Reason.MAGNIFIED) | dict(options.found_wide)
        return sample.as_planned(replace(options, found_wide=found))

    def mends(wide: Iterable[str]) -> bool:
        return error_of(run(wide), wanted, wrong) <= limit / HEADROOM

    if not sample.steady:
        return {}
    results, wanted = run(()), run(sample.names_before(sample.steady))
    errors = {name: error_of(results, wanted, [name]) for name in sample.steady}
    if not (wrong := [name for name, error in errors.items() if error > limit]):
        return {}
    # An output that should be zero is as much noise in float32.
    again = sample.in_float32(wrong, {name: _nudged(x) for name, x in sample.feeds.items()})
    wrong = [name for name in wrong if errors[name] > LEAST_GAIN * error_of(again, wanted, [name])]
    names = [name for name in sample.names_before(wrong) if not options.keeps_fp32([name])]
    end = bisect_left(range(len(names)), True, key=lambda n: mends(names[:n]))
    start = bisect_left(range(end), True, key=lambda n: not mends(names[n + 1 : end]))
    return dict.fromkeys(names[start:end], Reason.MAGNIFIED)


def _jittered(sample: Sample, last: _Jitters, narrow: DType) -> Arrays:
    """What earlier stages have handed on moves too, by as much."""
    (graph, feeds), random = sample.stages[-1], np.random.default_rng(0)
    eps = float(ml_dtypes.finfo(narrow).eps)
    moved = {
        name: np.asarray(feeds[name] * random.uniform(1 - eps, 1 + eps, x.shape), FLOAT32)
        for name, x in graph.inputs.items()
        if x in sample.handed_on
    }
    try:
        if moved:
            last.write({**feeds, **moved})
        last.jitter()
        return last.read()
    finally:
        last.write(feeds)


def _nudged(x: Array) -> Array:
    """Other inputs by the last bit, which float32 rounds in other ways. Whole numbers stay."""
    return np.where(x == np.round(x), x, np.nextafter(x, np.inf)) if x.dtype == FLOAT32 else x


def _is_small(plan: Plan) -> bool:
    if any(block.repeats for step in plan.steps for block in step.within):
        return False
    steps = plan.summary.steps
    nbytes = plan.summary.weight_bytes + sum(step.bytes_moved for step in steps)
    return sum(step.flops for step in steps) <= SMALL_FLOPS and nbytes <= SMALL_BYTES
