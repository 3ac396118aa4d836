"""The GPU's jitter in NumPy, for tests that have no GPU."""

import numpy as np

from perfgate_engine.cpu.executable import CpuExecutable
from perfgate_engine.cpu.step import run_step
from perfgate_engine.ir.types import HALVES

CHANNELS = 32


def coin(n):
    n = n * np.uint32(0x9E3779B1)
    return (n ^ n >> 15) * np.uint32(0x85EBCA6B) >> 31 == 1


def jitter(x, seed):
    places, bits = np.arange(x.size, dtype=np.uint32), x.view(np.int16)
    moves = np.isfinite(x) & (x != 0) & coin(seed + CHANNELS + places)
    bits += moves * np.where(coin(seed * CHANNELS + places % CHANNELS), np.int16(1), np.int16(-1))


class JitteringExecutable(CpuExecutable):
    def jitter(self):
        run = list(self._plan.course.trace(lambda n: run_step(*self._calls[n]), self._flag))
        for number, due in zip(run, self._plan.looks(run), strict=True):
            run_step(*self._calls[number])
            for buffer in (x.buffer for x in due if x.buffer.dtype in HALVES):
                jitter(self._elements[buffer], number)
