"""`perfgate cache`: see what the caches hold, and trim them."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from perfgate.cli.terminal import show, warn
from perfgate.errors import UsageError
from perfgate.text import format_table
from perfgate.units import format_size, parse_bytes
from perfgate.upkeep.caches import (
    Cache,
    choose_surplus,
    keep_within,
    list_entries,
    remove_entry,
    total_bytes,
)
from perfgate.upkeep.lock import cache_alone, cache_in_use

_DAY_S = 24 * 3600
# No file is older, and a much larger number would not fit a float.
_MAX_DAYS = 100_000
_LIMIT_VARIABLE = "PERFGATE_CACHE_SIZE"
# Room for a zoo of large models with their references, on a disk that CI runners commonly have.
_USUAL_LIMIT = "50GB"

cache = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="See and trim what perfgate keeps to save time.",
)


@cache.command("show")
def show_caches() -> None:
    """List each cache with its size and folder."""
    held = {each: list_entries(each) for each in Cache}
    rows = [
        (each, str(len(entries)), format_size(total_bytes(entries)), str(each.folder))
        for each, entries in held.items()
    ]
    everything = [entry for entries in held.values() for entry in entries]
    total = ("total", str(len(everything)), format_size(total_bytes(everything)), "")
    show(format_table([("Cache", "Entries", "Size", "Folder"), *rows, total], "<>><"))
    show("Most models from hf:// are in the hub's own cache, which `hf cache` looks after.")


@cache.command()
def trim(
    caches: Annotated[
        list[Cache] | None,
        typer.Argument(help="Only these caches."),
    ] = None,
    unused_days: Annotated[
        int,
        typer.Option(
            min=0, max=_MAX_DAYS, metavar="N", help="Remove what was last used longer ago."
        ),
    ] = 30,
    max_size: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Then remove the oldest, down to a size such as 20GB."),
    ] = None,
) -> None:
    """Remove cached files, once no other perfgate command is using them.

    They are made again when they are needed. The store is never touched.
    """
    max_bytes = None if max_size is None else parse_size(max_size, "--max-size")
    with cache_alone(lambda: warn("Waiting for other perfgate commands to finish")):
        chosen = [each for each in Cache if not caches or each in caches]
        entries = [entry for each in chosen for entry in list_entries(each)]
        used_since = time.time() - unused_days * _DAY_S
        surplus = choose_surplus(entries, used_since=used_since, max_bytes=max_bytes)
        for entry in surplus:
            remove_entry(entry)
    freed = total_bytes(surplus)
    sizes = f"{format_size(freed)} freed, {format_size(total_bytes(entries) - freed)} left"
    show(f"Removed {len(surplus)} of {len(entries)} entries: {sizes}")


@contextmanager
def using_caches() -> Iterator[None]:
    """For a command that fills the caches: no trim starts during it, and one may follow it."""
    limit = os.environ.get(_LIMIT_VARIABLE) or _USUAL_LIMIT
    max_bytes, started = parse_size(limit, _LIMIT_VARIABLE), time.time()
    is_interrupted = False
    try:
        with cache_in_use():
            yield
    except KeyboardInterrupt:
        is_interrupted = True
        raise
    finally:
        if not is_interrupted and (freed := keep_within(max_bytes, spare_since=started)):
            warn(
                f"Freed {format_size(freed)} to keep the caches within {limit} ({_LIMIT_VARIABLE})."
            )


def parse_size(text: str, origin: str) -> int:
    try:
        return 0 if text == "0" else parse_bytes(text)
    except ValueError as error:
        raise UsageError(f"cannot use {origin} {text}; {error}") from None
