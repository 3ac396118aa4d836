"""What a change did to a model itself, in words: its metrics, closeness, size and interface."""

from collections.abc import Iterable, Iterator, Sequence

from perfgate.grouping import names_by
from perfgate.judge.limits import size_of
from perfgate.records import CaseResult, MetricResult, MetricStatus, OutputError
from perfgate.render import budgets, variants
from perfgate.render.figures import UNKNOWN, counted

_NOTICEABLE = 5e-5
_ICONS = {MetricStatus.PASS: "✅", MetricStatus.FAIL: "🔴", MetricStatus.ERROR: "❌ error"}


def value(number: float | None) -> str:
    return UNKNOWN if number is None else f"{number:.4g}"


def metric_rows(rows: Iterable[CaseResult]) -> list[tuple[CaseResult, MetricResult]]:
    return [(row, metric) for row in rows for metric in row.metrics]


def change(metric: MetricResult) -> str:
    """Relative to the base's value, as `max_drop` is, with the paired interval."""
    if metric.base is None or metric.head is None:
        return UNKNOWN
    scale, spec = (abs(metric.base), "+.2%") if metric.base else (1, "+.4g")
    text = format((metric.head - metric.base) / scale, spec)
    if metric.pairing is None:
        return text
    low, high = (format(end / scale, spec) for end in metric.pairing.interval)
    return f"{text} ({low} to {high})"


def limits(metric: MetricResult) -> str:
    rule = metric.rule
    parts = [] if rule.min is None else [f"≥ {rule.min:g}"]
    parts += [] if rule.max is None else [f"≤ {rule.max:g}"]
    parts += [] if rule.max_drop is None else [f"{100 * rule.max_drop:g}% worse"]
    return f"{_ICONS[metric.status]} {', '.join(parts)}"


def flips(metric: MetricResult) -> str:
    if not metric.rows:
        return ""
    pairing, total = metric.pairing, f"{metric.rows:,}"
    if pairing is None or not (pairing.worse or pairing.better):
        return total
    named = f" (such as {', '.join(map(str, pairing.worst_rows))})" if pairing.worst_rows else ""
    return f"{total}: {pairing.worse:,} worse{named}, {pairing.better:,} better"


def headline(rows: Iterable[CaseResult]) -> str:
    """The first metric that moved, to end the sentence of a green report."""
    moved = (m for _, m in metric_rows(rows) if None not in (m.base, m.head) and m.base != m.head)
    return next((f"{m.name} went from {value(m.base)} to {value(m.head)}" for m in moved), "")


def likeness(error: OutputError) -> str:
    """The figures of a `logits` or a `cosine` comparison, and nothing for any other."""
    if error.kl is not None:
        return f"KL {error.kl:.3g}, same top class {1 - (error.mismatch or 0):.1%}"
    return "" if error.cosine is None else f"cosine {error.cosine:.4f}"


def remarks(rows: Iterable[CaseResult]) -> dict[str, list[str]]:
    """The ids of the rows that each phrase is about."""
    return names_by((phrase, row.id) for row in rows for phrase in _remarks(row))


def lines(rows: Sequence[CaseResult]) -> list[str]:
    """For a terminal."""
    metrics = [
        f"{row.id}: {m.name} {value(m.base)} to {value(m.head)}, {change(m)}, {m.status}"
        for row, m in metric_rows(rows)
    ]
    return metrics + [f"{', '.join(ids)}: {phrase}" for phrase, ids in remarks(rows).items()]


def _remarks(row: CaseResult) -> Iterator[str]:
    accuracy = row.accuracy
    rows = f", on {accuracy.rows:,} rows" if accuracy.rows > 1 else ""
    for error in accuracy.changes:
        if figures := likeness(error):
            yield f"output {error.name} has {figures} against the base's model{rows}"
    for error in accuracy.errors:
        # An output that is the reference's but for rounding is no news.
        if (
            (figures := likeness(error))
            and size_of(error) > _NOTICEABLE
            and error not in accuracy.changes
        ):
            yield f"output {error.name} has {figures} against the reference{rows}"
    yield from filter(None, [variants.describe(row)])
    if size := budgets.size_change(row):
        yield f"size went from {size}"
    yield from map(budgets.describe, row.budgets)
    for metric in (each for each in row.metrics if each.rows_needed):
        yield (
            f"{counted(metric.rows, 'row')} cannot tell the limit on {metric.name} from chance; "
            f"give its dataset about {metric.rows_needed:,}"
        )
    for each in row.interface:
        yield each.description + (", which breaks callers" if each.breaks_callers else "")
