"""Readings of an NVIDIA card. Each is optional: what NVML cannot give stays unknown."""

import importlib
from typing import Any

# The bits of nvmlClocksEventReasons that lower the clock under load, from nvml.h.
_THROTTLE_REASONS = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
}
_SM_CLOCK = 1  # NVML_CLOCK_SM


class CardSensors:
    """A MIG slice has its own memory and processes, and the clocks of its card."""

    def __init__(self, uuid: str) -> None:
        _read("nvmlInit")
        self.driver: str | None = _read("nvmlSystemGetDriverVersion")
        self._handle = _read("nvmlDeviceGetHandleByUUID", uuid)
        parent = _ask(self._handle, "nvmlDeviceGetDeviceHandleFromMigDeviceHandle")
        self._card = parent if uuid.startswith("MIG-") else self._handle

    def clock_mhz(self) -> int | None:
        clock: int | None = _ask(self._card, "nvmlDeviceGetClockInfo", _SM_CLOCK)
        return clock

    def throttling(self) -> list[str]:
        bits = _ask(self._card, "nvmlDeviceGetCurrentClocksEventReasons")
        if bits is None:  # its name before driver 535
            bits = _ask(self._card, "nvmlDeviceGetCurrentClocksThrottleReasons")
        return [reason for bit, reason in _THROTTLE_REASONS.items() if (bits or 0) & bit]

    def processes(self) -> dict[int, str]:
        """A line for each process on the card, by its id as the host sees it."""
        running = _ask(self._handle, "nvmlDeviceGetComputeRunningProcesses") or ()
        return {process.pid: _describe(process) for process in running}

    def power_limit_mw(self) -> int | None:
        limit: int | None = _ask(self._card, "nvmlDeviceGetEnforcedPowerLimit")
        return limit

    def free_bytes(self) -> int | None:
        memory = _ask(self._handle, "nvmlDeviceGetMemoryInfo")
        return None if memory is None else int(memory.free)


def _ask(handle: Any, function: str, *arguments: object) -> Any:
    return None if handle is None else _read(function, handle, *arguments)


def _read(function: str, *arguments: object) -> Any:
    try:
        return getattr(importlib.import_module("pynvml"), function)(*arguments)
    except Exception:  # pynvml may be absent, and its own errors have no common base class
        return None


def _describe(process: Any) -> str:
    if process.usedGpuMemory is None:
        return f"process {process.pid}"
    return f"process {process.pid} ({process.usedGpuMemory >> 20} MiB)"
