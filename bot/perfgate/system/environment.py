"""Records the machine that a run took place on."""

import os
import platform
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path

from perfgate.packages import package_version
from perfgate.records import Environment, Library
from perfgate.system.nvml import CardSensors
from perfgate.system.target import Target

_CORE_LIBRARIES = ("numpy", "onnx", "onnxruntime")
# Prefixes, since these wheels carry the CUDA version in their names.
_CUDA_LIBRARIES = (
    "cupy",
    "nvidia-cublas",
    "nvidia-cuda-nvrtc",
    "nvidia-cuda-runtime",
    "nvidia-cudnn",
    "nvmath",
)


@dataclass(frozen=True)
class Card:
    """A whole card, or a MIG slice of one. `uuid` is as `nvidia-smi -L` shows it."""

    name: str
    uuid: str

    @property
    def is_slice(self) -> bool:
        return self.uuid.startswith("MIG-")


class Monitor:
    """Collects `environment`: the machine's fixed facts, and what its cards do meanwhile.

    `device` is the zoo's word for what the cases run on, and `label` the user's for the runner.
    """

    def __init__(self, target: Target, device: str | None = None, label: str | None = None) -> None:
        self._sensors: dict[Card, CardSensors] = {}
        self._updating = threading.Lock()
        self._processes: dict[int, str] = {}
        self._target, self._named, self._label = target, device, label
        self.environment = Environment(
            device=device or ("NVIDIA GPU" if target is Target.CUDA else _processor_name()),
            libraries=installed_libraries(target),
            system=f"{platform.system()} {platform.release()} {platform.machine()}",
            python=platform.python_version(),
            host=platform.node(),
            cpu_count=usable_cores(),
            memory_bytes=usable_memory_bytes(),
        )

    @property
    def runner(self) -> tuple[str, str]:
        """The name and target by which the store files runs. A card's name comes with `watch`."""
        return self._label or self.environment.device, self._target

    def watch(self, cards: Sequence[Card]) -> None:
        """The first one gives the name."""
        self._sensors = {card: CardSensors(card.uuid) for card in cards}
        device, driver = self._named or cards[0].name, self._sensors[cards[0]].driver
        self.environment = replace(self.environment, device=device, driver=driver)

    def read_clocks(self, cards: Sequence[Card]) -> None:
        """Call straight after timed work, before the cards slow down to idle."""
        for sensors in filter(None, map(self._sensors.get, cards)):
            with self._updating:
                seen = self.environment
                throttling = sorted({*seen.throttling, *sensors.throttling()})
                clocks = list(filter(None, (*(seen.clocks_mhz or ()), sensors.clock_mhz())))
                span = (min(clocks), max(clocks)) if clocks else None
                self.environment = replace(seen, clocks_mhz=span, throttling=tuple(throttling))

    def read_other_processes(self) -> None:
        """Call while no worker is alive: in a container, ids do not tell ours from others'."""
        for sensors in self._sensors.values():
            self._processes |= sensors.processes()
            lines = tuple(self._processes.values())
            self.environment = replace(self.environment, other_processes=lines)


@cache
def installed_libraries(target: Target) -> tuple[Library, ...]:
    """The libraries whose version can change a rate on `target`."""
    versions = {name: version for name in _CORE_LIBRARIES if (version := package_version(name))}
    # Reading every distribution's name would take a third of a second.
    found = (info for folder in sys.path for info in Path(folder).glob("*.dist-info"))
    for info in found if target is Target.CUDA else ():
        name = info.name.partition("-")[0].lower().replace("_", "-")
        if name.startswith(_CUDA_LIBRARIES):
            versions.setdefault(name, metadata.Distribution.at(info).version)
    return tuple(Library(name=name, version=versions[name]) for name in sorted(versions))


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    match _read("/sys/fs/cgroup/cpu.max").split():
        case [quota, period] if quota.isdecimal():
            return max(1, min(cores or 1, int(quota) // int(period)))
        case _:
            return cores or 1


def usable_memory_bytes() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = _read("/sys/fs/cgroup/memory.max").strip()
    return min(physical, int(limit)) if limit.isdecimal() else physical


def _processor_name() -> str:
    for line in _read("/proc/cpuinfo").splitlines():
        key, _, value = line.partition(":")
        if key.strip() == "model name":
            # Intel ends the name with the clock, which is no part of a runner's kind.
            return " ".join(value.partition("@")[0].split())
    return f"{platform.machine()} CPU"


def _read(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
