"""Measure what 16 bits do to the outputs, and search for the nodes that must keep float32.

`plan/widths` knows the usual causes. This judges by the result alone, so it finds the others.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np

from perfgate_engine.compiler import Executable, load_plan, plan_graph
from perfgate_engine.ir.evaluate import evaluate
from perfgate_engine.ir.graph import Control, Graph, Node, origins_of, upstream
from perfgate_engine.ir.types import FLOAT32, FLOAT64, Array, is_float, widen
from perfgate_engine.ops.host import Random
from perfgate_engine.ops.indexing import TopIndices
from perfgate_engine.ops.quantise import Quantise
from perfgate_engine.ops.reduce import ArgReduce
from perfgate_engine.ops.selection import Places, Suppress
from perfgate_engine.options import Options, Precision, Target
from perfgate_engine.plan.steps import Plan
from perfgate_engine.reasons import Reason

Arrays = Mapping[str, Array]

LIMITS = {Precision.FP16: 2e-2, Precision.BF16: 6e-2}
"""Of an output's relative L2 error. Ordinary networks stay under a third and two thirds of them."""
HEADROOM = 2
"""An output that was over its limit ends this far under it, since other inputs will differ."""
LEAST_GAIN = 4
"""Nothing is widened for an output unless float32 is this much nearer to it."""

# Masks are at least this large, and this many times larger than what they leave.
SMALLEST_MASK = 9e3
MASK_GAP = 8

# The host takes about a tenth of a second for a model of this size.
SMALL_FLOPS = 1e9
SMALL_BYTES = 1 << 26

_Choice = ArgReduce | Places | Quantise | Suppress | TopIndices
"""A rounding may change what these choose, and all that follows then differs by right."""


@runtime_checkable
class _Jitters(Protocol):
    """An executable that is so much quicker than the host that an estimate pays."""

    def jitter(self) -> None:
        """Run the plan, with half of what it stores in 16 bits moved to a neighbouring number."""


def is_too_far_off(
    executable: Executable, plan: Plan, graph: Graph, options: Options, feeds: Arrays
) -> bool:
    """Whether an output of the run that has just ended is over the limit.

    The host computes a GPU's large model only if a jitter moves its outputs by as much.
    """
    limit, names = LIMITS[options.precision], _steady_outputs(graph)
    if not names:
        return False
    try:
        results = _outputs(executable)
        if isinstance(executable, _Jitters) and not _is_small(plan):
            executable.jitter()
            # Zeros do not move, and may be all that an underflow has left.
            has_vanished = any(results[x].size and not results[x].any() for x in names)
            if _error(_outputs(executable), results, names) <= limit and not has_vanished:
                return False
    except IndexError:
        # A run reports it, if it is the inputs' fault and not the jitter's.
        executable.write(feeds)
        return False
    return _error(results, _in_float32(graph, names, feeds), names) > limit


def magnified_nodes(graph: Graph, options: Options, feeds: Arrays) -> dict[str, Reason]:
    """A short stretch of ONNX nodes that mends each output over the limit, by keeping float32.

    Its ends are found by bisection, with the target's own plans run on the host.
    """
    limit, steady = LIMITS[options.precision], _steady_outputs(graph)

    def run(wide: Iterable[str]) -> Arrays:
        found = dict.fromkeys(wide, Reason.MAGNIFIED) | dict(options.found_wide)
        plan = plan_graph(graph, replace(options, found_wide=found))
        executable = load_plan(plan, replace(options, target=Target.CPU), feeds)
        executable.launch()
        return executable.read()

    def before(outputs: Iterable[str]) -> Sequence[str]:
        names = origins_of(_with_bodies(upstream(graph.outputs[name] for name in outputs)))
        return [name for name in names if not options.keeps_fp32([name])]

    def mends(wide: Iterable[str]) -> bool:
        return _error(run(wide), wanted, wrong) <= limit / HEADROOM

    if not steady:
        return {}
    results, wanted = run(()), run(before(steady))
    errors = {name: _error(results, wanted, [name]) for name in steady}
    if not (wrong := [name for name in steady if errors[name] > limit]):
        return {}
    # An output that should be zero is as much noise in float32.
    again = _in_float32(graph, wrong, {name: _nudged(x) for name, x in feeds.items()})
    wrong = [name for name in wrong if errors[name] > LEAST_GAIN * _error(again, wanted, [name])]
    names = before(wrong)
    end = bisect_left(range(len(names)), True, key=lambda n: mends(names[:n]))
    start = bisect_left(range(end), True, key=lambda n: not mends(names[n + 1 : end]))
    return dict.fromkeys(names[start:end], Reason.MAGNIFIED)


def _in_float32(graph: Graph, names: Iterable[str], feeds: Arrays) -> Arrays:
    return evaluate(Graph(graph.inputs, {name: graph.outputs[name] for name in names}), feeds)


def _nudged(x: Array) -> Array:
    """Other inputs by the last bit, which float32 rounds in other ways. Whole numbers stay."""
    return np.where(x == np.round(x), x, np.nextafter(x, np.inf)) if x.dtype == FLOAT32 else x


def _steady_outputs(graph: Graph) -> list[str]:
    """The float outputs that follow from no random number, and from no choice among floats."""
    inexact: set[Node] = set()
    unsteady: set[Node] = set()
    for node in graph.nodes:
        work = [*_with_bodies([node])]
        if any(x.dtype == FLOAT32 and x.value is None for x in work) or inexact & {*node.inputs}:
            inexact.add(node)
        kinds = _Choice | Random if node in inexact else Random
        if any(isinstance(x.op, kinds) for x in work) or unsteady & {*node.inputs}:
            unsteady.add(node)
    return [name for name, x in graph.outputs.items() if is_float(x.dtype) and x not in unsteady]


def _with_bodies(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        for body in node.op.bodies if isinstance(node.op, Control) else ():
            yield from _with_bodies(body.nodes)
        yield node


def _is_small(plan: Plan) -> bool:
    if any(block.repeats for step in plan.steps for block in step.within):
        return False
    steps = plan.summary.steps
    nbytes = plan.summary.weight_bytes + sum(step.bytes_moved for step in steps)
    return sum(step.flops for step in steps) <= SMALL_FLOPS and nbytes <= SMALL_BYTES


def _outputs(executable: Executable) -> Arrays:
    executable.synchronize()
    return executable.read()


def _error(results: Arrays, wanted: Arrays, names: Iterable[str]) -> float:
    return max(_distance(widen(results[name]), widen(wanted[name])) for name in names)


def _distance(result: Array, wanted: Array) -> float:
    """Over the elements that should be finite, and over those that a mask leaves."""
    sizes = np.abs(wanted)
    if sizes.max(initial=0) < SMALLEST_MASK:
        return _relative_l2(result, wanted)
    finite, unmasked = np.isfinite(sizes), sizes < SMALLEST_MASK
    gap = sizes[finite & ~unmasked].min(initial=np.inf) / MASK_GAP
    parts = [finite, unmasked] if sizes[unmasked].max(initial=0) < gap else [finite]
    return max(_relative_l2(result[part], wanted[part]) for part in parts)


def _relative_l2(result: Array, wanted: Array) -> float:
    with np.errstate(all="ignore"):
        apart, size = _norm(result - wanted), _norm(wanted)
    return 0 if apart == 0 else apart / size if size and math.isfinite(apart) else math.inf


def _norm(values: Array) -> float:
    return math.sqrt(np.einsum("i,i", values.ravel(), values.ravel(), dtype=FLOAT64))
