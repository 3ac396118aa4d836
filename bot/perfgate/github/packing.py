"""Fits a ledger into the hidden lines of as few comments as it can."""

import json
from collections.abc import Callable, Collection
from dataclasses import replace

from pydantic import TypeAdapter

from perfgate.github.hidden import hide, hide_in_parts
from perfgate.github.ledger import Ledger
from perfgate.judge import condense
from perfgate.records import CaseRun, Report, Run, Verdict
from perfgate.records.row_ids import row_ids
from perfgate.render.wording import worst_first

# Leaves a third of the comment for what people read. The rest goes into further comments.
MAX_LEDGER_BYTES = 42_000
MAX_OVERFLOW_BYTES = 65_000
MAX_OVERFLOW_COMMENTS = 20
# An error of one part in 20,000 at most, which is far below any runner's noise.
_GREEN_DIGITS = 5

_CASE = TypeAdapter(CaseRun)


def hide_ledger(ledger: Ledger, report: Report) -> list[str]:
    """A hidden line for the comment, and for each further one. `report` ranks the cases."""
    ledger = replace(ledger, runs=tuple(map(condense, ledger.runs)))
    if len(lines := _lines(ledger)) == 1:
        return lines
    exact = {row.id for row in report.cases if row.verdict is not Verdict.PASS}
    ledger = _keeping(ledger, exact, others=_rounded)
    ids = list(dict.fromkeys(row.id for row in worst_first(report.cases)))
    while len(lines := _lines(ledger)) > 1 + MAX_OVERFLOW_COMMENTS:
        if not ids:
            return [hide(Ledger(commit=ledger.commit, run_id=ledger.run_id, trimmed=True))]
        ids = ids[: len(ids) // 2]
        ledger = replace(_keeping(ledger, set(ids), others=lambda _: None), trimmed=True)
    return lines


def _lines(ledger: Ledger) -> list[str]:
    return hide_in_parts(ledger, MAX_LEDGER_BYTES, MAX_OVERFLOW_BYTES)


def _keeping(
    ledger: Ledger, ids: Collection[str], *, others: Callable[[CaseRun], CaseRun | None]
) -> Ledger:
    """The cases of these rows stay as they are, and `others` says what becomes of the rest."""

    def cases(run: Run) -> tuple[CaseRun, ...]:
        kept = (
            case if any(each in ids for each in row_ids(run, case)) else others(case)
            for case in run.cases
        )
        return tuple(filter(None, kept))

    return replace(ledger, runs=tuple(replace(run, cases=cases(run)) for run in ledger.runs))


def _rounded(case: CaseRun) -> CaseRun:
    """Digits do not compress, and are most of a ledger."""
    text = _CASE.dump_json(case, exclude_defaults=True)
    return _CASE.validate_python(
        json.loads(text, parse_float=lambda number: float(f"{float(number):.{_GREEN_DIGITS}g}"))
    )
