"""What a change did to a model itself, in words: its closeness, size and interface."""

from collections.abc import Iterable, Iterator

from perfgate.judge.limits import size_of
from perfgate.records import CaseResult, OutputError
from perfgate.render import budgets, variants

_NOTICEABLE = 5e-5


def likeness(error: OutputError) -> str:
    """The figures of a `logits` or a `cosine` comparison, and nothing for any other."""
    if error.kl is not None:
        return f"KL {error.kl:.3g}, same top class {1 - (error.mismatch or 0):.1%}"
    return "" if error.cosine is None else f"cosine {error.cosine:.4f}"


def remarks(rows: Iterable[CaseResult]) -> dict[str, list[str]]:
    """The ids of the rows that each phrase is about."""
    found: dict[str, list[str]] = {}
    for row in rows:
        for phrase in _remarks(row):
            found.setdefault(phrase, []).append(row.id)
    return found


def lines(rows: Iterable[CaseResult]) -> list[str]:
    """For a terminal."""
    return [f"{', '.join(ids)}: {phrase}" for phrase, ids in remarks(rows).items()]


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
    for change in row.interface:
        yield change.description + (", which breaks callers" if change.breaks_callers else "")
