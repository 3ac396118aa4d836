"""Compile, load and launch generated kernels."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from cuda.bindings import driver

from perfgate_engine.codegen.nvrtc import FLAGS, compile_source, nvrtc_version
from perfgate_engine.codegen.source import ENTRY, Kernel
from perfgate_engine.cuda.device import Memory, checked, open_device
from perfgate_engine.cuda.tensor_maps import encode
from perfgate_engine.tuning.cache import Cache

ALARM_BYTES = 4

Launch = Callable[[Sequence[int]], None]


class Modules:
    """A process's kernels. They stay loaded, because CUDA graphs refer to them."""

    def __init__(self, cache_dir: Path | None) -> None:
        self._device = open_device()
        self._binaries = Cache(cache_dir, "kernels")
        self._compilers = ThreadPoolExecutor(os.cpu_count(), "nvrtc")
        self._compiled: dict[Kernel, Future[bytes]] = {}
        self._loaded: dict[Kernel, Launch] = {}
        self._unheard = _unheard_alarm()
        self._alarm = self._unheard.address

    @contextmanager
    def compiling(self, threads: int) -> Iterator[None]:
        """Kernels that are prepared in here take so many threads, and are ready afterwards."""
        usual = self._compilers
        try:
            with ThreadPoolExecutor(threads, "nvrtc") as self._compilers:
                yield
        finally:
            self._compilers = usual

    @contextmanager
    def sounding(self, alarm: Memory) -> Iterator[None]:
        """Kernels that are launched or recorded in here report wild indices to this alarm."""
        self._alarm = alarm.address
        try:
            yield
        finally:
            self._alarm = self._unheard.address

    def prepare(self, kernel: Kernel) -> Future[bytes]:
        """Start compiling in the background."""
        if kernel.then:
            self.prepare(kernel.then)
        if kernel not in self._compiled:
            self._compiled[kernel] = self._compilers.submit(self._compile, kernel.source())
        return self._compiled[kernel]

    def load(self, kernel: Kernel) -> Launch:
        if kernel not in self._loaded:
            self._loaded[kernel] = self._launcher(kernel, self.prepare(kernel).result())
        return self._loaded[kernel]

    def _compile(self, source: str) -> bytes:
        architecture = self._device.hardware.architecture
        key = f"{nvrtc_version()} {architecture} {FLAGS}\n{source}"
        return self._binaries.get_or_make(key, lambda: compile_source(source, architecture))

    def _launcher(self, kernel: Kernel, binary: bytes) -> Launch:
        module = checked(driver.cuModuleLoadData(binary))
        function = checked(driver.cuModuleGetFunction(module, ENTRY.encode()))
        if kernel.shared_bytes:
            limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            checked(driver.cuFuncSetAttribute(function, limit, kernel.shared_bytes))
        config = driver.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = kernel.blocks, 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = kernel.threads, 1, 1
        config.sharedMemBytes = kernel.shared_bytes
        config.hStream = driver.CUstream(self._device.stream)
        if kernel.is_cooperative:
            together = driver.CUlaunchAttribute()
            together.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
            together.value.cooperative = 1
            config.attrs, config.numAttrs = [together], 1
        elif self._device.hardware.overlaps_launches:
            early = driver.CUlaunchAttribute()
            early.id = (
                driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            )
            early.value.programmaticStreamSerializationAllowed = 1
            config.attrs, config.numAttrs = [early], 1

        then = kernel.then and self.load(kernel.then)

        def launch(arguments: Sequence[int]) -> None:
            if kernel.is_cooperative:
                self._device.fill(arguments[-1], kernel.workspace_bytes, 0xFF)
            # The driver reads only as many arguments as the kernel has parameters.
            values = np.array([*arguments, self._alarm], np.uint64)
            maps = [encode(each, arguments[each.input]) for each in kernel.maps]
            numbers = range(values.ctypes.data, values.ctypes.data + values.nbytes, values.itemsize)
            pointers = np.array([*(each.ctypes.data for each in maps), *numbers], np.uint64)
            checked(driver.cuLaunchKernelEx(config, function, pointers.ctypes.data, 0))
            if then:
                then(arguments)

        return launch


@cache
def _unheard_alarm() -> Memory:
    return Memory(ALARM_BYTES)


@cache
def open_modules(cache_dir: Path | None) -> Modules:
    return Modules(cache_dir)
