"""How a variant, such as a quantised copy, stands against the original that is its `reference`."""

from collections.abc import Sequence
from dataclasses import replace

from perfgate.records import CaseResult, CaseRun, SideRun, Standing


def with_standings(rows: Sequence[CaseResult], cases: Sequence[CaseRun]) -> list[CaseResult]:
    """`rows` are the judged `cases` of one runner, in their order."""
    heads = [case.head for case in cases]
    values = {row.id: head.metrics for row, head in zip(rows, heads, strict=True) if head}
    timed: dict[object, list[CaseResult]] = {}
    for row, head in zip(rows, heads, strict=True):
        if head and row.speed.rate_head:
            timed.setdefault((row.model, head.model_bytes, _work(row, head)), []).append(row)

    def standing(row: CaseResult, head: SideRun | None) -> Standing | None:
        if head is None or head.failure or (name := head.rules.reference) is None:
            return None
        # Two zoos may each have a model of that name, and the size tells them apart.
        alike = timed.get((name, head.reference_bytes, _work(row, head)), [])
        original = min(alike, key=lambda each: each.precision != row.precision, default=None)
        theirs = values[original.id] if original else ()
        shared = {(metric.name, metric.basis) for metric in head.metrics}
        return Standing(
            reference=name,
            reference_id=original.id if original else None,
            rate_ratio=_ratio(row.speed.rate_head, original.speed.rate_head if original else None),
            size_ratio=_ratio(head.model_bytes, head.reference_bytes),
            metrics=tuple(metric for metric in theirs if (metric.name, metric.basis) in shared),
        )

    return [
        replace(row, standing=standing(row, head)) for row, head in zip(rows, heads, strict=True)
    ]


def _work(row: CaseResult, head: SideRun) -> tuple[object, ...]:
    return row.batch, head.threads, tuple(sorted(each.shape for each in head.inputs))


def _ratio(own: float | None, original: float | None) -> float | None:
    return own / original if own and original else None
