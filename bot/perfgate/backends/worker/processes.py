"""What Linux shows of the processes that hold a model. Elsewhere they show nothing."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_PROC = Path("/proc")


def descendants(pid: int) -> list[int]:
    """The process, and all that it started."""
    parents = {}
    for folder in _PROC.glob("[0-9]*"):
        with suppress(IndexError):
            parents[int(folder.name)] = int(_read(folder / "stat").rpartition(") ")[2].split()[1])
    found = [pid]
    for each in found:
        found += [child for child, parent in parents.items() if parent == each]
    return found


def status_bytes(pids: Iterable[int], key: str) -> int | None:
    """The sum of one line of their status, such as VmRSS."""
    lines = (line for pid in pids for line in _read(_PROC / f"{pid}/status").splitlines())
    sizes = [int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{key}:")]
    return sum(sizes) if sizes else None


def own_clock_s() -> float:
    """A clock that stands still while this thread waits for a core that others are using."""
    while True:
        queued_s, now_s = _queued_s(), time.perf_counter()
        # A wait between the two readings would put the clock ahead, and later turn it back.
        if _queued_s() == queued_s:
            return now_s - queued_s


def _queued_s() -> float:
    return sum(map(int, _read(_PROC / "thread-self/schedstat").split()[1:2])) / 1e9


def mapped_code(pids: Iterable[int]) -> set[str]:
    """The programs and shared libraries that they run."""
    lines = (line for pid in pids for line in _read(_PROC / f"{pid}/maps").splitlines())
    rows = (line.split(maxsplit=5) for line in lines)
    return {row[5] for row in rows if len(row) > 5 and "x" in row[1] and row[5].startswith("/")}


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
