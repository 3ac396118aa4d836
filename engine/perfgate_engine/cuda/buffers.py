"""A plan's buffers in device memory."""

from functools import cache
from itertools import accumulate

import numpy as np

from perfgate_engine.codegen.services import narrow_kernel
from perfgate_engine.cpu.step import as_array
from perfgate_engine.cuda.device import Memory, open_device
from perfgate_engine.cuda.modules import Modules
from perfgate_engine.ir.types import BYTES, FLOAT32, HALVES, Array, packed
from perfgate_engine.plan.memory import aligned
from perfgate_engine.plan.steps import Plan
from perfgate_engine.plan.views import Buffer, View, packed_strides
from perfgate_engine.plan.weights import SharedWeights

STAGED_ELEMENTS = 1 << 22
"""Weights are narrowed in pieces, so that loading needs little more memory than running."""


class _Lines:
    """How a view that is packed, or a section of a packed one, is copied to or from the host."""

    def __init__(self, view: View) -> None:
        lines, self.order = view.as_lines(), view.order
        self.shape, self.pitch = lines.shape, lines.strides[0] * view.dtype.itemsize
        self.on_host = View(view.buffer, view.shape, packed_strides(view.shape, self.order))


class Buffers:
    """One allocation for the arena with room to shift it, inputs and outputs; one for weights."""

    def __init__(
        self, plan: Plan, modules: Modules, max_shift: int, weights: SharedWeights
    ) -> None:
        self._device, self._arena = open_device(), plan.arena
        self._offsets, end = dict(plan.arena.offsets), plan.arena.nbytes + max_shift
        for buffer in plan.buffers:
            if buffer not in self._offsets and buffer.contents is None:
                self._offsets[buffer], end = end, end + aligned(buffer.nbytes)
        self._memory = Memory(end)
        self._weights = weights.load(plan.buffers, lambda new: self._upload(new, modules))
        # Working them out takes as long as a small copy.
        self._lines = cache(_Lines)

    def shift_arena(self, shift: int) -> None:
        """Move it, between runs, to `shift` bytes from the start. Its addresses change."""
        self._offsets |= {buffer: at + shift for buffer, at in self._arena.offsets.items()}

    def address(self, view: View) -> int:
        return self.start(view.buffer) + view.offset * view.dtype.itemsize

    def write(self, view: View, array: Array) -> None:
        lines = self._lines(view)
        elements = np.asarray(array, view.dtype).transpose(lines.order).reshape(lines.shape)
        self._device.upload(self.address(view), elements, lines.pitch)

    def read(self, view: View) -> Array:
        lines = self._lines(view)
        elements = np.empty(lines.shape, view.dtype)
        self._device.download(self.address(view), elements, lines.pitch)
        return as_array(lines.on_host, elements)

    def read_any(self, view: View) -> Array:
        """Whatever its strides, at the price of copying its whole buffer."""
        return as_array(view, self.read(View(view.buffer, (view.buffer.size,), (1,))))

    def free(self) -> None:
        self._memory.free()
        self._weights = {}

    def start(self, buffer: Buffer) -> int:
        if buffer.contents is None:
            return self._memory.address + self._offsets[buffer]
        memory, offset = self._weights[buffer].place
        return int(memory.address + offset)

    def _upload(self, buffers: list[Buffer], modules: Modules) -> dict[Buffer, tuple[Memory, int]]:
        if not buffers:
            return {}
        *offsets, end = accumulate((aligned(buffer.nbytes) for buffer in buffers), initial=0)
        memory, staging = Memory(end), Memory(STAGED_ELEMENTS * FLOAT32.itemsize)
        for buffer, offset in zip(buffers, offsets, strict=True):
            self._upload_contents(buffer, memory.address + offset, staging, modules)
        self._device.synchronize()
        return {buffer: (memory, offset) for buffer, offset in zip(buffers, offsets, strict=True)}

    def _upload_contents(
        self, buffer: Buffer, start: int, staging: Memory, modules: Modules
    ) -> None:
        contents = buffer.contents
        assert contents is not None
        turned = (
            contents.ndim == 2 and contents.flags.f_contiguous and not contents.flags.c_contiguous
        )
        turned = turned and buffer.dtype in (*HALVES, *BYTES) and len(contents) <= STAGED_ELEMENTS
        if contents.dtype == buffer.dtype and not turned:
            self._device.upload(start, packed(np.ascontiguousarray(contents).reshape(-1)))
            return
        lines = contents.T if turned else np.ascontiguousarray(contents).reshape(-1, 1)
        narrow, width = modules.load(narrow_kernel(contents.dtype, buffer.dtype)), lines.shape[1]
        for first in range(0, len(lines), STAGED_ELEMENTS // width):
            piece = lines[first : first + STAGED_ELEMENTS // width]
            self._device.upload(staging.address, piece)
            to = start + first * buffer.dtype.itemsize
            narrow([staging.address, to, piece.size, width, len(lines)])
