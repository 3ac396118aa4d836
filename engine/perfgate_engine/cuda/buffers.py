"""A plan's buffers in device memory."""

import numpy as np

from perfgate_engine.codegen.services import narrow_kernel
from perfgate_engine.cpu.step import as_array
from perfgate_engine.cuda.device import Memory, open_device
from perfgate_engine.cuda.modules import Modules
from perfgate_engine.ir.types import BYTES, FLOAT32, HALVES, Array, packed
from perfgate_engine.plan.memory import aligned
from perfgate_engine.plan.steps import Plan
from perfgate_engine.plan.views import Buffer, View, packed_strides

STAGED_ELEMENTS = 1 << 22
"""Weights are narrowed in pieces, so that loading needs little more memory than running."""


class Buffers:
    """One allocation: the arena with room to shift it, then inputs, outputs and weights."""

    def __init__(self, plan: Plan, modules: Modules, max_shift: int) -> None:
        self._device, self._arena = open_device(), plan.arena
        self._offsets, end = dict(plan.arena.offsets), plan.arena.nbytes + max_shift
        for buffer in plan.buffers:
            if buffer not in self._offsets:
                self._offsets[buffer], end = end, end + aligned(buffer.nbytes)
        self._memory = Memory(end)
        staging = Memory(STAGED_ELEMENTS * FLOAT32.itemsize)
        for buffer in plan.buffers:
            self._upload_contents(buffer, staging, modules)
        self._device.synchronize()

    def shift_arena(self, shift: int) -> None:
        """Move it, between runs, to `shift` bytes from the start. Its addresses change."""
        self._offsets |= {buffer: at + shift for buffer, at in self._arena.offsets.items()}

    def address(self, view: View) -> int:
        return self.start(view.buffer) + view.offset * view.dtype.itemsize

    def write(self, view: View, array: Array) -> None:
        """All views that the host writes or reads are packed, or sections of packed ones."""
        lines, elements = view.as_lines(), np.asarray(array, view.dtype).transpose(view.order)
        self._device.upload(self.address(view), elements.reshape(lines.shape), _pitch(lines))

    def read(self, view: View) -> Array:
        lines = view.as_lines()
        elements = np.empty(lines.shape, view.dtype)
        self._device.download(self.address(view), elements, _pitch(lines))
        strides = packed_strides(view.shape, view.order)
        return as_array(View(view.buffer, view.shape, strides), elements)

    def free(self) -> None:
        self._memory.free()

    def start(self, buffer: Buffer) -> int:
        return self._memory.address + self._offsets[buffer]

    def _upload_contents(self, buffer: Buffer, staging: Memory, modules: Modules) -> None:
        if buffer.contents is None:
            return
        start, contents = self.start(buffer), buffer.contents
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


def _pitch(lines: View) -> int:
    return lines.strides[0] * lines.dtype.itemsize
