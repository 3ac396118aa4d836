"""Lists what the caches hold, chooses what can go, and removes it."""

import os
import secrets
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from perfgate.cache import cache_dir
from perfgate.files import remove_tree
from perfgate.grouping import grouped
from perfgate.upkeep.lock import cache_if_idle

# Files that belong to the entry whose name they extend.
_COMPANIONS = (".lock", ".sha256")
_UNFINISHED = ".partial"
# Sizing the kept builds visits every file in them, which can take seconds.
_SIZING_INTERVAL_S = 3600


class Cache(StrEnum):
    MODELS = "models"
    REFERENCES = "references"
    CHECKOUTS = "checkouts"
    BISECT = "bisect"
    KERNELS = "kernels"
    TUNING = "tuning"

    @property
    def folder(self) -> Path:
        return cache_dir(f"engine/{self}" if self in (Cache.KERNELS, Cache.TUNING) else self)


@dataclass(frozen=True)
class CacheEntry:
    """Files and folders that stay or go together. `used_at` is in seconds since the epoch."""

    paths: tuple[Path, ...]
    size_bytes: int
    used_at: float


def list_entries(cache: Cache) -> list[CacheEntry]:
    paths = (path for path in sorted(cache.folder.iterdir()) if path.name != ".gitignore")
    groups = grouped(paths, lambda path: path.stem if path.suffix in _COMPANIONS else path.name)
    return list(map(_entry, groups.values()))


def choose_surplus(
    entries: Sequence[CacheEntry], *, used_since: float, max_bytes: int | None
) -> list[CacheEntry]:
    """What a killed process left, what is not in use, and then the least recently used."""
    surplus: list[CacheEntry] = []
    wanted: list[CacheEntry] = []
    for entry in sorted(entries, key=lambda entry: entry.used_at, reverse=True):
        is_stale = entry.used_at < used_since or entry.paths[0].suffix == _UNFINISHED
        (surplus if is_stale else wanted).append(entry)
    size_bytes = total_bytes(wanted)
    while max_bytes is not None and size_bytes > max_bytes:
        surplus.append(wanted.pop())
        size_bytes -= surplus[-1].size_bytes
    return surplus


def keep_within(max_bytes: int, *, spare_since: float) -> int:
    """Remove the least recently used entries, down to `max_bytes`. Returns the bytes freed.

    It is housekeeping: it waits for no command, and a cache that cannot be changed is no error.
    """
    with suppress(OSError, NotImplementedError), cache_if_idle() as is_idle:
        stamp = cache_dir("locks") / f"sized-{max_bytes}"
        was_sized = stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < _SIZING_INTERVAL_S
        if is_idle and not was_sized:
            stamp.touch()
            entries = [entry for cache in Cache for entry in list_entries(cache)]
            surplus = choose_surplus(entries, used_since=0, max_bytes=max_bytes)
            surplus = [entry for entry in surplus if entry.used_at < spare_since]
            for entry in surplus:
                remove_entry(entry)
            return total_bytes(surplus)
    return 0


def total_bytes(entries: Sequence[CacheEntry]) -> int:
    return sum(entry.size_bytes for entry in entries)


def remove_entry(entry: CacheEntry) -> None:
    """Call it inside `cache_alone`."""
    for path in entry.paths:
        # Half of a build must not be taken for a whole one, should the removal be cut short.
        with suppress(FileNotFoundError):
            remove_tree(path.rename(path.with_name(f".{secrets.token_hex(8)}{_UNFINISHED}")))


def _entry(paths: Sequence[Path]) -> CacheEntry:
    # Folders are left out, because this very listing counts as a use of them.
    files = [each for path in paths for each in _walk(path) if stat.S_ISREG(each.st_mode)]
    return CacheEntry(
        paths=tuple(paths),
        size_bytes=sum(file.st_size for file in files),
        used_at=max((max(file.st_atime, file.st_mtime) for file in files), default=0.0),
    )


def _walk(path: Path) -> Iterator[os.stat_result]:
    """`path` and all below it, less what a running command removes meanwhile."""
    with suppress(FileNotFoundError, PermissionError):
        status = path.lstat()
        yield status
        if stat.S_ISDIR(status.st_mode):
            for child in path.iterdir():
                yield from _walk(child)
