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
    def __init__(self, uuid: str) -> None:
        _read("nvmlInit")
        self.driver: str | None = _read("nvmlSystemGetDriverVersion")
        self._handle = _read("nvmlDeviceGetHandleByUUID", uuid)

    def clock_mhz(self) -> int | None:
        clock: int | None = self._read("nvmlDeviceGetClockInfo", _SM_CLOCK)
        return clock

    def throttling(self) -> list[str]:
        bits = self._read("nvmlDeviceGetCurrentClocksEventReasons")
        if bits is None:  # its name before driver 535
            bits = self._read("nvmlDeviceGetCurrentClocksThrottleReasons")
        return [reason for bit, reason in _THROTTLE_REASONS.items() if (bits or 0) & bit]

    def processes(self) -> dict[int, str]:
        """A line for each process on the card, by its id as the host sees it."""
        running = self._read("nvmlDeviceGetComputeRunningProcesses") or ()
        return {process.pid: _describe(process) for process in running}

    def _read(self, function: str, *arguments: object) -> Any:
        return None if self._handle is None else _read(function, self._handle, *arguments)


def _read(function: str, *arguments: object) -> Any:
    try:
        return getattr(importlib.import_module("pynvml"), function)(*arguments)
    except Exception:  # pynvml may be absent, and its own errors have no common base class
        return None


def _describe(process: Any) -> str:
    if process.usedGpuMemory is None:
        return f"process {process.pid}"
    return f"process {process.pid} ({process.usedGpuMemory >> 20} MiB)"
