"""From a graph to something that runs, on either target."""

import importlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from perfgate_engine.cpu.executable import CpuExecutable
from perfgate_engine.errors import DeviceError
from perfgate_engine.ir.graph import Graph, Node
from perfgate_engine.ir.types import FLOAT32, Array
from perfgate_engine.ops.control import Branch, Repeat
from perfgate_engine.ops.linalg import Attention
from perfgate_engine.options import Options, Target
from perfgate_engine.passes.pipeline import optimise
from perfgate_engine.passes.rewrite import Rewriter, rewrite
from perfgate_engine.plan.lower import find_unfit, lower
from perfgate_engine.plan.steps import Narrowed, Plan
from perfgate_engine.plan.weights import SharedWeights
from perfgate_engine.plan.widths.analysis import choose_widths
from perfgate_engine.plan.widths.survey import Spread
from perfgate_engine.reasons import Reason
from perfgate_engine.summary import StepTime


class Executable(Protocol):
    """A plan with buffers of its own."""

    def write(self, feeds: Mapping[str, Array]) -> None:
        """Copy the inputs in."""

    def launch(self) -> None:
        """Start one run. It may return before the work ends."""

    def synchronize(self) -> None:
        """Wait for the runs that were started."""

    def read(self) -> dict[str, Array]:
        """Wait for the last run, and copy its outputs. Raises IndexError, if `launch` has not."""

    def known_finite(self) -> set[str]:
        """Outputs of the last run in which the device finds no infinity or NaN. It may skip any."""

    def inputs(self) -> dict[str, Array]:
        """Copies of the inputs."""

    def survey(self) -> list[tuple[Narrowed, Spread]]:
        """Run the plan, and measure each narrowed buffer that it writes."""

    def profile(self) -> tuple[StepTime, ...]:
        """Run the plan and time each step."""

    def choices(self) -> tuple[str, ...]:
        """As text, whatever loading decided that the plan leaves open."""

    def close(self) -> None:
        """Free the buffers."""


def plan_graph(graph: Graph, options: Options) -> Plan:
    return lower(*_optimised(graph, options))


def unfit_nodes(
    graph: Graph, options: Options, feeds: Mapping[str, Array], results: Mapping[str, Array]
) -> dict[str, Reason]:
    """The ONNX nodes that must keep float32 on these inputs, beyond those that do already."""
    return find_unfit(*_optimised(graph, options), feeds, results)


def _optimised(graph: Graph, options: Options) -> tuple[Graph, Options]:
    """Attention has kernels only in 16 bits, so any that must be wide is left in its parts."""
    optimised = _with_bodies_optimised(graph, options)
    names: dict[str, Reason] = {}
    for each in optimised.with_bodies:
        attentions = [x for x in each.nodes if isinstance(x.op, Attention) and x.dtype == FLOAT32]
        wide = choose_widths(each, options).wide if attentions else {}
        names |= {name: wide[x] for x in attentions if x in wide for name in x.origins}
    if names.keys() <= options.found_wide.keys():
        return optimised, options
    return _optimised(graph, replace(options, found_wide={**names, **options.found_wide}))


def _with_bodies_optimised(graph: Graph, options: Options) -> Graph:
    def inside(b: Rewriter, node: Node) -> Node | None:
        if not isinstance(node.op, Branch | Repeat):
            return None
        bodies = tuple(_with_bodies_optimised(body, options) for body in node.op.bodies)
        return b.apply(replace(node.op, bodies=bodies), *node.inputs)

    return optimise(rewrite(graph, inside) if graph.with_bodies[1:] else graph, options)


def load_plan(
    plan: Plan, options: Options, feeds: Mapping[str, Array], weights: SharedWeights | None = None
) -> Executable:
    """Allocate, and write `feeds`. On a GPU, steps are tuned on the values that they lead to."""
    weights = weights or SharedWeights()
    if options.target is Target.CUDA:
        with _needs_cuda_extra():
            from perfgate_engine.cuda.executable import CudaExecutable
        return CudaExecutable(plan, options, feeds, weights)
    executable = CpuExecutable(plan, weights)
    executable.write(feeds)
    return executable


def prepare_plan(plan: Plan, options: Options, threads: int) -> int:
    if options.target is not Target.CUDA:
        return 0
    with _needs_cuda_extra():
        from perfgate_engine.cuda.executable import prepare_kernels
    return prepare_kernels(plan, options, threads)


def check_device(target: Target) -> None:
    """Raise DeviceError unless a kernel runs on the target."""
    if target is Target.CUDA:
        with _needs_cuda_extra():
            from perfgate_engine.cuda.machine import check_gpu
        check_gpu()


def import_libraries(target: Target) -> None:
    if target is Target.CUDA:
        with _needs_cuda_extra():
            importlib.import_module("perfgate_engine.cuda.executable")


@contextmanager
def _needs_cuda_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        cause = str(error).strip().splitlines()[0]
        raise DeviceError(
            f"the cuda target cannot load its libraries ({cause}): on a machine with an NVIDIA GPU "
            "install perfgate's `cuda` extra, or else use the cpu target"
        ) from error
