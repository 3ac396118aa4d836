"""Check and time the candidates for one step on the GPU."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from perfgate_engine.codegen.services import BLOCKS, compare_kernel
from perfgate_engine.cuda.device import Memory, open_device
from perfgate_engine.cuda.modules import Modules
from perfgate_engine.plan.memory import ALIGNMENT_BYTES, aligned
from perfgate_engine.plan.steps import Step
from perfgate_engine.plan.views import View
from perfgate_engine.tuning.candidates import Call
from perfgate_engine.tuning.timing import Work, replayed_ms

POISON = 0xFF
"""As a float of any width, a NaN: an element that a candidate leaves out cannot pass."""


class Workspace:
    """Scratch memory that grows on demand."""

    def __init__(self) -> None:
        self._memory = Memory(0)

    def reserve(self, nbytes: int) -> int:
        if nbytes > self._memory.nbytes:
            open_device().synchronize()
            self._memory = Memory(nbytes)
        return self._memory.address


class GpuBench:
    def __init__(
        self,
        step: Step,
        addresses: Sequence[int],
        modules: Modules,
        workspace: Workspace,
        results: Workspace,
    ) -> None:
        self._device, self._workspace = open_device(), workspace
        self._modules, self._outputs = modules, step.outputs
        self._inputs = addresses[: len(step.inputs)]
        self._sums = np.empty((BLOCKS, 2))
        # Both copies of each result are aligned like the real one.
        shifts = [address % ALIGNMENT_BYTES for address in addresses[len(step.inputs) :]]
        sizes = (aligned(y.span * y.dtype.itemsize) + ALIGNMENT_BYTES for y in step.outputs)
        *starts, self._room = accumulate(sizes, initial=0)
        self._offsets = [start + shift for start, shift in zip(starts, shifts, strict=True)]
        self._reference = results.reserve(2 * self._room + self._sums.nbytes)
        self._result = self._reference + self._room
        self._has_reference = False

    def error(self, call: Call) -> float:
        target = self._result if self._has_reference else self._reference
        self._device.fill(target, self._room, POISON)
        self._bound(call, target)()
        pairs = zip(self._outputs, self._offsets, strict=True)
        errors = [self._distance(y, target + at, self._reference + at) for y, at in pairs]
        self._has_reference = True
        return float(np.max(errors))

    def _distance(self, view: View, result: int, reference: int) -> float:
        sums = self._result + self._room
        self._modules.load(compare_kernel(view.dtype))([result, reference, sums, view.span])
        self._device.download(sums, self._sums)
        distance, size = self._sums.sum(axis=0)
        return math.sqrt(distance / size) if size else float(distance)

    def time_ms(self, call: Call) -> float:
        return replayed_ms(self._device, self._bound(call, self._result))

    def recover(self) -> None:
        self._device.synchronize()

    def _bound(self, call: Call, start: int) -> Work:
        workspace = self._workspace.reserve(call.workspace_bytes)
        addresses = [*self._inputs, *(start + offset for offset in self._offsets)]
        return lambda: call.launch(addresses, workspace)
