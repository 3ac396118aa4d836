"""Chooses the rows of a table that has no room for all, and counts the others."""

from collections import Counter
from collections.abc import Sequence

from perfgate.records import CaseResult
from perfgate.render import wording


def some_of_each(rows: Sequence[CaseResult], most: int | None) -> tuple[list[CaseResult], str]:
    """At most `most` of the rows, in their order, and a count by status of those left out.

    Each status of each runner gets its first row, and after that the failing ones take turns, so
    that a flood of one fault hides no other.
    """
    seen: Counter[tuple[str, str]] = Counter()
    turns = []
    for place, row in enumerate(rows):
        turn = seen[row.runner, status := _status(row)]
        seen[row.runner, status] += 1
        turns.append((turn > 0, not wording.fails(row), not wording.needs_a_look(row), turn, place))
    kept = {place for *_, place in sorted(turns)[:most]}
    left_out = Counter(_status(row) for place, row in enumerate(rows) if place not in kept)
    counts = "; ".join(f"{count:,} {status}" for status, count in left_out.items())
    return [rows[place] for place in sorted(kept)], counts


def _status(row: CaseResult) -> str:
    if not wording.needs_a_look(row):
        return "✅ unchanged"
    speed, accuracy = wording.speed_label(row), wording.accuracy_label(row)
    labels = [speed] if speed != "✅" else []
    if accuracy not in ("✅", "skipped"):
        labels.append(f"{accuracy} in accuracy")
    return " and ".join(labels)
