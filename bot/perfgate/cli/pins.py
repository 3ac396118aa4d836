"""The tables that `perfgate baseline show` prints."""

import itertools
from collections.abc import Sequence
from datetime import datetime

from perfgate.judge import head_rate
from perfgate.records import RunKind
from perfgate.render import figures
from perfgate.store import Store, StoredCase
from perfgate.store.baselines import RECENT_RUNS
from perfgate.store.pinning import has_rate
from perfgate.text import format_table

_HEADING = ("Case", "Rate", "Commit", "Age", "Pinned by", "Latest", "Since")


def format_pins(pins: Sequence[StoredCase], store: Store, now: datetime) -> str:
    """A table for each runner. `pins` come newest first."""
    blocks = []
    for runner, group in itertools.groupby(sorted(pins, key=_runner), key=_runner):
        own = list(group)
        latest = _latest_rates(store, runner)
        rows = [
            _cells(pin, latest.get(pin.case.id), now)
            for pin in sorted(own, key=lambda pin: pin.case.id)
        ]
        blocks.append(f"{_title(own[0])}\n{format_table([_HEADING, *rows], '<><<<>>')}")
    return "\n\n".join(blocks)


def _latest_rates(store: Store, runner: tuple[str, str]) -> dict[str, tuple[datetime, float]]:
    latest: dict[str, tuple[datetime, float]] = {}
    for run in itertools.islice(store.runs(runner), RECENT_RUNS):
        for case in filter(has_rate, run.cases):
            if run.kind is not RunKind.BASELINE and (rate := head_rate(case)):
                latest.setdefault(case.id, (run.started_at, rate))
    return latest


def _runner(pin: StoredCase) -> tuple[str, str]:
    return pin.run.runner, pin.run.target


def _title(newest: StoredCase) -> str:
    machine = newest.run.environment
    facts = [f"driver {machine.driver}"] if machine.driver else []
    facts += [f"{library.name} {library.version}" for library in machine.libraries]
    return f"{newest.run.runner} ({newest.run.target}): {', '.join(facts)}".removesuffix(": ")


def _cells(pin: StoredCase, latest: tuple[datetime, float] | None, now: datetime) -> list[str]:
    run, rate = pin.run, head_rate(pin.case)
    cells = [
        pin.case.id,
        figures.rate(rate),
        figures.short_commit(run.head.commit),
        figures.age(now - run.started_at),
        "refresh" if run.kind is RunKind.BASELINE else "acceptance",
    ]
    if rate is None or latest is None or latest[0] <= run.started_at:
        return [*cells, figures.UNKNOWN, figures.UNKNOWN]
    return [*cells, figures.rate(latest[1]), figures.percent(latest[1] / rate - 1)]
