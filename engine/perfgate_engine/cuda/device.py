"""The GPU: its memory, its one stream, and CUDA graphs."""

import threading
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import cupy
import numpy as np
from cuda.bindings import driver
from cupy.cuda import runtime

from perfgate_engine.errors import DeviceError
from perfgate_engine.ir.types import Array
from perfgate_engine.targets import Hardware
from perfgate_engine.tuning.timing import Work

MIN_ARCHITECTURE = 80
"""Ampere: generated kernels use bfloat16 conversions and asynchronous copies."""

OUT_OF_MEMORY = 2
"""cudaErrorMemoryAllocation"""

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_STREAM_LOCK = threading.RLock()


def exclusive(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keep other threads off the stream: a graph under capture would take in their work."""

    @wraps(function)
    def locked(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        with _STREAM_LOCK:
            return function(*arguments, **named)

    return locked


class Memory:
    """Device memory, freed with this object at the latest."""

    def __init__(self, nbytes: int) -> None:
        try:
            self._block = cupy.cuda.Memory(max(nbytes, 1))
        except runtime.CUDARuntimeError as error:
            if error.status != OUT_OF_MEMORY:
                raise
            raise MemoryError(f"the GPU is out of memory: {nbytes >> 20} MiB needed") from error
        self.nbytes = nbytes
        self.address: int = self._block.ptr

    def free(self) -> None:
        self._block = None


class Recording:
    """Work captured as a CUDA graph. It holds addresses, not the memory behind them."""

    def __init__(self, stream: Any, works: Sequence[Work]) -> None:
        self._stream = stream
        stream.begin_capture()
        try:
            for work in works:
                work()
        finally:
            self._graph = stream.end_capture()

    def __call__(self) -> None:
        self._graph.launch(self._stream)


class Device:
    def __init__(self) -> None:
        properties = runtime.getDeviceProperties(runtime.getDevice())
        self.name: str = properties["name"].decode()
        self.hardware = Hardware(
            architecture=properties["major"] * 10 + properties["minor"],
            processors=properties["multiProcessorCount"],
            shared_bytes=properties["sharedMemPerBlockOptin"],
        )
        self.driver_version: int = runtime.driverGetVersion()
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self.stream: int = self._stream.ptr

    def synchronize(self) -> None:
        self._stream.synchronize()

    def upload(self, address: int, array: Array, pitch: int = 0) -> None:
        """With a pitch, the rows of the array lie so many bytes apart on the device."""
        array = np.ascontiguousarray(array)
        self._copy((address, pitch), (array.ctypes.data, 0), array, runtime.memcpyHostToDevice)

    def download(self, address: int, array: Array, pitch: int = 0) -> None:
        """Fill a packed array, once all earlier work has ended."""
        self._copy((array.ctypes.data, 0), (address, pitch), array, runtime.memcpyDeviceToHost)

    def _copy(self, to: tuple[int, int], source: tuple[int, int], array: Array, way: int) -> None:
        """Each end is an address and a pitch."""
        if array.size and (to[1] or source[1]):
            row = array.nbytes // len(array)
            ends = (to[0], to[1] or row, source[0], source[1] or row)
            runtime.memcpy2DAsync(*ends, row, len(array), way, self.stream)
        elif array.size:
            runtime.memcpyAsync(to[0], source[0], array.nbytes, way, self.stream)
        self.synchronize()

    def fill(self, address: int, nbytes: int, byte: int) -> None:
        runtime.memsetAsync(address, byte, nbytes, self.stream)

    def record(self, works: Sequence[Work]) -> Recording:
        return Recording(self._stream, works)

    def time_ms(self, work: Work) -> float:
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        work()  # Keeps the GPU busy while the timed work is being queued.
        start.record(self._stream)
        work()
        end.record(self._stream)
        end.synchronize()
        return float(cupy.cuda.get_elapsed_time(start, end))

    def time_each_ms(self, works: Sequence[Work], runs: int) -> Array:
        """[runs, works]: each one's time in its place in the sequence, without the host's gaps."""
        events = [cupy.cuda.Event() for _ in range(len(works) + 1)]

        def mark(event: Any) -> Work:
            flag = int(driver.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL)
            return lambda: checked(driver.cuEventRecordWithFlags(event.ptr, self.stream, flag))

        marked = [mark(events[0])]
        for work, event in zip(works, events[1:], strict=True):
            marked += [work, mark(event)]
        recording = self.record(marked)
        times = np.empty((runs, len(works)))
        for run in range(runs):
            recording()
            self.synchronize()
            times[run] = list(map(cupy.cuda.get_elapsed_time, events, events[1:]))
        return times


def checked(result: tuple[Any, ...]) -> Any:
    """The value that a call of the driver returned, if it returned one."""
    status, *values = result
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"the CUDA driver reports {status.name}")
    return values[0] if values else None


@cache
def open_device() -> Device:
    try:
        device = Device()
    except runtime.CUDARuntimeError as error:
        raise DeviceError(
            f"no NVIDIA GPU works here ({error}): check `nvidia-smi` and that the driver supports "
            "CUDA 13, or use the cpu target"
        ) from error
    if device.hardware.architecture < MIN_ARCHITECTURE:
        raise DeviceError(
            f"the {device.name} is older than Ampere: use a newer GPU or the cpu target"
        )
    return device
