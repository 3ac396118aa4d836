"""How much of the processor went to others during a measurement, from Linux's counters."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_PROC = Path("/proc")
_CGROUP_STAT = Path("/sys/fs/cgroup/cpu.stat")


@dataclass(frozen=True)
class Process:
    name: str
    used_s: float


@dataclass(frozen=True, kw_only=True)
class Counters:
    """Seconds so far. `processes` has the others that are alive, by id, since names can change."""

    clock_s: float
    busy_s: float
    own_s: float
    stolen_s: float
    throttled_s: float
    processes: dict[int, Process]


@dataclass(frozen=True, kw_only=True)
class Load:
    """Mean numbers of cores: used by others, taken by the hypervisor, withheld by a quota."""

    others: float
    stolen: float
    throttled: float
    processes: dict[str, float]


def read_counters() -> Counters | None:
    """None where the system has none. Call while no worker is alive, so that all count as ours."""
    try:
        ticks = [int(word) for word in (_PROC / "stat").read_text().split()[1:9]]
        user, nice, system, _idle, _waiting, interrupts, soft_interrupts, stolen = ticks
    except (OSError, ValueError):
        return None
    tick_s, own = 1 / os.sysconf("SC_CLK_TCK"), os.times()
    return Counters(
        clock_s=time.monotonic(),
        busy_s=(user + nice + system + interrupts + soft_interrupts) * tick_s,
        own_s=own.user + own.system + own.children_user + own.children_system,
        stolen_s=stolen * tick_s,
        throttled_s=_throttled_s(),
        processes=_processes(tick_s),
    )


def load_between(before: Counters, after: Counters) -> Load:
    elapsed_s = after.clock_s - before.clock_s
    earlier_s = {pid: each.used_s for pid, each in before.processes.items()}
    processes = {
        f"{each.name} ({pid})": max(each.used_s - earlier_s.get(pid, 0), 0) / elapsed_s
        for pid, each in after.processes.items()
    }
    # Processes that have ended, or live outside this container, show only in the machine's total.
    others = (after.busy_s - before.busy_s - (after.own_s - before.own_s)) / elapsed_s
    return Load(
        others=max(others, sum(processes.values())),
        stolen=(after.stolen_s - before.stolen_s) / elapsed_s,
        throttled=(after.throttled_s - before.throttled_s) / elapsed_s,
        processes=processes,
    )


def _processes(tick_s: float) -> dict[int, Process]:
    found = {}
    for folder in _PROC.iterdir():
        if folder.name.isdecimal() and int(folder.name) != os.getpid():
            with suppress(OSError, ValueError):  # it has just ended
                start, _, rest = (folder / "stat").read_text(errors="replace").rpartition(") ")
                user, system = map(int, rest.split()[11:13])
                found[int(folder.name)] = Process(start.partition("(")[2], (user + system) * tick_s)
    return found


def _throttled_s() -> float:
    with suppress(OSError):
        for line in _CGROUP_STAT.read_text().splitlines():
            if line.startswith("throttled_usec "):
                return int(line.split()[1]) / 1e6
    return 0.0
