"""A case's past as one line of text: its recent rates, or a pin that was lost."""

from collections.abc import Sequence
from dataclasses import dataclass

from perfgate.records import CaseResult, Run
from perfgate.records.row_ids import cases_by_row
from perfgate.render.figures import short_commit

# Enough to tell a step from a slide or a noisy case, and still one short line.
TREND_COMMITS = 12

_BARS = "▁▂▃▄▅▆▇█"
# The bars span at least this many thresholds, so that a quiet case looks flat.
_LEAST_SPAN = 2


@dataclass(frozen=True)
class Trend:
    """`bars` has one for each stored rate, the oldest first; `now` is this run's own bar."""

    row: CaseResult
    rates: tuple[float, ...]
    bars: str
    now: str


def of_rows(rows: Sequence[CaseResult], runs: Sequence[Run]) -> list[Trend]:
    """A trend for each row that has a rate, and at least two stored ones."""
    recent = {
        name: case.recent_rates[-TREND_COMMITS:] for name, (_, case) in cases_by_row(runs).items()
    }
    return [
        _trend(row, recent[row.id], row.speed.rate_head)
        for row in rows
        if row.speed.rate_head and len(recent.get(row.id, ())) > 1
    ]


def describe_lost_pin(pinned: Run) -> str:
    return (
        f"The baseline set at {short_commit(pinned.head.commit)} on "
        f"{pinned.started_at:%Y-%m-%d} is lost: that commit is no longer in this history. "
        "Fetch it if this clone lacks it, or run perfgate baseline refresh."
    )


def _trend(row: CaseResult, rates: tuple[float, ...], now: float) -> Trend:
    low, high = min(*rates, now), max(*rates, now)
    span = max(high - low, _LEAST_SPAN * row.rules.threshold * high) or 1
    middle = (low + high) / 2
    levels = (round((0.5 + (rate - middle) / span) * (len(_BARS) - 1)) for rate in (*rates, now))
    *bars, last = (_BARS[level] for level in levels)
    return Trend(row=row, rates=rates, bars="".join(bars), now=last)
