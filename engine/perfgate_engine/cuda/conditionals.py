"""Branches and loops as conditional nodes of a CUDA graph, so that the host never reads a flag."""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from cuda.bindings import driver

from perfgate_engine.codegen.services import condition_kernel
from perfgate_engine.cuda.device import checked, open_device
from perfgate_engine.cuda.modules import Modules
from perfgate_engine.plan.blocks import Course
from perfgate_engine.plan.views import View
from perfgate_engine.tuning.timing import Work

_KINDS = driver.CUgraphConditionalNodeType


class BranchingRecording:
    """Like a `Recording`, of works in blocks. It holds addresses, not the memory behind them."""

    def __init__(
        self,
        course: Course,
        works: Sequence[Work],
        address: Callable[[View], int],
        modules: Modules,
    ) -> None:
        self._stream, self._works, self._address = open_device().stream, works, address
        self._set_condition = modules.load(condition_kernel())
        graph = checked(driver.cuGraphCreate(0))
        try:
            self._fill(graph, course, [])
            self._executable = checked(driver.cuGraphInstantiate(graph, 0))
        finally:
            driver.cuGraphDestroy(graph)
        weakref.finalize(self, driver.cuGraphExecDestroy, self._executable)

    def __call__(self) -> None:
        checked(driver.cuGraphLaunch(self._executable, self._stream))

    def _fill(self, graph: Any, course: Course, closing: list[Work]) -> None:
        """Works are captured in stretches, between which the conditional nodes are added."""
        context = checked(driver.cuCtxGetCurrent())
        last: list[Any] = []
        stretch: list[Work] = []
        for part in course.parts:
            if not isinstance(part, Course):
                stretch.append(self._works[part])
                continue
            block = part.block
            assert block
            handle = checked(driver.cuGraphConditionalHandleCreate(graph, context, 0, 0))
            decide = partial(
                self._set_condition, [int(handle), self._address(block.flag), block.wanted]
            )
            last, stretch = self._capture(graph, last, [*stretch, decide]), []
            node = driver.CUgraphNodeParams()
            node.type = driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
            node.conditional.handle, node.conditional.size, node.conditional.ctx = (
                handle,
                1,
                context,
            )
            node.conditional.type = (
                _KINDS.CU_GRAPH_COND_TYPE_WHILE if block.repeats else _KINDS.CU_GRAPH_COND_TYPE_IF
            )
            last = [checked(driver.cuGraphAddNode(graph, last, None, len(last), node))]
            self._fill(node.conditional.phGraph_out[0], part, [decide] if block.repeats else [])
        if stretch or closing:
            self._capture(graph, last, stretch + closing)

    def _capture(self, graph: Any, after: list[Any], works: Sequence[Work]) -> list[Any]:
        """Add the works behind these nodes. Returns the nodes that end them."""
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        checked(
            driver.cuStreamBeginCaptureToGraph(
                self._stream, graph, after or None, None, len(after), mode
            )
        )
        try:
            for work in works:
                work()
            return list(driver.cuStreamGetCaptureInfo(self._stream)[4])
        finally:
            checked(driver.cuStreamEndCapture(self._stream))
