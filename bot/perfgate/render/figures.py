"""Numbers, commits and ages as a reader wants them."""

import math
from datetime import timedelta

from perfgate.records import CaseResult, Revision, Speed

UNKNOWN = "—"


def rate(value: float | None) -> str:
    """Four significant digits, or the whole number if that has more."""
    if value is None:
        return UNKNOWN
    if value < 1e-3:
        return f"{value:.2e}"
    magnitude = math.floor(math.log10(float(f"{value:.4g}")))
    return f"{value:,.{max(0, 3 - magnitude)}f}"


def milliseconds(value: float) -> str:
    return f"{value:,.0f} ms" if value >= 1000 else f"{value:.3g} ms"


def memory(size_bytes: float) -> str:
    return f"{size_bytes / 2**20:,.0f} MiB"


def run_time(row: CaseResult) -> str:
    """The time of one of head's runs."""
    return milliseconds(1000 * row.batch / row.speed.rate_head) if row.speed.rate_head else UNKNOWN


def percent(change: float) -> str:
    # Adding zero turns a rounded -0.0 into 0.0.
    return f"{round(change, 3) + 0.0:+,.1%}"


def difference(speed: Speed) -> str:
    """The change, with half the width of its interval, or both ends where it is lopsided."""
    if speed.change is None:
        return UNKNOWN
    if speed.interval is None:
        return percent(speed.change)
    low, high = speed.interval
    if high - low <= 0.2:
        return f"{percent(speed.change)} ±{(high - low) / 2:.1%}"
    return f"{percent(speed.change)} ({percent(low)} to {percent(high) if high < 10 else '∞'})"


def short_commit(commit: str | None) -> str:
    return commit[:7] if commit else "no commit"


def revision(side: Revision) -> str:
    if side.commit is None:
        return "working tree"
    return short_commit(side.commit) + (" + edits" if side.dirty else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def age(elapsed: timedelta) -> str:
    if elapsed >= timedelta(days=1):
        # A baseline's age matters to the day, and clocks of two machines differ by seconds.
        return counted(round(elapsed / timedelta(days=1)), "day")
    if elapsed >= timedelta(hours=1):
        return counted(elapsed // timedelta(hours=1), "hour")
    return counted(max(elapsed // timedelta(minutes=1), 0), "minute")
