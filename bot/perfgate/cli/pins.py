"""The tables that `perfgate baseline show` prints."""

import itertools
from collections.abc import Mapping, Sequence
from datetime import datetime

from perfgate.judge import head_rate
from perfgate.records import RunKind
from perfgate.records.row_ids import shared_ids, zoo_id
from perfgate.render import figures
from perfgate.store import StoredCase
from perfgate.store.baselines import Key
from perfgate.text import format_table

_HEADING = ("Case", "Rate", "Commit", "Age", "Set by", "Latest", "Since")


def format_pins(pins: Sequence[StoredCase], later: Mapping[Key, StoredCase], now: datetime) -> str:
    """A table for each runner. `pins` come nearest first."""
    blocks, shared = [], shared_ids(pin.run for pin in pins)

    def name(pin: StoredCase) -> str:
        return zoo_id(pin.run.zoo, pin.case.id) if pin.case.id in shared else pin.case.id

    for _, group in itertools.groupby(sorted(pins, key=_runner), key=_runner):
        own = list(group)
        rows = [[name(pin), *_cells(pin, later.get(pin.key), now)] for pin in sorted(own, key=name)]
        blocks.append(f"{_title(own[0])}\n{format_table([_HEADING, *rows], '<><<<>>')}")
    return "\n\n".join(blocks)


def _runner(pin: StoredCase) -> tuple[str, str]:
    return pin.run.runner, pin.run.target


def _title(newest: StoredCase) -> str:
    machine = newest.run.environment
    facts = [f"driver {machine.driver}"] if machine.driver else []
    facts += [f"{library.name} {library.version}" for library in machine.libraries]
    return f"{newest.run.runner} ({newest.run.target}): {', '.join(facts)}".removesuffix(": ")


def _cells(pin: StoredCase, later: StoredCase | None, now: datetime) -> list[str]:
    run, rate = pin.run, head_rate(pin.case)
    cells = [
        figures.rate(rate),
        figures.short_commit(run.head.commit),
        figures.age(now - run.started_at),
        "refresh" if run.kind is RunKind.BASELINE else "acceptance",
    ]
    since = head_rate(later.case) if later else None
    if rate is None or since is None:
        return [*cells, figures.UNKNOWN, figures.UNKNOWN]
    return [*cells, figures.rate(since), figures.percent(since / rate - 1)]
